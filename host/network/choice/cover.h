/* Picks among a graph's alternatives. A way whose tasks are all tuned beats one that has an untuned task; otherwise
 * the faster wins, by the log's times or else by estimate. */
#pragma once

#include "host/network/choice/layers.h"

/* Tells models apart, by all their nodes. */
const char *graph_digest(struct arena *, const struct graph *);
/* Tells the covers of one model apart. Every fusion changes a product, so only those count. */
const char *fusions_digest(struct arena *, const struct graph *);
/* The graph with the fusions that pay, or NULL on failure. `by_estimate` is NULL, or marks the tensors for whose
 * fusions the log has no say. */
const struct graph *cover_by_log(struct chooser *, const struct graph *, const bool by_estimate[], struct error *);
const struct graph *cover_by_estimate(struct chooser *, const struct graph *, struct error *);

typedef LIST(const struct graph *) graph_list;

/* Covers that may need less memory: `fastest` itself; then those with ever more fusions, from the ones that spare the
 * largest tensors on; and the one with none, which needs none of their scratch. */
MUST_USE bool choose_lean_graphs(struct chooser *, const struct graph *, const struct graph *fastest, graph_list *out,
                                 struct error *);
