#include "host/template/plain/plain.h"

struct gatherer {
    const struct plain *plain;
    expr x_starts[MAX_GATHER_TAPS], weights[MAX_GATHER_TAPS], y_start;
};

static void emit_vector(struct builder *b, void *context, expr start, int count)
{
    const struct gatherer *g = context;
    int lanes = count == 1 ? 1 : plain_lanes(b, g->plain, count);
    expr sum = NULL;
    for (int tap = 0; tap < g->plain->task->gather.taps; tap++) {
        expr value = plain_load(b, g->plain, ir_step(b, g->x_starts[tap], start, 1), count, lanes);
        expr weight = g->weights[tap] ? ir_spread(b, g->weights[tap], lanes) : NULL;
        sum = !weight ? value
              : sum   ? ir_ternary(b, OP_MULTIPLY_ADD, value, weight, sum)
                      : ir_binary(b, OP_MULTIPLY, value, weight);
    }
    plain_store(b, g->plain, ir_step(b, g->y_start, start, 1), count, sum);
}

/* An index is data, so whatever it holds must not lead outside the tensor. */
static expr safe_index(struct builder *b, expr index, struct extent length)
{
    expr end = ir_convert(b, OP_CAST, index->dtype, length.value);
    index = ir_let(b, "index", index);
    index = ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS, index, 0), ir_binary(b, OP_ADD, index, end), index);
    index = ir_binary(b, OP_MIN, index, ir_with(b, OP_SUBTRACT, end, 1));
    return ir_convert(b, OP_CAST, DTYPE_INDEX, ir_with(b, OP_MAX, index, 0));
}

void lower_gather(struct builder *b, const struct plain *plain)
{
    struct extent outer = plain_number(b, plain, GATHER_OUTER), length = plain_number(b, plain, GATHER_LENGTH);
    struct extent inner = plain_number(b, plain, GATHER_INNER), count = plain_number(b, plain, GATHER_COUNT);
    int64_t taps = plain->task->gather.taps;
    expr row = loop_over_rows(b, plain, "gather", extent_product(b, outer, count), inner.usual), at[2];
    ir_unravel(b, row, (struct extent[]){outer, count}, 2, at);
    expr slab = ir_let(b, "slab", ir_along(b, ir_index(b, 0), at[0], extent_product(b, length, inner)));

    struct gatherer g = {plain, .y_start = ir_let(b, "y_start", ir_along(b, ir_index(b, 0), row, inner))};
    for (int tap = 0; tap < taps; tap++) {
        expr place = ir_offset(b, ir_scale(b, at[1], taps), tap);
        expr index = safe_index(b, ir_load_scalar(b, plain->inputs[1], place), length);
        g.x_starts[tap] = ir_let(b, "x_start", ir_along(b, slab, index, inner));
        if (plain->inputs[2])
            g.weights[tap] = ir_let(b, "weight", ir_load_scalar(b, plain->inputs[2], place));
    }
    ir_pieces_of(b, "i", inner, b->lanes, LAST_SPLIT, emit_vector, &g);
}
