#include "host/graph/flow/control.h"

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/task/box.h"

static int depth_of(const struct scope *scope)
{
    return scope ? scope->depth : 0;
}

static int depth_of_shape(const struct shape *shape)
{
    int depth = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        depth = MAX(depth, shape->varying[axis] ? shape->varying[axis]->depth : 0);
    return depth;
}

static int depth_needed(const struct node *node)
{
    const struct tensor *output = node->output;
    bool gives_sizes = node->kind == NODE_CONTROL && node->control.kind == CONTROL_SIZES;
    if (output->shares || (node->kind == NODE_CONTROL && !gives_sizes))
        return MAX_NESTING;
    int depth = depth_of_shape(&output->shape);
    bool has_task = node->kind == NODE_TASK || node->kind == NODE_PRODUCT || node->kind == NODE_POOL;
    for (int i = 0; has_task && i < MAX_BOX; i++)
        if (task_varies_in(&node->task, i) && node->task.box->numbers[i].size)
            depth = MAX(depth, node->task.box->numbers[i].size->depth);
    for (int64_t i = 0; gives_sizes && i < output->count; i++)
        depth = MAX(depth, output->sizes[i]->depth);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].tensor)
            depth = MAX(depth, MAX(depth_of(node->inputs[i].tensor->scope), depth_of_shape(&node->inputs[i].shape)));
    return depth;
}

void graph_list_node(struct graph *graph, struct scope *scope, struct node *node)
{
    if (scope)
        LIST_PUSH(graph->arena, scope->nodes, node);
    else
        LIST_PUSH(graph->arena, graph->nodes, node);
}

static struct node *append_to(struct graph *graph, struct scope *scope, const struct node *plan)
{
    GRAPH_REQUIRE_SUPPORTED(graph, graph->nodes_added++ < MAX_NODES, "the model has more than %d layers", MAX_NODES);
    struct node *node = arena_copy(graph->arena, plan, sizeof *plan);
    node->inputs = ARENA_ARRAY(graph->arena, struct view, plan->input_count + 1);
    for (int i = 0; i < plan->input_count; i++)
        node->inputs[i] = plan->inputs[i];
    node->name = graph->name;
    node->label = graph->label;
    node->output->producer = node;
    node->output->scope = scope;
    graph_list_producers(graph, node);
    graph_list_node(graph, scope, node);
    return node;
}

struct node *graph_append(struct graph *graph, const struct node *node)
{
    struct scope *scope = graph->scope;
    for (int needed = scope ? depth_needed(node) : 0; scope && !scope->is_branch && needed < scope->depth;)
        scope = scope->outer;
    return append_to(graph, scope, node);
}

static struct node *add_control(struct graph *graph, struct control control, struct view input)
{
    struct tensor *nothing = graph_new_tensor(graph, DTYPE_U8, &(struct shape){1, {0}}).tensor;
    return graph_append(graph, &(struct node){NODE_CONTROL, .inputs = &input, .input_count = input.tensor != NULL,
                                              .output = nothing, .control = control});
}

void graph_add_check(struct graph *graph, const struct size *room, const char *reason)
{
    bool comes_first = !graph->scope && !room->from_data;
    for (int i = 0; comes_first && i < graph->checks.count; i++)
        if (graph->checks.items[i].comes_first && graph->checks.items[i].room == room)
            return;
    LIST_PUSH(graph->arena, graph->checks,
              (struct check){room, arena_printf(graph->arena, "%s (node '%.100s')", reason, graph->name), comes_first});
    if (!comes_first)
        add_control(graph, (struct control){CONTROL_CHECK, .value = room, .number = graph->checks.count},
                    (struct view){0});
}

void graph_equate(struct graph *graph, const struct size *slot, const struct size *same)
{
    size_equate(slot, same);
    if (graph->scope)
        LIST_PUSH(graph->arena, graph->scope->equated, slot);
}

const struct size *graph_new_slot(struct graph *graph, const char *word, int64_t least, int64_t most)
{
    struct size *slot =
        size_slot(graph->sizes, arena_printf(graph->arena, "%s%d", word, graph->sizes->slots.count), least, most);
    slot->depth = depth_of(graph->scope);
    slot->from_data = true;
    return slot;
}

const struct size *graph_measure(struct graph *graph, struct view value, int64_t least, int64_t most)
{
    if (view_is_constant(&value) || least == most)
        return size_constant(graph->sizes,
                             least == most ? least : MAX(MIN(view_element(&value, 0).integer, most), least));
    const struct size *slot = graph_new_slot(graph, "count", least, most);
    add_control(graph, (struct control){CONTROL_MEASURE, slot, .least = least, .most = most}, value);
    return slot;
}

void graph_set_slot(struct graph *graph, const struct size *slot, const struct size *value)
{
    add_control(graph, (struct control){CONTROL_SET, slot, value}, (struct view){0});
}

static struct view cell_in(struct graph *graph, struct scope *scope, enum dtype dtype, const struct shape *shape)
{
    struct view cell = graph_new_tensor(graph, dtype, shape);
    GRAPH_REQUIRE_SUPPORTED(graph, depth_of_shape(shape) <= depth_of(scope),
                            "the size of a result is known only inside its loop or branch");
    cell.tensor->is_pitched = true;
    if (cell.tensor->count)
        append_to(graph, scope, &(struct node){NODE_CONTROL, .output = cell.tensor, .control = {CONTROL_CELL}});
    else
        cell.tensor->data = "";
    return cell;
}

struct view graph_cell(struct graph *graph, enum dtype dtype, const struct shape *shape)
{
    return cell_in(graph, graph->scope, dtype, shape);
}

struct view graph_dense_cell(struct graph *graph, enum dtype dtype, const struct shape *shape)
{
    struct view cell = graph_cell(graph, dtype, shape);
    cell.tensor->is_pitched = false;
    return cell;
}

struct view graph_outer_cell(struct graph *graph, enum dtype dtype, const struct shape *shape)
{
    return cell_in(graph, graph->scope->outer, dtype, shape);
}

/* The same memory, as it is at this point. */
static struct view alias_of(struct graph *graph, struct view view)
{
    struct tensor *cell = tensor_owner(view.tensor);
    if (view_is_constant(&view))
        return view;
    view.tensor = graph_new_tensor(graph, cell->dtype, &cell->shape).tensor;
    view.tensor->shares = cell;
    view.tensor->is_pitched = cell->is_pitched;
    view.tensor->scope = graph->scope;
    return view;
}

void graph_write(struct graph *graph, const struct view *place, struct node node)
{
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = graph_settle(graph, node.inputs[i]);
    node.output = alias_of(graph, *place).tensor;
    graph_append(graph, &node);
}

void graph_store(struct graph *graph, struct view place, const struct size *shift, struct view value)
{
    if (!shape_elements(&value.shape))
        return;
    int order[MAX_RANK];
    view_memory_order(&place, order);
    value = view_permute(value, order);
    place = view_permute(place, order);
    place.shape = value.shape;
    graph_write(graph, &place,
                (struct node){NODE_STORE, .inputs = &value, .input_count = 1, .shift = shift,
                              .places = arena_copy(graph->arena, &place, sizeof place)});
}

struct view graph_store_entry(struct graph *graph, struct view cell, const struct size *position, struct view value)
{
    struct view entry = view_slice(cell, 0, 0, 1, 1);
    value = graph_unsqueeze(graph, value, 0);
    graph_match_cell(graph, &entry, &value);
    graph_store(graph, entry, size_scale(graph->sizes, position, cell.strides[0]), value);
    return alias_of(graph, cell);
}

void graph_match_cell(struct graph *graph, struct view *cell, struct view *value)
{
    struct shape *own = &value->shape;
    bool fits = own->rank == cell->shape.rank && view_dtype(value) == view_dtype(cell);
    for (int axis = 0; fits && axis < own->rank; axis++)
        fits = own->sizes[axis] == cell->shape.sizes[axis] || own->varying[axis] || cell->shape.varying[axis];
    GRAPH_REQUIRE(graph, fits, "a value that must stay %s %s becomes %s %s", shape_label(&cell->shape).text,
                  dtype_names[view_dtype(cell)], shape_label(own).text, dtype_names[view_dtype(value)]);
    for (int axis = 0; axis < own->rank; axis++)
        graph_match_axes(graph, &cell->shape, axis, own, axis);
}

void graph_assign(struct graph *graph, const struct view given[], const struct view values[], int count)
{
    struct view *cells = arena_copy(graph->arena, given, (size_t)count * sizeof *given),
                *next = arena_copy(graph->arena, values, (size_t)count * sizeof *values);
    for (int i = 0; i < count; i++)
        graph_match_cell(graph, &cells[i], &next[i]);
    for (int i = 0; i < count; i++) {
        struct view in_cell = next[i];
        in_cell.tensor = tensor_owner(in_cell.tensor);
        if (view_equal(&in_cell, &cells[i]))
            next[i].tensor = NULL;
        for (int j = 0; next[i].tensor && j < count; j++)
            if (in_cell.tensor == cells[j].tensor) /* it is about to be overwritten */
                next[i] = graph_copy(graph, next[i]);
    }
    for (int i = 0; i < count; i++)
        if (next[i].tensor)
            graph_store(graph, cells[i], NULL, next[i]);
}

static struct node *open_scope(struct graph *graph, const struct size *trips, struct view condition, bool is_branch)
{
    GRAPH_REQUIRE_SUPPORTED(graph, depth_of(graph->scope) < MAX_NESTING,
                            "its loops and branches nest more than %d deep", MAX_NESTING);
    struct scope scope = {graph->scope, depth_of(graph->scope) + 1, is_branch, .trips = trips,
                          .earlier_checks = graph->checks.count};
    graph->scope = arena_copy(graph->arena, &scope, sizeof scope);
    if (scope.outer)
        LIST_PUSH(graph->arena, scope.outer->inner, graph->scope);
    const struct size *counter = graph_new_slot(graph, "trip", 0, MAX(trips->most - 1, 0));
    return add_control(graph, (struct control){CONTROL_BEGIN, counter, trips}, condition);
}

void graph_reenter_scope(struct graph *graph, struct scope *scope)
{
    scope->nodes.count = scope->equated.count = 0;
    scope->is_closed = false;
    graph->scope = scope;
}

/* A failure may have left scopes open within it. */
static void seal_scope(struct scope *scope)
{
    for (int i = 0; i < scope->inner.count; i++)
        if (!scope->inner.items[i]->is_closed)
            seal_scope(scope->inner.items[i]);
    for (int i = 0; i < scope->equated.count; i++)
        size_equate(scope->equated.items[i], NULL);
    scope->is_closed = true;
}

void graph_drop_scope(struct graph *graph, struct scope *scope)
{
    if (scope->is_closed)
        *(scope->outer ? &scope->outer->nodes.count : &graph->nodes.count) -= scope->nodes.count;
    seal_scope(scope);
    graph->checks.count = scope->earlier_checks;
    graph->scope = scope->outer;
}

void graph_leave_scope(struct graph *graph)
{
    struct scope *scope = graph->scope;
    for (int i = 0; i < scope->nodes.count; i++)
        graph_list_node(graph, scope->outer, scope->nodes.items[i]);
    seal_scope(scope);
    graph->scope = scope->outer;
}

static void close_scope(struct graph *graph)
{
    add_control(graph, (struct control){CONTROL_END}, (struct view){0});
    graph_leave_scope(graph);
}

static bool is_true(const struct view *condition)
{
    return view_is_constant(condition) && view_is_all(condition, 1);
}

struct loop graph_open_loop(struct graph *graph, const struct size *trips, const struct view initial[],
                            const bool stays[], int count, bool is_conditional)
{
    struct loop loop = {ARENA_ARRAY(graph->arena, struct view, count + 1),
                        ARENA_ARRAY(graph->arena, struct view, count + 1), count, .trips = trips};
    GRAPH_REQUIRE(graph,
                  !is_conditional || (view_dtype(&initial[0]) == DTYPE_BOOL && shape_elements(&initial[0].shape) == 1),
                  "its condition must be one bool");
    for (int i = 0; i < count; i++) {
        if (stays && stays[i])
            continue;
        loop.cells[i] = graph_cell(graph, view_dtype(&initial[i]), &initial[i].shape);
        graph_store(graph, loop.cells[i], NULL, initial[i]);
    }
    loop.starts_true = is_conditional && is_true(&initial[0]);
    loop.beginning = open_scope(graph, trips, is_conditional ? loop.cells[0] : (struct view){0}, false);
    loop.counter = loop.beginning->control.slot;
    for (int i = 0; i < count; i++)
        loop.values[i] = loop.cells[i].tensor ? alias_of(graph, loop.cells[i]) : initial[i];
    return loop;
}

const struct size *graph_trip_position(struct graph *graph, const struct loop *loop, bool backward)
{
    return backward ? size_offset(graph->sizes, size_step(graph->sizes, loop->trips, loop->counter, -1), -1)
                    : loop->counter;
}

struct view graph_trip_slice(struct graph *graph, const struct loop *loop, struct view view, int axis, bool backward)
{
    return graph_gather(graph, view, graph_size_scalar(graph, graph_trip_position(graph, loop, backward), DTYPE_I64),
                        axis);
}

struct view graph_stack(struct graph *graph, const struct loop *loop, struct view value, bool backward)
{
    GRAPH_REQUIRE_SUPPORTED(graph, loop->trips->most < MAX_ELEMENTS,
                            "it keeps a value from every trip, and nothing bounds their number");
    value = graph_unsqueeze(graph, value, 0);
    struct shape shape = value.shape;
    graph_set_extent(graph, &shape, 0, loop->trips, MAX_ELEMENTS);
    struct view stack = graph_outer_cell(graph, view_dtype(&value), &shape);
    if (stack.tensor->count)
        graph_store(graph, view_slice(stack, 0, 0, 1, 1),
                    size_scale(graph->sizes, graph_trip_position(graph, loop, backward), stack.strides[0]), value);
    return stack;
}

void graph_close_loop(struct graph *graph, struct loop *loop, const struct view next[])
{
    if (loop->starts_true && (is_true(&next[0]) || next[0].tensor == loop->values[0].tensor))
        loop->beginning->input_count = 0;

    struct view *cells = ARENA_ARRAY(graph->arena, struct view, loop->count),
                *values = ARENA_ARRAY(graph->arena, struct view, loop->count);
    int count = 0;
    for (int i = 0; i < loop->count; i++) {
        if (loop->cells[i].tensor) {
            values[count] = next[i];
            cells[count++] = loop->values[i] = loop->cells[i];
        }
    }
    graph_assign(graph, cells, values, count);
    close_scope(graph);
    if (loop->beginning->input_count) {
        loop->trips = graph_new_slot(graph, "trips", 0, loop->trips->most);
        graph_set_slot(graph, loop->trips, loop->counter);
    }
}

struct view graph_stacked(struct graph *graph, const struct loop *loop, struct view stack)
{
    graph_set_extent(graph, &stack.shape, 0, loop->trips, stack.shape.sizes[0]);
    return stack;
}

void graph_open_branch(struct graph *graph, const struct size *condition)
{
    open_scope(graph, size_clamp(graph->sizes, condition, 0, 1), (struct view){0}, true);
}

void graph_close_branch(struct graph *graph)
{
    close_scope(graph);
}

/* Where the sides differ in a size, or only a branch knows it, a slot takes it. */
static struct shape joined_shape(struct graph *graph, const struct view *a, const struct view *b,
                                 bool is_slot[MAX_RANK])
{
    GRAPH_REQUIRE(graph, a->shape.rank == b->shape.rank && view_dtype(a) == view_dtype(b),
                  "one branch gives %s %s, and the other %s %s", shape_label(&a->shape).text,
                  dtype_names[view_dtype(a)], shape_label(&b->shape).text, dtype_names[view_dtype(b)]);
    struct shape shape = a->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const struct size *size = graph_extent(graph, &a->shape, axis), *other = graph_extent(graph, &b->shape, axis);
        int64_t greatest = MAX(a->shape.sizes[axis], b->shape.sizes[axis]);
        is_slot[axis] = greatest && (size != other || size->depth > depth_of(graph->scope));
        graph_set_extent(graph, &shape, axis,
                         is_slot[axis] ? graph_new_slot(graph, "size", MAX(MIN(size->least, other->least), 0), greatest)
                                       : size,
                         greatest);
    }
    return shape;
}

void graph_join_branches(struct graph *graph, const struct size *condition, const struct view *const sides[2],
                         const bool *const is_unused[2], int count, struct view results[])
{
    bool(*is_slot)[MAX_RANK] = arena_alloc(graph->arena, (size_t)count, sizeof *is_slot);
    for (int i = 0; i < count; i++) {
        struct shape shape = joined_shape(graph, &sides[0][i], &sides[1][i], is_slot[i]);
        results[i] = graph_cell(graph, view_dtype(&sides[0][i]), &shape);
    }

    for (int side = 0; side < 2; side++) {
        graph_open_branch(graph,
                          side ? size_step(graph->sizes, size_constant(graph->sizes, 1), condition, -1) : condition);
        for (int i = 0; i < count; i++) {
            for (int axis = 0; axis < results[i].shape.rank; axis++)
                if (is_slot[i][axis])
                    graph_set_slot(graph, results[i].shape.varying[axis],
                                   graph_extent(graph, &sides[side][i].shape, axis));
            if (!is_unused[side][i])
                graph_store(graph, results[i], NULL, sides[side][i]);
        }
        graph_close_branch(graph);
    }
}
