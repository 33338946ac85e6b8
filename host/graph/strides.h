/* Where the elements of a view are, at the sizes in force.
 *
 * A view's offset and strides are numbers, for its tensor at its greatest sizes. In a run, a tensor lies dense at the
 * sizes in force, unless it is pitched. Each such number then stands for a size, as long as no axis of the view runs on
 * from one varying axis of the tensor into the next. A reshape that would do that makes an alias. */
#pragma once

#include "host/graph/graph.h"

/* What a distance in elements comes to. */
const struct size *tensor_distance(const struct tensor *, int64_t elements);

static inline const struct size *view_step(const struct view *view, int axis)
{
    return tensor_distance(view->tensor, view->shape.sizes[axis] > 1 ? view->strides[axis] : 0);
}

/* Whether the axes [begin, end) step through memory as one axis would, in every run. */
bool view_is_even(const struct view *, int begin, int end);
/* Whether it has as many elements as its tensor, in every run. */
bool view_is_as_large_as_tensor(const struct view *);
/* As view_reshape(), for a result whose strides view_step() can be asked for. */
bool view_regroup(const struct view *, const struct shape *, struct view *out);
/* False if one of its axes runs on from one varying axis of its tensor into the next. */
bool view_has_steps(const struct view *);
/* Whether an axis varies that has others outside it. Only then does being pitched make a difference. */
bool shape_varies_inside(const struct shape *);
/* The elements of the largest slice of a tensor whose length varies, such as an image's row; or 1. Multiples of that
 * are evenly spaced in every run. */
int64_t tensor_varying_unit(const struct tensor *);
