/* The attention and rotary embeddings that onnxruntime-genai's builder writes. */

#include "host/import/onnx/layers/heads.h"

#include "host/graph/composite/composite.h"
#include "host/import/operators/indexing.h"

#include <math.h>

enum {
    IN_QUERIES,
    IN_KEYS,
    IN_VALUES,
    IN_PAST_KEYS,
    IN_PAST_VALUES,
    IN_LAST_POSITIONS,
    IN_TOTAL,
    IN_COSINES,
    IN_SINES,
    IN_POSITIONS,
    IN_BIAS,
    IN_SINKS,
    IN_KEY_SCALE,
    IN_VALUE_SCALE,
    IN_QUERY_NORM,
    IN_KEY_NORM,
    IN_QUERY_LENGTHS,
};

/* By the tables in the input number `cosines` and the next. The positions are [batch or 1][token]. */
static struct rotation rotation_at(struct operation *op, int cosines, struct view positions, int64_t turned)
{
    struct view tables[2];
    REQUIRE(op, positions.shape.rank == 2, "its positions need 2 dimensions");
    for (int i = 0; i < 2; i++) {
        struct view table = input_of(op, cosines + i);
        REQUIRE(op, table.shape.rank == 2 && turned >= 0 && table.shape.sizes[1] >= turned / 2,
                "its table '%s' is %s, for %lld pairs", op->node->inputs.items[cosines + i],
                shape_label(&table.shape).text, (long long)turned / 2);
        graph_require_fixed(op->graph, &table.shape, 1);
        table = graph_take(op->graph, table, positions, 0, INDICES_FROM_START);
        tables[i] = graph_unsqueeze(op->graph, view_slice(table, 2, 0, turned / 2, 1), HEAD_AXIS);
    }
    return (struct rotation){tables[0], tables[1], .turned = turned};
}

/* [1][token] */
static struct view token_numbers(struct graph *graph, const struct view *heads)
{
    struct shape line = {2, {1}};
    shape_copy_axis(&line, 1, &heads->shape, TOKEN_AXIS);
    return graph_positions(graph, DTYPE_I64, &line, 1);
}

static struct view rotary_embedding(struct operation *op)
{
    struct graph *graph = op->graph;
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "is_packed_batching", 0),
                      "the attribute is_packed_batching=1 is not supported");
    REQUIRE_SUPPORTED(op, attribute_real(op, "scale", 1) == 1, "a scale other than 1 is not supported");
    struct view x = input_of(op, 0), positions = graph_cast(graph, input_of(op, 1), DTYPE_I64);
    int64_t heads = attribute_integer(op, "num_heads", 0), turned = attribute_integer(op, "rotary_embedding_dim", 0);
    int64_t tabled = 2 * input_of(op, 2).shape.sizes[1];
    x = split_heads(op, x, heads ? heads : x.shape.sizes[2] / MAX(tabled, 1));

    if (positions.shape.rank < 2) /* that of the first token */
        positions = graph_binary(graph, OP_ADD, token_numbers(graph, &x), as_scalar(graph, positions));
    struct rotation how = rotation_at(op, 2, positions, turned ? turned : x.shape.sizes[3]);
    how.is_interleaved = attribute_integer(op, "interleaved", 0);
    return heads_as_given(op, rotate_heads(op, x, &how));
}

/* They may come packed, side by side in the first input. */
static void read_parts(struct operation *op, struct view parts[3])
{
    int64_t heads = attribute_integer(op, "num_heads", 0), shared = attribute_integer(op, "kv_num_heads", 0);
    REQUIRE(op, MIN(heads, shared) > 0 && MAX(heads, shared) < MAX_ELEMENTS, "its numbers of heads must be positive");
    REQUIRE(op, input_of(op, IN_QUERIES).shape.rank == 3, "its queries need 3 dimensions");
    if (has_input(op, IN_KEYS)) {
        for (int i = 0; i < 3; i++)
            parts[i] = split_heads(op, input_of(op, i), i ? shared : heads);
        return;
    }
    struct view all = split_heads(op, op->inputs[IN_QUERIES], heads + 2 * shared);
    for (int i = 0; i < 3; i++)
        parts[i] = view_slice(all, HEAD_AXIS, i ? heads + (i - 1) * shared : 0, i ? shared : heads, 1);
}

/* Where a step's tokens go in the cache. */
struct placement {
    bool appends;          /* after all of the past. Otherwise each sequence has a place of its own, within a buffer */
    struct view first;     /* i64, a scalar or [batch][1]: the position of the first of them */
    struct view ends;      /* i64 [batch][1], or absent: the keys from there on are padding */
    struct view is_prompt; /* a bool: they are the first of all */
    const struct size *total; /* of keys in the cache afterwards */
};

static struct view last_positions(struct operation *op, const struct view *queries)
{
    struct graph *graph = op->graph;
    struct view last = graph_cast(graph, input_of(op, IN_LAST_POSITIONS), DTYPE_I64);
    struct shape column = {2, {[1] = 1}};
    shape_copy_axis(&column, 0, &queries->shape, 0);
    last = graph_unsqueeze(graph, graph_merge_axes(graph, last, 0, last.shape.rank), 1);
    return graph_broadcast(graph, last, &column);
}

/* A state grows where it lies, so all of its sequences must be of one length; but for a prompt's padding. */
static struct placement place_after(struct operation *op, const struct view *queries, const struct size *past)
{
    struct graph *graph = op->graph;
    struct sizes *sizes = graph->sizes;
    const struct size *total = size_step(sizes, past, graph_extent(graph, &queries->shape, TOKEN_AXIS), 1);
    const struct size *final = size_offset(sizes, total, -1);
    struct view last = last_positions(op, queries), first = graph_size_scalar(graph, past, DTYPE_I64);
    const char *reason =
        "seqlens_k must count all of the cache and the new tokens, less 1: a cache that grows holds no padding";
    bool may_pad = size_is(past, 0);
    graph_require_between(graph, last, may_pad ? size_constant(sizes, 0) : final, final,
                          may_pad ? "seqlens_k is negative, or beyond the tokens" : reason);

    return (struct placement){.appends = true,
                              .first = first,
                              .ends = may_pad ? graph_with(graph, OP_ADD, last, 1) : (struct view){0},
                              .is_prompt = graph_with(graph, OP_EQUAL, first, 0),
                              .total = total};
}

static struct placement place_within(struct operation *op, const struct view *queries, const struct size *room)
{
    struct graph *graph = op->graph;
    struct sizes *sizes = graph->sizes;
    const struct size *tokens = graph_extent(graph, &queries->shape, TOKEN_AXIS),
                      *most = size_step(sizes, room, tokens, 1);
    struct view stated = as_scalar(graph, input_of(op, IN_TOTAL)), last = last_positions(op, queries);
    graph_require_between(graph, stated, tokens, most,
                          "total_sequence_length is less than the new tokens, or more than those and the cache");
    const struct size *total = size_lesser(sizes, graph_size_at(graph, &stated, 0, 0, most->most), most);
    total = size_greater(sizes, total, size_greater(sizes, room, tokens));

    struct view count = graph_size_scalar(graph, tokens, DTYPE_I64), ends = graph_with(graph, OP_ADD, last, 1);
    struct view is_prompt = graph_binary(graph, OP_EQUAL, graph_cast(graph, stated, DTYPE_I64), count);
    struct view first = graph_select(graph, is_prompt, graph_scalar(graph, DTYPE_I64, 0),
                                     graph_binary(graph, OP_SUBTRACT, ends, count));
    const char *reason = "seqlens_k does not fit the cache and the new tokens";
    graph_require_between(graph, ends, size_constant(sizes, 1), total, reason);
    graph_require_between(graph, first, size_constant(sizes, 0), room, reason);
    return (struct placement){.first = first, .ends = ends, .is_prompt = is_prompt, .total = total};
}

static struct placement place_tokens(struct operation *op, const struct view *queries)
{
    REQUIRE(op, has_input(op, IN_PAST_KEYS) == has_input(op, IN_PAST_VALUES),
            "it needs past keys and past values together");
    if (!has_input(op, IN_PAST_KEYS))
        return place_after(op, queries, size_constant(op->graph->sizes, 0));

    const struct shape *past = &op->inputs[IN_PAST_KEYS].shape;
    REQUIRE(op, past->rank == 4, "its past keys are %s, and need 4 dimensions", shape_label(past).text);
    const struct size *length = graph_extent(op->graph, past, TOKEN_AXIS);
    return (length->is_kept || size_is(length, 0) ? place_after : place_within)(op, queries, length);
}

/* From [batch][1] to a shape that broadcasts against the scores. A scalar does so already. */
static struct view by_sequence(struct graph *graph, struct view x)
{
    return x.shape.rank ? graph_unsqueeze(graph, graph_unsqueeze(graph, x, 1), 1) : x;
}

/* Each sequence has its own part of the past, then the new entries, and then zeros. */
static struct view update_cache(struct operation *op, int index, struct view added, const struct placement *place)
{
    struct graph *graph = op->graph;
    if (!has_input(op, index))
        return added;
    struct view past = op->inputs[index], all = graph_concat(graph, (struct view[]){past, added}, 2, TOKEN_AXIS);
    if (place->appends)
        return all;

    struct shape rows = all.shape;
    graph_set_extent(graph, &rows, TOKEN_AXIS, place->total, MAX_ELEMENTS);
    shape_fix_axis(&rows, 3, 1);
    struct view own = graph_positions(graph, DTYPE_I64, &rows, TOKEN_AXIS);
    struct view beyond = graph_binary(graph, OP_SUBTRACT, own, by_sequence(graph, place->first));
    struct view among_added =
        graph_binary(graph, OP_ADD, beyond, graph_length(graph, DTYPE_I64, &past.shape, TOKEN_AXIS));
    struct view is_used =
        graph_binary(graph, OP_LESS, beyond, graph_length(graph, DTYPE_I64, &added.shape, TOKEN_AXIS));

    struct view picks = graph_select(graph, graph_with(graph, OP_LESS, beyond, 0), own, among_added);
    picks = graph_broadcast(graph, keep_where(graph, is_used, picks), &rows);
    return keep_where(graph, is_used, graph_gather_nd(graph, all, picks, TOKEN_AXIS, INDICES_TRUSTED));
}

static void normalize_heads(struct operation *op, struct view parts[2])
{
    dismiss_attributes(op, "qk_norm_epsilon q_norm_epsilon k_norm_epsilon"); /* it may have no norms */
    for (int i = 0; i < 2; i++) {
        if (!has_input(op, IN_QUERY_NORM + i))
            continue;
        double epsilon =
            attribute_real(op, i ? "k_norm_epsilon" : "q_norm_epsilon", attribute_real(op, "qk_norm_epsilon", 1e-6));
        struct view normalized = onnx_divide_by_rms(op->graph, parts[i], 1U << 3, epsilon);
        parts[i] = graph_binary(op->graph, OP_MULTIPLY, normalized, op->inputs[IN_QUERY_NORM + i]);
    }
}

static void rotate_parts(struct operation *op, struct view parts[2], const struct placement *place)
{
    struct graph *graph = op->graph;
    bool is_interleaved = attribute_integer(op, "rotary_interleaved", 0);
    if (!attribute_integer(op, "do_rotary", 0))
        return;

    struct view positions = graph_binary(graph, OP_ADD, token_numbers(graph, parts), place->first);
    if (has_input(op, IN_POSITIONS)) { /* of which a prompt uses only the very first */
        struct view given = graph_cast(graph, op->inputs[IN_POSITIONS], DTYPE_I64);
        REQUIRE(op, shape_elements(&given.shape), "its positions are empty");
        struct view counted = graph_binary(graph, OP_ADD, positions, graph_element(graph, &given, 0));
        positions = graph_select(graph, place->is_prompt, counted, given);
    }
    struct rotation how = rotation_at(op, IN_COSINES, positions, 2 * input_of(op, IN_COSINES).shape.sizes[1]);
    how.is_interleaved = is_interleaved;
    for (int i = 0; i < 2; i++)
        parts[i] = rotate_heads(op, parts[i], &how);
}

/* What is added to the scores. */
static struct view bias_of(struct operation *op, const struct shape *scores, const struct placement *place)
{
    struct graph *graph = op->graph;
    bool is_causal = attribute_integer(op, "causal", 1);
    int64_t window = attribute_integer(op, "local_window_size", -1);
    REQUIRE(op, window == -1 || (window > 0 && is_causal),
            "its local_window_size must be -1, or positive in causal attention");
    struct view visible =
        keys_in_window(graph, scores, by_sequence(graph, place->first), MAX(window - 1, -1), is_causal ? 0 : -1);
    if (place->ends.tensor && !is_causal) { /* in causal attention, only padding could see padding */
        struct view keys = graph_positions(graph, DTYPE_I64, scores, KEY_AXIS);
        visible = graph_binary(graph, OP_LESS, keys, by_sequence(graph, place->ends));
    }

    struct view bias = graph_scalar(graph, DTYPE_F32, 0);
    if (has_input(op, IN_BIAS)) {
        bias = op->inputs[IN_BIAS];
        REQUIRE(op, bias.shape.rank == 4, "its bias is %s, and needs 4 dimensions", shape_label(&bias.shape).text);
        const struct size *spare =
            size_step(graph->sizes, place->total, graph_extent(graph, &bias.shape, KEY_AXIS), -1);
        const struct size *amounts[] = {size_constant(graph->sizes, 0), spare}; /* a buffer is longer than the bias */
        bias = graph_pad_axis(graph, bias, KEY_AXIS, amounts, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
    }
    return visible.tensor ? graph_select(graph, visible, bias, graph_scalar(graph, DTYPE_F32, -INFINITY)) : bias;
}

/* A sink is one more score in each row, which has no value. */
static struct view weights_of(struct operation *op, struct view scores)
{
    struct graph *graph = op->graph;
    if (attribute_integer(op, "smooth_softmax", 0) != 1 && !has_input(op, IN_SINKS))
        return graph_softmax(graph, scores, 1U << KEY_AXIS, false);

    struct view sinks =
        has_input(op, IN_SINKS) ? per_channel(op, op->inputs[IN_SINKS], &scores) : graph_scalar(graph, DTYPE_F32, 0);
    struct view top = graph_binary(graph, OP_MAX, graph_reduce(graph, REDUCE_MAX, scores, 1U << KEY_AXIS), sinks);
    struct view powers = graph_unary(graph, OP_EXP, graph_binary(graph, OP_SUBTRACT, scores, top));
    struct view sunk = graph_unary(graph, OP_EXP, graph_binary(graph, OP_SUBTRACT, sinks, top));
    struct view total = graph_binary(graph, OP_ADD, graph_reduce(graph, REDUCE_SUM, powers, 1U << KEY_AXIS), sunk);
    return graph_binary(graph, OP_DIVIDE, powers, total);
}

static void refuse_other_caches(struct operation *op)
{
    static const char *const refused[] = {"sliding_window_cache", "qk_output"};
    for (int i = 0; i < COUNT_OF(refused); i++)
        REQUIRE_SUPPORTED(op, !attribute_integer(op, refused[i], 0), "the attribute %s must be 0", refused[i]);
    ATTRIBUTE_CHOICE(op, "k_quant_type", "NONE");
    ATTRIBUTE_CHOICE(op, "v_quant_type", "NONE");
    dismiss_attributes(op, "kv_cache_bit_width"); /* of those two */
    refuse_input(op, IN_KEY_SCALE, "k_scale");
    refuse_input(op, IN_VALUE_SCALE, "v_scale");
    refuse_input(op, IN_QUERY_LENGTHS, "query_seqlens");
}

static struct view group_query_attention(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view parts[3];
    refuse_other_caches(op);
    read_parts(op, parts);
    graph_match_axes(graph, &parts[0].shape, TOKEN_AXIS, &parts[1].shape, TOKEN_AXIS);
    struct placement place = place_tokens(op, &parts[0]);
    normalize_heads(op, parts);
    rotate_parts(op, parts, &place);
    struct view keys = op->outputs[1] = update_cache(op, IN_PAST_KEYS, parts[1], &place);
    struct view values = op->outputs[2] = update_cache(op, IN_PAST_VALUES, parts[2], &place);

    struct view scores =
        scores_of(op, parts[0], keys, scale_of_scores(op, &parts[0]), attribute_real(op, "softcap", 0));
    scores = graph_binary(graph, OP_ADD, scores, bias_of(op, &scores.shape, &place));
    return join_heads(graph, weigh_values(op, weights_of(op, scores), values));
}

const struct known_operator onnx_fused_decoders[] = {
    {"com.microsoft.GroupQueryAttention", group_query_attention, 0,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads "
     "q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved scale sliding_window_cache smooth_softmax softcap "
     "v_quant_type"},
    {"com.microsoft.RotaryEmbedding", rotary_embedding, 0,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
    {0},
};
