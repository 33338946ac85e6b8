/* The chains that the estimate expects to pay. */
#pragma once

#include "host/network/chain/price.h"

enum { HEIGHTS_OFFERED = 2 };

struct chain_offer {
    int first, end;         /* among the graph's nodes */
    double unchained_price; /* in cycles */
    struct way {
        struct schedule schedule;
        double price;
    } ways[HEIGHTS_OFFERED]; /* the cheapest first. Each is cheaper than no chain */
    int way_count;
};

typedef LIST(struct chain_offer) offer_list;

/* No two share a node. A target with a large cache gets none. */
MUST_USE bool offer_chains(struct chooser *, const struct graph *, offer_list *out, struct error *);
