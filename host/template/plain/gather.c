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
    for (int tap = 0; tap < g->plain->node->gather.taps; tap++) {
        expr value = plain_load(b, g->plain, ir_step(b, g->x_starts[tap], start, 1), count, lanes);
        expr weight = g->weights[tap] ? ir_spread(b, g->weights[tap], lanes) : NULL;
        sum = !weight ? value
              : sum   ? ir_ternary(b, OP_MULTIPLY_ADD, value, weight, sum)
                      : ir_binary(b, OP_MULTIPLY, value, weight);
    }
    plain_store(b, g->plain, ir_step(b, g->y_start, start, 1), count, sum);
}

/* An index is data, so whatever it holds must not lead outside the tensor. */
static expr safe_index(struct builder *b, expr index, int64_t length)
{
    index = ir_let(b, "index", index->dtype == DTYPE_I64 ? index : ir_convert(b, OP_CAST, DTYPE_I32, index));
    index = ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS, index, 0), ir_with(b, OP_ADD, index, (double)length), index);
    return ir_convert(b, OP_CAST, DTYPE_INDEX, ir_with(b, OP_MIN, ir_with(b, OP_MAX, index, 0), (double)length - 1));
}

void lower_gather(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    const struct axis_split *split = &node->gather.split;
    struct gatherer g = {.plain = plain};
    expr row = loop_over_rows(b, plain, "gather", split->outer * node->gather.count, split->inner);
    expr first_tap = ir_let(b, "first_tap", ir_scale(b, ir_digit(b, row, 1, node->gather.count), node->gather.taps));
    expr slab = ir_let(b, "slab",
                       ir_step(b, ir_index(b, node->inputs[0].offset), ir_digit(b, row, node->gather.count, 0),
                               split->length * split->inner));
    for (int tap = 0; tap < node->gather.taps; tap++) {
        expr index = ir_load_scalar(b, plain->inputs[1], ir_offset(b, first_tap, node->inputs[1].offset + tap));
        g.x_starts[tap] = ir_let(b, "x_start", ir_step(b, slab, safe_index(b, index, split->length), split->inner));
        if (node->input_count > 2)
            g.weights[tap] =
                ir_let(b, "weight",
                       ir_load_scalar(b, plain->inputs[2], ir_offset(b, first_tap, node->inputs[2].offset + tap)));
    }
    g.y_start = ir_let(b, "y_start", ir_scale(b, row, split->inner));
    ir_pieces(b, "i", split->inner, b->lanes, emit_vector, &g);
}
