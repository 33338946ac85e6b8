/* Reductions and normalizations that several formats have. */
#pragma once

#include "host/import/core/operation.h"

enum composite { MEAN = REDUCE_ARGMIN + 1, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

/* `how` is an enum reduction or an enum composite. Reduced axes stay, with a size of 1. */
struct view reduce_along(struct graph *, int how, struct view, unsigned axes);
struct view scale_and_shift(struct graph *, struct view, struct view scale, struct view shift);

struct batch_norm {
    struct view scale, shift, mean, variance;
};

/* Takes the mean and variance into the scale and shift, which a convolution before them can then take in. */
void fold_batch_norm(struct graph *, struct batch_norm *, double epsilon);

/* x / (bias + alpha * sum)^beta, where the sum is of the squares of `size` neighbours along the axis. */
struct local_response {
    int axis;
    int64_t size;
    double bias, alpha, beta;
};

struct view normalize_locally(struct graph *, struct view, const struct local_response *);

/* |x|^p */
struct view magnitude_power(struct graph *, struct view, double p);
