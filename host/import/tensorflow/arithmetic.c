/* Operators that work element by element. */

#include "host/graph/flow/checks.h"
#include "host/import/operators/activations.h"
#include "host/import/operators/elementwise.h"
#include "host/import/operators/functions.h"
#include "host/import/tensorflow/operators.h"

#include <math.h>

static struct view binary(struct operation *op)
{
    return graph_binary(op->graph, (enum op)op->variant, input_of(op, 0), input_of(op, 1));
}

static struct view divide(struct operation *op)
{
    return graph_divide(op->graph, OP_DIVIDE, input_of(op, 0), input_of(op, 1));
}

static struct view reversed(struct operation *op)
{
    return graph_binary(op->graph, (enum op)op->variant, input_of(op, 1), input_of(op, 0));
}

/* The variant says whether it is true of equal operands. */
static struct view equality(struct operation *op)
{
    dismiss_attributes(op, "incompatible_shape_error"); /* shapes that do not broadcast are always refused */
    struct view equal = graph_binary(op->graph, OP_EQUAL, input_of(op, 0), input_of(op, 1));
    return op->variant ? equal : graph_with(op->graph, OP_EQUAL, equal, 0);
}

static struct view power(struct operation *op)
{
    return power_of(op, input_of(op, 1));
}

static struct view square(struct operation *op)
{
    return graph_binary(op->graph, OP_MULTIPLY, input_of(op, 0), input_of(op, 0));
}

static struct view squared_difference(struct operation *op)
{
    struct view difference = graph_binary(op->graph, OP_SUBTRACT, input_of(op, 0), input_of(op, 1));
    return graph_binary(op->graph, OP_MULTIPLY, difference, difference);
}

static struct view inverse_root(struct operation *op)
{
    struct view root = graph_unary(op->graph, OP_SQRT, input_of(op, 0));
    return graph_binary(op->graph, OP_DIVIDE, graph_scalar(op->graph, view_dtype(&root), 1), root);
}

static struct view divide_or_zero(struct operation *op)
{
    struct view y = input_of(op, 1);
    return graph_select(op->graph, graph_with(op->graph, OP_EQUAL, y, 0), y, binary(op));
}

static struct view floor_divide(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), y = input_of(op, 1);
    if (dtype_is_float(view_dtype(&x)))
        return graph_unary(graph, OP_FLOOR, graph_binary(graph, OP_DIVIDE, x, y));
    /* Where the two remainders differ, rounding toward zero has rounded up. */
    struct view truncated = graph_binary(graph, OP_DIVIDE, x, y), remainder = graph_binary(graph, OP_REMAINDER, x, y);
    struct view is_floor = graph_binary(graph, OP_EQUAL, remainder, floored_remainder(graph, x, y));
    return graph_select(graph, is_floor, truncated, graph_with(graph, OP_SUBTRACT, truncated, 1));
}

static struct view floor_modulo(struct operation *op)
{
    return floored_remainder(op->graph, input_of(op, 0), input_of(op, 1));
}

static struct view truncated_modulo(struct operation *op)
{
    return truncated_remainder(op->graph, input_of(op, 0), input_of(op, 1));
}

static struct view is_inf(struct operation *op)
{
    return is_infinite(op->graph, input_of(op, 0), true, true);
}

static struct view is_finite(struct operation *op)
{
    return graph_with(op->graph, OP_LESS, graph_unary(op->graph, OP_ABS, graph_float(op->graph, input_of(op, 0))),
                      INFINITY);
}

static struct view shift(struct operation *op)
{
    return shift_bits(op, op->variant == OP_SHIFT_LEFT);
}

static struct view bitcast(struct operation *op)
{
    return reinterpret_as(op, attribute_integer(op, "type", -1));
}

/* In the older Select, a condition that is a vector picks whole rows. */
static struct view select_rows(struct operation *op)
{
    struct view condition = input_of(op, 0), x = input_of(op, 1);
    for (int added = condition.shape.rank == 1 ? x.shape.rank - 1 : 0; added > 0; added--)
        condition = graph_unsqueeze(op->graph, condition, 1);
    return graph_select(op->graph, condition, x, input_of(op, 2));
}

static struct view cast(struct operation *op)
{
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "Truncate", 0), "the attribute Truncate=true is not supported");
    return cast_to(op, attribute_integer(op, "DstT", -1));
}

static struct view bias_add(struct operation *op)
{
    input_of(op, 1);
    return add_bias(op, input_of(op, 0), 1);
}

enum bounds { ZERO_TO_SIX, ZERO_TO_ONE, MINUS_ONE_TO_ONE };

static struct view bounded(struct operation *op)
{
    float low = op->variant == MINUS_ONE_TO_ONE ? -1 : 0, high = op->variant == ZERO_TO_SIX ? 6 : 1;
    struct view x = input_of(op, 0);
    if (dtype_is_float(view_dtype(&x)))
        return activate_with(op, activation_clip(low, high));
    return graph_with(op->graph, OP_MIN, graph_with(op->graph, OP_MAX, x, low), high);
}

static struct view leaky_relu(struct operation *op)
{
    return activate_with(op, (struct activation){ACTIVATION_LEAKY_RELU, (float)attribute_real(op, "alpha", 0.2), 0});
}

/* The slope of a spelled-out leaky ReLU, max(x, slope * x), if `scaled` is that product. Else NaN. */
static double slope_between(const struct view *x, const struct view *scaled)
{
    const struct node *product = scaled->tensor->producer;
    if (!product || product->kind != NODE_MAP || product->input_count != 2 || product->map.formula->count != 3 ||
        product->map.formula->terms[2].op != OP_MULTIPLY || view_dtype(x) != DTYPE_F32)
        return NAN;
    int order[MAX_RANK];
    view_memory_order(scaled, order);
    struct view in_order = view_permute(*scaled, order), source = view_permute(*x, order);
    for (int side = 0; side < 2 && view_is_whole(&in_order) && shape_equal(&x->shape, &scaled->shape); side++) {
        struct view factor = view_without_repeats(product->inputs[1 - side]);
        if (view_equal(&product->inputs[side], &source) && view_is_constant(&factor) &&
            shape_elements(&factor.shape) == 1)
            return view_element(&factor, 0).real;
    }
    return NAN;
}

/* TensorFlow 1 had no LeakyRelu, and only an activation can join the convolution before it. */
static struct view maximum(struct operation *op)
{
    for (int side = 0; side < 2; side++) {
        struct view x = input_of(op, side), other = input_of(op, 1 - side);
        double slope = slope_between(&x, &other);
        if (slope > 0 && slope < 1)
            return graph_activate(op->graph, x, (struct activation){ACTIVATION_LEAKY_RELU, (float)slope, 0});
    }
    return binary(op);
}

static struct view prelu(struct operation *op)
{
    return parametric_relu(op->graph, input_of(op, 0), input_of(op, 1));
}

static struct view softmax(struct operation *op)
{
    struct view x = input_of(op, 0);
    double beta = attribute_real(op, "beta", 1);
    return graph_softmax(op->graph, beta == 1 ? x : graph_with(op->graph, OP_MULTIPLY, x, beta),
                         1U << axis_of(op, -1, x.shape.rank), op->variant);
}

const struct known_operator graphdef_arithmetic[] = {
    {"Abs", import_unary, OP_ABS, ""},
    {"Acos", import_function, ACOS, ""},
    {"Acosh", import_function, ACOSH, ""},
    {"Add", binary, OP_ADD, ""},
    {"AddN", import_variadic, OP_ADD, ""},
    {"AddV2", binary, OP_ADD, ""},
    {"Asin", import_function, ASIN, ""},
    {"Asinh", import_function, ASINH, ""},
    {"Atan", import_unary, OP_ATAN, ""},
    {"Atan2", import_atan2, 0, ""},
    {"Atanh", import_function, ATANH, ""},
    {"BiasAdd", bias_add, 0, "data_format"},
    {"BiasAddV1", bias_add, 0, ""},
    {"Bitcast", bitcast, 0, "type"},
    {"BitwiseAnd", binary, OP_AND, ""},
    {"BitwiseOr", binary, OP_OR, ""},
    {"BitwiseXor", binary, OP_XOR, ""},
    {"Cast", cast, 0, "DstT Truncate"},
    {"Ceil", import_ceiling, 0, ""},
    {"ClipByValue", import_clip, 0, ""},
    {"Cos", import_unary, OP_COS, ""},
    {"Cosh", import_function, COSH, ""},
    {"Div", divide, 0, ""},
    {"DivNoNan", divide_or_zero, OP_DIVIDE, ""},
    {"Elu", import_spelled_out, ELU, ""},
    {"Equal", equality, true, "incompatible_shape_error"},
    {"Erf", import_unary, OP_ERF, ""},
    {"Erfc", import_unary, OP_ERFC, ""},
    {"Exp", import_unary, OP_EXP, ""},
    {"Expm1", import_unary, OP_EXPM1, ""},
    {"Floor", import_unary, OP_FLOOR, ""},
    {"FloorDiv", floor_divide, 0, ""},
    {"FloorMod", floor_modulo, 0, ""},
    {"Greater", reversed, OP_LESS, ""},
    {"GreaterEqual", reversed, OP_LESS_EQUAL, ""},
    {"Invert", import_bitwise_not, 0, ""},
    {"IsFinite", is_finite, 0, ""},
    {"IsInf", is_inf, 0, ""},
    {"IsNan", import_is_nan, 0, ""},
    {"LeakyRelu", leaky_relu, 0, "alpha"},
    {"LeftShift", shift, OP_SHIFT_LEFT, ""},
    {"Less", binary, OP_LESS, ""},
    {"LessEqual", binary, OP_LESS_EQUAL, ""},
    {"Log", import_unary, OP_LOG, ""},
    {"Log1p", import_unary, OP_LOG1P, ""},
    {"LogicalAnd", binary, OP_AND, ""},
    {"LogicalNot", import_not, 0, ""},
    {"LogicalOr", binary, OP_OR, ""},
    {"LogSoftmax", softmax, true, ""},
    {"Maximum", maximum, OP_MAX, ""},
    {"Minimum", binary, OP_MIN, ""},
    {"Mod", truncated_modulo, 0, ""},
    {"Mul", binary, OP_MULTIPLY, ""},
    {"Neg", import_unary, OP_NEGATE, ""},
    {"NotEqual", equality, false, "incompatible_shape_error"},
    {"Pow", power, 0, ""},
    {"RealDiv", divide, 0, ""},
    {"Reciprocal", import_reciprocal, 0, ""},
    {"Relu", import_activation, ACTIVATION_RELU, ""},
    {"Relu6", bounded, ZERO_TO_SIX, ""},
    {"RightShift", shift, OP_SHIFT_RIGHT, ""},
    {"Rint", import_unary, OP_ROUND, ""},
    {"Round", import_unary, OP_ROUND, ""},
    {"Rsqrt", inverse_root, 0, ""},
    {"Select", select_rows, 0, ""},
    {"SelectV2", import_select, 0, ""},
    {"Selu", import_spelled_out, SELU, ""},
    {"Sigmoid", import_activation, ACTIVATION_SIGMOID, ""},
    {"Sign", import_sign, 0, ""},
    {"Sin", import_unary, OP_SIN, ""},
    {"Sinh", import_function, SINH, ""},
    {"Softmax", softmax, false, ""},
    {"Softplus", import_spelled_out, SOFTPLUS, ""},
    {"Softsign", import_spelled_out, SOFTSIGN, ""},
    {"Sqrt", import_unary, OP_SQRT, ""},
    {"Square", square, 0, ""},
    {"SquaredDifference", squared_difference, 0, ""},
    {"Sub", binary, OP_SUBTRACT, ""},
    {"Tan", import_function, TAN, ""},
    {"Tanh", import_activation, ACTIVATION_TANH, ""},
    {"TruncateMod", truncated_modulo, 0, ""},
    {0},
};

const struct known_operator tflite_arithmetic[] = {
    {"ABS", import_unary, OP_ABS, ""},
    {"ADD", binary, OP_ADD, ""},
    {"ADD_N", import_variadic, OP_ADD, ""},
    {"ATAN2", import_atan2, 0, ""},
    {"BITCAST", bitcast, 0, "type"},
    {"BITWISE_XOR", binary, OP_XOR, ""},
    {"CAST", cast, 0, "DstT"},
    {"CEIL", import_ceiling, 0, ""},
    {"COS", import_unary, OP_COS, ""},
    {"DIV", divide, 0, ""},
    {"ELU", import_spelled_out, ELU, ""},
    {"EQUAL", equality, true, ""},
    {"EXP", import_unary, OP_EXP, ""},
    {"FLOOR", import_unary, OP_FLOOR, ""},
    {"FLOOR_DIV", floor_divide, 0, ""},
    {"FLOOR_MOD", floor_modulo, 0, ""},
    {"GELU", import_spelled_out, GELU, "approximate"},
    {"GREATER", reversed, OP_LESS, ""},
    {"GREATER_EQUAL", reversed, OP_LESS_EQUAL, ""},
    {"HARD_SWISH", import_activation, ACTIVATION_HARD_SWISH, ""},
    {"LEAKY_RELU", leaky_relu, 0, "alpha"},
    {"LESS", binary, OP_LESS, ""},
    {"LESS_EQUAL", binary, OP_LESS_EQUAL, ""},
    {"LOG", import_unary, OP_LOG, ""},
    {"LOG_SOFTMAX", softmax, true, ""},
    {"LOGICAL_AND", binary, OP_AND, ""},
    {"LOGICAL_NOT", import_not, 0, ""},
    {"LOGICAL_OR", binary, OP_OR, ""},
    {"LOGISTIC", import_activation, ACTIVATION_SIGMOID, ""},
    {"MAXIMUM", maximum, OP_MAX, ""},
    {"MINIMUM", binary, OP_MIN, ""},
    {"MUL", binary, OP_MULTIPLY, ""},
    {"NEG", import_unary, OP_NEGATE, ""},
    {"NOT_EQUAL", equality, false, ""},
    {"POW", power, 0, ""},
    {"PRELU", prelu, 0, ""},
    {"RELU", import_activation, ACTIVATION_RELU, ""},
    {"RELU6", bounded, ZERO_TO_SIX, ""},
    {"RELU_0_TO_1", bounded, ZERO_TO_ONE, ""},
    {"RELU_N1_TO_1", bounded, MINUS_ONE_TO_ONE, ""},
    {"RIGHT_SHIFT", shift, OP_SHIFT_RIGHT, ""},
    {"ROUND", import_unary, OP_ROUND, ""},
    {"RSQRT", inverse_root, 0, ""},
    {"SELECT", select_rows, 0, ""},
    {"SELECT_V2", import_select, 0, ""},
    {"SIGN", import_sign, 0, ""},
    {"SIN", import_unary, OP_SIN, ""},
    {"SOFTMAX", softmax, false, "beta"},
    {"SQRT", import_unary, OP_SQRT, ""},
    {"SQUARE", square, 0, ""},
    {"SQUARED_DIFFERENCE", squared_difference, 0, ""},
    {"SUB", binary, OP_SUBTRACT, ""},
    {"TANH", import_activation, ACTIVATION_TANH, ""},
    {0},
};
