#pragma once

#include "host/graph/graph.h"

/* How many elements computing a node now would visit. INT64_MAX if it has to wait for run time. */
int64_t node_fold_cost(const struct node *);
/* The node's output. */
const void *node_fold(struct arena *, const struct node *);
