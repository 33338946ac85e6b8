#include "host/rewrite/parts.h"

#include <string.h>

#include "host/graph/view.h"
#include "host/task/expression.h"

static bool is_kind(const struct node *node, const struct task_kind *kind)
{
    return node->kind == NODE_TASK && node->task.kind == kind;
}

static struct view flat_view(struct tensor *tensor, int64_t offset, int64_t count)
{
    return (struct view){tensor, {1, {count}}, offset, {1}};
}

/* A task reads a constant's elements in order. Other nodes read its distinct elements, through strides. */
static void store_constant(struct graph *graph, struct view *input, bool is_operand)
{
    struct view stored = is_operand ? *input : view_without_repeats(*input);
    stored.shape = shape_greatest(&stored.shape);
    struct view view = graph_new_tensor(graph, view_dtype(input), &stored.shape);
    view.tensor->stored = arena_copy(graph->arena, &stored, sizeof stored);
    for (int axis = 0; axis < input->shape.rank && !is_operand; axis++)
        view.strides[axis] = input->strides[axis] ? view.strides[axis] : 0;
    view.shape = input->shape;
    *input = view;
}

static void set_strides(struct parting *p, int operand, int64_t first, int64_t second, int64_t third)
{
    if (p->node.inputs[operand].tensor)
        memcpy(p->strides[operand], (const int64_t[]){first, second, third}, 3 * sizeof first);
}

static void describe_window(struct parting *p, const struct conv2d *conv)
{
    struct image_steps x = conv_x_steps(conv);
    p->work = (struct shape){3, {conv->batch, window_outputs(&conv->vertical), window_outputs(&conv->horizontal)}};
    set_strides(p, 0, x.image, conv->vertical.stride * x.row, conv->horizontal.stride * x.pixel);
}

static void describe_dense(struct parting *p, const struct dense *dense)
{
    p->work = (struct shape){2, {dense->batch, dense->m}};
    set_strides(p, OPERAND_X, dense->m * dense->k, dense->k, 0);
    set_strides(p, OPERAND_W, dense->batch > 1 ? dense->n * dense->k : 0, 0, 0);
    for (enum operand operand = OPERAND_X_ZERO; dense->row_scales && operand <= OPERAND_X_SCALE; operand++)
        set_strides(p, (int)operand, dense->m, 1, 0);
}

static void describe_attention(struct parting *p, const struct attention *a)
{
    p->work = (struct shape){1, {a->batch}};
    set_strides(p, OPERAND_X, a->m * attention_pitch(a, a->x_pitch, a->k), 0, 0);
    set_strides(p, OPERAND_KEYS, a->n * attention_pitch(a, a->w_pitch, a->k), 0, 0);
    set_strides(p, OPERAND_VALUES, a->n * attention_pitch(a, a->v_pitch, a->v), 0, 0);
    set_strides(p, OPERAND_FILL, a->fill.batch > 1 ? a->fill.heads * a->fill.rows * a->n : 0, 0, 0);
    set_strides(p, OPERAND_MASK, a->mask.batch > 1 ? a->mask.heads * a->mask.rows * a->n : 0, 0, 0);
}

static void describe_task(struct parting *p, const struct task *task)
{
    if (task->kind == &dense_kind) {
        describe_dense(p, &task->dense);
    } else if (task->kind == &conv2d_kind) {
        describe_window(p, &task->conv);
    } else if (task->kind == &attention_kind) {
        describe_attention(p, &task->attention);
    } else {
        const struct expression *e = task->expression;
        p->work = e->shape;
        p->work.rank = expression_reduces(e) ? REDUCED_AXIS : e->shape.rank;
        for (int i = 0; i < e->input_count; i++)
            memcpy(p->strides[expression_operand(i)], e->strides[i], sizeof e->strides[i]);
    }
}

static void describe_plain(struct graph *graph, struct parting *p)
{
    struct node *node = &p->node;
    for (int i = 0; i < node->input_count; i++)
        if (view_is_constant(&node->inputs[i]))
            store_constant(graph, &node->inputs[i], false);

    if (node->kind == NODE_MAP || node->kind == NODE_STORE) {
        p->work = shape_greatest(&node->inputs[0].shape);
        for (int i = 0; i < node->input_count; i++)
            memcpy(p->strides[i], node->inputs[i].strides, sizeof *p->strides);
    } else if (node->kind == NODE_GATHER) {
        p->work = (struct shape){2, {node->gather.split.outer, node->gather.count}};
        set_strides(p, 0, node->gather.split.length * node->gather.split.inner, 0, 0);
        for (int i = 1; i < node->input_count; i++)
            set_strides(p, i, 0, node->gather.taps, 0);
    } else if (node->kind == NODE_POOL) {
        describe_window(p, &node->pool);
        for (int i = 1; i < node->input_count; i++)
            set_strides(p, i, 0, i == 1, i == 2);
    } else {
        p->work = (struct shape){1, {node->reduce.split.outer}};
        set_strides(p, 0, node->reduce.split.length * node->reduce.split.inner, 0, 0);
    }
}

static void describe(struct graph *graph, struct parting *p)
{
    struct node *node = &p->node;
    if (node->kind == NODE_TASK)
        describe_task(p, &node->task);
    else
        describe_plain(graph, p);

    int64_t *output = p->strides[node->input_count], each = node->output->count / shape_elements(&p->work);
    for (int axis = 0; axis < p->work.rank; axis++)
        output[axis] = node->kind == NODE_STORE ? node->store.place->strides[axis]
                                                : each * shape_product(&p->work, axis + 1, p->work.rank);
    if (node->kind == NODE_TASK && node->task.epilogue.residual)
        memcpy(p->strides[OPERAND_RESIDUAL], output, sizeof *p->strides);
}

/* A window's rows lie together only if the axis has no padding, and there is one row of them. */
static bool can_cut(const struct parting *p)
{
    const struct node *node = &p->node;
    if (is_kind(node, &dense_kind))
        return node->task.dense.batch == 1 || !view_is_constant(&node->inputs[OPERAND_W]);
    if (!p->axis || (node->kind != NODE_POOL && !is_kind(node, &conv2d_kind)))
        return true;

    const struct conv2d *conv = node->kind == NODE_POOL ? &node->pool : &node->task.conv;
    const struct window *window = p->axis == 1 ? &conv->vertical : &conv->horizontal;
    return !window->pad_before && !window->pad_after &&
           (p->axis == 1 || (conv->vertical.input == 1 && p->work.sizes[1] == 1));
}

static bool part_along(struct parting *p, const struct shape *positions, int varying)
{
    int64_t count = shape_product(positions, 0, varying + 1);
    for (p->axis = 0; p->axis < p->work.rank && shape_product(&p->work, 0, p->axis + 1) % count;)
        p->axis++;
    if (p->axis == p->work.rank || shape_product(positions, 0, varying) % shape_product(&p->work, 0, p->axis) ||
        !can_cut(p))
        return false;

    p->rest = shape_product(&p->work, 0, p->axis + 1) / count;
    p->lead = *positions;
    p->lead.rank = varying + 1;
    struct shape finer = p->lead;
    if (p->rest > 1)
        shape_fix_axis(&finer, finer.rank++, p->rest);

    for (int i = 0; i <= p->node.input_count; i++) {
        struct view view = {.shape = p->work};
        view.shape.rank = p->axis + 1;
        memcpy(view.strides, p->strides[i], sizeof view.strides);
        if (!view_reshape(&view, &finer, &view))
            return false;
        memcpy(p->steps[i], view.strides, sizeof view.strides);
    }
    return true;
}

static bool moves(const struct parting *p, int operand)
{
    for (int axis = 0; axis <= p->axis; axis++)
        if (p->work.sizes[axis] > 1 && p->strides[operand][axis])
            return true;
    return false;
}

bool find_parting(struct graph *graph, const struct node *node, struct parting *out)
{
    const struct shape *positions = node->kind == NODE_STORE ? &node->inputs[0].shape : &node->output->shape;
    bool has_parts = node->kind != NODE_CONTROL && node->kind != NODE_SCATTER && node->kind != NODE_USER &&
                     node->kind != NODE_CONCAT;
    if (!has_parts || !shape_varies(positions))
        return false;

    size_t operands = (size_t)node->input_count + 1;
    *out = (struct parting){*node, .steps = arena_alloc(graph->arena, operands, sizeof *out->steps),
                            .strides = arena_alloc(graph->arena, operands, sizeof *out->strides)};
    out->node.inputs = arena_copy(graph->arena, node->inputs, (size_t)node->input_count * sizeof *node->inputs);
    describe(graph, out);

    int varying = positions->rank - 1;
    while (varying >= 0 && !(positions->varying[varying] && part_along(out, positions, varying)))
        varying--;
    for (int i = 0; varying >= 0 && i < node->input_count; i++)
        if (moves(out, i) && view_is_constant(&out->node.inputs[i]))
            store_constant(graph, &out->node.inputs[i], true);
    return varying >= 0;
}

struct tensor *sharing_tensor(struct graph *graph, struct tensor *whole, int64_t count)
{
    struct tensor *part = graph_new_tensor(graph, whole->dtype, &(struct shape){1, {count}}).tensor;
    part->shares = tensor_owner(whole);
    part->scope = whole->scope;
    return part;
}

static void cut_window(struct conv2d *conv, const struct shape *work, int axis)
{
    struct window *window = axis == 1 ? &conv->vertical : &conv->horizontal;
    conv->batch = work->sizes[0];
    if (axis)
        window->input = (work->sizes[axis] - 1) * window->stride + window_reach(window);
}

static const struct expression *cut_expression(struct arena *arena, const struct expression *whole,
                                               const struct shape *work, int first)
{
    struct expression *e = arena_copy(arena, whole, sizeof *whole);
    e->shape = (struct shape){whole->shape.rank - first};
    memset(e->strides, 0, sizeof e->strides);
    for (int axis = first; axis < whole->shape.rank; axis++) {
        int64_t size = e->shape.sizes[axis - first] = (axis < work->rank ? work : &whole->shape)->sizes[axis];
        for (int i = 0; i < e->input_count && size > 1; i++)
            e->strides[i][axis - first] = whole->strides[i][axis];
    }
    return e;
}

static void cut_task(struct graph *graph, const struct parting *p, const struct shape *work, struct node *part)
{
    struct task *task = &part->task;
    if (task->kind == &dense_kind) {
        task->dense.batch = work->sizes[0];
        task->dense.m = work->sizes[1];
    } else if (task->kind == &conv2d_kind) {
        cut_window(&task->conv, work, p->axis);
    } else if (task->kind == &attention_kind) {
        task->attention.batch = work->sizes[0];
        task->attention.fill.batch = MIN(task->attention.fill.batch, work->sizes[0]);
        task->attention.mask.batch = MIN(task->attention.mask.batch, work->sizes[0]);
    } else {
        task->expression = cut_expression(graph->arena, task->expression, work, p->axis);
    }

    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        struct view *input = &part->inputs[operand];
        if (moves(p, (int)operand))
            *input = flat_view(input->tensor, input->offset, task_elements(task, operand));
    }
}

static void cut_plain(struct graph *graph, const struct parting *p, const struct shape *work, struct node *part)
{
    for (int i = 0; i < part->input_count; i++) {
        struct view *input = &part->inputs[i];
        int64_t count = shape_elements(&input->shape);
        for (int axis = 0; axis <= p->axis; axis++)
            count -= (p->work.sizes[axis] - work->sizes[axis]) * p->strides[i][axis];
        if (part->kind == NODE_MAP || part->kind == NODE_STORE)
            input->shape = *work;
        else
            *input = flat_view(input->tensor, input->offset, count);
    }

    if (part->kind == NODE_STORE) {
        struct view *place = arena_copy(graph->arena, part->store.place, sizeof *place);
        place->shape = *work;
        part->store.place = place;
    } else if (part->kind == NODE_GATHER) {
        part->gather.split.outer = work->sizes[0];
        part->gather.count = work->sizes[1];
    } else if (part->kind == NODE_POOL) {
        cut_window(&part->pool, work, p->axis);
    } else if (part->kind != NODE_MAP) {
        part->reduce.split.outer = work->sizes[0];
    }
}

struct node part_of(struct graph *graph, const struct parting *p, int64_t count)
{
    struct shape work = p->work;
    for (int axis = 0; axis <= p->axis; axis++)
        work.sizes[axis] = axis < p->axis ? 1 : count;

    struct node part = p->node;
    int64_t elements = p->node.output->count;
    part.plain = NULL;
    part.inputs = arena_copy(graph->arena, part.inputs, (size_t)part.input_count * sizeof *part.inputs);
    if (part.kind != NODE_STORE)
        elements = elements / shape_elements(&p->work) * shape_elements(&work);
    part.output = sharing_tensor(graph, p->node.output, elements);
    (part.kind == NODE_TASK ? cut_task : cut_plain)(graph, p, &work, &part);
    return part;
}
