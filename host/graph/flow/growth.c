/* Loops whose values change size from trip to trip.
 *
 * The body is first added as if no size changed. If one does, that attempt is dropped. The next gives the axis a slot,
 * with room for as much as the last attempt shows that the trips can make of it. */

#include "host/graph/flow/checks.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"

enum {
    ROOM_RATIO = 16,        /* from one attempt to the next: within narrow bounds, a size may hide a limit of its own */
    ENDLESS_ROOM = 1 << 12, /* a value that passes this, in a loop without a bound, is taken to have none either */
    MOST_TRIPS_TRIED = 1 << 20,
};

/* One axis of a value that the loop carries. */
struct growing_axis {
    int value, axis;
    int64_t room, first_room, needed;
    const struct size *kept;    /* between trips */
    const struct size *current; /* the same within one. It is the loop's own, so nothing that uses it moves out */
};

struct growth {
    struct loop_plan *plan;
    LIST(struct growing_axis) axes;
};

/* The view's size along the axis is that of the slot, which has this room. */
static void give_slot(struct view *view, const struct growing_axis *grown, const struct size *slot)
{
    view->shape.varying[grown->axis] = slot;
    view->shape.sizes[grown->axis] = MIN(view->shape.sizes[grown->axis], grown->room);
}

static struct loop open_with_room(struct graph *graph, struct growth *g)
{
    const struct loop_plan *plan = g->plan;
    struct view *initial = arena_copy(graph->arena, plan->initial, (size_t)plan->count * sizeof *initial);
    for (int number = 0; number < g->axes.count; number++) {
        struct growing_axis *grown = &g->axes.items[number];
        struct view first = initial[grown->value];
        struct shape shape = first.shape;
        grown->kept = graph_new_slot(graph, "size", 0, grown->room);
        graph_set_slot(graph, grown->kept, graph_extent(graph, &first.shape, grown->axis));
        graph_set_extent(graph, &shape, grown->axis, grown->kept, grown->room);
        initial[grown->value] = graph_cell(graph, view_dtype(&first), &shape);
        graph_store(graph, initial[grown->value], NULL, first);
    }

    struct loop loop = graph_open_loop(graph, plan->trips, initial, plan->stays, plan->count, true);
    for (int number = 0; number < g->axes.count; number++) {
        struct growing_axis *grown = &g->axes.items[number];
        struct view *value = &loop.values[grown->value];
        grown->current = graph_new_slot(graph, "size", 0, grown->room);
        graph_set_slot(graph, grown->current, grown->kept);
        give_slot(value, grown, grown->current);
        value->tensor->shape = value->shape;
    }
    return loop;
}

static bool has_slot(const struct growth *g, int value, int axis)
{
    for (int i = 0; i < g->axes.count; i++)
        if (g->axes.items[i].value == value && g->axes.items[i].axis == axis)
            return true;
    return false;
}

static bool is_endless(const struct loop_plan *plan)
{
    return plan->trips->most >= MAX_ELEMENTS;
}

/* Otherwise the two sizes are required to be equal. That suits two of the user's sizes; and one that could not be
 * bounded but may well stay as it is, as when TensorFlow writes to a list by joining slices of it. */
static bool changes(struct graph *graph, const struct loop_plan *plan, const struct shape *before,
                    const struct shape *after, int axis)
{
    const struct size *first = graph_extent(graph, before, axis), *next = graph_extent(graph, after, axis);
    const struct size *change = size_step(graph->sizes, next, first, -1);
    if (is_endless(plan) && change->from_data && change->least <= 0 && change->most > 0)
        return false;
    return first != next && !(size_is_given(first) && size_is_given(next));
}

static bool add_slots(struct graph *graph, struct growth *g, const struct loop *loop, const struct view next[])
{
    int known = g->axes.count;
    for (int i = 0; i < loop->count; i++) {
        const struct shape *before = &loop->values[i].shape, *after = &next[i].shape;
        for (int axis = 0; loop->cells[i].tensor && before->rank == after->rank && axis < before->rank; axis++) {
            int64_t room = MAX(before->sizes[axis], after->sizes[axis]);
            struct growing_axis grown = {.value = i, .axis = axis, .room = room, .first_room = room};
            if (grown.room && !has_slot(g, i, axis) && changes(graph, g->plan, before, after, axis))
                LIST_PUSH(graph->arena, g->axes, grown);
        }
    }
    return g->axes.count > known;
}

/* Follows the sizes through the trips, with all others at their greatest, until they settle or are far out of room. */
static void find_needs(struct graph *graph, struct growth *g, const struct view next[])
{
    int64_t *slots = ARENA_ARRAY(graph->arena, int64_t, graph->sizes->slots.count);
    for (int i = 0; i < graph->sizes->slots.count; i++)
        slots[i] = graph->sizes->slots.items[i]->most;
    struct growing_axis *begin = g->axes.items, *end = begin ? begin + g->axes.count : NULL;
    for (struct growing_axis *grown = begin; grown < end; grown++)
        grown->needed = g->plan->initial[grown->value].shape.sizes[grown->axis];

    bool has_grown = true;
    for (int64_t trip = 0; has_grown && trip < MIN(g->plan->trips->most, MOST_TRIPS_TRIED); trip++) {
        has_grown = false;
        for (struct growing_axis *grown = begin; grown < end; grown++)
            slots[grown->current->constant] = grown->needed;
        for (struct growing_axis *grown = begin; grown < end; grown++) {
            int64_t size = size_value(graph_extent(graph, &next[grown->value].shape, grown->axis), slots);
            size = MIN(size, grown->room * ROOM_RATIO);
            has_grown |= size > grown->needed;
            grown->needed = MAX(grown->needed, size);
        }
    }
}

/* For a loop that would otherwise need endless room. */
static void bound_trips(struct graph *graph, struct loop_plan *plan, const char *why)
{
    GRAPH_REQUIRE_SUPPORTED(graph, plan->bound, "%s, and nothing bounds their number; give the most with --bound N",
                            why);
    plan->trips = size_lesser(graph->sizes, plan->trips, size_constant(graph->sizes, plan->bound));
}

static bool add_room(struct graph *graph, struct growth *g, const struct view next[])
{
    bool lacked = false;
    find_needs(graph, g, next);
    for (int number = 0; number < g->axes.count; number++) {
        struct growing_axis *grown = &g->axes.items[number];
        if (grown->needed > MAX(grown->room, ENDLESS_ROOM) && is_endless(g->plan)) {
            bound_trips(graph, g->plan, "a value grows on every trip");
            for (int i = 0; i < g->axes.count; i++) /* the attempts so far have made too much */
                g->axes.items[i].room = g->axes.items[i].first_room;
            return true;
        }
        lacked |= grown->needed > grown->room;
        grown->room = MAX(grown->room, grown->needed);
    }
    return lacked;
}

static void close_with_room(struct graph *graph, struct growth *g, struct loop *loop, struct view next[])
{
    struct growing_axis *begin = g->axes.items, *end = begin ? begin + g->axes.count : NULL;
    for (struct growing_axis *grown = begin; grown < end; grown++) {
        const struct size *size = graph_extent(graph, &next[grown->value].shape, grown->axis);
        graph_require_at_most(
            graph, size, size_constant(graph->sizes, grown->room),
            arena_printf(graph->arena, "a loop's value would pass its bound of %lld", (long long)grown->room));
        graph_set_slot(graph, grown->kept, size);
        give_slot(&next[grown->value], grown, grown->kept);
    }
    graph_close_loop(graph, loop, next);

    /* What follows may require the last size to equal another, which must not reach back into the loop. */
    for (struct growing_axis *grown = begin; grown < end; grown++) {
        const struct size *last = graph_new_slot(graph, "size", 0, grown->room);
        graph_set_slot(graph, last, grown->kept);
        give_slot(&loop->values[grown->value], grown, last);
    }
}

/* A loop that only its bound has stopped fails the run. */
static void check_bound(struct graph *graph, const struct loop_plan *given, struct view goes_on)
{
    struct view wanted = graph_size_scalar(graph, given->trips, DTYPE_I64);
    struct view has_more = graph_binary(graph, OP_LESS, graph_scalar(graph, DTYPE_I64, (double)given->bound), wanted);
    graph_require_none(graph, graph_binary(graph, OP_AND, goes_on, has_more),
                       arena_printf(graph->arena, "a loop would pass its --bound of %lld", (long long)given->bound));
}

const struct view *graph_add_loop(struct graph *graph, const struct loop_plan *given)
{
    struct loop_plan *plan = arena_copy(graph->arena, given, sizeof *given);
    if (plan->stacked && is_endless(plan))
        bound_trips(graph, plan, "it keeps a value from every trip");

    struct growth g = {.plan = plan};
    struct loop loop = open_with_room(graph, &g);
    struct view *next = plan->add_trip(plan->context, &loop);
    while (add_slots(graph, &g, &loop, next) || add_room(graph, &g, next)) {
        graph_drop_scope(graph, graph->scope);
        loop = open_with_room(graph, &g);
        next = plan->add_trip(plan->context, &loop);
    }

    for (int i = plan->count; i < plan->count + plan->stacked; i++)
        next[i] = graph_stack(graph, &loop, next[i], false);
    close_with_room(graph, &g, &loop, next);
    if (plan->trips != given->trips)
        check_bound(graph, given, loop.values[0]);
    for (int i = 0; i < plan->count + plan->stacked; i++)
        next[i] = i < plan->count ? loop.values[i] : graph_stacked(graph, &loop, next[i]);
    return next;
}
