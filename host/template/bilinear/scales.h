/* Strassen's method adds up weights of different columns and channels, and crossed steps add weights to x. A small one
 * would be lost beside a large one. So each column, and then each channel, is divided by a power of two that brings its
 * largest weight to about 1. The channel's x and the column's sums are multiplied by the same, which changes no bit. */
#pragma once

#include "host/template/parts/panels.h"

/* They follow the packed weights. Where there are none, the functions below change nothing. */
struct scales {
    const struct array *packed; /* or NULL */
    int64_t columns_at, channels_at;
};

/* The panels' trailer holds the scales of `columns` columns, and then those of the channels. */
struct scales scales_of(const struct panels *, const struct array *packed, int64_t columns);

/* Adds the stages that find them, for w[columns][taps][channels]. */
void lower_scales(struct builder *, const struct scales *, const struct array *w, int64_t taps, int64_t channels);

/* A vector of one channel's weights, in `count` columns. */
expr scaled_weights(struct builder *, const struct scales *, expr weights, expr column, int count, expr channel);
/* `count` channels of x, or one. */
expr scaled_x(struct builder *, const struct scales *, expr x, expr channel, int count);
/* Adds the bias too, unless that is NULL. */
expr scaled_sums(struct builder *, const struct scales *, expr sums, expr bias, expr column, int count);
