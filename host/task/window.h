/* The geometry of convolutions and pools. */
#pragma once

#include "common/base/base.h"

/* How a window moves along one axis. */
struct window {
    int64_t input, size, stride, dilation, pad_before, pad_after;
};

int64_t window_reach(const struct window *);
int64_t window_outputs(const struct window *);
/* In the order of WINDOW_PADS. */
void point_at_pads(struct window *vertical, struct window *horizontal, int64_t *out[4]);

/* Channels last: x[n][h][w][c], w[o][kh][kw][c / groups], y[n][h][w][o]. */
struct conv2d {
    int64_t batch, channels, filters, groups;
    struct window vertical, horizontal;
    int64_t x_planar; /* 1: x is [n][c][h][w] instead, as a model's input often is */
    /* Elements from one pixel to the next, in a slice of a wider tensor; else 0. For planes, from one of those. */
    int64_t x_pitch, y_pitch;
};

/* What may vary. A pair's second layer adds its own padding, in the same order. */
enum window_number {
    WINDOW_BATCH,
    WINDOW_HEIGHT,
    WINDOW_WIDTH,
    WINDOW_PADS, /* top, bottom, left and right */
    WINDOW_NUMBERS = WINDOW_PADS + 4,
};

/* Elements from one position to the next, along each axis. */
struct image_steps {
    int64_t image, row, pixel, channel;
};

struct image_steps conv_x_steps(const struct conv2d *);
int64_t conv_y_pitch(const struct conv2d *);
/* Of y, in all images. */
int64_t conv_pixels(const struct conv2d *);
bool conv_is_padded(const struct conv2d *);
bool conv_is_pointwise(const struct conv2d *);
bool conv_is_depthwise(const struct conv2d *);
