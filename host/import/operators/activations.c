#include "host/import/operators/activations.h"

#include <float.h>
#include <math.h>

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

/* The input number `index`, or else the attribute. It has no tensor if there is neither. */
static struct view bound_of(struct operation *op, int index, const char *name)
{
    if (has_input(op, index))
        return input_of(op, index);
    return find_attribute(op, name) ? graph_scalar(op->graph, view_dtype(op->inputs), attribute_real(op, name, 0))
                                    : (struct view){0};
}

/* NaN unless the bound is one number that is known already. */
static float known_value(const struct view *bound, float if_absent)
{
    if (!bound->tensor)
        return if_absent;
    if (!view_is_constant(bound) || shape_elements(&bound->shape) != 1)
        return NAN;
    union scalar value = view_element(bound, 0);
    return (float)op_evaluate(OP_CAST, view_dtype(bound), DTYPE_F32, &value).real;
}

struct view import_clip(struct operation *op)
{
    struct view x = input_of(op, 0), below = bound_of(op, 1, "min"), above = bound_of(op, 2, "max");
    float low = known_value(&below, -INFINITY), high = known_value(&above, INFINITY);
    if (view_dtype(&x) != DTYPE_F32 || isnan(low) || isnan(high)) {
        x = below.tensor ? graph_binary(op->graph, OP_MAX, x, below) : x;
        return above.tensor ? graph_binary(op->graph, OP_MIN, x, above) : x;
    }
    /* Some exporters write a ReLU so. Its layer is the same task as with a ReLU, but infinity is still cut down. */
    if (low == 0 && high == FLT_MAX)
        return graph_with(op->graph, OP_MIN, activate_with(op, activation_clip(0, INFINITY)), high);
    return activate_with(op, activation_clip(low, high));
}

struct view parametric_relu(struct graph *graph, struct view x, struct view slope)
{
    return graph_select(graph, graph_with(graph, OP_LESS, x, 0), graph_binary(graph, OP_MULTIPLY, x, slope), x);
}

/* x above zero, and alpha * (exp(x / width) - 1) below. */
static int exponential_unit(struct formula *f, int x, double alpha, double width)
{
    int curve = formula_unary(f, OP_EXPM1, width == 1 ? x : formula_with(f, OP_DIVIDE, x, width));
    int scaled = formula_with(f, OP_MULTIPLY, curve, alpha);
    return formula_select(f, formula_with(f, OP_LESS, x, 0), scaled, x);
}

/* ONNX rounds the defaults to f32, as all its attributes are. */
static int selu(struct operation *op, struct formula *f, int x)
{
    const double alpha = 1.6732632423543772, gamma = 1.0507009873554805;
    int unit = exponential_unit(f, x, attribute_real(op, "alpha", op->opset ? (float)alpha : alpha), 1);
    return formula_with(f, OP_MULTIPLY, unit, attribute_real(op, "gamma", op->opset ? (float)gamma : gamma));
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static int softplus(struct formula *f, int x)
{
    int decay = formula_unary(f, OP_EXP, formula_unary(f, OP_NEGATE, formula_unary(f, OP_ABS, x)));
    int rest = formula_unary(f, OP_LOG1P, decay);
    return formula_binary(f, OP_ADD, formula_with(f, OP_MAX, x, 0), rest);
}

/* With e = exp(x), tanh(softplus(x)) = e (e + 2) / (e (e + 2) + 2). The first factor is applied as two roots,
 * since e underflows before its product with x does. */
static int mish(struct formula *f, int x)
{
    const double saturation = 20;
    int root = formula_unary(f, OP_EXP, formula_with(f, OP_MULTIPLY, x, 0.5));
    int e = formula_binary(f, OP_MULTIPLY, root, root), e_plus_two = formula_with(f, OP_ADD, e, 2);
    int divisor = formula_with(f, OP_ADD, formula_binary(f, OP_MULTIPLY, e, e_plus_two), 2);
    int gate = formula_binary(f, OP_MULTIPLY, root, formula_binary(f, OP_DIVIDE, e_plus_two, divisor));
    int curve = formula_binary(f, OP_MULTIPLY, formula_binary(f, OP_MULTIPLY, x, root), gate);
    return formula_select(f, formula_with(f, OP_LESS, x, saturation), curve, x);
}

/* (1 + tanh(u)) / 2 is the logistic function of 2 u, which does not cancel below zero. */
static int gelu_by_tanh(struct formula *f, int x)
{
    double slope = 2 * sqrt(M_2_PI);
    int bend = formula_with(f, OP_MULTIPLY, formula_binary(f, OP_MULTIPLY, x, x), 0.044715 * slope);
    int inner = formula_binary(f, OP_MULTIPLY, formula_with(f, OP_ADD, bend, slope), x);
    return formula_binary(f, OP_GATE, x, inner);
}

static int spell(struct operation *op, struct formula *f, int x)
{
    switch ((enum spelled_out)op->variant) {
    case ELU:
        return exponential_unit(f, x, attribute_real(op, "alpha", 1), 1);
    case CELU:
        return exponential_unit(f, x, attribute_real(op, "alpha", 1), attribute_real(op, "alpha", 1));
    case SELU:
        return selu(op, f, x);
    case GELU:
        return gelu_by_tanh(f, x);
    case MISH:
        return mish(f, x);
    case SOFTPLUS:
        return softplus(f, x);
    case SOFTSIGN:
        return formula_binary(f, OP_DIVIDE, x, formula_with(f, OP_ADD, formula_unary(f, OP_ABS, x), 1));
    case SWISH:
        return formula_binary(f, OP_GATE, x, formula_with(f, OP_MULTIPLY, x, attribute_real(op, "alpha", 1)));
    default: {
        int threshold = formula_constant(f, f->terms[x].dtype, attribute_real(op, "alpha", 1));
        int zero = formula_constant(f, f->terms[x].dtype, 0);
        return formula_select(f, formula_binary(f, OP_LESS, threshold, x), x, zero);
    }
    }
}

struct view import_spelled_out(struct operation *op)
{
    if (op->variant == GELU && !ATTRIBUTE_CHOICE(op, "approximate", "none", "tanh"))
        return activate_with(op, (struct activation){.kind = ACTIVATION_GELU});
    if (op->variant == SWISH && attribute_real(op, "alpha", 1) == 1)
        return activate_with(op, (struct activation){.kind = ACTIVATION_SILU});
    struct view x = graph_float(op->graph, input_of(op, 0));
    struct formula f = {0};
    spell(op, &f, formula_input(&f, 0, view_dtype(&x)));
    return graph_map(op->graph, &f, &x, 1);
}
