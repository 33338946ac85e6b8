#include "host/template/parts/flat.h"
#include "host/template/parts/prologue.h"

void flat_init(struct builder *b, struct flat *flat, const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of_problem(problem, USE_FASTEST);
    nest_init(b, &flat->nest, problem, &product, knobs);
    nest_plan_blocks(b, &flat->nest, extent_fixed(b, knobs[KNOB_TILE_ROWS]));
    flat->prologue = problem->task->prologue;
}

static bool keeps_size(const struct slide *slide)
{
    return slide->window.size == 1 && slide->window.stride == 1;
}

/* Whether the outputs go on evenly from the end of one line, of `outputs` steps, into the next. */
static bool continues(struct extent lines, struct extent line_step, struct extent outputs, struct extent step)
{
    return extent_is(lines, 1) || (!extent_varies(outputs) && extent_is(line_step, outputs.most * step.most));
}

struct flat_source flat_image_source(struct builder *b, const struct conv2d *conv, const struct images *images,
                                     const struct array *x)
{
    struct flat_source source = {
        .x = x,
        .images = images->batch,
        .height = images->down.outputs,
        .width = images->across.outputs,
        .batch_step = extent_fixed(b, conv->channels / conv->groups),
        .image_step = images->image_step,
        .row_step = extent_times(b, images->row_step, conv->vertical.stride),
        .pixel_step = extent_fixed(b, conv->horizontal.stride * images->pixel_step),
        .tap_down_step = extent_times(b, images->row_step, conv->vertical.dilation),
        .taps_across = conv->horizontal.size,
        .tap_across_step = conv->horizontal.dilation * images->pixel_step,
        .channel_step = images->channel_step,
    };
    struct extent pixels = extent_product(b, source.height, source.width);
    source.evenly_spaced = (keeps_size(&images->down) && keeps_size(&images->across) && !conv->x_planar) ||
                           (continues(source.height, source.row_step, source.width, source.pixel_step) &&
                            continues(source.images, source.image_step, pixels, source.pixel_step));
    return source;
}

struct flat_source flat_matrix_source(struct builder *b, const struct array *x, struct extent rows,
                                      struct extent row_step)
{
    return (struct flat_source){.x = x,
                                .batch_step = extent_product(b, rows, row_step),
                                .pixel_step = row_step,
                                .tap_down_step = extent_fixed(b, 0),
                                .taps_across = 1,
                                .channel_step = 1,
                                .evenly_spaced = true};
}

enum { AT_IMAGE, AT_ROW, AT_COLUMN, AT_COUNT };

/* Dividing by a size that varies is slow, so the pixels after a tile's first are counted on from it. */
static void advance(struct builder *b, const struct extent sizes[AT_COUNT], expr at[AT_COUNT])
{
    expr carry = ir_index(b, 1);
    for (int axis = AT_COLUMN; axis >= AT_IMAGE; axis--) {
        if (extent_is(sizes[axis], 1))
            continue;
        expr next = ir_let(b, "next", ir_step(b, at[axis], carry, 1));
        expr wraps = ir_let(b, "wraps", ir_binary(b, OP_EQUAL, next, sizes[axis].value));
        at[axis] = ir_let(b, "position", ir_ternary(b, OP_SELECT, wraps, ir_index(b, 0), next));
        carry = ir_ternary(b, OP_SELECT, wraps, ir_index(b, 1), ir_index(b, 0));
    }
}

/* Where each of a tile's rows begins in x. Rows that are evenly spaced share one address. */
static void locate_rows(struct builder *b, const struct flat *flat, expr first, int rows, expr starts[])
{
    const struct flat_source *source = &flat->source;
    const struct extent sizes[AT_COUNT] = {source->images, source->height, source->width};
    expr base =
        ir_along(b, ir_scale(b, flat->nest.channel, source->channel_step), flat->nest.batch, source->batch_step);
    bool share_a_line =
        source->evenly_spaced || (!extent_varies(source->width) && source->width.most % flat->nest.strips.size == 0);
    expr at[AT_COUNT];

    for (int r = 0; r < rows; r++) {
        if (r && share_a_line) {
            starts[r] = ir_step(b, starts[0], source->pixel_step.value, r);
            continue;
        }
        if (source->evenly_spaced) {
            starts[r] = ir_let(b, "x_row", ir_along(b, base, first, source->pixel_step));
            continue;
        }
        if (r && extent_varies(flat->nest.rows))
            advance(b, sizes, at);
        else
            ir_unravel(b, ir_offset(b, first, r), sizes, AT_COUNT, at);
        expr start = ir_along(b, ir_along(b, base, at[AT_COLUMN], source->pixel_step), at[AT_ROW], source->row_step);
        starts[r] = ir_let(b, "x_row", ir_along(b, start, at[AT_IMAGE], source->image_step));
    }
}

/* A run of taps that is contiguous in both x and the weights. */
struct tap_run {
    expr tap, x_offset;
    int64_t taps;
};

/* Opens two loops. */
static struct tap_run loop_over_taps(struct builder *b, const struct flat *flat)
{
    const struct flat_source *source = &flat->source;
    bool contiguous = nest_has_all_channels(&flat->nest) &&
                      source->tap_across_step == flat->nest.product.channels * source->channel_step;
    int64_t run = contiguous ? source->taps_across : 1;
    expr down = ir_loop(b, "kh", flat->nest.product.taps / source->taps_across);
    expr across = ir_loop(b, "kw", source->taps_across / run);
    expr x_offset = ir_along(b, ir_scale(b, across, source->tap_across_step), down, source->tap_down_step);
    return (struct tap_run){ir_step(b, across, down, source->taps_across), ir_let(b, "x_tap", x_offset), run};
}

/* Packed x is [strip of the block][tap][channel of the block][row]. */
static expr packed_start(struct builder *b, const struct nest *nest, expr tap, int rows)
{
    int64_t channels = nest->block_channels;
    expr strip_in_block = ir_step(b, nest->strip, nest->first_strip, -1);
    expr strip_start = ir_scale(b, strip_in_block, nest->product.taps * channels * nest->strips.size);
    return ir_let(b, "packed", ir_step(b, strip_start, tap, channels * rows));
}

static void pack_strip(struct builder *b, void *context, expr first, int rows)
{
    const struct flat *flat = context;
    expr starts[MAX_TILE_ROWS];
    locate_rows(b, flat, first, rows, starts);
    struct tap_run run = loop_over_taps(b, flat);
    expr to = packed_start(b, &flat->nest, run.tap, rows);
    expr d = ir_loop_between(b, "d", ir_index(b, 0), ir_scale(b, flat->nest.channels, run.taps),
                             (double)(run.taps * flat->nest.block_channels));
    for (int r = 0; r < rows; r++) {
        expr element = ir_load_scalar(b, flat->source.x,
                                      ir_step(b, ir_step(b, starts[r], run.x_offset, 1), d, flat->source.channel_step));
        ir_store(b, flat->packed_x, ir_offset(b, ir_step(b, to, d, rows), r), 1, element);
    }
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

static void pack_block(struct builder *b, struct nest *nest)
{
    nest_loop_over_strips(b, nest);
    ir_strip(b, &nest->strips, nest->strip, pack_strip, nest);
    ir_end(b);
}

/* Staged x is [row of the block][channel of the block]. The product has one tap. */
struct stager {
    const struct flat *flat;
    expr row, from, to, zero; /* of the row */
};

static int64_t staged_pitch(const struct nest *nest)
{
    enum { LINE_BYTES = 64, ALIASING_BYTES = 1024 }; /* rows so far apart would meet in a few of a cache's sets */
    int64_t channels = nest->block_channels, size = dtype_size(nest->product.arithmetic.dot->a);
    return channels * size % ALIASING_BYTES ? channels : channels + LINE_BYTES / size;
}

static expr staged_start(struct builder *b, const struct nest *nest, expr row)
{
    expr in_block = ir_step(b, row, nest->first_row, -1);
    return ir_let(b, "staged", ir_scale(b, in_block, staged_pitch(nest)));
}

static void stage_vector(struct builder *b, void *context, expr channel, int count)
{
    const struct stager *stager = context;
    const struct flat_source *source = &stager->flat->source;
    struct access from = {source->x, ir_step(b, stager->from, channel, source->channel_step), count,
                          source->channel_step};
    const struct arithmetic *arithmetic = &stager->flat->nest.product.arithmetic;
    stage_elements(b, arithmetic, from, stager->zero, arithmetic->dot->products, stager->flat->staged_x,
                   ir_step(b, stager->to, channel, 1));
}

static void stage_produced_levels(struct builder *b, void *context, expr channel, int count)
{
    const struct stager *stager = context;
    const struct flat *flat = stager->flat;
    const struct arithmetic *arithmetic = &flat->nest.product.arithmetic;
    expr levels = produce_levels(b, &flat->nest.operands, flat->prologue, stager->row, channel, count);
    ir_store(b, flat->staged_x, ir_step(b, stager->to, channel, 1), (int)round_up(count, arithmetic->dot->products),
             staged_x(b, arithmetic, levels, stager->zero));
}

static void stage_channels(struct builder *b, void *context, expr first, int channels)
{
    const struct flat *flat = context;
    const struct nest *nest = &flat->nest;
    const struct product *product = &nest->product;
    (void)first;
    expr row = nest_loop_over_rows(b, nest);
    struct stager stager = {.flat = flat, .row = row, .to = staged_start(b, nest, row)};
    stager.zero = load_x_zero(b, &nest->operands, ir_along(b, row, nest->batch, nest->rows));
    if (flat->prologue) {
        ir_pieces(b, "channel", channels, produced_lanes(&product->arithmetic), stage_produced_levels, &stager);
    } else {
        locate_rows(b, flat, row, 1, &stager.from);
        ir_pieces(b, "channel", channels, arithmetic_staging_lanes(&product->arithmetic), stage_vector, &stager);
    }
    ir_end(b);
}

static void stage_block(struct builder *b, struct nest *nest)
{
    ir_piece(b, nest->channel_block, nest->product.real_channels, (int)nest->block_channels, stage_channels, nest);
}

/* The block has all channels. */
static void produce_block(struct builder *b, struct nest *nest)
{
    const struct flat *flat = (const struct flat *)nest;
    expr row = nest_loop_over_rows(b, nest);
    produce_row(b, &nest->operands, flat->prologue, row, flat->staged_x, staged_start(b, nest, row));
    ir_end(b);
}

/* A prologue that only transposes, or skips, is no more than other steps through x. */
static void read_through_copy(struct builder *b, struct flat *flat)
{
    const int64_t *strides = flat->prologue->strides[0];
    flat->source = flat_matrix_source(b, flat->source.x, flat->nest.rows, extent_fixed(b, strides[0]));
    flat->source.channel_step = strides[1];
    flat->prologue = NULL;
}

static void locate_staged_rows(struct builder *b, const struct nest *nest, expr first, int rows, expr starts[])
{
    starts[0] = staged_start(b, nest, first);
    for (int r = 1; r < rows; r++)
        starts[r] = ir_offset(b, starts[0], r * staged_pitch(nest));
}

/* Staging a block would only wait for memory, so the tiles of the block before fetch its x, each panel a share. */
static void prefetch_next_block(struct builder *b, const struct flat *flat, expr first, int rows)
{
    enum { LINE_BYTES = 64, MOST_LINES = 16 };
    const struct nest *nest = &flat->nest;
    const struct flat_source *source = &flat->source;
    int64_t block_rows = nest->strip_blocks.size.usual * nest->strips.size,
            per_line = LINE_BYTES / dtype_size(source->x->dtype);
    if (!extent_is(source->pixel_step, nest->product.real_channels) || source->channel_step != 1 ||
        block_rows >= nest->product.rows)
        return;
    int64_t share = divide_up(divide_up(rows * source->pixel_step.most, per_line),
                              divide_up(nest->product.columns, nest->panels.width));
    expr start;
    locate_rows(b, flat, ir_offset(b, first, block_rows), 1, &start);
    start = ir_let(b, "next_x", ir_step(b, start, ir_digit(b, nest->column, nest->panels.width, 0), share * per_line));
    for (int64_t line = 0; line < MIN(share, MOST_LINES); line++)
        ir_prefetch(b, source->x, ir_offset(b, start, line * per_line));
}

static void emit_tile(struct builder *b, void *context, expr first, int rows)
{
    const struct flat *flat = context;
    const struct nest *nest = &flat->nest;
    expr starts[MAX_TILE_ROWS] = {0};
    if (flat->staged_x)
        locate_staged_rows(b, nest, first, rows, starts);
    else if (!flat->packed_x)
        locate_rows(b, flat, first, rows, starts);
    if (flat->staged_x && nest->knobs[KNOB_PREFETCH_X])
        prefetch_next_block(b, flat, first, rows);
    struct tile tile = nest_begin_tile(b, nest, first, rows);

    struct tap_run run = loop_over_taps(b, flat);
    nest_aim_tile(b, nest, &tile, run.tap, run.taps);
    tile.a_packed = flat->packed_x != NULL;
    tile.a = tile.a_packed ? flat->packed_x : flat->staged_x ? flat->staged_x : flat->source.x;
    if (!flat->staged_x)
        tile.a_step *= tile.a_packed ? rows : flat->source.channel_step;
    expr packed = tile.a_packed ? packed_start(b, nest, run.tap, rows) : NULL;
    for (int r = 0; r < rows; r++)
        tile.a_rows[r] = packed ? ir_offset(b, packed, r) : ir_step(b, starts[r], run.x_offset, 1);
    if (nest->knobs[KNOB_PREFETCH_X] && !flat->staged_x)
        tile_prefetch_rows(&tile,
                           rows * (tile.a_packed ? run.taps * nest->block_channels : flat->source.pixel_step.usual));
    run_tile(b, nest->totals, &tile, &tile);
    ir_end(b);
    ir_end(b);

    nest_finish_tile(b, nest, &tile, first);
}

static void emit_strip(struct builder *b, struct nest *nest)
{
    ir_strip(b, &nest->strips, nest->strip, emit_tile, nest);
}

void flat_lower(struct builder *b, struct flat *flat)
{
    struct nest *nest = &flat->nest;
    nest->emit_strip = emit_strip;
    flat->packed_x = flat->staged_x = NULL;
    if (flat->prologue && expression_only_copies(flat->prologue))
        read_through_copy(b, flat);
    const struct arithmetic *arithmetic = &nest->product.arithmetic;
    bool is_staged = flat->source.x != nest->operands.given[OPERAND_X];
    bool scattered = flat->source.channel_step != 1 && arithmetic->dot->products > 1;
    if (flat->prologue || (!is_staged && (scattered || arithmetic_stages(arithmetic, nest->product.real_channels)))) {
        int64_t block = nest->block_rows * staged_pitch(nest);
        flat->staged_x = ir_array(b, STORAGE_THREAD, "staged_x", arithmetic->dot->a, block);
        nest->begin_block = flat->prologue && !sums_integers(arithmetic->types) ? produce_block : stage_block;
    } else if (nest->knobs[KNOB_PACK_X]) {
        int64_t block = nest->block_rows * nest->product.taps * nest->block_channels;
        flat->packed_x = ir_array(b, STORAGE_THREAD, "packed_x", DTYPE_F32,
                                  block + b->lanes); /* the last rows are read as a vector */
        nest->begin_block = pack_block;
    }
    nest_lower(b, nest);
}
