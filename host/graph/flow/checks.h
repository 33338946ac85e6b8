/* Checks on the elements of tensors.
 *
 * What is known to be wrong is refused, and what is known to be right costs nothing. Otherwise a run tests the elements
 * that are in force. A loop or branch may never be entered, so within one even a constant only fails the run. */
#pragma once

#include "host/graph/graph.h"

/* A run fails, for this reason, if any of the bools is true. */
void graph_require_none(struct graph *, struct view faults, const char *reason);
/* Likewise unless every integer lies from `least` to `most`. */
void graph_require_between(struct graph *, struct view, const struct size *least, const struct size *most,
                           const char *reason);

enum index_rule {
    INDICES_TRUSTED, /* hone has made them itself */
    INDICES_FROM_START,
    INDICES_FROM_EITHER_END, /* negative ones count from the end */
};

/* Of indices into that axis of the shape. */
void graph_require_indices(struct graph *, struct view indices, const struct shape *, int axis, enum index_rule);
/* Of the lengths of sequences that lie along that axis. */
void graph_require_lengths(struct graph *, struct view lengths, const struct shape *, int axis);

/* A model's own OP_DIVIDE or OP_REMAINDER: no integer may be divided by zero. */
struct view graph_divide(struct graph *, enum op, struct view dividend, struct view divisor);
