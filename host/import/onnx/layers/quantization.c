/* Conversions between floats and levels. */

#include "host/import/onnx/layers/quantization.h"

struct quantizer onnx_quantizer(const struct operation *op, const char *tensor, int scale, int64_t axis)
{
    struct view zero = has_input(op, scale + 1) ? op->inputs[scale + 1] : (struct view){0};
    return (struct quantizer){tensor, input_of(op, scale), zero, .axis = axis};
}

static struct level_range range_of(struct operation *op, const struct quantizer *how, int64_t otherwise)
{
    int64_t type = how->zero.tensor ? onnx_narrow_type(op->source, &how->zero) : otherwise;
    if (how->zero.tensor ? view_dtype(&how->zero) == DTYPE_U16 : type == ONNX_UINT16)
        return (struct level_range){DTYPE_I32, 0, UINT16_MAX};
    if (type == ONNX_UINT4)
        return (struct level_range){DTYPE_U8, 0, 15};
    if (type == ONNX_INT4)
        return (struct level_range){DTYPE_I8, -8, 7};
    enum dtype dtype = how->zero.tensor ? view_dtype(&how->zero) : onnx_dtype(op->graph, type);
    REQUIRE_SUPPORTED(op, dtype == DTYPE_I8 || dtype == DTYPE_U8 || dtype == DTYPE_I16,
                      "the zero point of the tensor '%s' is %s, and levels have 4, 8 or 16 bits", how->tensor,
                      dtype_names[dtype]);
    return level_range_of(dtype);
}

struct view onnx_quantize(struct operation *op, struct view x, const struct quantizer *how, int64_t otherwise)
{
    return quantize_by(op->graph, x, how, range_of(op, how, otherwise));
}

static struct quantizer own_quantizer(struct operation *op, const char *tensor)
{
    struct quantizer how = onnx_quantizer(op, tensor, 1, attribute_integer(op, "axis", 1));
    how.block = attribute_integer(op, "block_size", 0);
    return how;
}

static struct view quantize(struct operation *op)
{
    dismiss_attributes(op, "saturate precision"); /* of 8-bit floats, which are refused, and of f16, which is f32 */
    int64_t type = attribute_integer(op, "output_dtype", 0);
    struct quantizer how = own_quantizer(op, op->node->outputs.items[0]);
    return onnx_quantize(op, graph_cast(op->graph, input_of(op, 0), DTYPE_F32), &how, type ? type : ONNX_UINT8);
}

static struct view dequantize(struct operation *op)
{
    dismiss_attributes(op, "output_dtype"); /* narrower floats are computed as f32 */
    struct view levels = input_of(op, 0);
    struct quantizer how = own_quantizer(op, op->node->inputs.items[0]);
    return dequantize_by(op->graph, levels, &how);
}

static struct view as_unsigned(struct graph *graph, struct view levels)
{
    struct view zero = graph_scalar(graph, DTYPE_I8, INT8_MIN);
    return graph_expand(graph, (struct quantized){levels, .zero = zero, .dtype = DTYPE_U8});
}

static struct view quantize_dynamically(struct operation *op)
{
    struct graph *graph = op->graph;
    struct quantized q = graph_quantize_to_fit(graph, input_of(op, 0), ~0U, false);
    op->outputs[1] = graph_reshape(graph, q.scale, (struct shape){0});
    op->outputs[2] = as_unsigned(graph, graph_reshape(graph, q.zero, (struct shape){0}));
    return as_unsigned(graph, q.levels);
}

const struct known_operator onnx_quantization[] = {
    {"DequantizeLinear", dequantize, 0, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", quantize_dynamically, 0, ""},
    {"QuantizeLinear", quantize, 0, "axis block_size output_dtype precision saturate"},
    {"com.microsoft.DequantizeLinear", dequantize, 0, "axis"},
    {"com.microsoft.QuantizeLinear", quantize, 0, "axis"},
    {0},
};
