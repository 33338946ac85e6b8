#pragma once

#include "host/graph/graph.h"

/* How many elements computing a node now would visit. INT64_MAX if it has to wait for run time. */
int64_t node_fold_cost(const struct node *);
/* The node's output. */
const void *node_fold(struct arena *, const struct node *);

/* Where a reduction starts, and how it takes in one more element. The arg- reductions follow max and min. */
union scalar reduction_identity(enum reduction, enum dtype);
enum op reduction_op(enum reduction);
