/* Finds the tensors in which an error that is tiny beside their largest elements becomes a large one later. */
#pragma once

#include "host/graph/graph.h"

/* Bits of a tensor's `sensitivity`. */
enum {
    SENSITIVE_AT_STEPS = 1,  /* it reaches a comparison or a rounding, where the last bit counts */
    SENSITIVE_NEAR_ZERO = 2, /* it reaches a root, a logarithm or a divisor, where small values and their signs count */
};

void mark_sensitivity(struct graph *);

bool has_sensitive_sums(const struct node *task);
/* Whether a task's weights have so few bits that its sums, of whole numbers say, may need no rounding at all. */
bool sums_may_be_exact(const struct node *task);
/* Whether a task is sensitive and seems designed, as a filter bank is, where a trained one would bear rounded weights.
 */
bool needs_every_weight_bit(const struct node *task);
