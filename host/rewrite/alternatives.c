#include "host/rewrite/alternatives.h"

#include "host/graph/view.h"
#include "host/rewrite/rewrites.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"
#include "host/task/kinds/pair.h"
#include "host/task/workload.h"

#include <string.h>

/* An image that is no larger than this stays in cache anyway, on the smallest board. */
#define LEAST_CHAINED_BYTES (64 * KIB)

static bool is_conv(const struct node *node)
{
    return node && node->kind == NODE_TASK && node->task.kind == &conv2d_kind;
}

/* The node that makes all of this one's first input, and nothing else's. */
static const struct node *sole_source(const struct node *node)
{
    const struct view *x = &node->inputs[0];
    return node->kind == NODE_TASK && x->tensor->readers == 1 && view_is_whole(x) ? x->tensor->producer : NULL;
}

static struct fusion alone(struct arena *arena, const struct node *node)
{
    struct fusion fusion = {{node}, 1, .fused = *node};
    fusion.fused.inputs = arena_copy(arena, node->inputs, OPERAND_Y * sizeof *node->inputs);
    return fusion;
}

/* A convolution reads an image whose channels are planes, in place of a copy with channels last. */
static bool fuse_layout(struct arena *arena, const struct node *node, struct fusion *out)
{
    const struct node *source = is_conv(node) ? sole_source(node) : NULL;
    const struct conv2d *conv = &node->task.conv;
    if (!source || !node_is_copying_task(source) || conv->groups != 1 || conv->x_pitch ||
        view_is_constant(source->inputs) || node->task.box || source->task.box)
        return false;
    struct shape image = {4, {conv->batch, conv->vertical.input, conv->horizontal.input, conv->channels}};
    struct view planes;
    if (!view_reshape(source->inputs, &image, &planes))
        return false;
    planes = view_permute(planes, (const int[]){0, 3, 1, 2});
    if (!view_is_contiguous(&planes))
        return false;
    *out = alone(arena, node);
    out->parts[0] = source;
    out->parts[out->count++] = node;
    out->fused.task.conv.x_planar = 1;
    out->fused.inputs[OPERAND_X] = planes;
    return true;
}

/* The same expression, over the product's rows and depth. */
static bool reshape_expression(struct expression *e, const struct shape *shape)
{
    if (expression_reduces(e))
        return shape_equal(&e->shape, shape);
    for (int i = 0; i < e->input_count; i++) {
        struct view view = {.shape = e->shape};
        memcpy(view.strides, e->strides[i], sizeof view.strides);
        if (shape_elements(&e->shape) != shape_elements(shape) || !view_reshape(&view, shape, &view))
            return false;
        for (int axis = 0; axis < MAX_RANK; axis++)
            e->strides[i][axis] = axis < shape->rank && shape->sizes[axis] > 1 ? view.strides[axis] : 0;
    }
    e->shape = *shape;
    return true;
}

/* A product computes its x as it goes: a norm, an activation, a scale or a transposition. */
static bool fuse_into_product(struct arena *arena, const struct node *node, struct fusion *out)
{
    const struct node *source = node_is_product(node) && node->task.kind->takes_prologue ? sole_source(node) : NULL;
    if (!node_is_expression(source) || source->is_untuned || source->task.box || node->task.box)
        return false;
    struct product_sizes sizes = node->task.kind->sizes(&node->task);
    struct expression *e = arena_copy(arena, source->task.expression, sizeof *e);
    *out = alone(arena, node);
    out->parts[0] = source;
    out->parts[out->count++] = node;
    out->needs_proof = !sums_integers(task_types_of(&node->task));
    out->fused.task.prologue = e;
    for (int i = 0; i < e->input_count; i++)
        out->fused.inputs[expression_operand(i)] = source->inputs[expression_operand(i)];
    struct error why;
    return reshape_expression(e, &(struct shape){2, {sizes.rows, sizes.depth}}) && task_check(&out->fused.task, &why) &&
           strlen(workload_spell(arena, &out->fused.task)) <= MAX_WORKLOAD_LENGTH;
}

static const struct task_kind *pair_kind_of(const struct node *node, struct task *tail)
{
    const struct conversions *conversions = &node->task.conversions;
    if (node->task.kind == &pool_kind && !node->task.pool.mean && !conversions->load && !conversions->store) {
        *tail = (struct task){&conv2d_kind, .conv = node->task.pool.conv, .box = node->task.box};
        return &max_pool_pair_kind;
    }
    if (!is_conv(node) || !conv_is_depthwise(&node->task.conv) || !view_is_constant(&node->inputs[OPERAND_W]))
        return NULL;
    *tail = node->task;
    return &depthwise_pair_kind;
}

static bool same_image(const struct conv2d *head, const struct conv2d *tail)
{
    return head->batch == tail->batch && head->filters == tail->channels && !tail->x_pitch &&
           window_outputs(&head->vertical) == tail->vertical.input &&
           window_outputs(&head->horizontal) == tail->horizontal.input;
}

/* A pair has one type, but for how its ends are stored. */
static bool have_one_type(const struct task *head, const struct task *tail)
{
    return head->type == tail->type ||
           (may_sum_in_halves(task_types_of(head)) && may_sum_in_halves(task_types_of(tail)));
}

/* Its second layer reads the first's levels with the first's zero point. */
static bool same_levels(const struct node *head, const struct node *tail)
{
    const struct view *levels = &head->inputs[OPERAND_LEVELS], *zero = &tail->inputs[OPERAND_X_ZERO];
    return !levels->tensor || (view_is_constant(zero) && view_number(zero, 0) == view_number(levels, LEVEL_ZERO));
}

/* Where only one layer of a pair has zero points for its weights, the other gets zeros. */
static void share_w_zero(struct arena *arena, struct node *pair)
{
    struct view *first = &pair->inputs[OPERAND_W_ZERO], *second = &pair->inputs[OPERAND_NEXT_W_ZERO];
    if (!first->tensor == !second->tensor)
        return;
    struct tensor zero = {.dtype = DTYPE_I8, .count = 1, .data = ""};
    *(first->tensor ? second : first) =
        (struct view){.tensor = arena_copy(arena, &zero, sizeof zero), .shape = {1, {task_columns(&pair->task)}}};
    pair->task.w_zero = true;
    pair->task.w_max = 0;
}

/* A reshape between the layers may keep the greatest image, and yet change the one in force. */
static bool vary_alike(const struct node *head, const struct node *tail)
{
    const struct tensor *image = head->output;
    struct view own = view_contiguous(head->output, &image->shape);
    return !shape_varies(&image->shape) || view_equal(&own, &tail->inputs[OPERAND_X]);
}

/* Makes `node` the follower of a fusion's task. */
static bool add_follower(struct arena *arena, struct fusion *fusion, const struct node *node)
{
    struct task tail = {0};
    struct error why;
    struct node *fused = &fusion->fused;
    const struct task_kind *kind = pair_kind_of(node, &tail);
    if (!kind || (kind == &depthwise_pair_kind && !have_one_type(&fused->task, &tail)) ||
        !same_image(&fused->task.conv, &tail.conv) ||
        fused->output->count * (int64_t)sizeof(float) <= LEAST_CHAINED_BYTES)
        return false;
    if (kind == &depthwise_pair_kind ? !same_levels(fused, node) : node->output->dtype != fused->output->dtype)
        return false;
    if (may_sum_in_halves(task_types_of(&tail)) && task_depth(&tail) > MOST_TAPS_IN_HALVES)
        return false;
    if (!vary_alike(fused, node))
        return false;
    fused->task = pair_of(kind, &fused->task, &tail);
    if (may_sum_in_halves(task_types_of(&fused->task)))
        fused->task.type = half_type(task_types_of(&fused->task)->x, node->output->dtype);
    fused->task.box = pair_box(arena, &fused->task, &tail);
    fused->output = node->output;
    if (kind == &depthwise_pair_kind) {
        for (enum operand operand = 0; operand < OPERAND_Y; operand++)
            if (pair_operand(operand) != OPERAND_COUNT)
                fused->inputs[pair_operand(operand)] = node->inputs[operand];
        fused->inputs[OPERAND_NEXT_W] = view_permute(node->inputs[OPERAND_W], (const int[]){1, 2, 0, 3});
        share_w_zero(arena, fused);
    }
    fusion->parts[fusion->count++] = node;
    struct task tuned = task_as_tuned(arena, &fused->task), greatest = task_at_most(arena, &fused->task);
    return task_check(&fused->task, &why) && task_check(&tuned, &why) && task_check(&greatest, &why);
}

fusion_list graph_fusions(struct arena *arena, const struct graph *graph)
{
    fusion_list fusions = {0};
    const struct node **readers = ARENA_ARRAY(arena, const struct node *, graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++)
        if (sole_source(graph->nodes.items[i]))
            readers[graph->nodes.items[i]->inputs[0].tensor->id] = graph->nodes.items[i];

    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i], *reader = readers[node->output->id];
        struct fusion fusion;
        int earlier = fusions.count;
        bool may_lead = is_conv(node);
        if (fuse_layout(arena, node, &fusion)) {
            LIST_PUSH(arena, fusions, fusion);
            fusion.fused.inputs = arena_copy(arena, fusion.fused.inputs, OPERAND_Y * sizeof *node->inputs);
        } else if (may_lead) {
            fusion = alone(arena, node);
        }
        if (may_lead && reader && add_follower(arena, &fusion, reader))
            LIST_PUSH(arena, fusions, fusion);
        if (fusions.count == earlier && fuse_into_product(arena, node, &fusion))
            LIST_PUSH(arena, fusions, fusion);
    }
    return fusions;
}

const struct graph *graph_with_fusions(struct arena *arena, const struct graph *graph, const fusion_list *fusions)
{
    struct graph *copy = arena_copy(arena, graph, sizeof *graph);
    const struct fusion **owners = ARENA_ARRAY(arena, const struct fusion *, graph->tensor_count); /* by output */
    for (int i = 0; i < fusions->count; i++)
        for (int part = 0; part < fusions->items[i].count; part++)
            owners[fusions->items[i].parts[part]->output->id] = &fusions->items[i];

    copy->nodes.items = ARENA_ARRAY(arena, struct node *, graph->nodes.count);
    copy->nodes.count = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        struct node *node = graph->nodes.items[i];
        const struct fusion *owner = owners[node->output->id];
        if (!owner)
            copy->nodes.items[copy->nodes.count++] = node;
        else if (owner->fused.output == node->output)
            copy->nodes.items[copy->nodes.count++] = arena_copy(arena, &owner->fused, sizeof *node);
    }
    return copy;
}
