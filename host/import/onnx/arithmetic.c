/* Operators that work element by element. */

#include "host/import/onnx/operator.h"

#include <math.h>

/* Before opset 7, the second operand could be lined up with any axis of the first. */
static struct view second_operand(struct operation *op)
{
    struct view x = input_of(op, 0), y = input_of(op, 1);
    if (!attribute_integer(op, "broadcast", 0) || !find_attribute(op, "axis"))
        return y;
    for (int axis = axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank); axis + y.shape.rank < x.shape.rank;)
        y = graph_unsqueeze(op->graph, y, y.shape.rank);
    return y;
}

static struct view unary(struct operation *op)
{
    return graph_unary(op->graph, (enum op)op->variant, input_of(op, 0));
}

static struct view binary(struct operation *op)
{
    return graph_binary(op->graph, (enum op)op->variant, input_of(op, 0), second_operand(op));
}

static struct view reversed(struct operation *op)
{
    return graph_binary(op->graph, (enum op)op->variant, second_operand(op), input_of(op, 0));
}

static struct view variadic(struct operation *op)
{
    struct view result = input_of(op, 0);
    for (int i = 1; i < op->node->inputs.count; i++)
        result = graph_binary(op->graph, (enum op)op->variant, result, input_of(op, i));
    return result;
}

static struct view mean(struct operation *op)
{
    return graph_with(op->graph, OP_DIVIDE, variadic(op), op->node->inputs.count);
}

static struct view ceiling(struct operation *op)
{
    return graph_unary(op->graph, OP_NEGATE,
                       graph_unary(op->graph, OP_FLOOR, graph_unary(op->graph, OP_NEGATE, input_of(op, 0))));
}

static struct view reciprocal(struct operation *op)
{
    struct view x = input_of(op, 0);
    return graph_binary(op->graph, OP_DIVIDE, graph_scalar(op->graph, view_dtype(&x), 1), x);
}

static struct view sign(struct operation *op)
{
    struct view x = input_of(op, 0);
    enum dtype dtype = view_dtype(&x);
    struct formula f = {0};
    int value = formula_input(&f, 0, dtype), zero = formula_constant(&f, dtype, 0);
    int below = formula_binary(&f, OP_LESS, value, zero), above = formula_binary(&f, OP_LESS, zero, value);
    int not_above = formula_select(&f, below, formula_constant(&f, dtype, dtype == DTYPE_U8 ? 0 : -1), value);
    formula_select(&f, above, formula_constant(&f, dtype, 1), not_above);
    return graph_map(op->graph, &f, &x, 1);
}

static struct view logical_not(struct operation *op)
{
    return graph_with(op->graph, OP_EQUAL, input_of(op, 0), 0);
}

static struct view is_nan(struct operation *op)
{
    return graph_with(op->graph, OP_EQUAL, graph_binary(op->graph, OP_EQUAL, input_of(op, 0), input_of(op, 0)), 0);
}

static struct view power(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), y = second_operand(op);
    double exponent = view_is_constant(&y) && shape_elements(&y.shape) == 1 ? input_number(op, 1) : NAN;
    if (exponent != 0.5 && exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4)
        return graph_binary(graph, OP_POWER, x, graph_cast(graph, y, DTYPE_F32));
    struct shape shape = graph_common_shape(graph, &x.shape, &y.shape);
    struct view result = exponent == 0.5 ? graph_unary(graph, OP_SQRT, x) : x;
    for (int done = 1; done < exponent; done++)
        result = graph_binary(graph, OP_MULTIPLY, result, x);
    return graph_broadcast(graph, result, &shape);
}

static struct view modulo(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view y = input_of(op, 1), remainder = graph_binary(graph, OP_REMAINDER, input_of(op, 0), y);
    if (attribute_integer(op, "fmod", 0))
        return remainder;
    /* The result takes the divisor's sign. */
    struct view signs_differ =
        graph_binary(graph, OP_XOR, graph_with(graph, OP_LESS, remainder, 0), graph_with(graph, OP_LESS, y, 0));
    struct view adjusted = graph_select(graph, signs_differ, graph_binary(graph, OP_ADD, remainder, y), remainder);
    return graph_select(graph, graph_with(graph, OP_EQUAL, remainder, 0), remainder, adjusted);
}

static struct view where(struct operation *op)
{
    return graph_select(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2));
}

/* f16 is only a way to store: such a tensor is rounded, and then held as f32. */
static struct view cast(struct operation *op)
{
    enum dtype to = onnx_dtype(op->graph, attribute_integer(op, "to", 0));
    struct view result = graph_cast(op->graph, input_of(op, 0), to);
    return to == DTYPE_F16 ? graph_f32(op->graph, result) : result;
}

static struct view cast_like(struct operation *op)
{
    struct view like = input_of(op, 1);
    return graph_cast(op->graph, input_of(op, 0), view_dtype(&like));
}

#define OLD_BROADCAST "broadcast axis"

const struct onnx_operator onnx_arithmetic[] = {
    {"Abs", unary, OP_ABS, ""},
    {"Add", binary, OP_ADD, OLD_BROADCAST},
    {"And", binary, OP_AND, OLD_BROADCAST},
    {"Cast", cast, 0, "to saturate round_mode"},
    {"CastLike", cast_like, 0, "saturate round_mode"},
    {"Ceil", ceiling, 0, ""},
    {"Cos", unary, OP_COS, ""},
    {"Div", binary, OP_DIVIDE, OLD_BROADCAST},
    {"Equal", binary, OP_EQUAL, OLD_BROADCAST},
    {"Erf", unary, OP_ERF, ""},
    {"Exp", unary, OP_EXP, ""},
    {"Floor", unary, OP_FLOOR, ""},
    {"Greater", reversed, OP_LESS, OLD_BROADCAST},
    {"GreaterOrEqual", reversed, OP_LESS_EQUAL, ""},
    {"IsNaN", is_nan, 0, ""},
    {"Less", binary, OP_LESS, OLD_BROADCAST},
    {"LessOrEqual", binary, OP_LESS_EQUAL, ""},
    {"Log", unary, OP_LOG, ""},
    {"Max", variadic, OP_MAX, ""},
    {"Mean", mean, OP_ADD, ""},
    {"Min", variadic, OP_MIN, ""},
    {"Mod", modulo, 0, "fmod"},
    {"Mul", binary, OP_MULTIPLY, OLD_BROADCAST},
    {"Neg", unary, OP_NEGATE, ""},
    {"Not", logical_not, 0, ""},
    {"Or", binary, OP_OR, OLD_BROADCAST},
    {"Pow", power, 0, OLD_BROADCAST},
    {"Reciprocal", reciprocal, 0, ""},
    {"Round", unary, OP_ROUND, ""},
    {"Sign", sign, 0, ""},
    {"Sin", unary, OP_SIN, ""},
    {"Sqrt", unary, OP_SQRT, ""},
    {"Sub", binary, OP_SUBTRACT, OLD_BROADCAST},
    {"Sum", variadic, OP_ADD, ""},
    {"Where", where, 0, ""},
    {"Xor", binary, OP_XOR, OLD_BROADCAST},
    {0},
};
