#include "host/import/core/reductions.h"

struct view reduce_along(struct graph *graph, int how, struct view x, unsigned axes)
{
    switch (how) {
    case MEAN:
        return graph_mean(graph, x, axes);
    case L1:
        return graph_reduce(graph, REDUCE_SUM, graph_unary(graph, OP_ABS, x), axes);
    case L2:
        return graph_unary(graph, OP_SQRT, reduce_along(graph, SUM_SQUARE, x, axes));
    case SUM_SQUARE:
        return graph_reduce(graph, REDUCE_SUM, graph_binary(graph, OP_MULTIPLY, x, x), axes);
    case LOG_SUM:
        return graph_unary(graph, OP_LOG, graph_reduce(graph, REDUCE_SUM, x, axes));
    case LOG_SUM_EXP: {
        /* Taking off the largest keeps exp in range. An infinite one cannot be taken off. */
        struct view shift =
            graph_activate(graph, graph_reduce(graph, REDUCE_MAX, x, axes), activation_clip(-1e38F, 1e38F));
        struct view powers = graph_unary(graph, OP_EXP, graph_binary(graph, OP_SUBTRACT, x, shift));
        return graph_binary(graph, OP_ADD, reduce_along(graph, LOG_SUM, powers, axes), shift);
    }
    default:
        return graph_reduce(graph, (enum reduction)how, x, axes);
    }
}

struct view scale_and_shift(struct graph *graph, struct view x, struct view scale, struct view shift)
{
    return graph_binary(graph, OP_ADD, graph_binary(graph, OP_MULTIPLY, x, scale), shift);
}

void fold_batch_norm(struct graph *graph, struct batch_norm *norm, double epsilon)
{
    struct view deviation = graph_unary(graph, OP_SQRT, graph_with(graph, OP_ADD, norm->variance, epsilon));
    norm->scale = graph_binary(graph, OP_DIVIDE, norm->scale, deviation);
    norm->shift =
        graph_binary(graph, OP_SUBTRACT, norm->shift, graph_binary(graph, OP_MULTIPLY, norm->mean, norm->scale));
}

/* The sum over neighbouring channels is a sum of shifted views, which fuse into one pass. */
struct view normalize_locally(struct graph *graph, struct view x, const struct local_response *how)
{
    GRAPH_REQUIRE(graph, x.shape.rank >= 2 && how->size >= 1 && how->size <= 255,
                  "it needs a channel axis, and a size from 1 to 255");
    x = graph_f32(graph, x);
    int64_t channels = x.shape.sizes[how->axis], before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    before[how->axis] = (how->size - 1) / 2;
    after[how->axis] = how->size / 2;
    struct view squares = graph_pad(graph, graph_binary(graph, OP_MULTIPLY, x, x), before, after, PAD_CONSTANT,
                                    graph_scalar(graph, DTYPE_F32, 0));
    struct view sum = view_slice(squares, how->axis, 0, channels, 1);
    for (int64_t shift = 1; shift < how->size; shift++)
        sum = graph_binary(graph, OP_ADD, sum, view_slice(squares, how->axis, shift, channels, 1));
    sum = graph_with(graph, OP_ADD, graph_with(graph, OP_MULTIPLY, sum, how->alpha), how->bias);
    return graph_binary(graph, OP_MULTIPLY, x, graph_with(graph, OP_POWER, sum, -how->beta));
}
