/* Operators that work element by element. */

#include "host/graph/flow/checks.h"
#include "host/import/onnx/onnx.h"
#include "host/import/operators/elementwise.h"
#include "host/import/operators/functions.h"

/* Before opset 7, the second operand could be lined up with any axis of the first. */
static struct view second_operand(struct operation *op)
{
    struct view x = input_of(op, 0), y = input_of(op, 1);
    bool has_axis = find_attribute(op, "axis"); /* without broadcasting, the shapes are equal and line up anyway */
    if (!attribute_integer(op, "broadcast", 0) || !has_axis)
        return y;
    for (int axis = axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank); axis + y.shape.rank < x.shape.rank;)
        y = graph_unsqueeze(op->graph, y, y.shape.rank);
    return y;
}

static struct view binary(struct operation *op)
{
    return graph_binary(op->graph, (enum op)op->variant, input_of(op, 0), second_operand(op));
}

/* The maker of a node's input, if it has that operator. */
static const struct source_node *made_by(const struct operation *op, const struct source_node *node, int input,
                                         const char *name)
{
    const struct source_node *maker =
        node && input < node->inputs.count ? maker_of_tensor(op, node->inputs.items[input]) : NULL;
    return maker && text_equal(maker->op, name) ? maker : NULL;
}

/* A norm that is spelled out divides by Sqrt(ReduceMean + epsilon). It multiplies by the inverse instead, as the
 * operator that an optimizer makes of it does. */
static struct view divide(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), y = second_operand(op);
    const struct source_node *variance = made_by(op, made_by(op, op->node, 1, "Sqrt"), 0, "Add");
    if (!made_by(op, variance, 0, "ReduceMean") || !dtype_is_float(view_dtype(&y)) || view_is_constant(&x))
        return graph_divide(graph, OP_DIVIDE, x, y);
    return graph_binary(graph, OP_MULTIPLY, x,
                        graph_binary(graph, OP_DIVIDE, graph_scalar(graph, view_dtype(&y), 1), y));
}

static struct view reversed(struct operation *op)
{
    return graph_binary(op->graph, (enum op)op->variant, second_operand(op), input_of(op, 0));
}

static struct view mean(struct operation *op)
{
    struct view sum = import_variadic(op);
    int count = op->node->inputs.count;
    if (dtype_is_float(view_dtype(&sum)))
        return graph_with(op->graph, OP_DIVIDE, sum, count);

    /* A sum of integers may have wrapped. */
    struct view *layers = ARENA_ARRAY(op->graph->arena, struct view, count);
    for (int i = 0; i < count; i++)
        layers[i] = graph_unsqueeze(op->graph, graph_broadcast(op->graph, op->inputs[i], &sum.shape), 0);
    struct view stack = graph_concat(op->graph, layers, count, 0);
    return graph_reshape(op->graph, graph_mean(op->graph, stack, 1), sum.shape);
}

/* The Fourier transform of whose result a tensor is a part, or NULL. */
static const struct source_node *transform_behind(const struct operation *op, const char *name)
{
    enum { MOST_MOVES = 16 };
    static const char moves[] = "Cast Gather Identity Reshape Slice Split Squeeze Transpose Unsqueeze";
    const struct source_node *maker = maker_of_tensor(op, name);
    for (int i = 0; i < MOST_MOVES && maker && maker->inputs.count && is_listed(moves, maker->op); i++)
        maker = maker_of_tensor(op, maker->inputs.items[0]);
    return maker && is_listed("DFT STFT", maker->op) ? maker : NULL;
}

/* PyTorch exports the phase of a spectrum as Atan(im / re). An empty bin has the phase 0 in PyTorch, and in other
 * runtimes that of their rounding errors. Where hone's transform makes none, 0 / 0 would make it NaN. */
static struct view arctangent(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view angle = import_unary(op);
    const struct source_node *quotient = made_by(op, op->node, 0, "Div");
    if (!quotient || quotient->inputs.count != 2 || *op->doubt)
        return angle;
    const char *const *parts = quotient->inputs.items;
    if (!transform_behind(op, parts[0]) || transform_behind(op, parts[0]) != transform_behind(op, parts[1]))
        return angle;

    struct view is_empty = graph_binary(graph, OP_AND, graph_with(graph, OP_EQUAL, tensor_named(op, parts[0]), 0),
                                        graph_with(graph, OP_EQUAL, tensor_named(op, parts[1]), 0));
    return graph_select(graph, is_empty, graph_scalar(graph, view_dtype(&angle), 0), angle);
}

static struct view power(struct operation *op)
{
    return power_of(op, second_operand(op));
}

static struct view modulo(struct operation *op)
{
    struct view x = input_of(op, 0), y = input_of(op, 1);
    return attribute_integer(op, "fmod", 0) ? truncated_remainder(op->graph, x, y) : floored_remainder(op->graph, x, y);
}

static struct view is_inf(struct operation *op)
{
    bool negative = attribute_integer(op, "detect_negative", 1), positive = attribute_integer(op, "detect_positive", 1);
    return is_infinite(op->graph, input_of(op, 0), negative, positive);
}

static struct view bit_shift(struct operation *op)
{
    REQUIRE(op, find_attribute(op, "direction"), "it has no direction");
    return shift_bits(op, ATTRIBUTE_CHOICE(op, "direction", "RIGHT", "LEFT"));
}

static struct view bit_cast(struct operation *op)
{
    return reinterpret_as(op, attribute_integer(op, "to", 0));
}

/* These bear only on 8-bit floats, which are refused. */
#define NARROW_FLOATS "saturate round_mode"

static struct view cast(struct operation *op)
{
    dismiss_attributes(op, NARROW_FLOATS);
    return cast_to(op, attribute_integer(op, "to", 0));
}

static struct view cast_like(struct operation *op)
{
    dismiss_attributes(op, NARROW_FLOATS);
    struct view like = input_of(op, 1);
    return graph_cast(op->graph, input_of(op, 0), view_dtype(&like));
}

#define OLD_BROADCAST "broadcast axis"

const struct known_operator onnx_arithmetic[] = {
    {"Abs", import_unary, OP_ABS, ""},
    {"Acos", import_function, ACOS, ""},
    {"Acosh", import_function, ACOSH, ""},
    {"Add", binary, OP_ADD, OLD_BROADCAST},
    {"And", binary, OP_AND, OLD_BROADCAST},
    {"Asin", import_function, ASIN, ""},
    {"Asinh", import_function, ASINH, ""},
    {"Atan", arctangent, OP_ATAN, ""},
    {"Atanh", import_function, ATANH, ""},
    {"BitCast", bit_cast, 0, "to"},
    {"BitShift", bit_shift, 0, "direction"},
    {"BitwiseAnd", binary, OP_AND, ""},
    {"BitwiseNot", import_bitwise_not, 0, ""},
    {"BitwiseOr", binary, OP_OR, ""},
    {"BitwiseXor", binary, OP_XOR, ""},
    {"Cast", cast, 0, "to " NARROW_FLOATS},
    {"CastLike", cast_like, 0, NARROW_FLOATS},
    {"Ceil", import_ceiling, 0, ""},
    {"Cos", import_unary, OP_COS, ""},
    {"Cosh", import_function, COSH, ""},
    {"Div", divide, 0, OLD_BROADCAST},
    {"Equal", binary, OP_EQUAL, OLD_BROADCAST},
    {"Erf", import_unary, OP_ERF, ""},
    {"Exp", import_unary, OP_EXP, ""},
    {"Expm1", import_unary, OP_EXPM1, ""},
    {"Floor", import_unary, OP_FLOOR, ""},
    {"Greater", reversed, OP_LESS, OLD_BROADCAST},
    {"GreaterOrEqual", reversed, OP_LESS_EQUAL, ""},
    {"IsInf", is_inf, 0, "detect_negative detect_positive"},
    {"IsNaN", import_is_nan, 0, ""},
    {"Less", binary, OP_LESS, OLD_BROADCAST},
    {"LessOrEqual", binary, OP_LESS_EQUAL, ""},
    {"Log", import_unary, OP_LOG, ""},
    {"Log1p", import_unary, OP_LOG1P, ""},
    {"Max", import_variadic, OP_MAX, ""},
    {"Mean", mean, OP_ADD, ""},
    {"Min", import_variadic, OP_MIN, ""},
    {"Mod", modulo, 0, "fmod"},
    {"Mul", binary, OP_MULTIPLY, OLD_BROADCAST},
    {"Neg", import_unary, OP_NEGATE, ""},
    {"Not", import_not, 0, ""},
    {"Or", binary, OP_OR, OLD_BROADCAST},
    {"Pow", power, 0, OLD_BROADCAST},
    {"Reciprocal", import_reciprocal, 0, ""},
    {"Round", import_unary, OP_ROUND, ""},
    {"Sign", import_sign, 0, ""},
    {"Sin", import_unary, OP_SIN, ""},
    {"Sinh", import_function, SINH, ""},
    {"Sqrt", import_unary, OP_SQRT, ""},
    {"Sub", binary, OP_SUBTRACT, OLD_BROADCAST},
    {"Sum", import_variadic, OP_ADD, ""},
    {"Tan", import_function, TAN, ""},
    {"Where", import_select, 0, ""},
    {"Xor", binary, OP_XOR, OLD_BROADCAST},
    {0},
};
