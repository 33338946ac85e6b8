/* A .hone file leaves out the float weights that its integers replace. Such a hole reads as zeros, so a graph must
 * not depend on a constant that lies in one, or that was folded from one. */
#pragma once

#include "host/graph/graph.h"

/* A constant that was not folded from others, and what depends on it. */
struct dependence {
    struct bytes bytes;
    const char *node;
};

typedef LIST(struct dependence) dependence_list;

/* `readers` has for each tensor's id the name of a node that reads it, or NULL. It is changed. */
dependence_list graph_trace_constants(struct arena *, const struct graph *, const char *readers[]);
/* Of all the nodes of a pruned graph, and of the choices that made it. */
dependence_list graph_dependences(struct arena *, const struct graph *);
bool ranges_overlap(struct bytes, struct bytes);

/* Once its precision is chosen. Fails through graph_fail. */
void graph_check_holes(struct graph *);
