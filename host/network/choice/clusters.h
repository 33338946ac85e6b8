/* Layers that must choose their options together, because they read the same weights: equal packings of those are
 * stored once. Most clusters are one layer. */
#pragma once

#include "host/network/choice/knapsack.h"
#include "host/network/choice/options.h"
#include "host/network/network.h"

/* A cluster's layers of one task, which have no reason to differ. */
struct member {
    const struct search_space *search_space;
    LIST(int) layers;
    option_list usable; /* the caller sets them, at least one */
};

struct cluster {
    LIST(struct member) members;
    bool is_stored; /* otherwise the weights are packed at run time, into the workspace */
};

typedef LIST(struct cluster *) cluster_list;

cluster_list clusters_of(struct arena *, const struct network *);
/* The cluster's ways to choose among the usable options, with the bytes that each stores. */
struct lot cluster_lot(struct arena *, const struct cluster *);
/* What a member runs, if that offer of the lot is taken. */
const struct option *cluster_option(const struct cluster *, const struct offer *, int member);
