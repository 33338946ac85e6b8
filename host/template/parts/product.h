#pragma once

#include "host/cost/blocking.h"
#include "host/template/parts/tiling.h"

/* A dense layer or a convolution, seen as a batch of matrix products: y[rows][columns] = x[rows][depth] . w,
 * with depth = taps x channels. These are its knobs, which several templates share. */

enum product_knob {
    KNOB_ROW_BLOCK = KNOB_TILE_VECTORS + 1,
    KNOB_COLUMN_BLOCK,
    KNOB_CHANNEL_BLOCK,
    KNOB_COLUMNS_OUTER, /* the order of blocks */
    KNOB_COLUMNS_INNER, /* the order of tiles in a block */
    KNOB_UNROLL,
    KNOB_PREFETCH_W,
    KNOB_PREFETCH_Y,
    KNOB_PACK_X,
    KNOB_STREAM_W, /* fetches the next panel while this one is in use */
    KNOB_SPLIT_LOADS,
    KNOB_PREFETCH_X,
    PRODUCT_KNOBS,
};

struct product {
    struct arithmetic arithmetic;
    int64_t batch, rows, columns, channels, taps; /* channels are filled up to a multiple of the dot's products */
    int64_t real_channels;
    bool scales_by_tap; /* each tap of the weights has its own scales */
    const struct task *task;
    int64_t bias_batch_step;
    int64_t row_run;     /* no tile crosses a multiple of this many rows */
    bool shares_packing; /* with tasks of other row counts, so the width of its tiles is no choice */
    bool can_pack_x;
    bool produces_x; /* in whole rows, for each block */
};

struct product product_of_problem(const struct problem *, enum dot_use);
struct panels product_panels(const struct product *, const int64_t knobs[]);
struct blocking product_blocking(const struct product *, const int64_t knobs[]);

void product_declare_knobs(struct arena *, const struct product *, struct space *);
void product_choose_default(const struct product *, const struct problem *, const struct space *, struct config *);
bool product_valid(const struct product *, const struct problem *, const int64_t knobs[]);
void product_lower_packing(struct builder *, const struct product *, const struct task *, const int64_t knobs[]);

/* Template methods for a product whose tiles may take any consecutive rows. */
void flat_declare_knobs(struct arena *, const struct problem *, struct space *);
void flat_choose_default(const struct problem *, const struct space *, struct config *);
bool flat_valid(const struct problem *, const int64_t knobs[]);

void flat_lower_packing(struct builder *, const struct problem *, const int64_t knobs[]);

/* Whether a 1x1 convolution stages all of x first, since too many blocks of columns would each do it again. */
bool product_shares_staging(const struct product *, const int64_t knobs[]);
