#include "host/graph/flow/checks.h"

#include "common/runtime/library.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"

/* Requires the room to be at least 0, unless the shape has no element in force. */
static void require_room(struct graph *graph, const struct size *room, const struct shape *shape, const char *reason)
{
    struct sizes *sizes = graph->sizes;
    for (int axis = 0; axis < shape->rank && room->least < 0; axis++) {
        const struct size *extent = graph_extent(graph, shape, axis);
        if (extent->least < 1)
            room = size_greater(sizes, room, size_scale(sizes, extent, -1));
    }
    if (room->least >= 0)
        return;
    GRAPH_REQUIRE(graph, room->most >= 0 || graph->scope, "%s", reason);

    if (room->from_data) /* every kernel is safe with any values, so a timing can go on */
        room = size_greater(sizes, room, size_offset(sizes, sizes->slots.items[SLOT_SEEDED], -1));
    graph_add_check(graph, room, reason);
}

void graph_require_none(struct graph *graph, struct view faults, const char *reason)
{
    struct view distinct = graph_simplify_sizes(graph, view_without_repeats(faults));
    if (view_is_constant(&distinct) && view_is_all(&distinct, false))
        return;
    struct view any = graph_reduce(graph, REDUCE_MAX, distinct, ~0U);
    const struct size *is_faulty = graph_size_at(graph, &any, 0, 0, 1);
    require_room(graph, size_scale(graph->sizes, is_faulty, -1), &faults.shape, reason);
}

struct extremes {
    const struct size *lowest, *highest;
};

/* Both are NULL unless they follow from constants and sizes. Repeats have been cut from the view. */
static struct extremes known_extremes(struct graph *graph, const struct view *x)
{
    int64_t count = shape_elements(&x->shape);
    if (!view_is_constant(x) || view_dtype(x) == DTYPE_U64) {
        const struct size *only = count == 1 ? graph_known_size(graph, x, 0) : NULL;
        return (struct extremes){only, only};
    }

    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        int64_t element = view_element(x, i).integer;
        lowest = MIN(lowest, element);
        highest = MAX(highest, element);
    }
    return (struct extremes){size_constant(graph->sizes, lowest), size_constant(graph->sizes, highest)};
}

void graph_require_between(struct graph *graph, struct view x, const struct size *least, const struct size *most,
                           const char *reason)
{
    struct sizes *sizes = graph->sizes;
    struct view distinct = view_without_repeats(x);
    if (!shape_elements(&x.shape))
        return;

    struct extremes known = known_extremes(graph, &distinct);
    if (known.lowest && size_is_at_most(sizes, least, known.lowest) && size_is_at_most(sizes, known.highest, most))
        return;
    if (known.lowest && !shape_varies(&distinct.shape)) {
        const struct size *room_below = size_step(sizes, known.lowest, least, -1);
        const struct size *room_above = size_step(sizes, most, known.highest, -1);
        require_room(graph, size_lesser(sizes, room_below, room_above), &x.shape, reason);
        return;
    }

    if (dtype_is_unsigned(view_dtype(&x))) /* as i64, the upper half of u64 looks negative */
        least = size_greater(sizes, least, size_constant(sizes, 0));
    x = graph_cast(graph, x, DTYPE_I64);
    struct view is_below = graph_binary(graph, OP_LESS, x, graph_size_scalar(graph, least, DTYPE_I64));
    struct view is_above = graph_binary(graph, OP_LESS, graph_size_scalar(graph, most, DTYPE_I64), x);
    graph_require_none(graph, graph_binary(graph, OP_OR, is_below, is_above), reason);
}

void graph_require_indices(struct graph *graph, struct view indices, const struct shape *shape, int axis,
                           enum index_rule rule)
{
    GRAPH_REQUIRE(graph, !dtype_is_float(view_dtype(&indices)), "indices must be integers");
    if (rule == INDICES_TRUSTED)
        return;

    const struct size *length = graph_extent(graph, shape, axis);
    const struct size *first = size_scale(graph->sizes, length, rule == INDICES_FROM_EITHER_END ? -1 : 0);
    const char *which = "an index";
    if (view_is_constant(&indices) && view_is_uniform(&indices))
        which = arena_printf(graph->arena, "the index %lld", (long long)view_element(&indices, 0).integer);
    const char *reason =
        arena_printf(graph->arena, "%s is outside an axis of %s", which, size_text(graph->arena, length));
    graph_require_between(graph, indices, first, size_offset(graph->sizes, length, -1), reason);
}

void graph_require_lengths(struct graph *graph, struct view lengths, const struct shape *shape, int axis)
{
    const struct size *steps = graph_extent(graph, shape, axis);
    const char *reason =
        arena_printf(graph->arena, "a sequence's length is negative, or more than %s", size_text(graph->arena, steps));
    graph_require_between(graph, graph_cast(graph, lengths, DTYPE_I64), size_constant(graph->sizes, 0), steps, reason);
}

struct view graph_divide(struct graph *graph, enum op op, struct view dividend, struct view divisor)
{
    struct view result = graph_binary(graph, op, dividend, divisor);
    if (!dtype_is_float(view_dtype(&result))) {
        struct view is_zero = graph_with(graph, OP_EQUAL, divisor, 0);
        graph_require_none(graph, graph_broadcast(graph, is_zero, &result.shape), "an integer is divided by zero");
    }
    return result;
}
