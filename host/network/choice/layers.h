#pragma once

#include "host/candidate/search_space.h"
#include "host/network/weights.h"

/* A node of a network, and for one that can be tuned, the config that it gets. */
struct layer {
    const struct node *node;
    const struct search_space *search_space; /* NULL if it cannot be tuned */
    struct choice {
        struct candidate candidate;
        const struct record *record; /* NULL: the default config, for this reason */
        const char *reason;
        double seconds;
        bool was_searched; /* the log has more than templates' defaults */
        /* A copy that the log lacks, as it does if it was tuned on the same network in another format. */
        bool is_of_other_layout;
    } choice;
    /* Unless this is NULL, the search space and the config are those of a band, which covers the layer in `repeats`. */
    const struct chain *chain;
    double repeats;
};

static inline double layer_repeats(const struct layer *layer)
{
    return layer->chain ? layer->repeats : 1;
}

/* Adds the distinct tasks of a graph, and then those of its alternatives. */
void tunables_add_graph(struct arena *, tunable_list *, const struct graph *);
/* A record applies only to the very task, template version and thread count that it names, and to its target's code. */
struct choice choose_config(struct arena *, const struct search_space *, const struct log *);
/* Chooses once for each distinct task. Start from chooser_create(). */
struct chooser {
    struct arena *arena;
    const struct target *target;
    int threads;
    const struct log *log;
    struct table layers;
    struct originals *originals;
};

struct chooser chooser_create(struct arena *, const struct target *, int threads, const struct log *);
MUST_USE bool choose_layer(struct chooser *, const struct node *, struct layer *out, struct error *);
/* One layer for each node. NULL on failure. */
const struct layer *choose_layers(struct chooser *, const struct graph *, struct error *);
const struct kernel *lower_untuned(struct arena *, const struct node *, const struct target *, int threads,
                                   const struct kernel **packing);
/* By estimate. */
double layer_cycles(const struct chooser *, const struct layer *);
/* The same for one that can be tuned, if all that it touches is in cache. */
double layer_cached_cycles(const struct chooser *, const struct layer *);
/* What a layer computes: its task, or else its operators. */
const char *layer_title(const struct layer *);
