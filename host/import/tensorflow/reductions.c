/* Reductions and normalizations. */

#include "host/import/operators/reductions.h"
#include "host/import/operators/shaping.h"
#include "host/import/tensorflow/operators.h"

static struct view reduce(struct operation *op)
{
    struct view x = input_of(op, 0);
    unsigned axes = axes_of(op, input_integers(op, 1), x.shape.rank);
    struct view y = reduce_along(op->graph, op->variant, x, axes);
    return attribute_integer(op, "keep_dims", 0) ? y : without_axes(op->graph, y, axes);
}

static struct view arg_reduce(struct operation *op)
{
    struct view x = input_of(op, 0);
    unsigned axes = 1U << axis_of(op, input_integer(op, 1), x.shape.rank);
    struct view y = without_axes(op->graph, graph_reduce(op->graph, (enum reduction)op->variant, x, axes), axes);
    return in_named_type(op, y, "output_type", DTYPE_I64);
}

static struct view apply_batch_norm(struct operation *op, struct view x, struct batch_norm norm, double epsilon)
{
    fold_batch_norm(op->graph, &norm, epsilon);
    return scale_and_shift(op->graph, x, along_channels(op, norm.scale, &x), along_channels(op, norm.shift, &x));
}

struct view normalize_batch(struct operation *op, struct view x, int first)
{
    struct batch_norm norm = {input_of(op, first), input_of(op, first + 1), input_of(op, first + 2),
                              input_of(op, first + 3)};
    return apply_batch_norm(op, x, norm, attribute_real(op, "epsilon", 1e-4));
}

/* In training mode it uses the batch's own statistics, which is how Keras spells a layer norm. */
static struct view fused_batch_norm(struct operation *op)
{
    struct view x = input_of(op, 0);
    dismiss_attributes(op, "exponential_avg_factor"); /* of the running statistics, which are refused */
    if (!attribute_integer(op, "is_training", 1))
        return normalize_batch(op, x, 1);
    x = graph_normalize(op->graph, x, ~(1U << channel_axis(op, &x)), attribute_real(op, "epsilon", 1e-4)).normalized;
    return scale_and_shift(op->graph, x, along_channels(op, input_of(op, 1), &x),
                           along_channels(op, input_of(op, 2), &x));
}

static struct view global_batch_norm(struct operation *op)
{
    struct view x = input_of(op, 0);
    bool scales = attribute_integer(op, "scale_after_normalization", 0);
    struct batch_norm norm = {scales ? input_of(op, 4) : graph_scalar(op->graph, view_dtype(&x), 1), input_of(op, 3),
                              input_of(op, 1), input_of(op, 2)};
    return apply_batch_norm(op, x, norm, attribute_real(op, "variance_epsilon", 0));
}

static struct view local_response(struct operation *op)
{
    struct view x = input_of(op, 0);
    int axis = channel_axis(op, &x);
    int64_t radius = MIN(attribute_integer(op, "depth_radius", 5), x.shape.sizes[axis]);
    struct local_response how = {axis, 2 * MAX(radius, -1) + 1, attribute_real(op, "bias", 1),
                                 attribute_real(op, "alpha", 1), attribute_real(op, "beta", 0.5)};
    return normalize_locally(op->graph, x, &how);
}

static struct view l2_normalize(struct operation *op)
{
    static const double least_norm = 1e-6; /* TFLite's own */
    struct view x = input_of(op, 0), norm = reduce_along(op->graph, L2, x, 1U << channel_axis(op, &x));
    return graph_binary(op->graph, OP_DIVIDE, x, graph_with(op->graph, OP_MAX, norm, least_norm));
}

#define BATCH_NORM "data_format epsilon exponential_avg_factor is_training"

const struct known_operator graphdef_reductions[] = {
    {"All", reduce, REDUCE_MIN, "keep_dims"},
    {"Any", reduce, REDUCE_MAX, "keep_dims"},
    {"ArgMax", arg_reduce, REDUCE_ARGMAX, "output_type"},
    {"ArgMin", arg_reduce, REDUCE_ARGMIN, "output_type"},
    {"BatchNormWithGlobalNormalization", global_batch_norm, 0, "scale_after_normalization variance_epsilon"},
    {"FusedBatchNorm", fused_batch_norm, 0, BATCH_NORM},
    {"FusedBatchNormV2", fused_batch_norm, 0, BATCH_NORM},
    {"FusedBatchNormV3", fused_batch_norm, 0, BATCH_NORM},
    {"LRN", local_response, 0, "alpha beta bias depth_radius"},
    {"Max", reduce, REDUCE_MAX, "keep_dims"},
    {"Mean", reduce, MEAN, "keep_dims"},
    {"Min", reduce, REDUCE_MIN, "keep_dims"},
    {"Prod", reduce, REDUCE_PRODUCT, "keep_dims"},
    {"Sum", reduce, REDUCE_SUM, "keep_dims"},
    {0},
};

const struct known_operator tflite_reductions[] = {
    {"ARG_MAX", arg_reduce, REDUCE_ARGMAX, "output_type"},
    {"ARG_MIN", arg_reduce, REDUCE_ARGMIN, "output_type"},
    {"L2_NORMALIZATION", l2_normalize, 0, ""},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response, 0, "alpha beta bias depth_radius"},
    {"MEAN", reduce, MEAN, "keep_dims"},
    {"REDUCE_ALL", reduce, REDUCE_MIN, "keep_dims"},
    {"REDUCE_ANY", reduce, REDUCE_MAX, "keep_dims"},
    {"REDUCE_MAX", reduce, REDUCE_MAX, "keep_dims"},
    {"REDUCE_MIN", reduce, REDUCE_MIN, "keep_dims"},
    {"REDUCE_PROD", reduce, REDUCE_PRODUCT, "keep_dims"},
    {"SUM", reduce, REDUCE_SUM, "keep_dims"},
    {0},
};
