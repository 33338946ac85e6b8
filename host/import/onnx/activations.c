#include "host/import/onnx/operator.h"

#include <math.h>

static struct view simple(struct operation *op)
{
    struct view x = input_of(op, 0);
    if (op->variant == ACTIVATION_RELU && view_dtype(&x) != DTYPE_F32)
        return graph_with(op->graph, OP_MAX, x, 0);
    return graph_activate(op->graph, x, (struct activation){.kind = (enum activation_kind)op->variant});
}

static struct view with_parameters(struct operation *op, struct activation activation)
{
    REQUIRE(op, !isnan(activation.alpha) && !isnan(activation.beta), "a parameter of it is not a number");
    return graph_activate(op->graph, input_of(op, 0), activation);
}

static struct view leaky_relu(struct operation *op)
{
    return with_parameters(op, (struct activation){ACTIVATION_LEAKY_RELU, (float)attribute_real(op, "alpha", 0.01), 0});
}

static struct view hard_sigmoid(struct operation *op)
{
    return with_parameters(op, (struct activation){ACTIVATION_HARD_SIGMOID, (float)attribute_real(op, "alpha", 0.2),
                                                   (float)attribute_real(op, "beta", 0.5)});
}

static struct view clip(struct operation *op)
{
    struct view x = input_of(op, 0);
    bool known = view_dtype(&x) == DTYPE_F32;
    for (int i = 1; i <= 2; i++)
        known &= !has_input(op, i) || view_is_constant(&op->inputs[i]);
    double low = attribute_real(op, "min", -INFINITY), high = attribute_real(op, "max", INFINITY);
    if (known)
        return with_parameters(op, activation_clip((float)(has_input(op, 1) ? input_number(op, 1) : low),
                                                   (float)(has_input(op, 2) ? input_number(op, 2) : high)));
    if (has_input(op, 1) || isfinite(low))
        x = has_input(op, 1) ? graph_binary(op->graph, OP_MAX, x, input_of(op, 1))
                             : graph_with(op->graph, OP_MAX, x, low);
    if (has_input(op, 2) || isfinite(high))
        x = has_input(op, 2) ? graph_binary(op->graph, OP_MIN, x, input_of(op, 2))
                             : graph_with(op->graph, OP_MIN, x, high);
    return x;
}

static struct view parametric_relu(struct operation *op)
{
    struct view x = input_of(op, 0), slope = input_of(op, 1);
    if (op->opset < 7 && slope.shape.rank == 1 && x.shape.rank > 1)
        slope = per_channel(op, slope, &x);
    return graph_select(op->graph, graph_with(op->graph, OP_LESS, x, 0), graph_binary(op->graph, OP_MULTIPLY, x, slope),
                        x);
}

enum spelled_out { ELU, CELU, SELU, GELU, MISH, SOFTPLUS, SOFTSIGN, SWISH, THRESHOLDED_RELU };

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

static struct view spelled_out(struct operation *op)
{
    struct view x = graph_f32(op->graph, input_of(op, 0));
    struct formula f = {0};
    spell(op, &f, formula_input(&f, 0, DTYPE_F32));
    return graph_map(op->graph, &f, &x, 1);
}

/* Before opset 13, all the axes from `axis` on count as one. */
static struct view softmax(struct operation *op)
{
    struct view x = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", op->opset < 13 ? 1 : -1), x.shape.rank);
    return graph_softmax(op->graph, x, (op->opset < 13 ? ~0U : 1U) << axis, op->variant);
}

const struct onnx_operator onnx_activations[] = {
    {"Celu", spelled_out, CELU, "alpha"},
    {"Clip", clip, 0, "min max"},
    {"Elu", spelled_out, ELU, "alpha"},
    {"Gelu", spelled_out, GELU, "approximate"},
    {"HardSigmoid", hard_sigmoid, 0, "alpha beta"},
    {"HardSwish", simple, ACTIVATION_HARD_SWISH, ""},
    {"LeakyRelu", leaky_relu, 0, "alpha"},
    {"LogSoftmax", softmax, true, "axis"},
    {"Mish", spelled_out, MISH, ""},
    {"PRelu", parametric_relu, 0, ""},
    {"Relu", simple, ACTIVATION_RELU, ""},
    {"Selu", spelled_out, SELU, "alpha gamma"},
    {"Sigmoid", simple, ACTIVATION_SIGMOID, ""},
    {"Softmax", softmax, false, "axis"},
    {"Softplus", spelled_out, SOFTPLUS, ""},
    {"Softsign", spelled_out, SOFTSIGN, ""},
    {"Swish", spelled_out, SWISH, "alpha"},
    {"Tanh", simple, ACTIVATION_TANH, ""},
    {"ThresholdedRelu", spelled_out, THRESHOLDED_RELU, "alpha"},
    {0},
};
