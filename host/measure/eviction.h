#pragma once

#include "host/network/choice/layers.h"

/* A model that is being tuned. */
struct model_file {
    const char *name;
    const struct graph *graph;
    const char *path; /* as the user gave it; NULL for a workload */
};

typedef LIST(struct model_file) model_list;

/* For each tunable, about how many bytes the rest of its network touches between two runs of it; 0 for one that stands
 * alone. A power of two, so that similar networks time a layer alike. */
const int *plan_evictions(struct arena *, const model_list *, const tunable_list *);
