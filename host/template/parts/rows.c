#include "host/template/parts/rows.h"

#include "host/template/parts/spans.h"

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
    const struct images *images = &rows->nest.images;
    int64_t tap_step = images->across.window.dilation * images->pixel_step;
    int64_t output_step = images->across.window.stride * images->pixel_step;
    bool adjoin = tap_step == images->channel_step * rows->nest.block_channels && nest_has_all_channels(&rows->nest);
    int64_t run = adjoin ? taps : 1;
    expr tap = ir_loop(b, "kw", taps / run);
    expr start = ir_let(b, "x_start", ir_step(b, x_start, tap, tap_step));

    struct tile tile = *whole;
    tile.a = rows->nest.operands.x;
    tile.a_step *= images->channel_step;
    tile.rows = 0;
    for (int r = 0; r < whole->rows; r++) {
        if (!(readers >> r & 1))
            continue;
        for (int v = 0; v < tile.vectors; v++)
            tile.sums[tile.rows][v] = whole->sums[r][v];
        tile.a_rows[tile.rows++] = ir_offset(b, start, r * output_step);
    }
    nest_aim_tile(b, &rows->nest, &tile, ir_step(b, first_tap, tap, 1), run);
    if (rows->nest.knobs[KNOB_PREFETCH_X] && images->channel_step == 1)
        tile_prefetch_rows(&tile, whole->rows * output_step);
    run_tile(b, rows->nest.totals, whole, &tile);
    ir_end(b);
}

/* The tiles of a row divide its turn at fetching the next weights. */
static void share_turn(struct builder *b, struct nest *nest, const struct span *span)
{
    const struct slide *across = &nest->images.across;
    if (!nest->knobs[KNOB_STREAM_W] || slide_varies(across) || extent_varies(nest->turns))
        return;
    int64_t width = nest->knobs[KNOB_TILE_ROWS], spans = divide_up(across->outputs.most, width);
    nest->turn = ir_step(b, ir_digit(b, span->first, width, 0), nest->turn, spans);
    nest->turns = extent_times(b, nest->turns, spans);
}

static bool may_read_only_padding(const struct slide *slide)
{
    return slide->window.dilation > 1 || MAX(slide->pad_before.most, slide->pad_after.most) >= slide->window.size;
}

static void emit_span(struct builder *b, void *context, const struct span *span)
{
    struct rows own = *(const struct rows *)context, *rows = &own;
    share_turn(b, &rows->nest, span);
    const struct nest *nest = &rows->nest;
    const struct images *images = &nest->images;
    const struct window *across = &images->across.window;
    expr first = ir_let(b, "first", ir_along(b, span->first, nest->strip, nest->strip_rows)), input_row;
    struct tile tile = nest_begin_tile(b, nest, first, span->count);

    expr down = loop_over_valid_taps(b, "kh", &images->down, rows->row, &input_row);
    expr pixel = pixel_start(b, images, rows->image, input_row, slide_origin(b, &images->across, span->first));
    expr channel = ir_step(b, nest->channel, nest->batch, nest->product.channels);
    expr x_start = ir_step(b, pixel, channel, images->channel_step);
    if (span->is_checked) {
        expr input_column, tap = loop_over_valid_taps(b, "kw", &images->across, span->first, &input_column);
        accumulate(b, rows, &tile, 1, ir_step(b, x_start, tap, across->dilation * images->pixel_step),
                   ir_step(b, tap, down, across->size), 1);
        ir_end(b);
    }
    for (int64_t tap = 0, end; !span->is_checked && tap < across->size; tap = end) {
        unsigned readers = readers_of(across, span, tap);
        for (end = tap + 1; end < across->size && readers_of(across, span, end) == readers;)
            end++;
        if (readers)
            accumulate(b, rows, &tile, readers, ir_offset(b, x_start, tap * across->dilation * images->pixel_step),
                       ir_offset(b, ir_scale(b, down, across->size), tap), end - tap);
    }
    ir_end(b);

    if (nest->totals && (may_read_only_padding(&images->down) || may_read_only_padding(&images->across)))
        add_to_totals(b, nest->totals, &tile);
    nest_finish_tile(b, nest, &tile, first);
}

struct middle {
    struct rows *rows;
    struct extent first;
};

static void emit_unpadded(struct builder *b, void *context, expr first, int count)
{
    const struct middle *middle = context;
    first = ir_let(b, "column", ir_step(b, first, middle->first.value, 1));
    emit_span(b, middle->rows, &(struct span){.first = first, .count = count, .known_first = -1});
}

/* The outputs that read padding are tiles of one each. */
static void emit_varying_row(struct builder *b, struct rows *rows)
{
    const struct slide *across = &rows->nest.images.across;
    struct middle middle = {rows};
    struct extent count = slide_clear_outputs(b, across, &middle.first);
    struct strips strips = strips_of(b, count, rows->nest.knobs[KNOB_TILE_ROWS]);
    ir_strip(b, &strips, ir_loop_over(b, "span", strips.count), emit_unpadded, &middle);
    ir_end(b);
    if (!across->pad_before.most && !across->pad_after.most)
        return;

    expr edges = ir_step(b, across->outputs.value, count.value, -1);
    expr edge = ir_loop_between(b, "edge", ir_index(b, 0), edges, (double)(across->outputs.usual - count.usual));
    expr is_left = ir_binary(b, OP_LESS, edge, middle.first.value);
    expr column = ir_let(b, "column", ir_ternary(b, OP_SELECT, is_left, edge, ir_step(b, edge, count.value, 1)));
    emit_span(b, rows, &(struct span){.first = column, .count = 1, .known_first = -1, .is_checked = true});
    ir_end(b);
}

void rows_emit_row(struct builder *b, struct rows *rows)
{
    const struct slide *across = &rows->nest.images.across;
    if (slide_varies(across))
        emit_varying_row(b, rows);
    else
        emit_spans(b, across, (int)rows->nest.knobs[KNOB_TILE_ROWS], emit_span, rows);
}
