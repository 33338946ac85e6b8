#include "host/template/parts/rows.h"

#include "host/template/parts/image.h"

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
    struct image_steps steps = conv_x_steps(conv);
    int64_t tap_step = conv->horizontal.dilation * steps.pixel;
    int64_t run = tap_step == steps.channel * nest_channels_per_block(&rows->nest) && nest_has_all_channels(&rows->nest)
                      ? taps
                      : 1;
    expr tap = ir_loop(b, "kw", taps / run);
    expr start = ir_let(b, "x_start", ir_step(b, x_start, tap, tap_step));

    struct tile tile = *whole;
    tile.a = rows->nest.operands.x;
    tile.a_step *= steps.channel;
    tile.rows = 0;
    for (int r = 0; r < whole->rows; r++) {
        if (!(readers >> r & 1))
            continue;
        for (int v = 0; v < tile.vectors; v++)
            tile.sums[tile.rows][v] = whole->sums[r][v];
        tile.a_rows[tile.rows++] = ir_offset(b, start, r * conv->horizontal.stride * steps.pixel);
    }
    nest_aim_tile(b, &rows->nest, &tile, ir_step(b, first_tap, tap, 1), run);
    if (rows->nest.knobs[KNOB_PREFETCH_X] && !conv->x_planar)
        tile_prefetch_rows(&tile, whole->rows * conv->horizontal.stride * steps.pixel);
    run_tile(b, rows->nest.totals, whole, &tile);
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
    struct image_steps steps = conv_x_steps(conv);
    expr column = ir_offset(b, ir_scale(b, span->first, across->stride), -across->pad_before);
    expr x_start = ir_scale(b, ir_step(b, nest->channel, nest->batch, nest->product.channels), steps.channel);
    x_start = ir_step(b, ir_step(b, ir_step(b, x_start, rows->image, steps.image), input_row, steps.row), column,
                      steps.pixel);
    for (int64_t tap = 0, end; tap < across->size; tap = end) {
        unsigned readers = readers_of(across, span, tap);
        for (end = tap + 1; end < across->size && readers_of(across, span, end) == readers;)
            end++;
        if (readers)
            accumulate(b, rows, &tile, readers, ir_offset(b, x_start, tap * across->dilation * steps.pixel),
                       ir_offset(b, ir_scale(b, down, across->size), tap), end - tap);
    }
    ir_end(b);

    nest_finish_tile(b, nest, &tile, first);
}

void rows_emit_row(struct builder *b, struct rows *rows)
{
    emit_spans(b, &rows->conv->horizontal, (int)rows->nest.knobs[KNOB_TILE_ROWS], emit_span, rows);
}
