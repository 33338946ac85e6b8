/* Where several nodes could be one task. Whether that is faster depends on the board, so both ways are tuned. */
#pragma once

#include "host/graph/graph.h"

enum { MAX_FUSED_NODES = 3 };

struct fusion {
    const struct node *parts[MAX_FUSED_NODES]; /* in their order; each is read only by the next */
    int count;
    bool needs_proof;  /* it saves so little that no estimate can tell */
    struct node fused; /* takes the last one's place */
};

/* Fusions that share a node are neighbours in the list, and exclude each other. */
typedef LIST(struct fusion) fusion_list;

fusion_list graph_fusions(struct arena *, const struct graph *);
/* A copy of the graph, with these fusions made. */
const struct graph *graph_with_fusions(struct arena *, const struct graph *, const fusion_list *);
