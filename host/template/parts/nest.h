#pragma once

#include "host/template/parts/long_sums.h"
#include "host/template/parts/product.h"

/* The blocked loops of a product:
 *
 *   parallel for each block of rows and columns
 *     for each block of channels
 *       for each strip of rows and each panel of columns, in either order
 *         emit_strip
 */
struct nest {
    struct product product;
    const int64_t *knobs;
    int threads;
    struct panels panels;
    struct operands operands;
    struct images images; /* of a convolution */
    struct extent batches, rows, all_columns, all_channels;
    struct extent y_batch_step, y_row_step;
    int64_t block_channels;

    /* The template sets these. */
    struct extent strip_rows;
    bool y_holds_one_panel;
    void (*begin_block)(struct builder *, struct nest *); /* may be NULL */
    void (*emit_strip)(struct builder *, struct nest *);

    /* What nest_plan_blocks() makes of them. */
    struct strips strips;
    int64_t block_rows; /* the most that a block has */
    struct blocks strip_blocks, panel_blocks;
    struct extent channel_blocks;
    const struct array *partial_sums; /* between blocks of channels, unless y has the sums' type and holds them */
    const struct array *totals;       /* see long_sums.h */

    /* Where the loops are. */
    expr batch, row_block, column_block, channel_block, strip;
    expr first_strip, first_row; /* of the block */
    expr turn;                   /* which of the `turns` strips that share the panel this is, for streaming the next */
    struct extent turns;
    expr to_next_weights;   /* from this panel's to those that come after them; NULL for the next panel's */
    expr channel, channels; /* the first of this block, and how many */
    expr column;
    int columns;
    expr starts[MAX_TILE_VECTORS]; /* of the sums, where nest_begin_panel() has found them */
};

void nest_init(struct builder *, struct nest *, const struct problem *, const struct product *, const int64_t knobs[]);
/* A strip is the rows of a tile or, where their number varies, a line of the image. */
void nest_plan_blocks(struct builder *, struct nest *, struct extent strip_rows);
void nest_lower(struct builder *, struct nest *);
/* Opens a loop over the current block's strips. */
void nest_loop_over_strips(struct builder *, struct nest *);
/* And over its rows. */
expr nest_loop_over_rows(struct builder *, const struct nest *);

static inline bool nest_has_all_channels(const struct nest *nest)
{
    return extent_is(nest->channel_blocks, 1);
}

/* For a template with many short tiles in a panel, and one zero point: works out once what they start from. */
void nest_begin_panel(struct builder *, struct nest *);
/* A tile of the current panel, from `row`. Its sums hold the bias, or what earlier channel blocks left. */
struct tile nest_begin_tile(struct builder *, const struct nest *, expr row, int rows);
/* Aims the tile at the weights of `taps` taps from `tap`. More than one needs all the channels in one block. */
void nest_aim_tile(struct builder *, const struct nest *, struct tile *, expr tap, int64_t taps);
void nest_finish_tile(struct builder *, const struct nest *, const struct tile *, expr row);
