/* Operators that find or use positions, and mean the same in every format. */
#pragma once

#include "host/graph/composite/composite.h"
#include "host/import/core/operation.h"

/* By the attribute equation. */
struct view import_einsum(struct operation *);
/* The variant is an enum reduction. It reads the axis from the second input, and the attributes exclusive and reverse.
 */
struct view import_cumulative(struct operation *);
/* The greatest or least elements of the first input. Their i32 positions are the second output. */
struct view take_extremes(struct operation *, struct view count, int64_t axis, bool greatest);
/* Each element's column less its row, as i64, for a stack of matrices. */
struct view diagonal_numbers(struct graph *, const struct shape *);
/* With zeros where the condition is false. */
struct view keep_where(struct graph *, struct view condition, struct view);
/* Of a tensor with one element. */
struct view as_scalar(struct graph *, struct view);
/* The position of the first that is -1, or the length of the vector. */
struct view count_kept(struct graph *, struct view positions);
