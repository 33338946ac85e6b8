/* Tensors with axes whose size varies from run to run.
 *
 * A shape has each axis's greatest size, and its size in force. Kernels do the work for the sizes in force, which they
 * get as a box (task/box.h), and no element lies beyond those. graph/strides.h says how such a tensor is laid out. */
#pragma once

#include "host/graph/graph.h"

/* varying.c */

/* An axis's size, which may be a constant. */
const struct size *graph_extent(struct graph *, const struct shape *, int axis);
/* The product of those of the axes [begin, end). */
const struct size *graph_extents(struct graph *, const struct shape *, int begin, int end);
/* The same, but NULL where it is always the greatest. */
const struct size *graph_varying_extents(struct graph *, const struct shape *, int begin, int end);
/* With the axes [begin, end) in the middle. */
struct axis_split graph_split(struct graph *, const struct shape *, int begin, int end);
/* Gives an axis that size, which is known to be at most `greatest`. */
void graph_set_extent(struct graph *, struct shape *, int axis, const struct size *, int64_t greatest);
/* Gives an axis the size of the axes [begin, end) of another shape together. */
void graph_merge_extents(struct graph *, struct shape *, int axis, const struct shape *from, int begin, int end);
/* Requires two axes to be of one size, and cuts both down to the lesser of their greatest sizes. */
void graph_match_axes(struct graph *, struct shape *a, int a_axis, struct shape *b, int b_axis);

/* `count` elements, `step` apart, which are known to lie within the axis. */
struct view graph_slice(struct graph *, struct view, int axis, const struct size *start, const struct size *count,
                        int64_t step);
struct view graph_reverse(struct graph *, struct view, int axis);
/* 0, 1, 2 and so on along one axis of the shape, with a size of 1 along the others. */
struct view graph_positions(struct graph *, enum dtype, const struct shape *, int axis);

/* requirements.c */

void graph_require_fixed(struct graph *, const struct shape *, int axis);
/* Makes a run fail, for this reason, unless a <= b; or unless they are equal. Refuses what can never hold. */
void graph_require_at_most(struct graph *, const struct size *a, const struct size *b, const char *reason);
void graph_require_equal(struct graph *, const struct size *, const struct size *);
/* Once the graph is whole: gives the sizes that a run's first checks require to be equal one form in all nodes. */
void graph_resolve_sizes(struct graph *);
/* "h must be a multiple of 32", for a slot that has a `multiple`. */
const char *multiple_text(struct arena *, const struct size *slot);

/* reshape.c */

/* Either shape may vary. */
struct view reshape_varying(struct graph *, struct view, struct shape);
/* To a shape that gives only its greatest sizes, and takes on what varies as far as its axes allow. */
struct view reshape_greatest(struct graph *, struct view, struct shape);
/* To a shape that merges no varying axis into the one before it. The caller knows what then varies. */
struct view graph_relabel(struct graph *, struct view, struct shape);

/* size_values.c: sizes as elements of tensors, so that a model's arithmetic on shapes can be followed. */

enum { MAX_FOLLOWED = 4 * MAX_RANK }; /* elements: shapes, and lists of pads */

/* A vector of i64. */
struct view graph_size_vector(struct graph *, const struct size *const sizes[], int count);
struct view graph_size_scalar(struct graph *, const struct size *, enum dtype);
/* An element of a tensor, if that follows from sizes and constants. Otherwise NULL. */
const struct size *graph_known_size(struct graph *, const struct view *, int64_t index);
/* An element of an integer tensor. If it comes from data, a run reads it here, and holds it between the bounds. */
const struct size *graph_size_at(struct graph *, const struct view *, int64_t index, int64_t least, int64_t most);
/* As a constant, if its elements are sizes that all turn out to be. */
struct view graph_simplify_sizes(struct graph *, struct view);
/* Notes what a new node's elements are, as far as they follow from sizes. */
void follow_sizes(struct graph *, const struct node *);

/* size_formulas.c: elements that follow from sizes in any other way, as through floats. */

/* Of an integer that rises or falls in even steps with one size. Otherwise NULL. */
const struct size *graph_fitted_size(struct graph *, const struct view *, int64_t index);
/* Of any integer that follows from sizes, if need be by reading it on each run. NULL if it depends on the data. */
const struct size *graph_derived_size(struct graph *, const struct view *, int64_t index);
/* As a scalar, which is a constant if the element is one. */
struct view graph_element(struct graph *, const struct view *, int64_t index);
