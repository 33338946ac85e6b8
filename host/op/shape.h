#pragma once

#include "common/base/base.h"

enum { MAX_RANK = 8 };
/* A tensor has fewer elements than this, so that its size in bytes fits a 32-bit board. */
#define MAX_ELEMENTS ((int64_t)1 << 29)

struct shape {
    int rank;
    int64_t sizes[MAX_RANK];              /* the greatest, where they vary */
    const struct size *varying[MAX_RANK]; /* NULL for a fixed size; see graph/flow/varying.h */
};

struct shape_label {
    char text[MAX_RANK * 21];
};

/* Saturates. */
int64_t shape_elements(const struct shape *);
/* The product of the sizes of the axes [begin, end). */
int64_t shape_product(const struct shape *, int begin, int end);
/* Whether no size is negative, and those that are not 0 multiply to less than the limit. */
bool shape_is_below(const struct shape *, int64_t limit);
/* Below MAX_ELEMENTS. */
bool shape_fits(const struct shape *);
/* In their greatest sizes. */
bool shape_equal(const struct shape *, const struct shape *);
bool shape_varies(const struct shape *);
/* With every size fixed at its greatest. */
struct shape shape_greatest(const struct shape *);

/* And at its value with these slots, as far as that is within bounds. */
struct shape shape_in_force(const struct shape *, const int64_t slots[]);

static inline void shape_fix_axis(struct shape *shape, int axis, int64_t size)
{
    shape->sizes[axis] = size;
    shape->varying[axis] = NULL;
}

static inline void shape_copy_axis(struct shape *to, int to_axis, const struct shape *from, int from_axis)
{
    to->sizes[to_axis] = from->sizes[from_axis];
    to->varying[to_axis] = from->varying[from_axis];
}

/* Adds the axes [begin, end) of another shape. The caller knows that there is room. */
void shape_append(struct shape *to, const struct shape *from, int begin, int end);

/* Steps a position to the next in row-major order. */
void shape_advance(const struct shape *, int64_t position[]);
/* "1x3x224x224", or "scalar" */
struct shape_label shape_label(const struct shape *);
