#include "host/import/operators/activations.h"
#include "host/import/onnx/onnx.h"

static struct view leaky_relu(struct operation *op)
{
    return activate_with(op, (struct activation){ACTIVATION_LEAKY_RELU, (float)attribute_real(op, "alpha", 0.01), 0});
}

static struct view hard_sigmoid(struct operation *op)
{
    return activate_with(op, (struct activation){ACTIVATION_HARD_SIGMOID, (float)attribute_real(op, "alpha", 0.2),
                                                 (float)attribute_real(op, "beta", 0.5)});
}

static struct view prelu(struct operation *op)
{
    struct view x = input_of(op, 0), slope = input_of(op, 1);
    if (op->opset < 7 && slope.shape.rank == 1 && x.shape.rank > 1)
        slope = per_channel(op, slope, &x);
    return parametric_relu(op->graph, x, slope);
}

/* Before opset 13, all the axes from `axis` on count as one. */
static struct view softmax(struct operation *op)
{
    struct view x = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", op->opset < 13 ? 1 : -1), x.shape.rank);
    return graph_softmax(op->graph, x, (op->opset < 13 ? ~0U : 1U) << axis, op->variant);
}

static struct view gated(struct operation *op)
{
    return graph_binary(op->graph, OP_MULTIPLY, import_spelled_out(op), input_of(op, 1));
}

static struct view shrink(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view given = input_of(op, 0),
                x = dtype_is_float(view_dtype(&given)) ? given : graph_cast(graph, given, DTYPE_F64);
    double bias = attribute_real(op, "bias", 0), bound = attribute_real(op, "lambd", 0.5);
    struct view is_above = graph_binary(graph, OP_LESS, graph_scalar(graph, view_dtype(&x), bound), x);
    struct view y =
        graph_select(graph, is_above, graph_with(graph, OP_SUBTRACT, x, bias), graph_scalar(graph, view_dtype(&x), 0));
    y = graph_select(graph, graph_with(graph, OP_LESS, x, -bound), graph_with(graph, OP_ADD, x, bias), y);
    return graph_cast(graph, y, view_dtype(&given));
}

const struct known_operator onnx_activations[] = {
    {"Celu", import_spelled_out, CELU, "alpha"},
    {"Clip", import_clip, 0, "min max"},
    {"Elu", import_spelled_out, ELU, "alpha"},
    {"GeGLU", gated, GELU, "approximate"},
    {"Gelu", import_spelled_out, GELU, "approximate"},
    {"HardSigmoid", hard_sigmoid, 0, "alpha beta"},
    {"HardSwish", import_activation, ACTIVATION_HARD_SWISH, ""},
    {"LeakyRelu", leaky_relu, 0, "alpha"},
    {"LogSoftmax", softmax, true, "axis"},
    {"Mish", import_spelled_out, MISH, ""},
    {"PRelu", prelu, 0, ""},
    {"Relu", import_activation, ACTIVATION_RELU, ""},
    {"Selu", import_spelled_out, SELU, "alpha gamma"},
    {"Shrink", shrink, 0, "bias lambd"},
    {"Sigmoid", import_activation, ACTIVATION_SIGMOID, ""},
    {"Softmax", softmax, false, "axis"},
    {"Softplus", import_spelled_out, SOFTPLUS, ""},
    {"Softsign", import_spelled_out, SOFTSIGN, ""},
    {"SwiGLU", gated, SWISH, "alpha"},
    {"Swish", import_spelled_out, SWISH, "alpha"},
    {"Tanh", import_activation, ACTIVATION_TANH, ""},
    {"ThresholdedRelu", import_spelled_out, THRESHOLDED_RELU, "alpha"},
    {0},
};
