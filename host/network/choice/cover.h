/* Picks among a graph's alternatives. A way whose tasks are all tuned beats one that has an untuned task; otherwise
 * the faster wins, by the log's times or else by estimate. */
#pragma once

#include "host/network/choice/layers.h"

/* Tells models apart, by all their nodes. */
const char *graph_digest(struct arena *, const struct graph *);
/* Tells the covers of one model apart. Every fusion changes a product, so only those count. */
const char *fusions_digest(struct arena *, const struct graph *);
/* The graph with the fusions that pay; or, if the whole network has been timed and those lost, with the default's. NULL
 * on failure. */
const struct graph *choose_graph(struct chooser *, const struct graph *, struct error *);

typedef LIST(const struct graph *) graph_list;

/* Covers that may need less memory: `fastest` itself; then those with ever more fusions, from the ones that spare the
 * largest tensors on; and the one with none, which needs none of their scratch. */
MUST_USE bool choose_lean_graphs(struct chooser *, const struct graph *, const struct graph *fastest, graph_list *out,
                                 struct error *);
