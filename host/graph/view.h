#pragma once

#include "host/graph/graph.h"

/* Ways of looking at a tensor. None of these checks its arguments, or touches a graph. */

struct view view_contiguous(struct tensor *, const struct shape *);
/* In every run. */
bool view_is_contiguous(const struct view *);
/* Contiguous, and all of its tensor. */
bool view_is_whole(const struct view *);
bool view_equal(const struct view *, const struct view *);

static inline bool view_is_constant(const struct view *view)
{
    return view->tensor->data != NULL;
}

static inline enum dtype view_dtype(const struct view *view)
{
    return view->tensor->dtype;
}

/* Of its elements, repeats included. */
static inline int64_t view_bytes(const struct view *view)
{
    return shape_elements(&view->shape) * dtype_size(view_dtype(view));
}

/* Axis i of the result is axis order[i] of the view. */
struct view view_permute(struct view, const int order[]);
/* Undoes view_permute. */
struct view view_unpermute(struct view, const int order[]);
/* The axes from the largest stride to the smallest. */
void view_memory_order(const struct view *, int order[]);
struct view view_slice(struct view, int axis, int64_t start, int64_t count, int64_t step);
/* Of the greatest sizes. False if the elements would have to move. */
bool view_reshape(const struct view *, const struct shape *, struct view *out);
/* The same elements, with each axis that only repeats them cut to a size of 1. */
struct view view_without_repeats(struct view);

bool view_varies_along(const struct view *, int axis);
/* Whether it repeats one element. So does a view that is absent. */
bool view_is_uniform(const struct view *);
/* `reader` looks at a tensor that holds the elements of `source` in row-major order. Gives the view of the source's
 * own tensor that has the reader's elements, if there is one. */
bool view_compose(const struct view *source, const struct view *reader, struct view *out);

/* The same, where some of the reader's axes must first be split. `out` has its elements in another shape. Neither
 * view's sizes vary. */
bool view_compose_split(const struct view *source, const struct view *reader, struct view *out);

/* The range of its tensor that a view with elements lies in. */
struct reach {
    int64_t first, end;
};
struct reach view_reach(const struct view *);

/* Where an element is in the tensor. */
int64_t view_offset_at(const struct view *, const int64_t position[]);
/* The same for the element at `index` in row-major order. */
int64_t view_offset_of(const struct view *, int64_t index);
/* Of a constant: the element at `index` in row-major order. */
union scalar view_element(const struct view *, int64_t index);
/* The same, of any type, as a number. */
double view_number(const struct view *, int64_t index);
/* Of a constant: whether every element is this number. */
bool view_is_all(const struct view *, double value);
/* Of a float constant. */
double view_largest_magnitude(const struct view *);
/* Of a constant: copies all elements, in row-major order. */
void view_read(const struct view *, void *out);

/* Runs of axes of two shapes that hold the same elements: [from, from_end) and [to, to_end). */
struct axis_run {
    int from, from_end, to, to_end;
};

/* Steps to the next run, starting from {0}. The shapes have as many elements, and are not empty. */
bool next_axis_run(const struct shape *from, const struct shape *to, struct axis_run *);
