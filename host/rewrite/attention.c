/* Lays a pattern's tensors out as attention takes them. Most models keep a token's heads side by side, and transpose
 * only for the products, so nothing need be copied. */
#include "host/rewrite/attention.h"

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/graph/strides.h"
#include "host/rewrite/rewrites.h"
#include "host/task/box.h"

#include <math.h>
#include <string.h>

static const int heads_and_tokens[] = {0, 2, 1, 3};

enum source { QUERIES, KEYS, VALUES, SOURCES };

/* Each as [batch][heads][token][element], however it lies. */
struct sources {
    struct view views[SOURCES];
    double scale;
};

/* Of heads that come in groups of equal ones: one of each group, from before they were repeated. */
static bool before_repeats(struct view *heads, int64_t group, double *scale)
{
    struct shape split = {5, {0, heads->shape.sizes[1] / group, group}};
    shape_copy_axis(&split, 0, &heads->shape, 0);
    shape_copy_axis(&split, 3, &heads->shape, 2);
    shape_copy_axis(&split, 4, &heads->shape, 3);
    struct view grouped = *heads;
    grouped.shape = split;
    const int64_t *strides = heads->strides;
    memcpy(grouped.strides, (int64_t[]){strides[0], strides[1] * group, strides[1], strides[2], strides[3]},
           sizeof(int64_t[5]));
    grouped = view_behind(grouped, scale);
    if (view_varies_along(&grouped, 2))
        return false;

    *heads = view_permute(grouped, (const int[]){0, 1, 3, 4, 2});
    heads->shape.rank--;
    return true;
}

/* Finds the largest group of heads that share their keys and values. */
static void share_heads(struct attention *a, struct sources *sources)
{
    for (a->group = a->heads; a->group > 1; a->group--) {
        struct sources shared = *sources;
        if (a->heads % a->group == 0 && before_repeats(&shared.views[KEYS], a->group, &shared.scale) &&
            before_repeats(&shared.views[VALUES], a->group, NULL)) {
            *sources = shared;
            return;
        }
    }
}

/* The pitch with which they can be read where they lie, or 0. */
static int64_t pitch_in_place(const struct view *source)
{
    struct view tokens = view_permute(*source, heads_and_tokens), rows;
    struct shape shape = {2, {shape_product(&tokens.shape, 0, 2), shape_product(&tokens.shape, 2, 4)}};
    if (view_is_constant(source) || !view_reshape(&tokens, &shape, &rows) ||
        (shape.sizes[1] > 1 && rows.strides[1] != 1))
        return 0;
    if (!size_is_constant(view_step(&tokens, 1)) || !view_is_even(&tokens, 2, 4))
        return 0;
    int64_t pitch = shape.sizes[0] > 1 ? rows.strides[0] : shape.sizes[1];
    return pitch >= shape.sizes[1] ? pitch : 0;
}

static bool lies_by_head(const struct view *source)
{
    return !view_is_constant(source) && source->strides[3] == 1 &&
           size_is(view_step(source, 2), source->shape.sizes[3]);
}

/* Looks behind copies, and sets how the keys and values are to be read. */
static void place_sources(struct attention *a, struct sources *sources)
{
    struct view *views = sources->views;
    for (enum source i = 0; i < SOURCES; i++)
        views[i] = view_behind(views[i], i == VALUES ? NULL : &sources->scale);
    share_heads(a, sources);
    bool lie_by_token = pitch_in_place(&views[KEYS]) && pitch_in_place(&views[VALUES]);
    bool is_cache = tensor_owner(views[KEYS].tensor)->is_state;
    a->heads_first = (is_cache || !lie_by_token) && lies_by_head(&views[KEYS]) && lies_by_head(&views[VALUES]);
}

/* `scores` is [batch][heads][m][n], with what varies. */
static struct shape shape_of_source(const struct attention *a, const struct shape *scores, enum source source)
{
    return (struct shape){4,
                          {a->batch, a->heads, source == QUERIES ? a->m : a->n, source == VALUES ? a->v : a->k},
                          {scores->varying[0], NULL, scores->varying[source == QUERIES ? 2 : 3]}};
}

/* How many elements it would copy to split the products into batches and heads this way. */
static int64_t copies_needed(struct attention a, const struct attention_pattern *pattern, const struct view *values)
{
    const struct view *given[] = {&pattern->scores->inputs[OPERAND_X], &pattern->scores->inputs[OPERAND_W], values};
    struct shape scores = {4, {a.batch, a.heads, a.m, a.n}};
    struct sources sources = {.scale = 1};
    struct view split;
    int64_t copied = 0, unsplit = 0;
    for (int i = 0; i < 2; i++) {
        const struct view *table = i ? &pattern->mask : &pattern->fill;
        copied += table->tensor && !view_reshape(table, &scores, &split) ? shape_elements(&scores) : 0;
    }
    for (enum source i = 0; i < SOURCES; i++) {
        struct shape shape = shape_of_source(&a, &scores, i);
        if (!view_reshape(given[i], &shape, &sources.views[i]))
            unsplit += shape_elements(&shape);
    }
    if (unsplit)
        return copied + 2 * unsplit;

    place_sources(&a, &sources);
    for (enum source i = 0; i < SOURCES; i++)
        if (!(i != QUERIES && a.heads_first) && !pitch_in_place(&sources.views[i]))
            copied += shape_elements(&sources.views[i].shape);
    return copied;
}

static void split_into_heads(struct attention *a, const struct attention_pattern *pattern, const struct view *values)
{
    enum { MOST_HEADS = 4096 };
    int64_t most = a->batch;
    for (int axis = 0; axis < values->shape.rank - 2; axis++)
        most /= values->shape.varying[axis] ? values->shape.sizes[axis] : 1;
    int64_t products = a->batch, least = INT64_MAX;
    struct attention trial = *a;
    for (trial.heads = 1; trial.heads <= MIN(most, MOST_HEADS); trial.heads++) {
        trial.batch = products / trial.heads;
        int64_t copied = most % trial.heads ? INT64_MAX : copies_needed(trial, pattern, values);
        if (copied <= least) {
            least = copied;
            *a = trial;
        }
    }
}

/* A box gives the steps through a constant, so that may stay pitched. */
static struct view as_operand(struct graph *graph, struct view view)
{
    return view_is_constant(&view) ? view : graph_contiguous(graph, view);
}

static const struct size *step_as_stored(struct graph *graph, struct view operand, int axis)
{
    if (!operand.tensor)
        return size_constant(graph->sizes, 0);
    operand = view_is_constant(&operand) ? view_contiguous(operand.tensor, &operand.shape) : operand;
    return view_step(&operand, axis);
}

static void set_box(struct graph *graph, struct task *task, const struct shape *scores, const struct view inputs[])
{
    struct attention *a = &task->attention;
    a->live_m = scores->varying[2] ? a->m : 0;
    a->live_n = scores->varying[3] ? a->n : 0;
    const struct size *sizes[ATTENTION_NUMBERS] = {
        scores->varying[0],
        scores->varying[2],
        scores->varying[3],
        step_as_stored(graph, inputs[OPERAND_X], 0),
        step_as_stored(graph, inputs[OPERAND_KEYS], 0),
        step_as_stored(graph, inputs[OPERAND_VALUES], 0),
        size_scale(graph->sizes, graph_extent(graph, scores, 2), a->heads * a->v),
    };
    for (int i = 0; a->heads_first && a->heads > a->group && i < 2; i++)
        sizes[ATTENTION_KEYS_HEAD_STEP + i] = view_step(&inputs[OPERAND_KEYS + i], 1);
    for (int step = ATTENTION_X_STEP; a->batch == 1 && step <= ATTENTION_Y_STEP; step++)
        sizes[step] = NULL;
    for (int axis = 0; axis < 3; axis++) {
        sizes[ATTENTION_FILL_STEPS + axis] = step_as_stored(graph, inputs[OPERAND_FILL], axis);
        sizes[ATTENTION_MASK_STEPS + axis] = step_as_stored(graph, inputs[OPERAND_MASK], axis);
    }
    task_set_box(graph->arena, task, sizes);
}

static struct view take_tokens(struct graph *graph, const struct view *source, int64_t *pitch)
{
    struct view tokens = view_permute(*source, heads_and_tokens);
    int64_t in_place = pitch_in_place(source);
    *pitch = in_place > shape_product(&tokens.shape, 2, 4) ? in_place : 0;
    return in_place ? tokens : as_operand(graph, tokens);
}

static struct view take_table(struct graph *graph, const struct shape *scores, struct view table,
                              struct score_table *sizes)
{
    *sizes = (struct score_table){1, 1, 0};
    if (!table.tensor)
        return table;
    table = view_without_repeats(graph_relabel(graph, table, *scores));
    *sizes = (struct score_table){table.shape.sizes[0], table.shape.sizes[1], table.shape.sizes[2]};
    struct shape shape = table.shape;
    shape_copy_axis(&shape, 3, scores, 3);
    return as_operand(graph, graph_settle(graph, graph_broadcast(graph, table, &shape)));
}

/* As [batch][heads][m][n]. */
static struct shape shape_of_scores(struct graph *graph, const struct attention *a, const struct shape *weights)
{
    int rank = weights->rank;
    struct shape shape = {
        4, {a->batch, a->heads, a->m, a->n}, {NULL, NULL, weights->varying[rank - 2], weights->varying[rank - 1]}};
    const struct size *products = graph_varying_extents(graph, weights, 0, rank - 2);
    shape.varying[0] = products ? size_divide(graph->sizes, products, a->heads) : NULL;
    return shape;
}

/* If the product's x is a softmax of scores: all of that as one task. Otherwise the result has no tensor. */
static struct view graph_attend(struct graph *graph, const struct node *product)
{
    struct view weights = product->inputs[OPERAND_X];
    int rank = weights.shape.rank;
    struct attention_pattern pattern;
    struct shape batches = weights.shape;
    batches.rank -= 2;
    if (rank < 2 || shape_varies_inside(&batches) || task_varies_in(&product->task, DENSE_COLUMNS) ||
        !find_attention(graph, weights, &pattern))
        return (struct view){0};
    int64_t products = shape_product(&weights.shape, 0, rank - 2), m = weights.shape.sizes[rank - 2];
    const struct dense *scores = &pattern.scores->task.dense;
    if (scores->batch != products || scores->m != m || task_varies_in(&pattern.scores->task, DENSE_DEPTH))
        return (struct view){0};

    struct task task = {&attention_kind,
                        .attention = {products, 1, m, scores->n, scores->k, .v = product->task.dense.n, .group = 1,
                                      .soft_cap = pattern.cap > 0, .zero_nan = pattern.zero_nan}};
    struct attention *a = &task.attention;
    struct view values = graph_settle(graph, values_of(graph, product, &weights.shape));
    split_into_heads(a, &pattern, &values);
    struct shape shape = shape_of_scores(graph, a, &weights.shape);
    struct sources sources = {{pattern.scores->inputs[OPERAND_X], pattern.scores->inputs[OPERAND_W], values},
                              pattern.scale};
    for (enum source i = 0; i < SOURCES; i++)
        sources.views[i] = graph_relabel(graph, sources.views[i], shape_of_source(a, &shape, i));
    place_sources(a, &sources);

    const float *scales =
        arena_copy(graph->arena, (float[]){(float)sources.scale, (float)pattern.cap}, sizeof(float[2]));
    struct view inputs[OPERAND_Y] = {
        [OPERAND_SCALE] = graph_constant(graph, DTYPE_F32, &(struct shape){pattern.cap > 0, {2}}, scales)};
    inputs[OPERAND_X] = take_tokens(graph, &sources.views[QUERIES], &a->x_pitch);
    inputs[OPERAND_KEYS] = a->heads_first ? sources.views[KEYS] : take_tokens(graph, &sources.views[KEYS], &a->w_pitch);
    inputs[OPERAND_VALUES] =
        a->heads_first ? sources.views[VALUES] : take_tokens(graph, &sources.views[VALUES], &a->v_pitch);
    inputs[OPERAND_FILL] = take_table(graph, &shape, pattern.fill, &a->fill);
    inputs[OPERAND_MASK] = take_table(graph, &shape, pattern.mask, &a->mask);
    set_box(graph, &task, &shape, inputs);
    struct error why;
    if (!isnormal((float)sources.scale) || !task_check(&task, &why))
        return (struct view){0};

    struct node node = {NODE_TASK, .inputs = inputs, .input_count = OPERAND_Y, .task = task};
    struct view y =
        graph_add_node(graph, &node, DTYPE_F32,
                       &(struct shape){4, {a->batch, m, a->heads, a->v}, {shape.varying[0], shape.varying[2]}});
    return view_permute(y, heads_and_tokens);
}

void fuse_attention(struct graph *graph, struct node *node)
{
    if (node->kind != NODE_TASK || node->task.kind != &dense_kind || node->task.type != TYPE_F32)
        return;
    struct view y = graph_attend(graph, node);
    if (!y.tensor)
        return;
    graph->label = "layout copy";
    y = view_is_contiguous(&y) ? y : graph_copy(graph, y);
    graph_replace(graph, node, y.tensor->producer);
}

static bool is_attention(const struct node *node)
{
    return node && node->kind == NODE_TASK && node->task.kind == &attention_kind;
}

/* Whether the view's elements are now made in its order. That takes a way back to attention, through maps that nothing
 * else reads, along which they all lie as attention wrote them. Copies on that way then move nothing, and go. */
static bool make_in_order(struct graph *graph, const struct view *view, int steps)
{
    struct node *node = view->tensor->producer;
    if (!node || view->tensor->readers != 1)
        return false;
    if (is_attention(node))
        return view_is_whole(view);
    if (node->kind != NODE_MAP || !steps)
        return false;

    struct view inputs[MAX_FORMULA_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        if (!view_through(&node->inputs[i], view, &inputs[i]))
            return false;
    int leader = 0;
    while (leader < node->input_count && !make_in_order(graph, &inputs[leader], steps - 1))
        leader++;
    if (leader >= node->input_count)
        return false;

    inputs[leader] = view_contiguous(inputs[leader].tensor, &view->shape);
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = inputs[i];
    view->tensor->shape = view->shape;
    view->tensor->origin = NULL; /* it and the copies are of the former order */
    view->tensor->copies = NULL;
    if (node_is_copy(node))
        graph_replace(graph, node, inputs[leader].tensor->producer);
    return true;
}

void keep_heads_together(struct graph *graph, struct node *node)
{
    enum { MOST_MAPS = 8 };
    if (node_is_copy(node) && make_in_order(graph, &node->inputs[0], MOST_MAPS))
        graph_replace(graph, node, node->inputs[0].tensor->producer);
}

void read_heads_in_place(struct graph *graph, struct node *node)
{
    (void)graph;
    bool takes_strides = node->kind == NODE_MAP || node->kind == NODE_STORE;
    for (struct view *input = node->inputs; input < node->inputs + node->input_count; input++) {
        if (!input->tensor)
            continue;
        struct view source = view_behind(*input, NULL);
        bool lies_alike = view_is_contiguous(input) && view_is_contiguous(&source);
        if (is_attention(source.tensor->producer) && (takes_strides || lies_alike))
            *input = source;
    }
}
