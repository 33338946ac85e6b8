/* Conversions between floats and their quantized forms. */

#include "host/graph/levels.h"
#include "host/import/operators/reductions.h"
#include "host/import/tensorflow/operators.h"

#include <math.h>

static struct view levels_to_floats(struct graph *graph, struct view levels, double scale, double offset)
{
    return scale_and_shift(graph, graph_cast(graph, levels, DTYPE_F32), graph_scalar(graph, DTYPE_F32, scale),
                           graph_scalar(graph, DTYPE_F32, offset));
}

static struct view clip_between(struct operation *op, struct view x, float low, float high)
{
    REQUIRE(op, low < high, "its range is empty");
    return graph_activate(op->graph, x, activation_clip(low, high));
}

static struct view round_half_up(struct graph *graph, struct view x)
{
    return graph_unary(graph, OP_FLOOR, graph_with(graph, OP_ADD, x, 0.5));
}

/* As the quantize_weights transform stores weights: bytes, and the range that they span. */
static struct view dequantize_range(struct operation *op)
{
    struct view levels = input_of(op, 0);
    bool starts_on_level = ATTRIBUTE_CHOICE(op, "mode", "MIN_COMBINED", "MIN_FIRST");
    dismiss_attributes(op, "narrow_range"); /* of the mode SCALED, which is refused */
    REQUIRE_SUPPORTED(op, view_dtype(&levels) == DTYPE_U8 && attribute_integer(op, "axis", -1) == -1,
                      "only quint8 with one range is supported");
    float low = (float)input_number(op, 1), scale = ((float)input_number(op, 2) - low) / UINT8_MAX;
    struct view y =
        levels_to_floats(op->graph, levels, scale, starts_on_level && scale != 0 ? roundf(low / scale) * scale : low);
    return in_named_type(op, y, "dtype", DTYPE_F32);
}

/* Rounds to the levels that training assumed. The range first moves so that zero is one of them. */
static struct view fake_quantize(struct operation *op)
{
    struct graph *graph = op->graph;
    bool from_inputs = op->variant;
    float low = (float)(from_inputs ? input_number(op, 1) : attribute_real(op, "min", -6));
    float high = (float)(from_inputs ? input_number(op, 2) : attribute_real(op, "max", 6));
    int64_t bits = attribute_integer(op, "num_bits", 8);
    REQUIRE(op, bits >= 2 && bits <= 16 && low < high, "it needs 2 to 16 bits, and a range that is not empty");
    float first = attribute_integer(op, "narrow_range", 0) ? 1 : 0, last = (float)((1 << bits) - 1);
    float scale = (high - low) / (last - first), zero = roundf(fminf(fmaxf(first - low / scale, first), last));
    low = (first - zero) * scale;
    struct view above =
        graph_with(graph, OP_SUBTRACT, clip_between(op, input_of(op, 0), low, (last - zero) * scale), low);
    return levels_to_floats(graph, round_half_up(graph, graph_with(graph, OP_MULTIPLY, above, 1 / scale)), scale, low);
}

/* Every operator reads and writes quantized tensors as floats, so these two have nothing left to do. */
static struct view convert(struct operation *op)
{
    return graph_f32(op->graph, input_of(op, 0));
}

struct view round_dynamically(struct operation *op, struct view x, unsigned axes, bool symmetric)
{
    if (!attribute_integer(op, "dynamic_range", 0))
        return x;
    return graph_expand(op->graph, graph_quantize_to_fit(op->graph, x, axes, symmetric));
}

const struct known_operator graphdef_quantization[] = {
    {"Dequantize", dequantize_range, 0, "axis dtype mode narrow_range"},
    {"FakeQuantWithMinMaxArgs", fake_quantize, false, "max min narrow_range num_bits"},
    {"FakeQuantWithMinMaxVars", fake_quantize, true, "narrow_range num_bits"},
    {0},
};

const struct known_operator tflite_quantization[] = {
    {"DEQUANTIZE", convert, 0, ""},
    {"QUANTIZE", convert, 0, ""},
    {0},
};
