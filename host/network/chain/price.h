/* The estimate of a run of layers, one after the other or as a chain. Unlike that of a single layer, it knows how long
 * ago each operand was written. It goes by default configs, so no log changes it, and by the greatest sizes. */
#pragma once

#include "host/cost/features.h"
#include "host/network/chain/chain.h"

struct pricer {
    struct chooser *chooser;
    struct surroundings surroundings;
    struct kernel_cost *wholes; /* by position */
    double *passed;             /* by position: the bytes that the layers before it have written, and their weights */
    struct table known;
};

MUST_USE bool pricer_create(struct chooser *, const struct graph *, struct pricer *out, struct error *);
/* Of a layer in no chain, in cycles. */
double layer_price(const struct pricer *, int position);
/* The most that a chain could save of that. */
double layer_waste(const struct pricer *, int position);

/* From the whole layers' estimates, and so quick. */
double chain_rough_price(const struct pricer *, const struct schedule *);
/* From those of the usual bands' own kernels. INFINITY if one has no config. */
double chain_price(struct pricer *, const struct schedule *);
