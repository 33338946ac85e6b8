#include "host/import/onnx/layers/heads.h"

#include "host/graph/composite/composite.h"

#include <math.h>

static const int heads_and_tokens[] = {0, 2, 1, 3};

struct view split_heads(struct operation *op, struct view x, int64_t heads)
{
    if (x.shape.rank == 4)
        return x;

    REQUIRE(op, x.shape.rank == 3 && heads > 0 && x.shape.sizes[2] % heads == 0,
            "a tensor of %s does not split into %lld heads", shape_label(&x.shape).text, (long long)heads);
    graph_require_fixed(op->graph, &x.shape, 2);
    struct shape shape = {4,
                          {x.shape.sizes[0], x.shape.sizes[1], heads, x.shape.sizes[2] / heads},
                          {x.shape.varying[0], x.shape.varying[1]}};
    return view_permute(graph_reshape(op->graph, x, shape), heads_and_tokens);
}

struct view join_heads(struct graph *graph, struct view y)
{
    y = view_permute(y, heads_and_tokens);
    struct shape shape = y.shape;
    shape.rank = 3;
    graph_merge_extents(graph, &shape, 2, &y.shape, 2, 4);
    return graph_reshape(graph, y, shape);
}

struct view heads_as_given(struct operation *op, struct view y)
{
    return op->inputs[0].shape.rank == 4 ? y : join_heads(op->graph, y);
}

/* Repeats each head for all the heads of queries that share it. */
static struct view for_each_head(struct operation *op, struct view x, int64_t heads)
{
    struct shape shape = x.shape;
    REQUIRE(op, shape.rank == 4, "its keys or values are %s", shape_label(&shape).text);
    graph_require_fixed(op->graph, &shape, 1);
    REQUIRE(op, shape.sizes[1] && heads % shape.sizes[1] == 0, "it has %lld heads of queries for %lld of keys",
            (long long)heads, (long long)shape.sizes[1]);
    x = graph_unsqueeze(op->graph, x, 2);
    x.shape.sizes[2] = heads / shape.sizes[1];
    shape.sizes[1] = heads;
    return graph_reshape(op->graph, x, shape);
}

double scale_of_scores(struct operation *op, const struct view *queries)
{
    double scale = attribute_real(op, "scale", 0);
    return scale != 0 ? scale : 1 / sqrt((double)queries->shape.sizes[3]);
}

struct view scores_of(struct operation *op, struct view queries, struct view keys, double scale, double cap)
{
    struct graph *graph = op->graph;
    graph_require_fixed(graph, &queries.shape, HEAD_AXIS);
    graph_require_fixed(graph, &queries.shape, 3);
    keys = for_each_head(op, keys, queries.shape.sizes[HEAD_AXIS]);

    struct view scores = graph_matmul(graph, queries, view_permute(keys, (const int[]){0, 1, 3, 2}));
    scores = graph_with(graph, OP_MULTIPLY, scores, cap > 0 ? scale / cap : scale);
    return cap > 0 ? graph_with(graph, OP_MULTIPLY, graph_unary(graph, OP_TANH, scores), cap) : scores;
}

struct view weigh_values(struct operation *op, struct view weights, struct view values)
{
    REQUIRE(op, weights.shape.rank == 4, "its mask or bias has more than 4 dimensions");
    return graph_matmul(op->graph, weights, for_each_head(op, values, weights.shape.sizes[HEAD_AXIS]));
}

struct view both(struct graph *graph, struct view a, struct view b)
{
    return a.tensor && b.tensor ? graph_binary(graph, OP_AND, a, b) : a.tensor ? a : b;
}

struct view keys_in_window(struct graph *graph, const struct shape *scores, struct view first, int64_t behind,
                           int64_t ahead)
{
    struct view visible = {0};
    if (behind < 0 && ahead < 0)
        return visible;

    struct view own = graph_binary(graph, OP_ADD, graph_positions(graph, DTYPE_I64, scores, TOKEN_AXIS), first);
    struct view keys = graph_positions(graph, DTYPE_I64, scores, KEY_AXIS);
    if (ahead >= 0) {
        struct view last = graph_with(graph, OP_ADD, own, (double)MIN(ahead, MAX_ELEMENTS));
        visible = graph_binary(graph, OP_LESS_EQUAL, keys, last);
    }
    if (behind >= 0) {
        struct view earliest = graph_with(graph, OP_SUBTRACT, own, (double)MIN(behind, MAX_ELEMENTS));
        visible = both(graph, visible, graph_binary(graph, OP_LESS_EQUAL, earliest, keys));
    }
    return visible;
}

struct view rotate_heads(struct operation *op, struct view x, const struct rotation *how)
{
    struct graph *graph = op->graph;
    int64_t length = x.shape.sizes[3], turned = how->turned, pairs = turned / 2, step = how->is_interleaved ? 2 : 1;
    graph_require_fixed(graph, &x.shape, 3);
    REQUIRE(op, turned > 0 && turned <= length && turned % 2 == 0, "it cannot turn %lld of a head's %lld elements",
            (long long)turned, (long long)length);

    struct view parts[] = {view_slice(x, 3, 0, pairs, step), view_slice(x, 3, step == 2 ? 1 : pairs, pairs, step)};
    struct view pieces[2];
    int side_axis = step == 2 ? 4 : 3;
    for (int i = 0; i < 2; i++) {
        struct view own = graph_binary(graph, OP_MULTIPLY, parts[i], how->cosine);
        struct view other = graph_binary(graph, OP_MULTIPLY, parts[1 - i], how->sine);
        pieces[i] = graph_binary(graph, i ? OP_ADD : OP_SUBTRACT, own, other);
        pieces[i] = step == 2 ? graph_unsqueeze(graph, pieces[i], side_axis) : pieces[i];
    }

    struct shape shape = pieces[0].shape;
    shape.rank = 4;
    shape.sizes[3] = turned;
    struct view y = graph_reshape(graph, graph_concat(graph, pieces, 2, side_axis), shape);
    if (turned < length)
        y = graph_concat(graph, (struct view[]){y, view_slice(x, 3, turned, length - turned, 1)}, 2, 3);
    return y;
}
