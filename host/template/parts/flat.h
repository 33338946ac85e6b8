#pragma once

#include "host/template/parts/nest.h"

/* A product whose tiles take any consecutive rows, reading x where every tap is in bounds.
 *
 * Row r is the pixel (r / width / height, r / width % height, r % width), and a tap is (kh, kw).
 * Each of these, and the batch, has its own step through x. */
struct flat_source {
    const struct array *x;
    int64_t height, width, taps_across;
    int64_t batch_step, image_step, row_step, pixel_step, tap_down_step, tap_across_step, channel_step;
};

struct flat {
    struct nest nest;
    struct flat_source source;               /* the template sets this between the two calls below */
    const struct expression *producer;       /* or NULL */
    const struct array *packed_x, *staged_x; /* a block's copy, with its rows interleaved or as the dot takes them */
};

void flat_init(struct builder *, struct flat *, const struct problem *, const int64_t knobs[]);
void flat_lower(struct builder *, struct flat *);

/* For a convolution that has no padding. */
struct flat_source flat_image_source(const struct conv2d *, const struct array *x);
