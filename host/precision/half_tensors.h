/* Tensors of 16 bits between the layers that compute in 16 bits. Only a core with that arithmetic gains by them. */
#pragma once

#include "host/graph/graph.h"
#include "host/target/target.h"

/* Of a graph whose nodes are all tasks: a copy in which such tensors are f16, or NULL if it would have none. */
const struct graph *graph_with_half_tensors(const struct graph *);

/* The form of an optimized graph that a target runs. */
static inline const struct graph *graph_for_target(const struct graph *graph, const struct target *target)
{
    return graph->with_half_tensors && target_computes_in_halves(target) ? graph->with_half_tensors : graph;
}
