#include "host/template/bilinear/scales.h"

#include <float.h>

#define LEAST_HALF 0x1p-24
enum { EXPONENT_BITS = 0x7F800000 };

struct finder {
    const struct scales *scales;
    const struct array *w;
    int64_t taps, channels;
    expr start, largest;
};

struct scales scales_of(const struct panels *panels, const struct array *packed, int64_t columns)
{
    int64_t start = panels_elements(panels) - panels->trailer;
    return (struct scales){panels->trailer ? packed : NULL, start, start + columns};
}

static expr load_floats(struct builder *b, const struct array *array, expr index, int count, int lanes)
{
    expr stored = ir_load_strided(b, (struct access){array, index, count, 1}, lanes);
    return ir_convert(b, OP_CAST, DTYPE_F32, stored);
}

static expr of_columns(struct builder *b, const struct scales *scales, expr column, int count, int lanes)
{
    return load_floats(b, scales->packed, ir_offset(b, column, scales->columns_at), count, lanes);
}

static expr of_channels(struct builder *b, const struct scales *scales, expr channel, int count, int lanes)
{
    return load_floats(b, scales->packed, ir_offset(b, channel, scales->channels_at), count, lanes);
}

/* A scale is 0 where all weights are. */
static expr divided(struct builder *b, expr weights, expr scales)
{
    return ir_binary(b, OP_DIVIDE, weights, ir_with(b, OP_AT_LEAST, scales, FLT_MIN));
}

/* The scale of a column that is not finite is infinite. That spoils its own sums, and its weights become 0 so that they
 * spoil no others. */
static expr within_columns(struct builder *b, expr weights, expr scales)
{
    expr scaled = ir_let(b, "scaled", divided(b, weights, scales));
    expr is_finite = ir_with(b, OP_LESS_EQUAL, ir_unary(b, OP_ABS, scaled), FLT_MAX);
    return ir_ternary(b, OP_SELECT, is_finite, scaled, ir_like(b, scaled, 0));
}

/* As integers, the bits of magnitudes are in order, and a NaN is the greatest. */
static void note_largest(struct builder *b, const struct finder *f, expr weights)
{
    expr bits = ir_convert(b, OP_REINTERPRET, DTYPE_I32, ir_unary(b, OP_ABS, weights));
    ir_assign(b, f->largest, ir_binary(b, OP_MAX, f->largest, bits));
}

static void begin_search(struct builder *b, struct finder *f)
{
    f->largest = ir_variable(b, "largest", ir_constant(b, DTYPE_I32, b->lanes, scalar_of(DTYPE_I32, 0)));
}

static expr scale_for(struct builder *b, const struct finder *f, expr largest)
{
    enum dtype stored = f->scales->packed->dtype;
    expr power = ir_convert(b, OP_REINTERPRET, DTYPE_F32, ir_with(b, OP_AND, largest, EXPONENT_BITS));
    power = ir_with(b, OP_AT_LEAST, power, stored == DTYPE_F16 ? LEAST_HALF : FLT_MIN);
    power = ir_ternary(b, OP_SELECT, ir_with(b, OP_EQUAL, largest, 0), ir_like(b, power, 0), power);
    return ir_let(b, "scale", ir_convert(b, OP_CAST, stored, power));
}

static void search_column(struct builder *b, void *context, expr first, int count)
{
    const struct finder *f = context;
    note_largest(b, f, load_floats(b, f->w, ir_step(b, f->start, first, 1), count, b->lanes));
}

static void find_channel_scales(struct builder *b, void *context, expr channel, int count)
{
    struct finder *f = context;
    const struct scales *scales = f->scales;
    begin_search(b, f);
    expr row = ir_loop(b, "row", f->w->count / f->channels);
    expr weights = load_floats(b, f->w, ir_step(b, channel, row, f->channels), count, b->lanes);
    expr column_scale = of_columns(b, scales, ir_digit(b, row, f->taps, 0), 1, 1);
    note_largest(b, f, within_columns(b, weights, ir_spread(b, column_scale, b->lanes)));
    ir_end(b);

    expr found = scale_for(b, f, ir_let(b, "largest", f->largest));
    ir_store(b, scales->packed, ir_offset(b, channel, scales->channels_at), count, found);
}

void lower_scales(struct builder *b, const struct scales *scales, const struct array *w, int64_t taps, int64_t channels)
{
    if (!scales->packed)
        return;
    struct finder f = {.scales = scales, .w = w, .taps = taps, .channels = channels};

    expr column = ir_stage(b, "scale_columns", w->count / (taps * channels));
    f.start = ir_let(b, "start", ir_scale(b, column, taps * channels));
    begin_search(b, &f);
    ir_pieces(b, "step", taps * channels, b->lanes, search_column, &f);
    expr largest = ir_fold_lanes(b, OP_MAX, ir_let(b, "largest", f.largest));
    ir_store(b, scales->packed, ir_offset(b, column, scales->columns_at), 1, scale_for(b, &f, largest));
    ir_end(b);

    expr vector = ir_stage(b, "scale_channels", divide_up(channels, b->lanes));
    ir_piece(b, vector, channels, b->lanes, find_channel_scales, &f);
    ir_end(b);
}

expr scaled_weights(struct builder *b, const struct scales *scales, expr weights, expr column, int count, expr channel)
{
    if (!scales->packed)
        return weights;
    weights = within_columns(b, weights, of_columns(b, scales, column, count, weights->lanes));
    return divided(b, weights, ir_spread(b, of_channels(b, scales, channel, 1, 1), weights->lanes));
}

expr scaled_x(struct builder *b, const struct scales *scales, expr x, expr channel, int count)
{
    return scales->packed ? ir_binary(b, OP_MULTIPLY, x, of_channels(b, scales, channel, count, x->lanes)) : x;
}

expr scaled_sums(struct builder *b, const struct scales *scales, expr sums, expr bias, expr column, int count)
{
    if (!scales->packed)
        return bias ? ir_binary(b, OP_ADD, sums, bias) : sums;
    expr factors = of_columns(b, scales, column, count, sums->lanes);
    return bias ? ir_ternary(b, OP_MULTIPLY_ADD, sums, factors, bias) : ir_binary(b, OP_MULTIPLY, sums, factors);
}
