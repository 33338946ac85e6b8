/* ONNX Runtime's attention with as many heads of keys as of queries. */

#include "host/import/onnx/layers/heads.h"

#include "host/graph/composite/composite.h"
#include "host/import/onnx/layers/quantization.h"
#include "host/import/operators/shaping.h"

#include <math.h>

enum part { QUERIES, KEYS, VALUES, PART_COUNT };

/* Any but the parts may be absent. */
struct operands {
    struct view parts[PART_COUNT], past[PART_COUNT];
    struct view mask, bias;
};

static struct view optional_input(const struct operation *op, int index)
{
    return has_input(op, index) ? op->inputs[index] : (struct view){0};
}

/* A vector has the end of each sequence, and then perhaps the start of each. */
static struct view keys_between(struct operation *op, struct view ends, const struct shape *scores)
{
    struct graph *graph = op->graph;
    int64_t batch = scores->sizes[0];
    ends = graph_cast(graph, ends, DTYPE_I64);
    while (ends.shape.rank < scores->rank)
        ends = graph_unsqueeze(graph, ends, 1);
    struct view keys = graph_positions(graph, DTYPE_I64, scores, KEY_AXIS);
    if (ends.shape.sizes[0] == batch)
        return graph_binary(graph, OP_LESS, keys, ends);

    REQUIRE_SUPPORTED(op, ends.shape.sizes[0] == 2 * batch,
                      "a mask of %lld positions for %lld sequences is not supported", (long long)ends.shape.sizes[0],
                      (long long)batch);
    graph_require_fixed(graph, &ends.shape, 0);
    return both(graph, graph_binary(graph, OP_LESS, keys, view_slice(ends, 0, 0, batch, 1)),
                graph_binary(graph, OP_LESS_EQUAL, view_slice(ends, 0, batch, batch, 1), keys));
}

/* Whether the mask lets each query see each key. */
static struct view unmasked(struct operation *op, struct view mask, const struct shape *scores)
{
    struct graph *graph = op->graph;
    REQUIRE_SUPPORTED(op, mask.shape.rank >= 1 && mask.shape.rank <= 3, "a mask of %s is not supported",
                      shape_label(&mask.shape).text);
    if (mask.shape.rank == 1)
        return keys_between(op, mask, scores);
    while (mask.shape.rank < scores->rank)
        mask = graph_unsqueeze(graph, mask, 1);
    return graph_binary(graph, OP_LESS, graph_scalar(graph, view_dtype(&mask), 0), mask);
}

/* What is added to the scores, or no tensor. */
static struct view bias_of(struct operation *op, const struct operands *given, const struct shape *scores)
{
    struct graph *graph = op->graph;
    struct view bias = {0}, nothing = graph_scalar(graph, DTYPE_F32, 0);
    struct view masked = graph_scalar(graph, DTYPE_F32, attribute_real(op, "mask_filter_value", -10000));
    if (given->mask.tensor)
        bias = graph_select(graph, unmasked(op, given->mask, scores), nothing, masked);

    if (attribute_integer(op, "unidirectional", 0)) {
        const struct view *past = &given->past[KEYS];
        struct view first =
            past->tensor ? graph_length(graph, DTYPE_I64, &past->shape, TOKEN_AXIS) : graph_scalar(graph, DTYPE_I64, 0);
        struct view visible = keys_in_window(graph, scores, first, -1, 0);
        if (!past->tensor && graph_extent(graph, scores, TOKEN_AXIS) != graph_extent(graph, scores, KEY_AXIS)) {
            /* A lone query sees all of another sequence's keys. */
            struct view is_lone = graph_with(graph, OP_EQUAL, graph_length(graph, DTYPE_I64, scores, TOKEN_AXIS), 1);
            visible = graph_binary(graph, OP_OR, visible, is_lone);
        }
        bias = graph_select(graph, visible, bias.tensor ? bias : nothing, graph_scalar(graph, DTYPE_F32, -INFINITY));
    }

    if (!given->bias.tensor)
        return bias;
    return bias.tensor ? graph_binary(graph, OP_ADD, bias, given->bias) : given->bias;
}

/* Leaves the past before the keys and values. */
static struct view attend(struct operation *op, struct operands *given)
{
    struct graph *graph = op->graph;
    for (int part = KEYS; part <= VALUES && given->past[KEYS].tensor; part++)
        given->parts[part] = graph_concat(graph, (struct view[]){given->past[part], given->parts[part]}, 2, TOKEN_AXIS);

    struct view queries = given->parts[QUERIES];
    struct view scores = scores_of(op, queries, given->parts[KEYS], scale_of_scores(op, &queries), 0);
    struct view bias = bias_of(op, given, &scores.shape);
    scores = bias.tensor ? graph_binary(graph, OP_ADD, scores, bias) : scores;
    struct view weights = graph_softmax(graph, scores, 1U << KEY_AXIS, false);
    return join_heads(graph, weigh_values(op, weights, given->parts[VALUES]));
}

/* One of those that lie stacked along the axis. */
static struct view unstacked(struct operation *op, struct view x, int axis, int index, int count)
{
    REQUIRE(op, x.shape.rank == 5 && x.shape.sizes[axis] == count,
            "a tensor of %s does not hold %d parts along axis %d", shape_label(&x.shape).text, count, axis);
    graph_require_fixed(op->graph, &x.shape, axis);
    return without_axes(op->graph, view_slice(x, axis, index, 1, 1), 1U << axis);
}

/* Where each part begins among the columns of the weights, and where the last one ends. */
static void find_columns(struct operation *op, int64_t columns, int64_t starts[PART_COUNT + 1])
{
    struct integers widths = attribute_integers(op, "qkv_hidden_sizes");
    REQUIRE(op, !widths.count || widths.count == PART_COUNT, "its qkv_hidden_sizes must be three");
    starts[0] = 0;
    for (int part = 0; part < PART_COUNT; part++)
        starts[part + 1] =
            starts[part] + MIN(MAX(widths.count ? widths.items[part] : columns / PART_COUNT, 0), columns);
    REQUIRE(op, starts[PART_COUNT] == columns,
            "the %lld columns of its weights do not split into queries, keys and values", (long long)columns);
}

/* The optimizer joined an encoder's three layers, while a decoder such as GPT-2 had only one. */
static void project(struct operation *op, struct view x, struct view w, struct operands *out)
{
    struct graph *graph = op->graph;
    REQUIRE(op, x.shape.rank == 3 && w.shape.rank == 2, "it needs sequences, and a matrix of weights");
    graph_require_fixed(graph, &w.shape, 1);
    int64_t starts[PART_COUNT + 1], heads = attribute_integer(op, "num_heads", 0);
    find_columns(op, w.shape.sizes[1], starts);

    struct view bias = optional_input(op, 2), all = {0};
    bias = bias.tensor ? graph_broadcast(graph, bias, &(struct shape){1, {w.shape.sizes[1]}}) : bias;
    if (attribute_integer(op, "unidirectional", 0))
        all = plus_input(op, graph_matmul(graph, x, w), 2);
    for (int part = 0; part < PART_COUNT; part++) {
        int64_t start = starts[part], width = starts[part + 1] - start;
        struct view y = all.tensor ? view_slice(all, 2, start, width, 1)
                                   : graph_matmul(graph, x, view_slice(w, 1, start, width, 1));
        if (bias.tensor && !all.tensor)
            y = graph_binary(graph, OP_ADD, y, view_slice(bias, 0, start, width, 1));
        out->parts[part] = split_heads(op, y, heads);
    }
}

/* Its past, and its second output, have the keys and values stacked. */
static struct view attend_to_itself(struct operation *op, struct view x, struct view w, struct operands given,
                                    struct view past)
{
    static const char *const refused[] = {"do_rotary", "past_present_share_buffer"};
    for (int i = 0; i < COUNT_OF(refused); i++)
        REQUIRE_SUPPORTED(op, !attribute_integer(op, refused[i], 0), "the attribute %s=1 is not supported", refused[i]);
    dismiss_attributes(op, "rotary_embedding_dim"); /* of do_rotary */
    project(op, x, w, &given);
    for (int part = KEYS; part <= VALUES && past.tensor; part++)
        given.past[part] = unstacked(op, past, 0, part - KEYS, 2);

    struct view y = attend(op, &given);
    if (op->node->outputs.count > 1 && *op->node->outputs.items[1]) {
        struct view present[] = {graph_unsqueeze(op->graph, given.parts[KEYS], 0),
                                 graph_unsqueeze(op->graph, given.parts[VALUES], 0)};
        op->outputs[1] = graph_concat(op->graph, present, 2, 0);
    }
    return y;
}

static struct view attention(struct operation *op)
{
    enum { MASK = 3, PAST, BIAS, PAST_LENGTH };
    refuse_input(op, PAST_LENGTH, "past_sequence_length");
    struct operands given = {.mask = optional_input(op, MASK), .bias = optional_input(op, BIAS)};
    return attend_to_itself(op, input_of(op, 0), input_of(op, 1), given, optional_input(op, PAST));
}

static struct view quantized_attention(struct operation *op)
{
    enum { SCALES = 3, MASK = 5, ZERO_POINTS, PAST = 8 };
    struct view factors[2];
    for (int i = 0; i < 2; i++) {
        struct view levels = input_of(op, i);
        struct quantizer how = {op->node->inputs.items[i], input_of(op, SCALES + i),
                                optional_input(op, ZERO_POINTS + i), .axis = -1};
        factors[i] = dequantize_by(op->graph, levels, &how);
    }
    struct operands given = {.mask = optional_input(op, MASK)};
    return attend_to_itself(op, factors[0], factors[1], given, optional_input(op, PAST));
}

/* Parts may come packed, as [batch][token][head][part][element]. */
static struct view given_part(struct operation *op, int part)
{
    int holder = input_of(op, QUERIES).shape.rank == 5        ? QUERIES
                 : part && input_of(op, KEYS).shape.rank == 5 ? KEYS
                                                              : -1;
    if (holder < 0)
        return input_of(op, part);
    return graph_merge_axes(op->graph, unstacked(op, op->inputs[holder], 3, part - holder, PART_COUNT - holder), 2, 4);
}

static struct view multi_head_attention(struct operation *op)
{
    enum { PROJECTION_BIAS = 3, MASK, BIAS, PAST_KEYS, PAST_VALUES, PAST_LENGTH, BEAMS };
    refuse_input(op, PAST_LENGTH, "past_sequence_length");
    refuse_input(op, BEAMS, "cache_indirection");
    REQUIRE(op, has_input(op, PAST_KEYS) == has_input(op, PAST_VALUES), "it needs past keys and past values together");
    struct operands given = {.past = {[KEYS] = optional_input(op, PAST_KEYS), optional_input(op, PAST_VALUES)},
                             .mask = optional_input(op, MASK),
                             .bias = optional_input(op, BIAS)};

    struct view bias = optional_input(op, PROJECTION_BIAS);
    int64_t start = 0;
    for (int part = 0; part < PART_COUNT; part++) {
        struct view x = given_part(op, part);
        int64_t width = x.shape.sizes[2];
        if (bias.tensor && x.shape.rank == 3) { /* keys and values that are split into heads have had theirs */
            REQUIRE(op, bias.shape.rank == 1 && !bias.shape.varying[0] && start + width <= bias.shape.sizes[0],
                    "its bias of %s is too short", shape_label(&bias.shape).text);
            x = graph_binary(op->graph, OP_ADD, x, view_slice(bias, 0, start, width, 1));
        }
        start += width;
        given.parts[part] = split_heads(op, x, attribute_integer(op, "num_heads", 0));
    }

    struct view y = attend(op, &given);
    op->outputs[KEYS] = given.parts[KEYS];
    op->outputs[VALUES] = given.parts[VALUES];
    return y;
}

#define ATTENTION "mask_filter_value num_heads scale unidirectional "

const struct known_operator onnx_fused_attention[] = {
    {"com.microsoft.Attention", attention, 0,
     ATTENTION "do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim"},
    {"com.microsoft.MultiHeadAttention", multi_head_attention, 0, ATTENTION},
    {"com.microsoft.QAttention", quantized_attention, 0, ATTENTION "do_rotary past_present_share_buffer"},
    {0},
};
