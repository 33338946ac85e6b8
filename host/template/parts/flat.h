#pragma once

#include "host/template/parts/nest.h"

/* A product whose tiles take any consecutive rows, reading x where every tap is in bounds.
 *
 * A row is an output pixel, and a tap is (kh, kw). Each of their axes, and the batch, has its own step through x. */
struct flat_source {
    const struct array *x;
    struct extent images, height, width;
    struct extent batch_step, image_step, row_step, pixel_step, tap_down_step;
    int64_t taps_across, tap_across_step, channel_step;
    bool evenly_spaced; /* its rows are, so only pixel_step counts */
};

struct flat {
    struct nest nest;
    struct flat_source source;               /* the template sets this between the two calls below */
    const struct expression *prologue;       /* or NULL */
    const struct array *packed_x, *staged_x; /* a block's copy, with its rows interleaved or as the dot takes them */
};

void flat_init(struct builder *, struct flat *, const struct problem *, const int64_t knobs[]);
void flat_lower(struct builder *, struct flat *);

/* For a convolution that has no padding. */
struct flat_source flat_image_source(struct builder *, const struct conv2d *, const struct images *,
                                     const struct array *x);
/* For rows of one tap that are `row_step` apart. */
struct flat_source flat_matrix_source(struct builder *, const struct array *x, struct extent rows,
                                      struct extent row_step);
