#pragma once

#include "host/measure/measurer.h"

/* Small kernels that measure a board, not a task. Each runs on one core. */

struct peak {
    double flops;  /* a second, in fp32 */
    double wobble; /* the range of the middle half of its intervals, over their median */
};

MUST_USE bool probe_peak(struct arena *, struct measurer *, struct peak *out, struct error *);
MUST_USE bool probe_bandwidth(struct arena *, struct measurer *, double *bytes_per_second, struct error *);

/* One trial of a tunable's default config. Fails unless that ends well. */
const struct record *probe_default(struct arena *, struct measurer *, const struct tunable *, int threads,
                                   struct error *);
