/* Attention and rotary embeddings. These spell out what exporters do, and the graph finds the one task in it. */

#include "host/import/onnx/onnx.h"

#include "host/import/operators/indexing.h"

#include <math.h>

enum { IN_QUERIES, IN_KEYS, IN_VALUES, IN_MASK, IN_PAST_KEYS, IN_PAST_VALUES, IN_LENGTHS };
enum { TOKEN_AXIS = 2, KEY_AXIS = 3 };

static const int heads_and_tokens[] = {0, 2, 1, 3};

/* As [batch][heads][token][element]. */
static struct view split_heads(struct operation *op, int index, const char *attribute)
{
    struct view x = input_of(op, index);
    int64_t heads = attribute_integer(op, attribute, 0);
    if (x.shape.rank == 4)
        return x;

    REQUIRE(op, x.shape.rank == 3 && heads > 0 && x.shape.sizes[2] % heads == 0,
            "its input '%s' is %s, which does not fit %s=%lld", op->node->inputs.items[index],
            shape_label(&x.shape).text, attribute, (long long)heads);
    graph_require_fixed(op->graph, &x.shape, 2);
    struct shape shape = {4,
                          {x.shape.sizes[0], x.shape.sizes[1], heads, x.shape.sizes[2] / heads},
                          {x.shape.varying[0], x.shape.varying[1]}};
    return view_permute(graph_reshape(op->graph, x, shape), heads_and_tokens);
}

/* In as many dimensions as the first input has. */
static struct view join_heads(struct operation *op, struct view y)
{
    if (op->inputs[0].shape.rank == 4)
        return y;
    y = view_permute(y, heads_and_tokens);
    struct shape shape = y.shape;
    shape.rank = 3;
    graph_merge_extents(op->graph, &shape, 2, &y.shape, 2, 4);
    return graph_reshape(op->graph, y, shape);
}

/* Repeats each head for all the heads of queries that share it. */
static struct view for_each_head(struct operation *op, struct view x, int64_t heads)
{
    struct shape shape = x.shape;
    graph_require_fixed(op->graph, &shape, 1);
    REQUIRE(op, shape.sizes[1] && heads % shape.sizes[1] == 0, "it has %lld heads of queries for %lld of keys",
            (long long)heads, (long long)shape.sizes[1]);
    x = graph_unsqueeze(op->graph, x, 2);
    x.shape.sizes[2] = heads / shape.sizes[1];
    shape.sizes[1] = heads;
    return graph_reshape(op->graph, x, shape);
}

static struct view both(struct graph *graph, struct view a, struct view b)
{
    return a.tensor ? graph_binary(graph, OP_AND, a, b) : b;
}

/* Whether each query may see each key, by their positions. No tensor if all may. */
static struct view visible_keys(struct operation *op, const struct shape *scores)
{
    struct graph *graph = op->graph;
    const struct size *queries = graph_extent(graph, scores, TOKEN_AXIS);
    const struct size *past = has_input(op, IN_PAST_KEYS)
                                  ? graph_extent(graph, &op->inputs[IN_PAST_KEYS].shape, TOKEN_AXIS)
                                  : size_constant(graph->sizes, 0);
    struct view first = graph_size_scalar(graph, past, DTYPE_I64), visible = {0};
    if (has_input(op, IN_LENGTHS)) {
        struct view lengths = op->inputs[IN_LENGTHS];
        REQUIRE(op, lengths.shape.rank == 1 && !has_input(op, IN_PAST_KEYS),
                "nonpad_kv_seqlen must be a vector, and cannot stand beside a past");
        while (lengths.shape.rank < scores->rank)
            lengths = graph_unsqueeze(graph, lengths, 1);
        visible = graph_binary(graph, OP_LESS, graph_positions(graph, DTYPE_I64, scores, KEY_AXIS), lengths);
        first = graph_binary(graph, OP_SUBTRACT, lengths, graph_size_scalar(graph, queries, DTYPE_I64));
    }

    int64_t behind = attribute_integer(op, "left_window_size", -1),
            ahead = attribute_integer(op, "right_window_size", -1);
    REQUIRE(op, MIN(behind, ahead) >= -1, "the sizes of its window must be -1 or more");
    ahead = attribute_integer(op, "is_causal", 0) ? 0 : ahead;
    if (behind < 0 && ahead < 0)
        return visible;

    struct view own = graph_binary(graph, OP_ADD, graph_positions(graph, DTYPE_I64, scores, TOKEN_AXIS), first);
    struct view keys = graph_positions(graph, DTYPE_I64, scores, KEY_AXIS);
    if (ahead >= 0)
        visible = both(
            graph, visible,
            graph_binary(graph, OP_LESS_EQUAL, keys, graph_with(graph, OP_ADD, own, (double)MIN(ahead, MAX_ELEMENTS))));
    if (behind >= 0)
        visible = both(graph, visible,
                       graph_binary(graph, OP_LESS_EQUAL,
                                    graph_with(graph, OP_SUBTRACT, own, (double)MIN(behind, MAX_ELEMENTS)), keys));
    return visible;
}

/* What is added to the scores, or no tensor. Keys beyond a short mask are hidden. */
static struct view bias_of(struct operation *op, const struct shape *scores)
{
    struct graph *graph = op->graph;
    struct view hidden = graph_scalar(graph, DTYPE_F32, -INFINITY), bias = graph_scalar(graph, DTYPE_F32, 0);
    struct view visible = visible_keys(op, scores);
    if (has_input(op, IN_MASK)) {
        struct view mask = op->inputs[IN_MASK];
        int last = mask.shape.rank - 1;
        REQUIRE(op, last >= 0 && last <= KEY_AXIS, "its mask is %s", shape_label(&mask.shape).text);
        mask = view_dtype(&mask) == DTYPE_BOOL
                   ? graph_select(graph, mask, bias, hidden)
                   : graph_cast(graph, mask, view_dtype(&mask) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
        const struct size *keys = graph_extent(graph, scores, KEY_AXIS),
                          *given = graph_extent(graph, &mask.shape, last);
        graph_require_at_most(graph, given, keys, "its mask is longer than its keys");
        const struct size *amounts[] = {size_constant(graph->sizes, 0), size_step(graph->sizes, keys, given, -1)};
        bias = graph_pad_axis(graph, mask, last, amounts, PAD_CONSTANT, hidden);
    } else if (!visible.tensor) {
        return visible;
    }
    return visible.tensor ? graph_select(graph, visible, bias, hidden) : bias;
}

/* A query that may see no key has zeros for its result. */
static struct view without_blind_rows(struct operation *op, struct view bias, struct view y)
{
    struct graph *graph = op->graph;
    if (!has_input(op, IN_MASK) && !has_input(op, IN_LENGTHS) && attribute_integer(op, "left_window_size", -1) < 0)
        return y;
    REQUIRE(op, bias.shape.rank > 0, "its mask has no axis for the keys");
    struct view is_blind =
        graph_with(graph, OP_EQUAL, graph_reduce(graph, REDUCE_MAX, bias, 1U << (bias.shape.rank - 1)), -INFINITY);
    if (view_is_constant(&is_blind) && view_is_all(&is_blind, 0))
        return y;
    return graph_select(graph, is_blind, graph_scalar(graph, DTYPE_F32, 0), y);
}

static struct view attention(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view queries = split_heads(op, IN_QUERIES, "q_num_heads"), sources[2];
    REQUIRE(op, has_input(op, IN_PAST_KEYS) == has_input(op, IN_PAST_VALUES),
            "it needs past keys and past values together");
    graph_require_fixed(graph, &queries.shape, 1);
    graph_require_fixed(graph, &queries.shape, 3);
    for (int i = 0; i < 2; i++) {
        struct view all = split_heads(op, IN_KEYS + i, "kv_num_heads");
        if (has_input(op, IN_PAST_KEYS))
            all = graph_concat(graph, (struct view[]){op->inputs[IN_PAST_KEYS + i], all}, 2, TOKEN_AXIS);
        op->outputs[1 + i] = all;
        sources[i] = for_each_head(op, all, queries.shape.sizes[1]);
    }

    double scale = attribute_real(op, "scale", 1 / sqrt((double)queries.shape.sizes[3])),
           cap = attribute_real(op, "softcap", 0);
    struct view scores = graph_matmul(graph, queries, view_permute(sources[0], (const int[]){0, 1, 3, 2}));
    scores = graph_with(graph, OP_MULTIPLY, scores, cap > 0 ? scale / cap : scale);
    if (cap > 0)
        scores = graph_with(graph, OP_MULTIPLY, graph_unary(graph, OP_TANH, scores), cap);
    struct view bias = bias_of(op, &scores.shape);
    struct view biased = bias.tensor ? graph_binary(graph, OP_ADD, scores, bias) : scores;
    struct view weights = graph_softmax(graph, biased, 1U << KEY_AXIS, false);
    dismiss_attributes(op, "softmax_precision"); /* it has that of the scores, and at least f32 */

    int64_t stage = attribute_integer(op, "qk_matmul_output_mode", 0);
    REQUIRE_SUPPORTED(op, stage >= 0 && stage <= 3, "the attribute qk_matmul_output_mode=%lld is not supported",
                      (long long)stage);
    if (op->node->outputs.count > 3)
        op->outputs[3] = stage < 2 ? scores : stage == 2 ? biased : without_blind_rows(op, bias, weights);
    return join_heads(op, without_blind_rows(op, bias, graph_matmul(graph, weights, sources[1])));
}

/* Cosines or sines, as [batch][1][token][pair]. */
static struct view rotation_table(struct operation *op, int index, int64_t pairs)
{
    struct view table = input_of(op, index);
    REQUIRE(op, table.shape.rank == (has_input(op, 3) ? 2 : 3) && table.shape.sizes[table.shape.rank - 1] == pairs,
            "its table '%s' is %s, for %lld pairs", op->node->inputs.items[index], shape_label(&table.shape).text,
            (long long)pairs);
    table = has_input(op, 3) ? graph_take(op->graph, table, op->inputs[3], 0, INDICES_FROM_EITHER_END) : table;
    REQUIRE(op, table.shape.rank == 3, "its positions need 2 dimensions");
    return graph_unsqueeze(op->graph, table, 1);
}

static struct view rotary_embedding(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = split_heads(op, 0, "num_heads");
    int64_t length = x.shape.sizes[3], turned = attribute_integer(op, "rotary_embedding_dim", 0);
    turned = turned ? turned : length;
    graph_require_fixed(graph, &x.shape, 3);
    REQUIRE(op, turned > 0 && turned <= length && turned % 2 == 0, "it cannot turn %lld of a head's %lld elements",
            (long long)turned, (long long)length);

    int64_t pairs = turned / 2, step = attribute_integer(op, "interleaved", 0) ? 2 : 1;
    struct view cosine = rotation_table(op, 1, pairs), sine = rotation_table(op, 2, pairs);
    struct view parts[] = {view_slice(x, 3, 0, pairs, step), view_slice(x, 3, step == 2 ? 1 : pairs, pairs, step)},
                pieces[2];
    int side_axis = step == 2 ? 4 : 3;
    for (int i = 0; i < 2; i++) {
        struct view own = graph_binary(graph, OP_MULTIPLY, parts[i], cosine),
                    other = graph_binary(graph, OP_MULTIPLY, parts[1 - i], sine);
        pieces[i] = graph_binary(graph, i ? OP_ADD : OP_SUBTRACT, own, other);
        pieces[i] = step == 2 ? graph_unsqueeze(graph, pieces[i], side_axis) : pieces[i];
    }
    struct shape shape = pieces[0].shape;
    shape.rank = 4;
    shape.sizes[3] = turned;
    struct view y = graph_reshape(graph, graph_concat(graph, pieces, 2, side_axis), shape);
    if (turned < length)
        y = graph_concat(graph, (struct view[]){y, view_slice(x, 3, turned, length - turned, 1)}, 2, 3);
    return join_heads(op, y);
}

const struct known_operator onnx_attention[] = {
    {"Attention", attention, 0,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"RotaryEmbedding", rotary_embedding, 0, "interleaved num_heads rotary_embedding_dim"},
    {0},
};
