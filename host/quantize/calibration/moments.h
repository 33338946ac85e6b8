/* How the elements that a layer's weights multiply vary together, and what rounding does to them.
 *
 * A patch is all that one result is summed from. Its covariances are kept in blocks of whole channels, since the taps
 * of one channel are the most alike, and the whole matrix would be too large for the samples to settle. */
#pragma once

#include "host/import/npy.h"
#include "host/quantize/subject.h"

struct block {
    int64_t first_channel, channels;
    int size;        /* taps * channels, which is also the order of its elements */
    int pitch;       /* of the rows below */
    float *products; /* sums over patches, each less the channels' means. Only the lower triangle is kept */
    double *sums;    /* of the same */
    /* What rounding to the grid of LAYER_I8 adds to each element, and the square of that. */
    double *errors, *squared_errors;
};

struct moments_of_x {
    const struct subject_layer *layer;
    const float *means; /* by channel */
    LIST(struct block) blocks;
    int64_t patches, patches_per_sample;
    double row_peaks; /* the sum of the squares of each row's largest magnitude, in the scales of LAYER_ROWS */
    uint64_t seed;
};

/* The layer's forms must have their grids. A block has at most `most_size` elements, or else one channel. */
struct moments_of_x *moments_create(struct arena *, const struct subject *, const struct subject_layer *, int most_size,
                                    int samples);
/* x has its channels last. */
void moments_observe(struct moments_of_x *, const struct npy *x);
