#include "host/template/parts/operands.h"
#include "host/template/parts/spans.h"
#include "host/template/plain/plain.h"

enum { AHEAD_BYTES = 512 };

struct pooler {
    const struct plain *plain;
    struct images images;
    expr strip, image, row, column;
    expr taps; /* NULL for a maximum */
};

static void emit_channels(struct builder *b, void *context, expr channel, int channels)
{
    const struct pooler *p = context;
    const struct conv2d *pool = &p->plain->task->pool.conv;
    int lanes = plain_lanes(b, p->plain, channels), vectors = (int)divide_up(channels, lanes);
    enum dtype dtype = p->plain->working;
    bool drifts = p->taps && pool->vertical.size * pool->horizontal.size > LONGEST_SUM;
    enum dtype running = drifts ? DTYPE_F64 : dtype;
    expr initial = ir_constant(b, running, lanes, reduction_identity(p->taps ? REDUCE_SUM : REDUCE_MAX, running));
    expr sums[PLAIN_VECTORS], input_row, input_column;
    for (int v = 0; v < vectors; v++)
        sums[v] = ir_variable(b, "sum", initial);

    loop_over_valid_taps(b, "kh", &p->images.down, p->row, &input_row);
    loop_over_valid_taps(b, "kw", &p->images.across, p->column, &input_column);
    expr pixel = pixel_start(b, &p->images, p->image, input_row, input_column);
    expr x_start = ir_let(b, "x_start", ir_step(b, pixel, channel, 1));
    /* A small board's prefetcher follows too few rows at once. */
    int64_t ahead =
        round_up(AHEAD_BYTES / dtype_size(p->plain->inputs[0]->dtype), pool->horizontal.stride * pool->channels);
    if (p->plain->target->needs_prefetch)
        ir_prefetch(b, p->plain->inputs[0], ir_offset(b, x_start, ahead));
    for (int v = 0; v < vectors; v++) {
        expr value =
            plain_load(b, p->plain, ir_offset(b, x_start, (int64_t)v * lanes), lanes_used(channels, v, lanes), lanes);
        ir_assign(b, sums[v], ir_binary(b, p->taps ? OP_ADD : OP_MAX, sums[v], ir_convert(b, OP_CAST, running, value)));
    }
    ir_end(b);
    ir_end(b);

    expr y_start = ir_step(b, channel, ir_along(b, p->column, p->strip, p->images.across.outputs), conv_y_pitch(pool));
    for (int v = 0; v < vectors; v++) {
        expr sum = ir_convert(b, OP_CAST, dtype, sums[v]);
        plain_store(b, p->plain, ir_offset(b, y_start, (int64_t)v * lanes), lanes_used(channels, v, lanes),
                    p->taps ? ir_binary(b, OP_DIVIDE, sum, ir_spread(b, p->taps, lanes)) : sum);
    }
}

void lower_pool(struct builder *b, const struct plain *plain)
{
    if (pool_suits_lines(b, plain)) {
        lower_pool_lines(b, plain);
        return;
    }

    const struct conv2d *pool = &plain->task->pool.conv;
    struct pooler p = {plain, images_of(b, &plain->geometry, pool)};
    struct extent width = p.images.across.outputs;
    p.strip = loop_over_rows(b, plain, "pool", output_rows(b, &p.images),
                             width.usual * pool->channels * pool->vertical.size * pool->horizontal.size);
    expr at[2];
    ir_unravel(b, p.strip, (struct extent[]){p.images.batch, p.images.down.outputs}, 2, at);
    p.image = at[0];
    p.row = at[1];
    p.column = ir_loop_over(b, "column", width);
    if (plain->task->pool.mean) {
        expr taps = ir_binary(b, OP_MULTIPLY, ir_load_scalar(b, plain->inputs[1], p.row),
                              ir_load_scalar(b, plain->inputs[2], p.column));
        p.taps = ir_let(b, "taps", taps);
    }
    ir_pieces(b, "channel", pool->channels, plain_vectors(b, plain, plain->working) * b->lanes, emit_channels, &p);
}
