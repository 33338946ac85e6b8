#include "host/template/parts/channelwise.h"

#include "host/template/parts/tap_groups.h"

#include <math.h>

enum { SPARE_REGISTERS = 2, USUAL_PIXELS = 8 };

struct patch {
    const struct channelwise *cw;
    const struct span *span;
    int vectors;
    expr x_zero; /* NULL if x needs nothing taken off */
    expr sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
};

/* x86 has such a dot too, but zipping bytes across its vectors costs what the dot saves. */
const struct dot *channelwise_tap_dot(const struct target *target, const struct task *task)
{
    const struct window *across = &task->conv.horizontal;
    const struct dot *dot = dot_find(target, (struct dot_need){.operands = DTYPE_I8});
    bool suits = across->size > 1 && across->size <= MAX_UNROLLED_TAPS && across->stride <= 2 && across->dilation == 1;
    return suits && task_types_of(task)->x == DTYPE_I8 && !task->w_zero && dot->a == DTYPE_I8 && dot->products == 4
               ? dot
               : NULL;
}

int64_t channelwise_taps_in_registers(const struct window *across)
{
    return across->size > MAX_UNROLLED_TAPS ? 1 : across->size;
}

bool channelwise_fits(const struct target *target, const struct window *across, int64_t pixels, int64_t vectors)
{
    return pixels * vectors + channelwise_taps_in_registers(across) + SPARE_REGISTERS <= target->registers;
}

int64_t channelwise_usual_pixels(const struct target *target, const struct window *across, int64_t vectors)
{
    int64_t most = USUAL_PIXELS, width = window_outputs(across);
    while (most > 1 && !channelwise_fits(target, across, most, vectors))
        most--;
    return divide_up(width, divide_up(width, most));
}

/* Vectors whose operands share a register, and so a load. */
static int vectors_together(const struct channelwise *cw, int first, int vectors)
{
    const struct dot *dot = cw->tap_dot ? cw->tap_dot : cw->operands.arithmetic.dot;
    int together = cw->operands.given[OPERAND_W] ? dtype_size(dot->sum) / dtype_size(dot->a) : 1;
    while (first + together > vectors)
        together /= 2;
    return together;
}

static expr load_weight(struct builder *b, const struct channelwise *cw, expr index, int skipped, int lanes)
{
    const struct array *const *given = cw->operands.given;
    enum dtype dtype = cw->operands.arithmetic.dot->b;
    int count = MIN(lanes, cw->channels - skipped);
    struct access from = {given[OPERAND_W], ir_offset(b, index, skipped), cw->padded_w ? lanes : count, 1};
    expr weight = ir_convert(b, OP_CAST, dtype, ir_load_strided(b, from, lanes));
    if (given[OPERAND_W_ZERO]) {
        from = (struct access){given[OPERAND_W_ZERO], ir_offset(b, cw->channel, skipped), count, 1};
        weight = ir_binary(b, OP_SUBTRACT, weight, ir_convert(b, OP_CAST, dtype, ir_load_strided(b, from, lanes)));
    }
    return ir_let(b, "weight", weight);
}

/* The taps of one kernel row that are in registers. Each input pixel is loaded once, for all who read it. */
static void accumulate(struct builder *b, const struct patch *patch, const struct tap_row *row)
{
    const struct channelwise *cw = patch->cw;
    const struct window *across = &cw->images.across.window;
    const struct arithmetic *arithmetic = &cw->operands.arithmetic;
    int64_t taps = channelwise_taps_in_registers(across);
    int skipped = row->first * b->lanes, lanes = row->vectors * b->lanes;
    expr weights[MAX_UNROLLED_TAPS] = {0};
    for (int64_t tap = 0; row->w_start && tap < taps; tap++)
        weights[tap] = load_weight(b, cw, ir_offset(b, row->w_start, tap * cw->w_tap_step), skipped, lanes);

    bool done[MAX_TILE_ROWS * MAX_UNROLLED_TAPS] = {0};
    int64_t pairs = patch->span->count * taps;
    for (int64_t first = 0; first < pairs; first++) {
        if (done[first] || !span_reads(across, patch->span, (int)(first / taps), first % taps))
            continue;
        int64_t position = first / taps * across->stride + first % taps * across->dilation;
        struct access from = {cw->operands.x, ir_offset(b, row->x_start, position * cw->images.pixel_step + skipped),
                              MIN(lanes, cw->channels - skipped), 1};
        begin_if_inside(b, row, position);
        expr input = ir_let(b, "input", staged_x(b, arithmetic, ir_load_strided(b, from, lanes), patch->x_zero));
        for (int64_t pair = first; pair < pairs; pair++) {
            if (pair / taps * across->stride + pair % taps * across->dilation != position)
                continue;
            for (int v = 0; v < row->vectors; v++) {
                expr sum = patch->sums[pair / taps][row->first + v], x = ir_slice(b, input, v * b->lanes, b->lanes);
                expr w = row->w_start ? ir_slice(b, weights[pair % taps], v * b->lanes, b->lanes) : NULL;
                ir_assign(b, sum, w ? ir_dot(b, arithmetic->dot, x, w, sum) : ir_binary(b, OP_MAX, sum, x));
            }
            done[pair] = true;
        }
        end_if_inside(b, row);
    }
}

static expr place_in_ring(struct builder *b, const struct channelwise *cw, expr down)
{
    expr place = ir_let(b, "place", ir_step(b, cw->ring_top, down, cw->images.down.window.dilation));
    return ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS, place, (double)cw->ring_rows), place,
                      ir_offset(b, place, -cw->ring_rows));
}

static void accumulate_window(struct builder *b, const struct patch *patch)
{
    const struct channelwise *cw = patch->cw;
    const struct window *across = &cw->images.across.window;
    struct tap_row row = {cw, patch->span, .x_zero = patch->x_zero};
    expr input_row, down = loop_over_valid_taps(b, "kh", &cw->images.down, cw->row, &input_row);
    expr tap = ir_loop(b, "kw", across->size / channelwise_taps_in_registers(across));
    expr origin = slide_origin(b, &cw->images.across, patch->span->first);
    row.column = ir_let(b, "column", ir_step(b, origin, tap, across->dilation));
    expr line = cw->ring_rows ? place_in_ring(b, cw, down) : input_row;
    expr pixel = pixel_start(b, &cw->images, ir_index(b, 0), line, row.column);
    row.x_start = ir_let(b, "x_start", ir_step(b, cw->x_start, pixel, 1));
    if (cw->operands.given[OPERAND_W])
        row.w_start =
            ir_let(b, "w_start", ir_step(b, cw->w_start, ir_step(b, tap, down, across->size), cw->w_tap_step));
    for (; row.first < patch->vectors; row.first += row.vectors) {
        row.vectors = vectors_together(cw, row.first, patch->vectors);
        if (cw->tap_dot)
            accumulate_tap_groups(b, &row, &patch->sums[0][0]);
        else
            accumulate(b, patch, &row);
    }
    ir_end(b);
    ir_end(b);
}

static expr initial_vector(struct builder *b, const struct channelwise *cw, int vector)
{
    enum dtype x_type = cw->operands.x->dtype;
    if (!cw->operands.given[OPERAND_W])
        return ir_constant(b, x_type, b->lanes, scalar_of(x_type, dtype_is_float(x_type) ? -INFINITY : INT16_MIN));
    expr channel = ir_offset(b, cw->channel, (int64_t)vector * b->lanes);
    return initial_sum(b, &cw->operands, channel, lanes_used(cw->channels, vector, b->lanes));
}

static expr zero_of_x(struct builder *b, const struct channelwise *cw)
{
    if (cw->operands.x->dtype == cw->operands.arithmetic.dot->a)
        return NULL;
    return cw->ring_rows ? cw->x_zero : load_x_zero(b, &cw->operands, NULL);
}

void channelwise_begin_row(struct builder *b, struct channelwise *cw)
{
    if (cw->ring_rows) {
        expr top = ir_offset(b, slide_origin(b, &cw->images.down, cw->row), cw->ring_rows);
        cw->ring_top = ir_let(b, "ring_top", ir_digit(b, top, 1, cw->ring_rows));
    }
    if (!cw->tap_dot)
        return;

    int vectors = (int)divide_up(cw->channels, b->lanes);
    struct tap_row row = {cw, .x_zero = zero_of_x(b, cw)};
    for (int v = 0; v < vectors; v++)
        cw->initial[v] = ir_variable(b, "start", initial_vector(b, cw, v));
    expr input_row, down = loop_over_valid_taps(b, "kh", &cw->images.down, cw->row, &input_row);
    row.w_start = ir_let(b, "w_start", ir_step(b, cw->w_start, down, cw->images.across.window.size * cw->w_tap_step));
    for (; row.first < vectors; row.first += row.vectors) {
        row.vectors = vectors_together(cw, row.first, vectors);
        subtract_zero_point(b, &row, cw->initial);
    }
    ir_end(b);
}

static void prefetch_pixels(struct builder *b, const struct array *array, expr first, int64_t pixels, int64_t pitch,
                            int channels)
{
    enum { LINE_BYTES = 64 };
    int64_t per_line = LINE_BYTES / dtype_size(array->dtype);
    int64_t every = MAX(per_line / pitch, 1);
    for (int64_t pixel = 0; pixel < pixels; pixel += every)
        for (int64_t channel = channels - 1; channel >= 0; channel -= per_line)
            ir_prefetch(b, array, ir_offset(b, first, pixel * pitch + channel));
}

/* Only the window's last row is new. */
static void prefetch_next_inputs(struct builder *b, const struct channelwise *cw, const struct span *span)
{
    const struct images *images = &cw->images;
    const struct window *down = &images->down.window, *across = &images->across.window;
    expr row = ir_offset(b, slide_origin(b, &images->down, cw->row), window_reach(down));
    expr pixel = pixel_start(b, images, ir_index(b, 0), row, ir_scale(b, span->first, across->stride));
    expr first = ir_let(b, "next_x", ir_step(b, cw->x_start, pixel, 1));
    for (int64_t i = 0; i < MIN(down->stride, window_reach(down)); i++)
        prefetch_pixels(b, cw->operands.x, ir_step(b, first, images->row_step.value, i), span->count * across->stride,
                        images->pixel_step, cw->channels);
}

static void store_patch(struct builder *b, const struct patch *patch, expr corner)
{
    const struct channelwise *cw = patch->cw;
    const struct span *span = patch->span;
    struct run run = {.y_index = corner,
                      .column = cw->channel,
                      .count = cw->channels,
                      .rows = span->count,
                      .row_step = ir_index(b, cw->y_pitch)};
    if (!span->is_checked) {
        store_finished(b, &cw->operands, &patch->sums[0][0], &run);
        return;
    }

    run.rows = 1;
    for (int p = 0; p < span->count; p++) {
        ir_if(b, ir_binary(b, OP_LESS, ir_offset(b, span->first, p), cw->images.across.outputs.value), 1);
        run.y_index = ir_offset(b, corner, p * cw->y_pitch);
        store_finished(b, &cw->operands, patch->sums[p], &run);
    }
    for (int p = 0; p < span->count; p++)
        ir_end(b);
}

void channelwise_emit_tile(struct builder *b, void *context, const struct span *span)
{
    const struct channelwise *cw = context;
    struct patch patch = {.cw = cw, .span = span, .vectors = (int)divide_up(cw->channels, b->lanes)};
    patch.x_zero = zero_of_x(b, cw);
    for (int v = 0; v < patch.vectors; v++) {
        expr initial = cw->tap_dot ? cw->initial[v] : initial_vector(b, cw, v);
        for (int p = 0; p < span->count; p++)
            patch.sums[p][v] = ir_variable(b, "sum", initial);
    }

    int64_t pitch = cw->y_pitch;
    expr pixel = ir_along(b, span->first, cw->strip, cw->images.across.outputs);
    expr corner = ir_let(b, "corner", ir_step(b, cw->channel, pixel, pitch));
    if (cw->prefetches)
        prefetch_pixels(b, cw->operands.y, ir_offset(b, corner, span->count * pitch), span->count, pitch, cw->channels);
    if (cw->prefetches && !cw->ring_rows)
        prefetch_next_inputs(b, cw, span);
    accumulate_window(b, &patch);
    store_patch(b, &patch, corner);
}
