/* A window that slides over each channel by itself: a depthwise convolution, or a pool. Vectors run across channels;
 * a tile is a few pixels of one row, which share their loads. */
#pragma once

#include "host/template/parts/operands.h"
#include "host/template/parts/spans.h"

/* Wider windows keep a loop over their taps, and so can have no padding at the sides. */
enum { MAX_UNROLLED_TAPS = 9 };

struct channelwise {
    struct images images;
    int64_t y_pitch;
    struct operands operands;  /* without w, it takes the maximum. x is as given, or as its dot takes it */
    const struct dot *tap_dot; /* NULL, or the one that takes four taps at once. x is then bytes */
    int64_t ring_rows;         /* x holds only this many rows, and reuses them in turn; 0 if it holds them all */
    bool prefetches;           /* the next tile's y, and its x unless that is a ring */
    bool padded_w;             /* w may be read as whole vectors */

    /* Where the loops are: the caller sets these. */
    expr row, strip; /* of the output: in its image, and among all images */
    expr channel;
    int channels;
    expr x_zero;           /* with tap_dot, of a ring */
    expr x_start, w_start; /* at the channel, in the image's first pixel and at the first tap */
    int64_t w_tap_step;

    /* What channelwise_begin_row() found. */
    expr ring_top;                  /* the place of the window's first row */
    expr initial[MAX_TILE_VECTORS]; /* with tap_dot */
};

/* For a depthwise task; NULL if the target or the window does not suit. */
const struct dot *channelwise_tap_dot(const struct target *, const struct task *);
int64_t channelwise_taps_in_registers(const struct window *across);
bool channelwise_fits(const struct target *, const struct window *across, int64_t pixels, int64_t vectors);
/* A number of pixels that fits, and divides the row evenly. */
int64_t channelwise_usual_pixels(const struct target *, const struct window *across, int64_t vectors);
/* Comes before the tiles, once the row and the channels are set. */
void channelwise_begin_row(struct builder *, struct channelwise *);
/* A span_emitter, whose context is a struct channelwise. */
void channelwise_emit_tile(struct builder *, void *context, const struct span *);
