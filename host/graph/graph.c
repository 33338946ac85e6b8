#include "host/graph/graph.h"

#include "common/runtime/library.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/fold.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/task/kinds/expression.h"

#include <stdarg.h>
#include <stdio.h>

bool graph_try(struct graph *graph, void (*build)(struct graph *, void *), void *context, struct error *err)
{
    jmp_buf landing, *outer_landing = graph->on_failure;
    struct error *outer_err = graph->err;
    struct scope *outer_scope = graph->scope;
    volatile bool ok = false;
    graph->err = err;
    graph->on_failure = &landing;
    if (setjmp(landing) == 0) {
        build(graph, context);
        ok = true;
    }
    graph->on_failure = outer_landing;
    graph->err = outer_err;
    graph->scope = outer_scope;
    return ok;
}

void graph_fail_as(struct graph *graph, bool is_unsupported, const char *text)
{
    (void)error_input(graph->err, "%s", text);
    graph->err->is_unsupported = is_unsupported;
    longjmp(*graph->on_failure, 1);
}

void graph_fail(struct graph *graph, const char *format, ...)
{
    char text[sizeof graph->err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    graph_fail_as(graph, false, text);
}

void graph_unsupported(struct graph *graph, const char *format, ...)
{
    char text[sizeof graph->err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    graph_fail_as(graph, true, text);
}

static void refuse_size(void *graph)
{
    graph_unsupported(graph, "its arithmetic on sizes that vary is too involved; fix some of them with --shape");
}

struct graph *graph_create(struct arena *arena, int64_t source_bytes)
{
    struct graph graph = {.arena = arena,
                          .source_bytes = source_bytes,
                          .constant_budget = 4 * MIB + 4 * source_bytes,
                          .name = "",
                          .label = ""};
    struct graph *made = arena_copy(arena, &graph, sizeof graph);
    struct sizes sizes = {.known.arena = arena, .refuse = refuse_size, .context = made};
    made->sizes = arena_copy(arena, &sizes, sizeof sizes);
    static const char *const names[FIRST_FREE_SLOT] = {[SLOT_STARTED] = "started", [SLOT_SEEDED] = "seeded"};
    for (int slot = 0; slot < FIRST_FREE_SLOT; slot++)
        size_slot(made->sizes, names[slot] ? names[slot] : "reserved", 0, 1);
    return made;
}

#define TOO_LARGE "a tensor of %s is impossible or too large: the limit is 2^29 elements"

void graph_check_shape(struct graph *graph, const struct shape *shape)
{
    GRAPH_REQUIRE_SUPPORTED(graph, shape_fits(shape), TOO_LARGE, shape_label(shape).text);
}

void graph_check_interim_shape(struct graph *graph, const struct shape *shape)
{
    bool fits = shape_is_below(shape, SIZE_LIMIT);
    for (int axis = 0; axis < shape->rank; axis++)
        fits &= shape->sizes[axis] < MAX_ELEMENTS;
    GRAPH_REQUIRE_SUPPORTED(graph, fits, TOO_LARGE, shape_label(shape).text);
}

void graph_check_tensors(struct graph *graph)
{
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        for (int j = 0; j <= node->input_count; j++) {
            const struct shape *shape = j < node->input_count ? &node->inputs[j].shape : &node->output->shape;
            GRAPH_REQUIRE_SUPPORTED(graph, shape_fits(shape), "%.100s: " TOO_LARGE " (node '%.100s')", node->label,
                                    shape_label(shape).text, node->name);
        }
    }
}

struct view graph_new_tensor(struct graph *graph, enum dtype dtype, const struct shape *shape)
{
    graph_check_interim_shape(graph, shape);
    struct tensor *tensor = ARENA_NEW(graph->arena, struct tensor);
    *tensor = (struct tensor){.id = graph->tensor_count++,
                              .dtype = dtype,
                              .count = shape_elements(shape),
                              .shape = *shape,
                              .graph_sizes = graph->sizes};
    return view_contiguous(tensor, shape);
}

struct view graph_constant(struct graph *graph, enum dtype dtype, const struct shape *shape, const void *data)
{
    graph_check_shape(graph, shape);
    struct view view = graph_new_tensor(graph, dtype, shape);
    view.tensor->data = data ? data : "";
    LIST_PUSH(graph->arena, graph->constants, view.tensor);
    return view;
}

void *graph_allocate(struct graph *graph, enum dtype dtype, int64_t count)
{
    GRAPH_REQUIRE_SUPPORTED(graph, count >= 0 && count <= graph->constant_budget,
                            "it needs a table of %lld elements, far too many for a model of this size",
                            (long long)count);
    graph->constant_budget -= count;
    return arena_alloc(graph->arena, (size_t)count, (size_t)dtype_size(dtype));
}

struct view graph_scalar(struct graph *graph, enum dtype dtype, double value)
{
    void *data = arena_alloc(graph->arena, 1, sizeof(union scalar));
    dtype_store(dtype, data, 0, scalar_of(dtype, value));
    return graph_constant(graph, dtype, &(struct shape){0}, data);
}

static void add_port(struct graph *graph, port_list *ports, const char *name, struct view view)
{
    GRAPH_REQUIRE_SUPPORTED(graph, graph->inputs.count + graph->outputs.count < MAX_PORTS,
                            "a model may have at most %d inputs and outputs", MAX_PORTS);
    LIST_PUSH(graph->arena, *ports, (struct port){name, view});
}

struct view graph_add_input(struct graph *graph, const char *name, enum dtype dtype, const struct shape *shape)
{
    graph_check_shape(graph, shape);
    struct view view = graph_new_tensor(graph, dtype, shape);
    add_port(graph, &graph->inputs, name, view);
    return view.tensor->count ? view : graph_constant(graph, dtype, shape, NULL);
}

/* The node that makes an output writes straight into the caller's memory, so it must make exactly that. */
static bool can_be_output(const struct graph *graph, const struct view *view)
{
    const struct tensor *tensor = view->tensor;
    bool fits = tensor->producer && view_is_whole(view) && !tensor->is_state &&
                !node_is_control(tensor->producer, CONTROL_ALIAS) &&
                !(tensor->is_pitched && shape_varies(&view->shape));
    for (int i = 0; i < graph->outputs.count; i++)
        fits &= graph->outputs.items[i].view.tensor != tensor;
    return fits;
}

void graph_add_output(struct graph *graph, const char *name, struct view view)
{
    if (!shape_elements(&view.shape)) {
        view = graph_constant(graph, view_dtype(&view), &view.shape, NULL);
    } else if (!can_be_output(graph, &view)) {
        struct meaning meaning = view.tensor->meaning;
        view = graph_copy_in_each_run(graph, view);
        view.tensor->meaning = meaning;
    }
    add_port(graph, &graph->outputs, name, view_contiguous(view.tensor, &view.shape));

    struct port *port = &graph->outputs.items[graph->outputs.count - 1];
    for (int axis = 0; axis < view.shape.rank; axis++) {
        if (!view.shape.varying[axis])
            continue;
        port->slots[axis] = size_slot(graph->sizes, "output", 0, view.shape.sizes[axis]);
        graph_set_slot(graph, port->slots[axis], view.shape.varying[axis]);
    }
}

/* Only a map that runs anyway dequantizes a constant as it goes, which keeps the constant small. A product may yet
 * take the levels. */
static void settle_inputs(struct graph *graph, struct node *node)
{
    if (node->kind == NODE_PRODUCT)
        return;
    for (int i = 0; node->kind == NODE_MAP && i < node->input_count; i++)
        if (!view_is_known(&node->inputs[i]))
            return;
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = graph_settle(graph, node->inputs[i]);
}

struct view graph_add_node(struct graph *graph, const struct node *plan, enum dtype dtype, const struct shape *shape)
{
    struct view result = graph_new_tensor(graph, dtype, shape);
    struct node node = *plan;
    node.output = result.tensor;
    node.inputs = arena_copy(graph->arena, plan->inputs, (size_t)plan->input_count * sizeof *plan->inputs);
    settle_inputs(graph, &node);
    if (!result.tensor->count) {
        result.tensor->data = "";
    } else if (node_fold_cost(&node) <= graph->constant_budget) {
        graph->constant_budget -= node_fold_cost(&node);
        result.tensor->data = node_fold(graph->arena, &node);
        result.tensor->folded_from = node.inputs;
        result.tensor->folded_count = node.input_count;
        LIST_PUSH(graph->arena, graph->constants, result.tensor);
    } else {
        if (node.kind == NODE_MAP)
            node.map.formula = arena_copy(graph->arena, plan->map.formula, sizeof *plan->map.formula);
        follow_sizes(graph, graph_append(graph, &node));
    }
    return result;
}

static void build_task(struct graph *graph, void *context)
{
    const struct task *task = context;
    struct view inputs[OPERAND_Y] = {0};
    for (enum operand operand = 0; operand < OPERAND_Y; operand++) {
        struct operand_type type = task_operand(task, operand);
        if (task_elements(task, operand) && operand != OPERAND_BOX)
            inputs[operand] = graph_add_input(graph, operand_names[operand], type.dtype, &type.shape);
    }

    struct operand_type y = task_operand(task, OPERAND_Y);
    graph->name = operand_names[OPERAND_Y];
    graph->label = (task->kind->follows ? task->kind->follows : task->kind)->name;
    struct node node = {NODE_TASK, .inputs = inputs, .input_count = OPERAND_Y, .task = *task};
    graph_add_output(graph, graph->name, graph_add_node(graph, &node, y.dtype, &y.shape));
}

struct graph *graph_of_task(struct arena *arena, const struct task *task, struct error *err)
{
    struct graph *graph = graph_create(arena, 0);
    return graph_try(graph, build_task, (void *)task, err) ? graph : NULL;
}

bool node_is_copy(const struct node *node)
{
    return node && node->kind == NODE_MAP && node->map.formula->count == 1 && node->input_count == 1;
}

bool node_is_copying_task(const struct node *node)
{
    const struct expression *e = node_is_expression(node) ? node->task.expression : NULL;
    return e && e->input_count == 1 && expression_only_copies(e) && !e->has_y_strides;
}

bool map_is_binary(const struct node *map, enum op *op)
{
    const struct formula *formula = map->map.formula;
    const struct term *last = &formula->terms[formula->count - 1];
    *op = last->op;
    return map->input_count == 2 && formula->count == 3 && last->operands[0] == 0 && last->operands[1] == 1 &&
           formula->terms[0].operands[0] == 0;
}
