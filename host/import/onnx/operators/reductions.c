/* Reductions, and the normalizations that are built on them. */

#include "host/import/operators/reductions.h"
#include "host/import/onnx/onnx.h"
#include "host/import/operators/shaping.h"

#define SPATIAL_AXES (~0U << 2)

static struct view drop_reduced(struct operation *op, struct view y, unsigned axes)
{
    return attribute_integer(op, "keepdims", 1) ? y : without_axes(op->graph, y, axes);
}

static struct view reduce(struct operation *op)
{
    struct view x = input_of(op, 0);
    unsigned axes = axes_of(op, attribute_or_input(op, "axes", 1), x.shape.rank);
    if (!attribute_integer(op, "noop_with_empty_axes", 0) && !axes)
        axes = ~0U;
    return drop_reduced(op, reduce_along(op->graph, op->variant, x, axes), axes);
}

static struct view arg_reduce(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank);
    bool from_the_end = attribute_integer(op, "select_last_index", 0);
    struct view y =
        graph_reduce(graph, (enum reduction)op->variant, from_the_end ? graph_reverse(graph, x, axis) : x, 1U << axis);
    if (from_the_end) {
        const struct size *last = size_offset(graph->sizes, graph_extent(graph, &x.shape, axis), -1);
        y = graph_binary(graph, OP_SUBTRACT, graph_size_scalar(graph, last, DTYPE_I64), y);
    }
    return drop_reduced(op, y, 1U << axis);
}

static struct view global_lp_pool(struct operation *op)
{
    double p = onnx_norm_order(op);
    struct view sum = graph_reduce(op->graph, REDUCE_SUM, magnitude_power(op->graph, input_of(op, 0), p), SPATIAL_AXES);
    return magnitude_power(op->graph, sum, 1 / p);
}

double onnx_norm_order(struct operation *op)
{
    int64_t p = attribute_integer(op, "p", 2);
    REQUIRE_SUPPORTED(op, p > 0, "the attribute p=%lld is not supported", (long long)p);
    return (double)p;
}

static struct view global_pool(struct operation *op)
{
    return reduce_along(op->graph, op->variant, input_of(op, 0), SPATIAL_AXES);
}

static double epsilon_of(struct operation *op)
{
    return attribute_real(op, "epsilon", 1e-5);
}

/* Before opset 7, a node trains unless is_test says otherwise. */
void onnx_refuse_training(struct operation *op, bool trains)
{
    REQUIRE_SUPPORTED(
        op, attribute_integer(op, "is_test", op->opset >= 7),
        "it is in training mode, since its attribute is_test is 0 or absent; export the model after calling eval()");
    REQUIRE_SUPPORTED(op, !trains, "it is in training mode; export the model after calling eval()");
}

/* Parameters may be of a narrower type than the data, which must not narrow with them. */
static struct view parameter_of(struct operation *op, int index)
{
    struct view x = input_of(op, 0), parameter = input_of(op, index);
    return view_dtype(&x) == DTYPE_F64 ? graph_cast(op->graph, parameter, DTYPE_F64) : parameter;
}

static struct view batch_normalization(struct operation *op)
{
    struct graph *graph = op->graph;
    bool gives_statistics = op->node->outputs.count > 1 && *op->node->outputs.items[1];
    onnx_refuse_training(op, attribute_integer(op, "training_mode", 0) || gives_statistics);
    dismiss_attributes(op, "momentum"); /* of the running statistics, which only training updates */
    struct view x = input_of(op, 0);
    struct batch_norm norm = {parameter_of(op, 1), parameter_of(op, 2), parameter_of(op, 3), parameter_of(op, 4)};
    fold_batch_norm(graph, &norm, epsilon_of(op));
    bool per_element = !attribute_integer(op, "spatial", 1) && norm.scale.shape.rank > 1;
    struct view y = per_element
                        ? scale_and_shift(graph, x, norm.scale, norm.shift)
                        : scale_and_shift(graph, x, per_channel(op, norm.scale, &x), per_channel(op, norm.shift, &x));
    return graph_cast(graph, y, view_dtype(&x)); /* its parameters may be wider */
}

static struct view instance_normalization(struct operation *op)
{
    struct view x = graph_normalize(op->graph, input_of(op, 0), SPATIAL_AXES, epsilon_of(op)).normalized;
    return scale_and_shift(op->graph, x, per_channel(op, input_of(op, 1), &x), per_channel(op, input_of(op, 2), &x));
}

/* The statistics are computed in stash_type or in the data's type, whichever is wider. */
static struct view in_stash_type(struct operation *op, struct view x)
{
    int64_t stash = attribute_integer(op, "stash_type", ONNX_FLOAT);
    REQUIRE(op, stash == ONNX_FLOAT || stash == ONNX_DOUBLE || stash == ONNX_FLOAT16 || stash == ONNX_BFLOAT16,
            "the attribute stash_type=%lld is not a float type", (long long)stash);
    x = graph_float(op->graph, x);
    return stash == ONNX_DOUBLE ? graph_cast(op->graph, x, DTYPE_F64) : x;
}

static struct moments normalize_in_stash_type(struct operation *op, struct view x, unsigned axes)
{
    struct moments moments = graph_normalize(op->graph, in_stash_type(op, x), axes, epsilon_of(op));
    moments.normalized = graph_cast(op->graph, moments.normalized, view_dtype(&x));
    return moments;
}

struct view onnx_divide_by_rms(struct graph *graph, struct view x, unsigned axes, double epsilon)
{
    struct view mean = graph_mean(graph, graph_binary(graph, OP_MULTIPLY, x, x), axes);
    struct view root = graph_unary(graph, OP_SQRT, graph_with(graph, OP_ADD, mean, epsilon));
    struct view inverse = graph_binary(graph, OP_DIVIDE, graph_scalar(graph, view_dtype(&x), 1), root);
    return graph_binary(graph, OP_MULTIPLY, x, inverse);
}

static struct view rms_normalization(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view given = input_of(op, 0), x = in_stash_type(op, given);
    unsigned axes = ~0U << axis_of(op, attribute_integer(op, "axis", -1), x.shape.rank);
    x = onnx_divide_by_rms(graph, x, axes, epsilon_of(op));
    return graph_binary(graph, OP_MULTIPLY, graph_cast(graph, x, view_dtype(&given)), input_of(op, 1));
}

static struct view mean_variance_normalization(struct operation *op)
{
    double epsilon = attribute_real(op, "epsilon", 1e-9); /* beside the deviation, not the variance */
    struct graph *graph = op->graph;
    struct view x = graph_float(graph, input_of(op, 0));
    struct integers given = attribute_integers(op, "axes");
    unsigned axes =
        axes_of(op, given.given ? given : (struct integers){(const int64_t[]){0, 2, 3}, 3, true}, x.shape.rank);
    x = graph_binary(graph, OP_SUBTRACT, x, graph_mean(graph, x, axes));
    struct view deviation =
        graph_unary(graph, OP_SQRT, graph_mean(graph, graph_binary(graph, OP_MULTIPLY, x, x), axes));
    return graph_binary(graph, OP_DIVIDE, x, graph_with(graph, OP_ADD, deviation, epsilon));
}

static struct view group_normalization(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    int64_t groups = attribute_integer(op, "num_groups", 0), channels = x.shape.sizes[1];
    REQUIRE(op, x.shape.rank >= 2 && groups > 0 && channels % groups == 0, "num_groups must divide the channels");
    graph_require_fixed(graph, &x.shape, 1);
    struct shape grouped = {4, {x.shape.sizes[0], groups, channels / groups}, {x.shape.varying[0]}};
    graph_merge_extents(graph, &grouped, 3, &x.shape, 2, x.shape.rank);
    struct view y = normalize_in_stash_type(op, graph_reshape(graph, x, grouped), SPATIAL_AXES).normalized;
    if (op->opset >= 21) /* before that, the scale and shift are per group */
        y = graph_reshape(graph, y, x.shape);
    return graph_reshape(
        graph, scale_and_shift(graph, y, per_channel(op, input_of(op, 1), &y), per_channel(op, input_of(op, 2), &y)),
        x.shape);
}

static struct view layer_normalization(struct operation *op)
{
    struct view x = input_of(op, 0);
    int first_axis = axis_of(op, attribute_integer(op, "axis", -1), x.shape.rank);
    struct moments moments = normalize_in_stash_type(op, x, ~0U << first_axis);
    op->outputs[1] = moments.mean;
    op->outputs[2] = moments.inverse_deviation;
    struct view y = graph_binary(op->graph, OP_MULTIPLY, moments.normalized, input_of(op, 1));
    return has_input(op, 2) ? graph_binary(op->graph, OP_ADD, y, input_of(op, 2)) : y;
}

static struct view lp_normalization(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    int64_t p = attribute_integer(op, "p", 2);
    REQUIRE_SUPPORTED(op, p == 1 || p == 2, "the attribute p=%lld is not supported", (long long)p);
    struct view norm =
        reduce_along(graph, p == 1 ? L1 : L2, x, 1U << axis_of(op, attribute_integer(op, "axis", -1), x.shape.rank));
    return graph_select(graph, graph_with(graph, OP_EQUAL, norm, 0), norm, graph_binary(graph, OP_DIVIDE, x, norm));
}

static struct view local_response_normalization(struct operation *op)
{
    int64_t size = attribute_integer(op, "size", 0);
    struct local_response how = {1, size, attribute_real(op, "bias", 1),
                                 attribute_real(op, "alpha", 1e-4) / (double)MAX(size, 1),
                                 attribute_real(op, "beta", 0.75)};
    return normalize_locally(op->graph, input_of(op, 0), &how);
}

#define REDUCTION "axes keepdims noop_with_empty_axes"

const struct known_operator onnx_reductions[] = {
    {"ArgMax", arg_reduce, REDUCE_ARGMAX, "axis keepdims select_last_index"},
    {"ArgMin", arg_reduce, REDUCE_ARGMIN, "axis keepdims select_last_index"},
    {"BatchNormalization", batch_normalization, 0, "epsilon momentum spatial is_test training_mode"},
    {"GlobalAveragePool", global_pool, MEAN, ""},
    {"GlobalLpPool", global_lp_pool, 0, "p"},
    {"GlobalMaxPool", global_pool, REDUCE_MAX, ""},
    {"GroupNormalization", group_normalization, 0, "epsilon num_groups stash_type"},
    {"InstanceNormalization", instance_normalization, 0, "epsilon"},
    {"LayerNormalization", layer_normalization, 0, "axis epsilon stash_type"},
    {"LpNormalization", lp_normalization, 0, "axis p"},
    {"LRN", local_response_normalization, 0, "alpha beta bias size"},
    {"MeanVarianceNormalization", mean_variance_normalization, 0, "axes epsilon"},
    {"ReduceL1", reduce, L1, REDUCTION},
    {"ReduceL2", reduce, L2, REDUCTION},
    {"ReduceLogSum", reduce, LOG_SUM, REDUCTION},
    {"ReduceLogSumExp", reduce, LOG_SUM_EXP, REDUCTION},
    {"ReduceMax", reduce, REDUCE_MAX, REDUCTION},
    {"ReduceMean", reduce, MEAN, REDUCTION},
    {"ReduceMin", reduce, REDUCE_MIN, REDUCTION},
    {"ReduceProd", reduce, REDUCE_PRODUCT, REDUCTION},
    {"ReduceSum", reduce, REDUCE_SUM, REDUCTION},
    {"ReduceSumSquare", reduce, SUM_SQUARE, REDUCTION},
    {"RMSNormalization", rms_normalization, 0, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rms_normalization, 0, "axis epsilon stash_type"},
    {0},
};
