#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"

static struct view identity_of(struct graph *graph, enum reduction how, enum dtype dtype)
{
    void *data = ARENA_NEW(graph->arena, union scalar);
    dtype_store(dtype, data, 0, reduction_identity(how, dtype));
    return graph_constant(graph, dtype, &(struct shape){0}, data);
}

/* Axes [begin, end) of a contiguous view. */
static struct view reduce_run(struct graph *graph, enum reduction how, struct view x, int begin, int end)
{
    struct shape shape = x.shape;
    struct axis_split split = graph_split(graph, &shape, begin, end);
    for (int axis = begin; axis < end; axis++)
        shape_fix_axis(&shape, axis, 1);
    bool finds_index = how >= REDUCE_ARGMAX;
    GRAPH_REQUIRE(graph, split.length || !finds_index, "it looks for a position along an empty axis");
    if (!split.length)
        return graph_broadcast(graph, identity_of(graph, how, view_dtype(&x)), &shape);
    if (split.length == 1 && !split.varying[AXIS_LENGTH] && !finds_index)
        return x;
    struct node node = {NODE_REDUCE, .inputs = &x, .input_count = 1, .reduce = {split, how}};
    return graph_add_node(graph, &node, finds_index ? DTYPE_I64 : view_dtype(&x), &shape);
}

/* The levels of a quantized tensor, if those are ordered along the axes as its values are. Else the tensor. */
static struct view in_same_order(struct graph *graph, struct view x, unsigned axes)
{
    struct quantized q;
    return graph_levels_across(graph, x, axes, &q) && levels_ascend(&q) ? q.levels : x;
}

static struct view reduce_values(struct graph *graph, enum reduction how, struct view x, unsigned axes)
{
    int order[MAX_RANK];
    view_memory_order(&x, order);
    x = graph_contiguous(graph, view_permute(x, order));
    for (int end = x.shape.rank, begin; end > 0; end = begin) {
        begin = end - 1;
        if (!(axes >> order[begin] & 1))
            continue;
        while (begin > 0 &&
               (axes >> order[begin - 1] & 1 || (x.shape.sizes[begin - 1] == 1 && !x.shape.varying[begin - 1])))
            begin--;
        x = reduce_run(graph, how, x, begin, end);
    }
    return view_unpermute(x, order);
}

struct view graph_reduce(struct graph *graph, enum reduction how, struct view x, unsigned axes)
{
    GRAPH_REQUIRE_SUPPORTED(graph, how > REDUCE_PRODUCT || view_dtype(&x) != DTYPE_BOOL, "it does not work on bool");
    struct quantized q;
    bool picks = how == REDUCE_MAX || how == REDUCE_MIN,
         has_elements = shape_elements(&x.shape) && !shape_varies(&x.shape);
    if (picks && has_elements && graph_levels_across(graph, x, axes, &q) && levels_ascend(&q))
        return graph_expand_like(graph, &q, reduce_values(graph, how, q.levels, axes));
    return reduce_values(graph, how, how >= REDUCE_ARGMAX ? in_same_order(graph, x, axes) : x, axes);
}

/* A node along one axis, whose result has the shape of `x` but for that axis's size. */
static struct view along_axis(struct graph *graph, struct node node, struct view x, int axis, enum dtype dtype)
{
    int order[MAX_RANK], place = 0;
    view_memory_order(&x, order);
    while (order[place] != axis)
        place++;
    x = graph_contiguous(graph, view_permute(x, order));
    struct shape shape = x.shape;
    if (node.kind == NODE_RANKING)
        shape_fix_axis(&shape, place, node.reduce.count);
    node.inputs = &x;
    node.input_count = 1;
    node.reduce.split = graph_split(graph, &x.shape, place, place + 1);
    return view_unpermute(graph_add_node(graph, &node, dtype, &shape), order);
}

struct view graph_running(struct graph *graph, enum reduction how, struct view x, int axis)
{
    GRAPH_REQUIRE_SUPPORTED(graph, view_dtype(&x) != DTYPE_BOOL, "it does not work on bool");
    return along_axis(graph, (struct node){NODE_RUNNING, .reduce.how = how}, x, axis, view_dtype(&x));
}

struct view graph_rank(struct graph *graph, struct view x, int axis, int64_t count, bool greatest)
{
    enum reduction how = greatest ? REDUCE_MAX : REDUCE_MIN;
    GRAPH_REQUIRE(graph, count >= 0 && count <= x.shape.sizes[axis], "it picks %lld from an axis of %lld",
                  (long long)count, (long long)x.shape.sizes[axis]);
    x = in_same_order(graph, x, 1U << axis);
    return along_axis(graph, (struct node){NODE_RANKING, .reduce = {.how = how, .count = count}}, x, axis, DTYPE_I32);
}

/* No type holds the sum, so each element is divided first, and the remainders are summed apart. */
static struct view mean_of_i64(struct graph *graph, struct view x, unsigned axes, double count)
{
    struct view whole = graph_reduce(graph, REDUCE_SUM, graph_with(graph, OP_DIVIDE, x, count), axes);
    struct view rest = graph_reduce(graph, REDUCE_SUM, graph_with(graph, OP_REMAINDER, x, count), axes);
    whole = graph_binary(graph, OP_ADD, whole, graph_with(graph, OP_DIVIDE, rest, count));
    rest = graph_with(graph, OP_REMAINDER, rest, count);

    /* A rest of the other sign takes the mean a step toward zero. Lending it one unit shows that. */
    struct view sign = graph_with(graph, OP_MIN, graph_with(graph, OP_MAX, whole, -1), 1);
    rest = graph_binary(graph, OP_ADD, rest, graph_with(graph, OP_MULTIPLY, sign, count));
    whole = graph_binary(graph, OP_SUBTRACT, whole, sign);
    return graph_binary(graph, OP_ADD, whole, graph_with(graph, OP_DIVIDE, rest, count));
}

struct view graph_mean(struct graph *graph, struct view x, unsigned axes)
{
    const struct size *count = size_constant(graph->sizes, 1);
    for (int axis = 0; axis < x.shape.rank; axis++)
        count = axes >> axis & 1 ? size_product(graph->sizes, count, graph_extent(graph, &x.shape, axis)) : count;
    enum dtype dtype = view_dtype(&x);
    if (dtype == DTYPE_I64 && size_is_constant(count))
        return mean_of_i64(graph, x, axes, (double)count->constant);

    bool may_overflow = !dtype_is_float(dtype) && dtype != DTYPE_BOOL;
    struct view sum = graph_reduce(graph, REDUCE_SUM, may_overflow ? graph_cast(graph, x, DTYPE_I64) : x, axes);
    return graph_cast(graph, graph_binary(graph, OP_DIVIDE, sum, graph_size_scalar(graph, count, view_dtype(&sum))),
                      dtype);
}

/* ln(sum of e^(x - top)), where `top` is the largest x. The terms that are 1 are counted apart, since they would
 * round small ones away. That also serves an infinite top, which cannot be subtracted from itself. */
static struct view log_sum_below(struct graph *graph, struct view x, struct view top, unsigned axes)
{
    enum dtype dtype = view_dtype(&x);
    struct view powers = graph_unary(graph, OP_EXP, graph_binary(graph, OP_SUBTRACT, x, top));
    powers = graph_select(graph, graph_binary(graph, OP_EQUAL, x, top), graph_scalar(graph, dtype, 0), powers);
    struct view ones = graph_cast(graph, graph_binary(graph, OP_EQUAL, x, top), dtype);
    struct view ties = graph_with(graph, OP_SUBTRACT, graph_reduce(graph, REDUCE_SUM, ones, axes), 1);
    ties = graph_with(graph, OP_AT_LEAST, ties, 0); /* as it is but beside a NaN; this shows that nothing cancels */
    struct view rest = graph_binary(graph, OP_ADD, graph_reduce(graph, REDUCE_SUM, powers, axes), ties);
    return graph_unary(graph, OP_LOG1P, rest);
}

struct view graph_log_sum_exp(struct graph *graph, struct view x, unsigned axes)
{
    x = graph_float(graph, x);
    struct view top = graph_reduce(graph, REDUCE_MAX, x, axes);
    return graph_binary(graph, OP_ADD, top, log_sum_below(graph, x, top, axes));
}

struct view graph_softmax(struct graph *graph, struct view x, unsigned axes, bool logarithm)
{
    x = graph_float(graph, x);
    struct view top = reduce_values(graph, REDUCE_MAX, x, axes), shifted = graph_binary(graph, OP_SUBTRACT, x, top);
    if (logarithm) {
        /* 0, but NaN for an infinite top, whose whole row is then NaN as it is in a softmax. */
        struct view origin = graph_binary(graph, OP_SUBTRACT, top, top);
        struct view log_sum = graph_binary(graph, OP_ADD, log_sum_below(graph, x, top, axes), origin);
        return graph_binary(graph, OP_SUBTRACT, shifted, log_sum);
    }
    struct view powers = graph_unary(graph, OP_EXP, shifted);
    return graph_binary(graph, OP_DIVIDE, powers, graph_reduce(graph, REDUCE_SUM, powers, axes));
}

struct moments graph_normalize(struct graph *graph, struct view x, unsigned axes, double epsilon)
{
    x = graph_float(graph, x);
    struct moments moments = {.mean = graph_mean(graph, x, axes)};
    struct view centred = graph_binary(graph, OP_SUBTRACT, x, moments.mean);
    struct view variance = graph_mean(graph, graph_binary(graph, OP_MULTIPLY, centred, centred), axes);
    struct view deviation = graph_unary(graph, OP_SQRT, graph_with(graph, OP_ADD, variance, epsilon));
    moments.inverse_deviation = graph_binary(graph, OP_DIVIDE, graph_scalar(graph, view_dtype(&x), 1), deviation);
    /* Subtracting again costs less than reading a tensor back, and frees the first difference to fuse. */
    moments.normalized =
        graph_binary(graph, OP_MULTIPLY, graph_binary(graph, OP_SUBTRACT, x, moments.mean), moments.inverse_deviation);
    return moments;
}
