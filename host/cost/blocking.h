/* The estimate of a product's cache blocks, from sizes alone. */
#pragma once

#include "host/cost/estimate.h"

/* y[rows][columns] = x . w, in blocks. Threads take equal runs of the blocks, which go along the columns first. */
struct blocking {
    int64_t batch, rows, columns, channels;
    double x_bytes, w_bytes, y_bytes; /* of one batch */
    double staged_bytes;              /* of the copy of x that each block of columns makes, or 0 */
    bool shares_staging;              /* they all read one copy instead, which is made first */
    int64_t x_pitch, x_size;          /* the bytes from one row of x to the next, or 0; and of an element */
    int64_t tile_rows, tile_columns;
    int64_t row_block, column_block, channel_block;
    bool columns_inner; /* a strip of rows meets all of the block's panels before the next strip does */
};

/* What crosses the bus again, because the caches have lost it between two uses. */
double blocking_reread_bytes(const struct target *, int threads, const struct blocking *);
/* For comparing the blocks of one product, whose tiles take `tile_cycles` in all. */
double blocking_cycles(const struct target *, int threads, const struct blocking *, double tile_cycles);
