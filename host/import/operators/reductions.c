#include "host/import/operators/reductions.h"
#include "host/graph/flow/varying.h"

struct view reduce_along(struct graph *graph, int how, struct view x, unsigned axes)
{
    enum dtype dtype = view_dtype(&x);
    bool is_integer = !dtype_is_float(dtype) && dtype != DTYPE_BOOL;
    if (is_integer && (how == L2 || how == LOG_SUM || how == LOG_SUM_EXP))
        return graph_cast(graph, reduce_along(graph, how, graph_cast(graph, x, DTYPE_F64), axes), dtype);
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
    case LOG_SUM_EXP:
        return graph_log_sum_exp(graph, x, axes);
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

/* sum^beta. For the usual betas, roots cost far less than a power. */
static struct view response(struct graph *graph, struct view sum, double beta)
{
    if (beta != 0.5 && beta != 0.75)
        return graph_with(graph, OP_POWER, sum, beta);
    struct formula f = {0};
    int root = formula_unary(&f, OP_SQRT, formula_input(&f, 0, view_dtype(&sum)));
    if (beta == 0.75)
        formula_binary(&f, OP_MULTIPLY, root, formula_unary(&f, OP_SQRT, root));
    return graph_map(graph, &f, &sum, 1);
}

/* The sum over neighbouring channels is a sum of shifted views, which fuse into one pass. */
struct view normalize_locally(struct graph *graph, struct view x, const struct local_response *how)
{
    GRAPH_REQUIRE_SUPPORTED(graph, x.shape.rank >= 2 && how->size >= 1 && how->size <= 255,
                            "it needs a channel axis, and a size from 1 to 255");
    x = graph_float(graph, x);
    const struct size *channels = graph_extent(graph, &x.shape, how->axis);
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    before[how->axis] = (how->size - 1) / 2;
    after[how->axis] = how->size / 2;
    struct view squares = graph_pad(graph, graph_binary(graph, OP_MULTIPLY, x, x), before, after, PAD_CONSTANT,
                                    graph_scalar(graph, view_dtype(&x), 0));
    struct view sum = graph_slice(graph, squares, how->axis, size_constant(graph->sizes, 0), channels, 1);
    for (int64_t shift = 1; shift < how->size; shift++)
        sum = graph_binary(graph, OP_ADD, sum,
                           graph_slice(graph, squares, how->axis, size_constant(graph->sizes, shift), channels, 1));
    sum = graph_with(graph, OP_ADD, graph_with(graph, OP_MULTIPLY, sum, how->alpha), how->bias);
    return graph_binary(graph, OP_DIVIDE, x, response(graph, sum, how->beta));
}

struct view magnitude_power(struct graph *graph, struct view x, double p)
{
    if (p == 2)
        return graph_binary(graph, OP_MULTIPLY, x, x);
    x = graph_unary(graph, OP_ABS, graph_float(graph, x));
    return p == 1 ? x : p == 0.5 ? graph_unary(graph, OP_SQRT, x) : graph_with(graph, OP_POWER, x, p);
}
