#pragma once

#include "host/network/network.h"

/* What a network is planned for. */
struct plan_request {
    const struct target *target;
    int threads;
    const struct log *log;
    int64_t max_memory; /* for network_bytes(), or 0 for no limit */
};

/* Chooses the cover and the configs, and lays the network out. NULL on failure. */
const struct network *network_plan(struct arena *, const struct graph *, const struct plan_request *, struct error *);
