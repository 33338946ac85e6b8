/* Finds the tensors in which an error that is tiny beside their largest elements becomes a large one later. */
#pragma once

#include "host/graph/graph.h"

/* Bits of a tensor's `sensitivity`. */
enum {
    SENSITIVE_AT_STEPS = 1, /* it reaches a comparison or a rounding, where the last bit counts */
    /* It reaches a root, a logarithm or a divisor, where small values and their signs count: each element on its own,
     * or at least as a part of a row's norm. */
    SENSITIVE_ALONE = 2,
    SENSITIVE_IN_NORM = 4,
    SENSITIVE_NEAR_ZERO = SENSITIVE_ALONE | SENSITIVE_IN_NORM,
    /* Rounded constants leave a norm as right as they are. Only an error that comes from other rows spoils it. */
    SENSITIVE_TO_ROUNDING = SENSITIVE_AT_STEPS | SENSITIVE_ALONE,
};

/* It also marks the tensors that are levelled: they come from a norm, so no input can make one row much louder than
 * another. */
void mark_sensitivity(struct graph *);

/* Whether a task's weights have so few bits that its sums, of whole numbers say, may need no rounding at all. */
bool sums_may_be_exact(const struct node *task);
/* Whether a task is sensitive and seems designed, as a filter bank is, where a trained one would bear rounded weights.
 */
bool needs_every_weight_bit(const struct node *task);
