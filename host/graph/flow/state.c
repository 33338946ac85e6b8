#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"

#include "common/runtime/library.h"

int kept_axis(const struct shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->varying[axis] && shape->varying[axis]->is_kept)
            return axis;
    return -1;
}

/* A library starts its state in the first run, so that a reset has only to forget that it did. */
struct view graph_add_state(struct graph *graph, const char *name, enum dtype dtype, const struct shape *shape,
                            struct view initial)
{
    struct view cell = graph_cell(graph, dtype, shape), whole = cell;
    int grows = kept_axis(shape);
    for (int axis = grows + 1; grows >= 0 && axis < shape->rank; axis++)
        GRAPH_REQUIRE_SUPPORTED(graph, !shape->varying[axis] || !shape->varying[axis]->is_kept,
                                "the state '%s' may grow along only one axis", name);
    cell.tensor->is_state = true;
    LIST_PUSH(graph->arena, graph->states, (struct port){name, cell});
    if (grows < 0) {
        whole.shape = shape_greatest(shape);
        graph_open_branch(graph, size_step(graph->sizes, size_constant(graph->sizes, 1),
                                           graph->sizes->slots.items[SLOT_STARTED], -1));
        graph_store(graph, whole, NULL, graph_broadcast(graph, graph_cast(graph, initial, dtype), &whole.shape));
        graph_close_branch(graph);
    }
    return cell;
}

int state_growth_axis(const struct graph *graph, const struct view *view)
{
    struct view own = view_contiguous(view->tensor, &view->tensor->shape);
    return view->tensor->may_grow && !graph->scope && view_equal(view, &own) ? kept_axis(&view->shape) : -1;
}

/* Gives the cell the value's size along the axis that grows. `next` holds each kept slot's next value. */
static void grow(struct graph *graph, const struct port *state, struct view *cell, const struct view *value,
                 const struct size *next[])
{
    int axis = kept_axis(&cell->shape);
    if (axis < 0 || value->shape.rank != cell->shape.rank)
        return;
    const struct size *size = graph_extent(graph, &value->shape, axis),
                      **known = &next[cell->shape.varying[axis]->constant];
    int64_t bound = cell->shape.sizes[axis];
    graph_require_at_most(
        graph, size, size_constant(graph->sizes, bound),
        arena_printf(graph->arena, "the state '%s' would pass its bound of %lld", state->name, (long long)bound));
    if (*known)
        graph_require_equal(graph, *known, size);
    *known = size;
    graph_set_extent(graph, &cell->shape, axis, size, bound);
}

/* A run adds entries only for the batch that is in force. The others become zeros, since a later run's batch may be
 * larger. `grown` is the state's shape after this run. */
static void clear_skipped_entries(struct graph *graph, struct view cell, const struct shape *grown)
{
    struct sizes *sizes = graph->sizes;
    int grows = kept_axis(&cell.shape);
    if (grows < 0)
        return;
    const struct size *past = graph_extent(graph, &cell.shape, grows);
    const struct size *added = size_step(sizes, graph_extent(graph, grown, grows), past, -1);

    for (int axis = 0; axis < cell.shape.rank; axis++) {
        if (axis == grows || !cell.shape.varying[axis])
            continue;
        const struct size *in_force = cell.shape.varying[axis];
        const struct size *beyond = size_step(sizes, size_constant(sizes, cell.shape.sizes[axis]), in_force, -1);
        struct shape skipped = shape_greatest(&cell.shape);
        graph_set_extent(graph, &skipped, axis, beyond, cell.shape.sizes[axis]);
        graph_set_extent(graph, &skipped, grows, size_greater(sizes, added, size_constant(sizes, 0)),
                         cell.shape.sizes[grows]);

        const struct size *start =
            size_step(sizes, size_scale(sizes, past, cell.strides[grows]), in_force, cell.strides[axis]);
        graph_store(graph, cell, start, graph_broadcast(graph, graph_scalar(graph, view_dtype(&cell), 0), &skipped));
    }
}

/* Every check comes before any store, so that a run that fails changes nothing. */
static void assign_states(struct graph *graph, struct view cells[], const struct view given[],
                          const struct size *const conditions[])
{
    int count = graph->states.count, always = 0;
    struct view *values = arena_copy(graph->arena, given, (size_t)count * sizeof *given);
    struct view *plain_cells = ARENA_ARRAY(graph->arena, struct view, count + 1);
    struct view *plain_values = ARENA_ARRAY(graph->arena, struct view, count + 1);
    for (int i = 0; i < count; i++) {
        graph->name = graph->states.items[i].name;
        struct view cell = cells[i];
        graph_match_cell(graph, &cell, &values[i]);
        if (!conditions[i]) {
            plain_cells[always] = cell;
            plain_values[always++] = values[i];
        }
    }

    graph_assign(graph, plain_cells, plain_values, always);
    for (int i = 0; i < count; i++) {
        if (!conditions[i])
            continue;
        graph_open_branch(graph, conditions[i]);
        graph_store(graph, cells[i], NULL, values[i]);
        graph_close_branch(graph);
    }
}

void graph_update_states(struct graph *graph, const struct view values[], const struct size *const conditions[])
{
    int count = graph->states.count, slots = graph->sizes->slots.count;
    struct view *cells = ARENA_ARRAY(graph->arena, struct view, count + 1);
    const struct size **next = ARENA_ARRAY(graph->arena, const struct size *, slots);
    graph->label = "state";
    for (int i = 0; i < count; i++) {
        graph->name = graph->states.items[i].name;
        cells[i] = graph->states.items[i].view;
        grow(graph, &graph->states.items[i], &cells[i], &values[i], next);
    }
    assign_states(graph, cells, values, conditions);
    for (int i = 0; i < count; i++)
        clear_skipped_entries(graph, graph->states.items[i].view, &cells[i].shape);

    /* One size may follow from another that is kept, so all are worked out before any changes. */
    for (int slot = 0; slot < slots; slot++) {
        const struct size *value = next[slot];
        next[slot] = value ? size_slot(graph->sizes, "next", 0, SIZE_LIMIT) : NULL;
        if (value)
            graph_set_slot(graph, next[slot], value);
    }
    for (int slot = 0; slot < slots; slot++)
        if (next[slot])
            graph_set_slot(graph, graph->sizes->slots.items[slot], next[slot]);
    if (count)
        graph_set_slot(graph, graph->sizes->slots.items[SLOT_STARTED], size_constant(graph->sizes, 1));
}
