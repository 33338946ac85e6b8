/* Adds a convolution or a dense layer as a task of the narrowest type that its operands allow. */
#pragma once

#include "host/graph/graph.h"

/* An operand of a product: f32 or f64, unless it is the result of graph_centre. */
struct view graph_factor(struct graph *, struct view);
/* `x` and `w` have their axes in the task's order. */
struct view graph_add_product(struct graph *, const struct task *, struct view x, struct view w, const struct shape *);
/* Whether every sum that a task node of integers can come to fits 32 bits, with room for this much bias. */
bool sums_fit(const struct node *task, double bias);
