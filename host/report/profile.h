#pragma once

#include "host/report/layers.h"

/* Each layer's time in a run of the whole network. */
struct layer_times {
    const struct layer *layers;
    const double *seconds;
    int count;
    double peak_flops; /* of the run's threads in fp32, or 0 */
};

/* The layers, slowest first, and then their totals by kind of operator. */
void profile_print(const struct layer_times *, FILE *);
/* In the order in which they run. */
json_t *profile_to_json(const struct layer_times *);
