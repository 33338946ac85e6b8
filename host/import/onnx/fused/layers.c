/* The layers that ONNX Runtime's optimizers fuse. Each is spelled out as a plain export has it, so that both files
 * reach the same tasks. */

#include "host/import/onnx/onnx.h"

#include "host/graph/composite/composite.h"
#include "host/import/operators/shaping.h"

#include <string.h>

#define USUAL_EPSILON 1e-12

/* The attribute names an operator. NULL if the node has none. */
static const char *fused_activation(struct operation *op)
{
    static const char known[] = "Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh "
                                "ThresholdedRelu";
    const char *name = attribute_text(op, "activation");
    REQUIRE_SUPPORTED(op, !*name || is_listed(known, name), "the attribute activation='%.100s' is not supported", name);
    return *name ? name : NULL;
}

static struct view fused_convolution(struct operation *op)
{
    struct view y = plus_input(op, import_as(op, "Conv", op->inputs, MIN(op->node->inputs.count, 3)), 3);
    const char *name = fused_activation(op);
    if (!name)
        return y;

    const struct attribute *listed = find_attribute(op, "activation_params");
    int count = is_listed("Clip HardSigmoid", name) ? 2 : text_equal(name, "LeakyRelu");
    REQUIRE(op, (listed ? listed->reals.count : 0) >= count, "its activation_params must have %d numbers for %s", count,
            name);
    bool clips = text_equal(name, "Clip");
    struct attribute parameters[] = {{clips ? "min" : "alpha", ""}, {clips ? "max" : "beta", ""}};
    for (int i = 0; listed && i < count; i++)
        parameters[i].real = listed->reals.items[i];
    return import_with(op, name, y, parameters, count);
}

/* Its parameters are the attributes activation_alpha and so on. */
static struct view activate_product(struct operation *op, struct view y)
{
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    struct attribute parameters[COUNT_OF(names)];
    const char *name = fused_activation(op);
    int count = 0;
    for (int i = 0; name && i < COUNT_OF(names); i++)
        if (find_attribute(op, names[i]))
            parameters[count++] =
                (struct attribute){strchr(names[i], '_') + 1, "", .real = attribute_real(op, names[i], 0)};
    return name ? import_with(op, name, y, parameters, count) : y;
}

static struct view fused_gemm(struct operation *op)
{
    return activate_product(op, import_as(op, "Gemm", op->inputs, op->node->inputs.count));
}

/* The first axis holds the matrices' rows, and goes after those of the batch. */
static struct view with_rows_inside(struct operation *op, struct view x)
{
    int order[MAX_RANK], rank = x.shape.rank;
    REQUIRE(op, rank >= 3, "it transposes the batch of an operand that has none");
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis + 1 : axis == rank - 2 ? 0 : axis;
    return view_permute(x, order);
}

static struct view fused_matmul(struct operation *op)
{
    struct view operands[2];
    for (int i = 0; i < 2; i++) {
        operands[i] = input_of(op, i);
        if (attribute_integer(op, i ? "transBatchB" : "transBatchA", 0))
            operands[i] = with_rows_inside(op, operands[i]);
        if (attribute_integer(op, i ? "transB" : "transA", 0))
            operands[i] = transpose_matrices(operands[i]);
    }
    struct view y = graph_matmul(op->graph, operands[0], operands[1]);
    double alpha = attribute_real(op, "alpha", 1);
    return alpha == 1 ? y : graph_with(op->graph, OP_MULTIPLY, y, alpha);
}

static struct view gelu_of(struct operation *op, struct view x, bool by_tanh)
{
    return import_with(op, "Gelu", x, &(struct attribute){"approximate", by_tanh ? "tanh" : "none"}, 1);
}

/* The variant says whether it approximates. */
static struct view biased_gelu(struct operation *op)
{
    return gelu_of(op, plus_input(op, input_of(op, 0), 1), op->variant);
}

static struct view matmul_and_gelu(struct operation *op)
{
    return gelu_of(op, plus_input(op, graph_matmul(op->graph, input_of(op, 0), input_of(op, 1)), 2), true);
}

static struct view quick_gelu(struct operation *op)
{
    struct attribute alpha = {"alpha", "", .real = attribute_real(op, "alpha", 1.702F)};
    return import_with(op, "Swish", input_of(op, 0), &alpha, 1);
}

static unsigned last_axis(struct operation *op, const struct view *x)
{
    return 1U << axis_of(op, -1, x->shape.rank);
}

/* With the scale in the input number `scale`, and any shift in the next. */
static struct view normalize_rows(struct operation *op, struct view x, int scale)
{
    double epsilon = attribute_real(op, "epsilon", USUAL_EPSILON);
    struct view y = graph_normalize(op->graph, x, last_axis(op, &x), epsilon).normalized;
    return plus_input(op, graph_binary(op->graph, OP_MULTIPLY, y, input_of(op, scale)), scale + 1);
}

/* The simplified kind has no mean and no shift. The bias goes first, so that the layer before can take it in. */
static struct view skip_and_normalize(struct operation *op)
{
    struct graph *graph = op->graph;
    bool is_simplified = op->variant;
    struct view sum =
        graph_binary(graph, OP_ADD, plus_input(op, input_of(op, 0), is_simplified ? 3 : 4), input_of(op, 1));
    op->outputs[3] = sum;
    if (!is_simplified)
        return normalize_rows(op, sum, 2);

    double epsilon = attribute_real(op, "epsilon", USUAL_EPSILON);
    return graph_binary(graph, OP_MULTIPLY, onnx_divide_by_rms(graph, sum, last_axis(op, &sum), epsilon),
                        input_of(op, 2));
}

static struct view look_up(struct operation *op, int table, struct view indices)
{
    REQUIRE(op, input_of(op, table).shape.rank == 2, "its table '%s' is no matrix", op->node->inputs.items[table]);
    return graph_take(op->graph, op->inputs[table], indices, 0, INDICES_FROM_START);
}

static struct view embed_and_normalize(struct operation *op)
{
    enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, SCALE, SHIFT, MASK, POSITIONS };
    struct graph *graph = op->graph;
    struct view words = input_of(op, WORDS);
    REQUIRE(op, words.shape.rank == 2, "its words are %s, and need 2 dimensions", shape_label(&words.shape).text);
    dismiss_attributes(op, "mask_index_type"); /* it only says whether there is a second output */

    struct view sum = look_up(op, WORD_TABLE, words);
    if (has_input(op, SEGMENTS))
        sum = graph_binary(graph, OP_ADD, sum, look_up(op, SEGMENT_TABLE, op->inputs[SEGMENTS]));
    struct view positions =
        has_input(op, POSITIONS) ? op->inputs[POSITIONS] : graph_positions(graph, DTYPE_I64, &words.shape, 1);
    sum = graph_binary(graph, OP_ADD, sum, look_up(op, POSITION_TABLE, positions));

    struct view mask = has_input(op, MASK) ? op->inputs[MASK] : graph_scalar(graph, DTYPE_I32, 0);
    struct view counts = graph_with(graph, OP_EQUAL, graph_broadcast(graph, mask, &words.shape), 1);
    struct view lengths = graph_reduce(graph, REDUCE_SUM, graph_cast(graph, counts, DTYPE_I32), 1U << 1);
    op->outputs[1] = without_axes(graph, lengths, 1U << 1);
    op->outputs[2] = sum;
    return normalize_rows(op, sum, SCALE);
}

const struct known_operator onnx_fused_layers[] = {
    {"com.microsoft.BiasGelu", biased_gelu, false, ""},
    {"com.microsoft.EmbedLayerNormalization", embed_and_normalize, 0, "epsilon mask_index_type"},
    {"com.microsoft.FastGelu", biased_gelu, true, ""},
    {"com.microsoft.FusedConv", fused_convolution, 0, ONNX_WINDOW "group activation activation_params"},
    {"com.microsoft.FusedGemm", fused_gemm, 0,
     "alpha beta transA transB activation activation_alpha activation_beta activation_gamma"},
    {"com.microsoft.FusedMatMul", fused_matmul, 0, "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", biased_gelu, false, ""},
    {"com.microsoft.GemmFastGelu", matmul_and_gelu, 0, ""},
    {"com.microsoft.QuickGelu", quick_gelu, 0, "alpha"},
    {"com.microsoft.SkipLayerNormalization", skip_and_normalize, false, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_and_normalize, true, "epsilon"},
    {"com.microsoft.TransposeMatMul", fused_matmul, 0, "alpha transA transB"},
    {0},
};
