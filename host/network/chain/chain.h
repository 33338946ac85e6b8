/* A chain is a run of layers that is computed depth first: all threads do one band of each layer, and then the next
 * band of each. The tensors between the layers are a few rows, which stay in cache. */
#pragma once

#include "host/network/chain/schedule.h"
#include "host/network/choice/layers.h"

struct chain {
    struct schedule schedule;
    /* In order: each member's bands, and the copies that slide the ribbons. They count a ribbon's elements from where
     * it begins at the time. */
    LIST(struct chain_call {
        struct layer layer;
        int position; /* of the member whose time it counts toward */
    })
    calls;
};

/* Of the rows that the member most often computes, as a node whose operands are not to be used. */
const struct node *usual_band(struct arena *, const struct chain_member *);
/* The same at its greatest sizes. */
const struct node *greatest_usual_band(struct arena *, const struct chain_member *);
/* How many of those the whole layer comes to. */
double usual_band_count(const struct chain_member *);

/* Gives each member's layer the task and the config of its usual band, and makes them all point to the chain. */
MUST_USE bool chain_layers(struct chooser *, const struct schedule *, struct layer layers[], struct error *);
