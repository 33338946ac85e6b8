#include "host/import/core/elementwise.h"

#include <math.h>

struct view import_unary(struct operation *op)
{
    return graph_unary(op->graph, (enum op)op->variant, input_of(op, 0));
}

struct view import_variadic(struct operation *op)
{
    struct view result = input_of(op, 0);
    for (int i = 1; i < op->node->inputs.count; i++)
        result = graph_binary(op->graph, (enum op)op->variant, result, input_of(op, i));
    return result;
}

struct view import_ceiling(struct operation *op)
{
    return graph_unary(op->graph, OP_NEGATE,
                       graph_unary(op->graph, OP_FLOOR, graph_unary(op->graph, OP_NEGATE, input_of(op, 0))));
}

struct view import_reciprocal(struct operation *op)
{
    struct view x = input_of(op, 0);
    return graph_binary(op->graph, OP_DIVIDE, graph_scalar(op->graph, view_dtype(&x), 1), x);
}

struct view import_sign(struct operation *op)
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

struct view import_not(struct operation *op)
{
    return graph_with(op->graph, OP_EQUAL, input_of(op, 0), 0);
}

struct view import_is_nan(struct operation *op)
{
    return graph_with(op->graph, OP_EQUAL, graph_binary(op->graph, OP_EQUAL, input_of(op, 0), input_of(op, 0)), 0);
}

struct view import_select(struct operation *op)
{
    return graph_select(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2));
}

struct view power_of(struct operation *op, struct view y)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    double exponent = view_is_constant(&y) && shape_elements(&y.shape) == 1 ? input_number(op, 1) : NAN;
    if (exponent != 0.5 && exponent != 1 && exponent != 2 && exponent != 3 && exponent != 4)
        return graph_binary(graph, OP_POWER, x, graph_cast(graph, y, DTYPE_F32));
    struct shape shape = graph_common_shape(graph, &x.shape, &y.shape);
    struct view result = exponent == 0.5 ? graph_unary(graph, OP_SQRT, x) : x;
    for (int done = 1; done < exponent; done++)
        result = graph_binary(graph, OP_MULTIPLY, result, x);
    return graph_broadcast(graph, result, &shape);
}

struct view floored_remainder(struct graph *graph, struct view x, struct view y)
{
    struct view remainder = graph_binary(graph, OP_REMAINDER, x, y);
    struct view signs_differ =
        graph_binary(graph, OP_XOR, graph_with(graph, OP_LESS, remainder, 0), graph_with(graph, OP_LESS, y, 0));
    struct view adjusted = graph_select(graph, signs_differ, graph_binary(graph, OP_ADD, remainder, y), remainder);
    return graph_select(graph, graph_with(graph, OP_EQUAL, remainder, 0), remainder, adjusted);
}

struct view cast_to(struct operation *op, int64_t element_type)
{
    enum dtype to = op->source->format->dtype(op->graph, element_type);
    struct view result = graph_cast(op->graph, input_of(op, 0), to);
    return to == DTYPE_F16 ? graph_f32(op->graph, result) : result;
}

struct view import_activation(struct operation *op)
{
    struct view x = input_of(op, 0);
    if (op->variant == ACTIVATION_RELU && view_dtype(&x) != DTYPE_F32)
        return graph_with(op->graph, OP_MAX, x, 0);
    return graph_activate(op->graph, x, (struct activation){.kind = (enum activation_kind)op->variant});
}

struct view activate_with(struct operation *op, struct activation activation)
{
    REQUIRE(op, !isnan(activation.alpha) && !isnan(activation.beta), "a parameter of it is not a number");
    return graph_activate(op->graph, input_of(op, 0), activation);
}

struct view import_clip(struct operation *op)
{
    struct view x = input_of(op, 0);
    bool known = view_dtype(&x) == DTYPE_F32;
    for (int i = 1; i <= 2; i++)
        known &= !has_input(op, i) || (view_is_constant(&op->inputs[i]) && shape_elements(&op->inputs[i].shape) == 1);
    double low = attribute_real(op, "min", -INFINITY), high = attribute_real(op, "max", INFINITY);
    if (known)
        return activate_with(op, activation_clip((float)(has_input(op, 1) ? input_number(op, 1) : low),
                                                 (float)(has_input(op, 2) ? input_number(op, 2) : high)));
    if (has_input(op, 1) || isfinite(low))
        x = has_input(op, 1) ? graph_binary(op->graph, OP_MAX, x, input_of(op, 1))
                             : graph_with(op->graph, OP_MAX, x, low);
    if (has_input(op, 2) || isfinite(high))
        x = has_input(op, 2) ? graph_binary(op->graph, OP_MIN, x, input_of(op, 2))
                             : graph_with(op->graph, OP_MIN, x, high);
    return x;
}

struct view parametric_relu(struct graph *graph, struct view x, struct view slope)
{
    return graph_select(graph, graph_with(graph, OP_LESS, x, 0), graph_binary(graph, OP_MULTIPLY, x, slope), x);
}

/* x above zero, and alpha * (exp(x / width) - 1) below. */
static int exponential_unit(struct formula *f, int x, double alpha, double width)
{
    int curve = formula_with(f, OP_SUBTRACT, formula_unary(f, OP_EXP, formula_with(f, OP_DIVIDE, x, width)), 1);
    int scaled = formula_with(f, OP_MULTIPLY, curve, alpha);
    return formula_select(f, formula_with(f, OP_LESS, x, 0), scaled, x);
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static int softplus(struct formula *f, int x)
{
    int decay = formula_unary(f, OP_EXP, formula_unary(f, OP_NEGATE, formula_unary(f, OP_ABS, x)));
    int rest = formula_unary(f, OP_LOG, formula_with(f, OP_ADD, decay, 1));
    return formula_binary(f, OP_ADD, formula_with(f, OP_MAX, x, 0), rest);
}

static int gelu_by_tanh(struct formula *f, int x)
{
    int factor =
        formula_with(f, OP_ADD, formula_with(f, OP_MULTIPLY, formula_binary(f, OP_MULTIPLY, x, x), 0.044715), 1);
    int inner = formula_with(f, OP_MULTIPLY, formula_binary(f, OP_MULTIPLY, factor, x), sqrt(M_2_PI));
    int gate = formula_with(f, OP_ADD, formula_unary(f, OP_TANH, inner), 1);
    return formula_binary(f, OP_MULTIPLY, formula_with(f, OP_MULTIPLY, x, 0.5), gate);
}

static int spell(struct operation *op, struct formula *f, int x)
{
    double alpha = attribute_real(op, "alpha", op->variant == SELU ? 1.67326319217681884765625 : 1);
    switch ((enum spelled_out)op->variant) {
    case ELU:
    case CELU:
        return exponential_unit(f, x, alpha, op->variant == CELU ? alpha : 1);
    case SELU:
        return formula_with(f, OP_MULTIPLY, exponential_unit(f, x, alpha, 1),
                            attribute_real(op, "gamma", 1.05070102214813232421875));
    case GELU:
        return ATTRIBUTE_CHOICE(op, "approximate", "none", "tanh")
                   ? gelu_by_tanh(f, x)
                   : activation_formula(f, &(struct activation){.kind = ACTIVATION_GELU}, x);
    case MISH:
        return formula_binary(f, OP_MULTIPLY, x, formula_unary(f, OP_TANH, softplus(f, x)));
    case SOFTPLUS:
        return softplus(f, x);
    case SOFTSIGN:
        return formula_binary(f, OP_DIVIDE, x, formula_with(f, OP_ADD, formula_unary(f, OP_ABS, x), 1));
    case SWISH:
        return formula_binary(f, OP_MULTIPLY, x,
                              activation_formula(f, &(struct activation){.kind = ACTIVATION_SIGMOID},
                                                 formula_with(f, OP_MULTIPLY, x, alpha)));
    default: {
        int zero = formula_constant(f, DTYPE_F32, 0);
        return formula_select(f, formula_with(f, OP_LESS_EQUAL, x, alpha), zero, x);
    }
    }
}

struct view import_spelled_out(struct operation *op)
{
    struct view x = graph_f32(op->graph, input_of(op, 0));
    struct formula f = {0};
    spell(op, &f, formula_input(&f, 0, DTYPE_F32));
    return graph_map(op->graph, &f, &x, 1);
}
