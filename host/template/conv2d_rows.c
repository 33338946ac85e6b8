/* A padded convolution, one image row at a time and without a copy. Taps that fall in the padding are left
 * out of the code, which saves 18% of the work of a 3x3 kernel on a 7x7 image. */

#include "host/template/image.h"
#include "host/template/nest.h"

/* Each span at an edge is code of its own, with a tile for each tap that differs. */
enum { MAX_KERNEL_WIDTH = 11, MAX_SPAN_VARIANTS = 4 };

struct rows {
    struct nest nest;
    const struct conv2d *conv;
    expr image, row;
};

static bool accepts(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    return task->kind == TASK_CONV2D && conv_is_padded(conv) && !conv_is_depthwise(conv) &&
           conv->horizontal.size <= MAX_KERNEL_WIDTH;
}

static struct product product_of(const struct problem *problem)
{
    struct product product = product_of_task(problem->task);
    product.row_run = window_outputs(&problem->task->conv.horizontal);
    product.can_pack_x = false;
    return product;
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    struct product product = product_of(problem);
    product_declare_knobs(arena, &product, problem, space);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    struct product product = product_of(problem);
    product_choose_default(&product, problem, space, config);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of(problem);
    return product_valid(&product, problem, knobs) &&
           span_variants(&problem->task->conv.horizontal, (int)knobs[KNOB_TILE_ROWS]) <= MAX_SPAN_VARIANTS;
}

static unsigned readers_of(const struct window *window, const struct span *span, int64_t tap)
{
    unsigned readers = 0;
    for (int i = 0; i < span->count; i++)
        readers |= (unsigned)span_reads(window, span, i, tap) << i;
    return readers;
}

/* Adds `taps` taps from `first_tap` into those rows of the tile that are in `readers`. */
static void accumulate(struct builder *b, const struct rows *rows, const struct tile *whole, unsigned readers,
                       expr x_start, expr first_tap, int64_t taps)
{
    const struct conv2d *conv = rows->conv;
    int64_t tap_step = conv->horizontal.dilation * conv->channels;
    int64_t run = tap_step == nest_channels_per_block(&rows->nest) ? taps : 1;
    expr tap = ir_loop(b, "kw", taps / run);
    expr start = ir_let(b, "x_start", ir_step(b, x_start, tap, tap_step));

    struct tile tile = *whole;
    tile.a = rows->nest.operands.x;
    tile.rows = 0;
    for (int r = 0; r < whole->rows; r++) {
        if (!(readers >> r & 1))
            continue;
        for (int v = 0; v < tile.vectors; v++)
            tile.sums[tile.rows][v] = whole->sums[r][v];
        tile.a_rows[tile.rows++] = ir_offset(b, start, r * conv->horizontal.stride * conv->channels);
    }
    nest_aim_tile(b, &rows->nest, &tile, ir_step(b, first_tap, tap, 1), run);
    ir_tile(b, &tile);
    ir_end(b);
}

static void emit_span(struct builder *b, void *context, const struct span *span)
{
    const struct rows *rows = context;
    const struct nest *nest = &rows->nest;
    const struct conv2d *conv = rows->conv;
    const struct window *across = &conv->horizontal;
    expr first = ir_let(b, "first", ir_step(b, span->first, nest->strip, nest->strip_rows)), input_row;
    struct tile tile = nest_begin_tile(b, nest, first, span->count);

    expr down = loop_over_valid_taps(b, "kh", &conv->vertical, rows->row, &input_row);
    expr pixel = ir_scale(b, ir_step(b, input_row, rows->image, conv->vertical.input), across->input);
    pixel = ir_offset(b, ir_step(b, pixel, span->first, across->stride), -across->pad_before);
    expr x_start = ir_step(b, ir_step(b, nest->channel, nest->batch, nest->product.channels), pixel, conv->channels);
    for (int64_t tap = 0, end; tap < across->size; tap = end) {
        unsigned readers = readers_of(across, span, tap);
        for (end = tap + 1; end < across->size && readers_of(across, span, end) == readers;)
            end++;
        if (readers)
            accumulate(b, rows, &tile, readers, ir_offset(b, x_start, tap * across->dilation * conv->channels),
                       ir_offset(b, ir_scale(b, down, across->size), tap), end - tap);
    }
    ir_end(b);

    nest_finish_tile(b, nest, &tile, first);
}

static void emit_strip(struct builder *b, struct nest *nest)
{
    struct rows *rows = (struct rows *)nest;
    int64_t height = window_outputs(&rows->conv->vertical);
    rows->image = ir_let(b, "image", ir_digit(b, nest->strip, height, rows->conv->batch));
    rows->row = ir_let(b, "row", ir_digit(b, nest->strip, 1, rows->conv->batch > 1 ? height : 0));
    emit_spans(b, &rows->conv->horizontal, (int)nest->knobs[KNOB_TILE_ROWS], emit_span, rows);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of(problem);
    struct rows rows = {.conv = &problem->task->conv};
    nest_init(b, &rows.nest, problem, &product, knobs);
    rows.nest.strip_rows = product.row_run;
    rows.nest.emit_strip = emit_strip;
    nest_lower(b, &rows.nest);
}

const struct template conv2d_rows = {
    .name = "conv2d.rows",
    .version = 1,
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = product_lower_packing,
    .lower = lower,
};
