/* Convolutions and dense layers, as the model states them. precision/ gives them their types. */
#pragma once

#include "host/graph/graph.h"
#include "host/task/box.h"

void graph_check_task(struct graph *, const struct task *);

static inline bool either_is_double(const struct view *a, const struct view *b)
{
    return a->tensor->dtype == DTYPE_F64 || b->tensor->dtype == DTYPE_F64;
}

/* An operand of a product: f32 or f64, unless it is the result of graph_centre. */
struct view graph_factor(struct graph *, struct view);
/* `x` and `w` have their axes in the task's order. */
struct view graph_add_product(struct graph *, const struct task *, struct view x, struct view w, const struct shape *);
