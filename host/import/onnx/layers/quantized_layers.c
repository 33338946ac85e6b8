/* Operators on levels. Each is a float operator between a dequantize and a quantize. */

#include "host/import/onnx/layers/quantization.h"

#include "host/graph/composite/composite.h"

enum { LAST_AXIS = -1, ROW_AXIS = -2 };

static struct view dequantized(const struct operation *op, int index, int scale, int64_t axis)
{
    struct view levels = input_of(op, index);
    struct quantizer how = onnx_quantizer(op, op->node->inputs.items[index], scale, axis);
    return dequantize_by(op->graph, levels, &how);
}

/* The input number `index`, whose scale and zero point follow it. */
static struct view operand(const struct operation *op, int index, int64_t axis)
{
    return dequantized(op, index, index + 1, axis);
}

/* Without a zero point, the result has the type of the input number `like`. */
static struct view result(struct operation *op, struct view y, int scale, int like)
{
    struct quantizer how = onnx_quantizer(op, op->node->outputs.items[0], scale, LAST_AXIS);
    if (!how.zero.tensor)
        how.zero = graph_scalar(op->graph, view_dtype(&op->inputs[like]), 0);
    return onnx_quantize(op, y, &how, 0);
}

/* An integer bias counts in the product of the scales of the first two operands. */
static struct view bias_of(const struct operation *op, int index)
{
    if (!has_input(op, index))
        return (struct view){0};
    struct view scale = graph_binary(op->graph, OP_MULTIPLY, op->inputs[1], op->inputs[4]);
    return graph_binary(op->graph, OP_MULTIPLY, graph_cast(op->graph, op->inputs[index], DTYPE_F32), scale);
}

static struct view convolution(struct operation *op)
{
    struct view inputs[3] = {operand(op, 0, 1)};
    inputs[1] = operand(op, 3, 0);
    inputs[2] = bias_of(op, 8);
    return result(op, import_as(op, "Conv", inputs, 3), 6, 0);
}

static struct view matmul(struct operation *op)
{
    struct view a = operand(op, 0, ROW_AXIS);
    return result(op, graph_matmul(op->graph, a, operand(op, 3, LAST_AXIS)), 6, 0);
}

/* Its alpha scales the bias too. Without a scale for the result, that is floats. */
static struct view gemm(struct operation *op)
{
    struct view inputs[3] = {operand(op, 0, 0)};
    inputs[1] = operand(op, 3, attribute_integer(op, "transB", 0) ? 0 : 1);
    inputs[2] = bias_of(op, 6);
    if (inputs[2].tensor)
        inputs[2] = graph_with(op->graph, OP_MULTIPLY, inputs[2], attribute_real(op, "alpha", 1));
    struct view y = import_as(op, "Gemm", inputs, 3);
    return has_input(op, 7) ? result(op, y, 7, 0) : y;
}

static struct view binary(struct operation *op)
{
    struct view a = operand(op, 0, LAST_AXIS);
    return result(op, graph_binary(op->graph, (enum op)op->variant, a, operand(op, 3, LAST_AXIS)), 6, 0);
}

/* Between channels last and channels second. */
static struct view move_channels(struct view x, bool to_last)
{
    int order[MAX_RANK] = {0};
    for (int axis = 1; axis < x.shape.rank; axis++)
        order[axis] = axis == 1 ? x.shape.rank - 1 : axis - 1;
    return (to_last ? view_unpermute : view_permute)(x, order);
}

/* The float operator has the same name, but for "QLinear". */
static struct view unary(struct operation *op)
{
    bool channels_last = attribute_integer(op, "channels_last", 0);
    struct view x = operand(op, 0, LAST_AXIS);
    x = channels_last ? move_channels(x, false) : x;
    struct view y = import_as(op, op->node->op + sizeof "QLinear" - 1, &x, 1);
    return result(op, channels_last ? move_channels(y, true) : y, 3, 0);
}

static struct view softmax(struct operation *op)
{
    struct view x = operand(op, 0, LAST_AXIS);
    int axis = axis_of(op, attribute_integer(op, "axis", -1), x.shape.rank);
    unsigned axes = (attribute_integer(op, "opset", op->opset) < 13 ? ~0U : 1U) << axis;
    return result(op, graph_softmax(op->graph, x, axes, false), 3, 0);
}

static struct view concat(struct operation *op)
{
    int count = (op->node->inputs.count - 2) / 3;
    REQUIRE(op, count > 0 && op->node->inputs.count == 2 + 3 * count,
            "it needs a scale and a zero point for its result and for each piece");
    struct view *pieces = ARENA_ARRAY(op->graph->arena, struct view, count);
    for (int i = 0; i < count; i++)
        pieces[i] = operand(op, 2 + 3 * i, LAST_AXIS);
    return result(op, import_as(op, "Concat", pieces, count), 0, 2);
}

static struct view where(struct operation *op)
{
    struct view if_true = operand(op, 1, LAST_AXIS), if_false = operand(op, 4, LAST_AXIS);
    return result(op, graph_select(op->graph, input_of(op, 0), if_true, if_false), 7, 1);
}

/* The input number `index`, less the zero point in the input number `zero`. */
static struct view centred(const struct operation *op, int index, int zero, int64_t axis)
{
    struct view levels = input_of(op, index);
    struct quantizer how = {op->node->inputs.items[index], .axis = axis};
    how.zero = has_input(op, zero) ? op->inputs[zero] : how.zero;
    return centre_by(op->graph, levels, &how);
}

static struct view integer_convolution(struct operation *op)
{
    struct view inputs[2] = {centred(op, 0, 2, 1)};
    inputs[1] = centred(op, 1, 3, 0);
    return import_as(op, "Conv", inputs, 2);
}

/* A zero point for each row comes off the product instead, times the sums of the columns. */
static struct view integer_matmul(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view a = centred(op, 0, 2, ROW_AXIS), b = centred(op, 1, 3, LAST_AXIS);
    if (!has_input(op, 2) || shape_elements(&op->inputs[2].shape) == 1)
        return graph_matmul(graph, a, b);

    REQUIRE(op, b.shape.rank > 1, "a zero point for each row needs a matrix to multiply by");
    struct view rows =
        graph_reshape(graph, op->inputs[2],
                      (struct shape){2, {a.shape.sizes[a.shape.rank - 2], 1}, {a.shape.varying[a.shape.rank - 2]}});
    struct view sums = graph_reduce(graph, REDUCE_SUM, b, 1U << (b.shape.rank - 2));
    struct view excess = graph_binary(graph, OP_MULTIPLY, graph_cast(graph, rows, DTYPE_I32), sums);
    struct view whole = graph_centre(graph, op->inputs[0], graph_scalar(graph, view_dtype(&op->inputs[0]), 0));
    return graph_binary(graph, OP_SUBTRACT, graph_matmul(graph, whole, b), excess);
}

enum scaled_part { SCALES_ROWS, SCALES_COLUMNS, SCALES_RESULT, SCALES_ANY };

static enum scaled_part part_scaled_by(const struct shape *scale)
{
    int64_t count = shape_elements(scale);
    if (count == 1)
        return SCALES_ANY;
    if (count == scale->sizes[scale->rank - 1])
        return SCALES_COLUMNS;
    return count == scale->sizes[scale->rank - 2] ? SCALES_ROWS : SCALES_RESULT;
}

/* ONNX Runtime fuses a product with its two scales in either order, so only its shape tells what each scales. */
static struct view matmul_to_float(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view given[] = {input_of(op, 2), input_of(op, 3)}, scales[SCALES_ANY] = {0}, operands[2];
    for (int i = 0; i < 2; i++) {
        int part = part_scaled_by(&given[i].shape), other = part_scaled_by(&given[1 - i].shape);
        if (part == SCALES_ANY)
            part = other == i ? 1 - i : i;
        scales[part] = scales[part].tensor ? graph_binary(graph, OP_MULTIPLY, scales[part], given[i]) : given[i];
    }

    for (int i = 0; i < 2; i++) {
        struct view levels = input_of(op, i), zero = has_input(op, 4 + i) ? op->inputs[4 + i] : (struct view){0};
        struct view scale = scales[i].tensor ? scales[i] : graph_scalar(graph, DTYPE_F32, 1);
        struct quantizer how = {op->node->inputs.items[i], scale, zero, .axis = i ? LAST_AXIS : ROW_AXIS};
        operands[i] = dequantize_by(graph, levels, &how);
    }
    struct view y = graph_matmul(graph, operands[0], operands[1]);
    y = scales[SCALES_RESULT].tensor ? graph_binary(graph, OP_MULTIPLY, y, scales[SCALES_RESULT]) : y;
    return plus_input(op, y, 6);
}

static struct view dynamic_matmul(struct operation *op)
{
    struct view a = graph_expand(op->graph, graph_quantize_to_fit(op->graph, input_of(op, 0), ~0U, false));
    return plus_input(op, graph_matmul(op->graph, a, operand(op, 1, LAST_AXIS)), 4);
}

/* The first `length` values of each of `rows` rows, which are packed into whole bytes. */
static struct view unpack_rows(struct operation *op, int index, int64_t bits, int64_t rows, int64_t length)
{
    struct graph *graph = op->graph;
    struct view packed = constant_input(op, index);
    int64_t bytes = shape_elements(&packed.shape), per_byte = 8 / bits;
    REQUIRE(op, view_dtype(&packed) == DTYPE_U8 && bytes == checked_product(rows, divide_up(length, per_byte)),
            "the tensor '%s' has %lld %s, which does not fit K, N, bits and the block size",
            op->node->inputs.items[index], (long long)bytes, dtype_names[view_dtype(&packed)]);
    struct shape shape = {2, {rows, bytes / rows * per_byte}};
    if (bits == 8)
        return graph_reshape(graph, packed, shape);
    packed = graph_contiguous(graph, packed);
    REQUIRE_SUPPORTED(op, view_is_constant(&packed), "the tensor '%s' is too large to unpack",
                      op->node->inputs.items[index]);
    struct bytes data = {(const uint8_t *)packed.tensor->data + packed.offset, (size_t)bytes};
    return view_slice(constant_from_bits(graph, op->source, DTYPE_U8, (int)bits, &shape, data), 1, 0, length, 1);
}

/* Bytes hold the levels of the last axis, and likewise its zero points. Without those, the middle level stands for 0.
 */
static struct view unpack_table(struct operation *op, struct quantizer *how, int64_t bits)
{
    struct graph *graph = op->graph;
    struct shape shape = op->inputs[0].shape, by_block = how->scale.shape;
    int last = shape.rank - 1;
    REQUIRE(op, shape_elements(&shape) && shape_elements(&by_block) && by_block.rank == shape.rank,
            "its table is %s, and its scales are %s", shape_label(&shape).text, shape_label(&by_block).text);
    if (has_input(op, 3)) {
        struct view zero = unpack_rows(op, 3, bits, shape_product(&by_block, 0, last), by_block.sizes[last]);
        how->zero = graph_reshape(graph, zero, by_block);
    } else {
        how->zero = graph_broadcast(graph, graph_scalar(graph, DTYPE_U8, 1 << (bits - 1)), &by_block);
    }
    shape.sizes[last] *= 8 / bits;
    return graph_reshape(graph, unpack_rows(op, 0, bits, shape_product(&shape, 0, last), shape.sizes[last]), shape);
}

static struct view gather_by_blocks(struct operation *op)
{
    struct view levels = constant_input(op, 0);
    int rank = levels.shape.rank, axis = axis_of(op, attribute_integer(op, "gather_axis", 0), rank);
    struct quantizer how = onnx_quantizer(op, op->node->inputs.items[0], 2, attribute_integer(op, "quantize_axis", 1));
    how.block = attribute_integer(op, "block_size", 128);
    REQUIRE(op, how.block > 0, "its block_size must be positive");

    bool has_nibbles = onnx_narrow_type(op->source, &levels);
    int64_t bits = attribute_integer(op, "bits", 4);
    REQUIRE(op, has_nibbles ? bits == 4 : bits == 2 || bits == 4 || bits == 8, "its table cannot have %lld bits",
            (long long)bits);
    if (!has_nibbles)
        levels = unpack_table(op, &how, bits);
    struct view table = dequantize_by(op->graph, levels, &how);
    return graph_take(op->graph, table, input_of(op, 1), axis, INDICES_FROM_EITHER_END);
}

static struct view matmul_by_blocks(struct operation *op)
{
    struct graph *graph = op->graph;
    int64_t k = attribute_integer(op, "K", 0), n = attribute_integer(op, "N", 0);
    int64_t bits = attribute_integer(op, "bits", 4), block = attribute_integer(op, "block_size", 0);
    enum { INPUT_IN_8_BITS = 4 };
    bool may_round = attribute_integer(op, "accuracy_level", 0) == INPUT_IN_8_BITS;
    struct view scales = input_of(op, 2);
    const char *name = op->node->inputs.items[1];
    REQUIRE_SUPPORTED(op, bits == 2 || bits == 4 || bits == 8,
                      "the tensor '%s' has %lld bits, and 2, 4 and 8 are supported", name, (long long)bits);
    REQUIRE_SUPPORTED(op, block >= 16 && block < MAX_ELEMENTS && !(block & (block - 1)),
                      "the tensor '%s' has the block size %lld, which must be a power of two from 16", name,
                      (long long)block);
    REQUIRE(op, k > 0 && n > 0 && k < MAX_ELEMENTS && n < MAX_ELEMENTS, "its K and N must be positive");
    REQUIRE_SUPPORTED(op, !has_input(op, 4), "the tensor '%s' has a g_idx, which is not supported", name);

    struct shape by_block = {2, {n, divide_up(k, block)}};
    REQUIRE(op, shape_elements(&scales.shape) == shape_elements(&by_block),
            "the tensor '%s' has %lld scales, but the block size %lld gives it %s blocks", name,
            (long long)shape_elements(&scales.shape), (long long)block, shape_label(&by_block).text);
    struct quantizer how = {name, graph_reshape(graph, scales, by_block), .axis = 1, .block = block};
    how.zero = has_input(op, 3) ? unpack_rows(op, 3, bits, n, by_block.sizes[1])
                                : graph_broadcast(graph, graph_scalar(graph, DTYPE_U8, 1 << (bits - 1)), &by_block);
    struct view levels = view_slice(unpack_rows(op, 1, bits, n, round_up(k, block)), 1, 0, k, 1);
    struct view w = view_permute(dequantize_by(graph, levels, &how), (const int[]){1, 0});
    if (w.tensor->origin)
        w.tensor->origin->lets_x_be_rounded = may_round;
    return plus_input(op, graph_matmul(graph, input_of(op, 0), w), 5);
}

const struct known_operator onnx_quantized_layers[] = {
    {"ConvInteger", integer_convolution, 0, ONNX_WINDOW "group"},
    {"MatMulInteger", integer_matmul, 0, ""},
    {"QLinearConv", convolution, 0, ONNX_WINDOW "group"},
    {"QLinearMatMul", matmul, 0, ""},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul, 0, ""},
    {"com.microsoft.GatherBlockQuantized", gather_by_blocks, 0, "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float, 0, ""},
    {"com.microsoft.MatMulNBits", matmul_by_blocks, 0, "K N bits block_size accuracy_level"},
    {"com.microsoft.QGemm", gemm, 0, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", binary, OP_ADD, ""},
    {"com.microsoft.QLinearAveragePool", unary, POOL_QUANTIZED_MEAN,
     ONNX_WINDOW "ceil_mode count_include_pad channels_last"},
    {"com.microsoft.QLinearConcat", concat, 0, "axis"},
    {"com.microsoft.QLinearGlobalAveragePool", unary, 0, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", unary, 0, "alpha"},
    {"com.microsoft.QLinearMul", binary, OP_MULTIPLY, ""},
    {"com.microsoft.QLinearSigmoid", unary, 0, ""},
    {"com.microsoft.QLinearSoftmax", softmax, 0, "axis opset"},
    {"com.microsoft.QLinearWhere", where, 0, ""},
    {0},
};
