/* What a core spends on each thing that the estimate counts. Its kind gives the usual figures, and a profile may
 * replace any of them. */
#pragma once

#include "common/base/settings.h"
#include "common/wire/machine.h"

/* In cycles, unless a comment says otherwise. */
struct costs {
    double sums_in_flight;   /* how many sums a tile needs, for no multiply-add to wait for another */
    double simple_operation; /* an addition, comparison, shift or shuffle of a vector of integers */
    double slow_operation;   /* a multiplication of those, or a conversion to or from floats */
    double load, store;      /* of a vector, outside a tile */
    double tile_load;        /* what a load from L1 adds to a tile's step */
    double streamed_load;    /* the same with its usual misses, in multiply-adds of a vector */
    double l1_miss, l2_miss; /* the stall for each line that comes from the next cache */
    double hand_off;         /* giving work to other threads, and learning that they are done */
    double bus_growth;       /* n threads get n to this power times the bandwidth of one */
    double added_byte;       /* what a default config must save, for each byte that it adds to a layer's weights */
};

enum { COST_COUNT = sizeof(struct costs) / sizeof(double) };

/* The costs that a profile gives, as it spells them. */
struct cost_texts {
    char values[COST_COUNT][32];
};

/* Writes a setting for each cost, which reads into `texts`. */
void costs_declare(struct cost_texts *texts, struct setting out[COST_COUNT]);
/* The usual costs of such a core, but for those that `texts` has. */
MUST_USE bool costs_resolve(enum arch, bool in_order, const struct cost_texts *texts, struct costs *out,
                            struct error *);
