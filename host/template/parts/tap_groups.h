/* A depthwise layer by a dot of four products: the bytes of four neighbouring pixels are zipped into one lane, and meet
 * four taps of a kernel row there. Such a word begins at every other pixel, and serves all outputs that it overlaps. */
#pragma once

#include "host/template/parts/channelwise.h"

/* Some vectors of a tile, in one row of the window. */
struct tap_row {
    const struct channelwise *cw;
    const struct span *span;
    int first, vectors;
    expr x_start, w_start; /* at the tile's first channel */
    expr x_zero;
    expr column; /* of the first input, which may be in the padding */
};

/* Around the use of an input, `position` pixels on. They add nothing unless the span is checked. */
void begin_if_inside(struct builder *, const struct tap_row *, int64_t position);
void end_if_inside(struct builder *, const struct tap_row *);

/* Takes from each vector of `initial` what the row will add for x's zero point. */
void subtract_zero_point(struct builder *, const struct tap_row *, const expr initial[]);
/* Rows of sums are MAX_TILE_VECTORS apart. */
void accumulate_tap_groups(struct builder *, const struct tap_row *, const expr sums[]);
