#pragma once

#include "host/compile/network.h"
#include "host/tune/station.h"

/* One run of a whole network on a board. */
struct inference {
    const struct network *network;
    const void *inputs[MAX_PORTS]; /* NULL for seeded values */
    bool profile;

    /* Filled in. */
    void *outputs[MAX_PORTS];
    double seconds;
    double *layer_seconds; /* of a profile */
};

MUST_USE bool infer(struct arena *, struct station *, struct inference *, struct error *);
