/* Attention and rotary embeddings. These spell out what exporters do, and the graph finds the one task in it. */

#include "host/import/onnx/layers/heads.h"

#include "host/import/operators/indexing.h"

#include <math.h>

enum { IN_QUERIES, IN_KEYS, IN_VALUES, IN_MASK, IN_PAST_KEYS, IN_PAST_VALUES, IN_LENGTHS };

/* As [batch][heads][token][element]. */
static struct view heads_of(struct operation *op, int index, const char *attribute)
{
    return split_heads(op, input_of(op, index), attribute_integer(op, attribute, 0));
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
    return both(graph, visible, keys_in_window(graph, scores, first, behind, ahead));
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
    struct view queries = heads_of(op, IN_QUERIES, "q_num_heads"), sources[2];
    REQUIRE(op, has_input(op, IN_PAST_KEYS) == has_input(op, IN_PAST_VALUES),
            "it needs past keys and past values together");
    for (int i = 0; i < 2; i++) {
        struct view all = heads_of(op, IN_KEYS + i, "kv_num_heads");
        if (has_input(op, IN_PAST_KEYS))
            all = graph_concat(graph, (struct view[]){op->inputs[IN_PAST_KEYS + i], all}, 2, TOKEN_AXIS);
        op->outputs[1 + i] = all;
        sources[i] = all;
    }

    double scale = attribute_real(op, "scale", 1 / sqrt((double)queries.shape.sizes[3])),
           cap = attribute_real(op, "softcap", 0);
    struct view scores = scores_of(op, queries, sources[0], scale, cap);
    struct view bias = bias_of(op, &scores.shape);
    struct view biased = bias.tensor ? graph_binary(graph, OP_ADD, scores, bias) : scores;
    struct view weights = graph_softmax(graph, biased, 1U << KEY_AXIS, false);
    dismiss_attributes(op, "softmax_precision"); /* it has that of the scores, and at least f32 */

    int64_t stage = attribute_integer(op, "qk_matmul_output_mode", 0);
    REQUIRE_SUPPORTED(op, stage >= 0 && stage <= 3, "the attribute qk_matmul_output_mode=%lld is not supported",
                      (long long)stage);
    if (op->node->outputs.count > 3)
        op->outputs[3] = stage < 2 ? scores : stage == 2 ? biased : without_blind_rows(op, bias, weights);
    return heads_as_given(op, without_blind_rows(op, bias, weigh_values(op, weights, sources[1])));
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
    struct view x = heads_of(op, 0, "num_heads");
    int64_t turned = attribute_integer(op, "rotary_embedding_dim", 0), pairs = (turned ? turned : x.shape.sizes[3]) / 2;
    struct rotation how = {rotation_table(op, 1, pairs), rotation_table(op, 2, pairs),
                           .turned = turned ? turned : x.shape.sizes[3],
                           .is_interleaved = attribute_integer(op, "interleaved", 0)};
    return heads_as_given(op, rotate_heads(op, x, &how));
}

const struct known_operator onnx_attention[] = {
    {"Attention", attention, 0,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap "
     "softmax_precision"},
    {"RotaryEmbedding", rotary_embedding, 0, "interleaved num_heads rotary_embedding_dim"},
    {0},
};
