#include "host/precision/precision.h"

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/precision/recipe_layers.h"
#include "host/precision/typing.h"
#include "host/task/box.h"

#include <stdlib.h>

static bool type_as_floats(struct graph *graph, const struct node *product, struct typing *out)
{
    bool wants_half = graph->precision == PRECISION_HALF || product->may_halve;
    *out = (struct typing){
        .task = product->task,
        .inputs = {[OPERAND_X] = product->inputs[OPERAND_X], [OPERAND_W] = product->inputs[OPERAND_W]},
        .may_halve = wants_half && !task_packs(&product->task, OPERAND_BOX),
    };
    return product->output->dtype == DTYPE_F32;
}

/* Where types come from. The first that has an answer for a product decides. */
static bool (*const sources[])(struct graph *, const struct node *product, struct typing *out) = {
    type_as_quantized,
    type_as_floats,
};

/* Quantizers keep weights within 127, or within 64 if asked to reduce their range. */
static int largest_weight(const struct task *task, const struct view *w)
{
    enum { REDUCED_RANGE = 64 };
    bool is_depthwise = task->kind == &conv2d_kind && conv_is_depthwise(&task->conv);
    bool has_byte_dots =
        (task_types_of(task)->x == DTYPE_I8 || (task->type == TYPE_W8 && task_absorbs(task, OPERAND_SCALE))) &&
        !task->w_zero && !is_depthwise;
    if (!has_byte_dots || !view_is_constant(w))
        return 0;
    const int8_t *levels = w->tensor->data;
    int largest = 0;
    for (int64_t i = 0; i < w->tensor->count; i++)
        largest = MAX(largest, abs(levels[i]));
    return largest <= REDUCED_RANGE ? REDUCED_RANGE : largest <= INT8_MAX ? INT8_MAX : 0;
}

/* Constants are packed from wherever they lie. Floats of x never are, so they are made contiguous in any case. */
static struct view lay_out(struct graph *graph, struct view view, enum operand operand)
{
    if (operand == OPERAND_X && view_dtype(&view) == DTYPE_F32)
        view = graph_contiguous(graph, view);
    return graph_operand(graph, graph_settle(graph, view));
}

static struct view add_task(struct graph *graph, struct typing typing, const struct shape *shape)
{
    for (enum operand operand = 0; operand < OPERAND_Y; operand++)
        if (typing.inputs[operand].tensor)
            typing.inputs[operand] = lay_out(graph, typing.inputs[operand], operand);
    typing.task.w_max = largest_weight(&typing.task, &typing.inputs[OPERAND_W]);

    struct node node = {
        .kind = NODE_TASK,
        .inputs = typing.inputs,
        .input_count = OPERAND_Y,
        .may_halve = typing.may_halve,
        .task = typing.task,
    };
    return graph_add_node(graph, &node, task_types_of(&typing.task)->y, shape);
}

struct view graph_look_up_blocks(struct graph *graph, struct view w, struct view indices)
{
    struct typing typing = {{&dense_kind, .dense = {1, 1, w.shape.sizes[1], w.shape.sizes[2]}}};
    GRAPH_REQUIRE(graph, type_blocks(graph, w, &typing), "the blocks of an embedding do not fit it");
    typing.task.kind = &embedding_kind;
    typing.task.dense.m = shape_elements(&indices.shape);
    typing.inputs[OPERAND_X] = graph_cast(graph, indices, DTYPE_I32);
    const struct size *sizes[DENSE_NUMBERS] = {[DENSE_ROWS] =
                                                   graph_varying_extents(graph, &indices.shape, 0, indices.shape.rank)};
    task_set_box(graph->arena, &typing.task, sizes);

    struct shape shape = indices.shape;
    shape_append(&shape, &w.shape, 2, 3);
    struct view rows = add_task(graph, typing, &shape);
    rows.tensor->producer->is_untuned = true;
    return rows;
}

/* Of 16-bit levels, as i8. The low byte is less 128, which cancels between a level and its zero point. */
static struct view byte_of(struct graph *graph, struct view x, bool high)
{
    struct formula f = {0};
    int level = formula_input(&f, 0, DTYPE_I16);
    level = high ? formula_with(&f, OP_SHIFT_RIGHT, level, 8) : formula_with(&f, OP_XOR, level, -INT8_MIN);
    formula_cast(&f, level, DTYPE_I8);
    return graph_map(graph, &f, &x, 1);
}

static struct view add_tasks_by_bytes(struct graph *graph, const struct typing *typing, const struct shape *shape)
{
    struct view sums[2];
    for (int high = 0; high < 2; high++) {
        struct typing part = *typing;
        struct view *inputs = part.inputs;
        inputs[OPERAND_X] = byte_of(graph, inputs[OPERAND_X], high);
        inputs[OPERAND_X_ZERO] = byte_of(graph, inputs[OPERAND_X_ZERO], high);
        inputs[OPERAND_X_SCALE] = graph_with(graph, OP_MULTIPLY, inputs[OPERAND_X_SCALE], high ? 1 << 8 : 1);
        sums[high] = add_task(graph, part, shape);
    }
    return graph_binary(graph, OP_ADD, sums[1], sums[0]);
}

/* Some types need fixed sizes along some axes. */
static bool suits_box(const struct task *task)
{
    struct error why;
    return !task->box || task->type == TYPE_F32 || task_check(task, &why);
}

static struct typing choose_typing(struct graph *graph, const struct node *product)
{
    struct typing typing;
    for (int i = 0; i < COUNT_OF(sources); i++)
        if (sources[i](graph, product, &typing) && suits_box(&typing.task))
            return typing;
    graph_unsupported(
        graph,
        "%.100s: it needs 8-bit integers, with one zero point for its input and at most one for each column "
        "(node '%.100s')",
        product->label, product->name);
}

static void type_product(struct graph *graph, struct node *node)
{
    if (node->kind != NODE_PRODUCT)
        return;
    struct typing typing = choose_typing(graph, node);
    const struct shape *shape = &node->output->shape;
    struct view y = typing.by_bytes ? add_tasks_by_bytes(graph, &typing, shape) : add_task(graph, typing, shape);
    graph_replace(graph, node, y.tensor->producer);
}

/* The graph is verified once attention is found: until then its scores may be too large for a task. */
static void type_products(struct graph *graph, void *context)
{
    (void)context;
    if (graph->recipe)
        apply_layer_recipes(graph);
    graph_visit(graph, type_product);
    graph_prune(graph);
}

bool graph_choose_precision(struct graph *graph, enum precision precision, struct error *err)
{
    graph->precision = precision;
    return graph_try(graph, type_products, NULL, err);
}
