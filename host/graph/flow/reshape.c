/* A shape is a few segments: the fixed axes that it begins with, and then each varying axis with the fixed ones after
 * it. A reshape moves nothing if it keeps each segment's elements, since the slack then stays slack. */

#include "host/graph/flow/varying.h"
#include "host/graph/ops.h"

/* The next varying axis from `axis` on, or the rank. */
static int next_varying(const struct shape *shape, int axis)
{
    while (axis < shape->rank && !shape->varying[axis])
        axis++;
    return axis;
}

struct view graph_relabel(struct graph *graph, struct view view, struct shape shape)
{
    struct view result;
    if (view_reshape(&view, &shape, &result))
        return result;
    return reshape_by_copy(graph, view, &shape);
}

/* Each varying axis passes to the new axis that begins where it does. */
static struct shape with_sizes_of(struct graph *graph, struct shape shape, const struct shape *from)
{
    int places[MAX_RANK + 1], count = 0, place = 0;
    for (int axis = next_varying(from, 0); axis < from->rank; axis = next_varying(from, axis + 1), place++) {
        int64_t before = shape_product(from, 0, axis);
        while (place < shape.rank &&
               (shape_product(&shape, 0, place) < before || (shape.sizes[place] == 1 && from->sizes[axis] > 1)))
            place++;
        GRAPH_REQUIRE(graph, place < shape.rank && shape_product(&shape, 0, place) == before,
                      "it would merge an axis of the size %s into the one before",
                      size_text(graph->arena, from->varying[axis]));
        places[count++] = place;
    }
    places[count] = shape.rank;
    for (int axis = next_varying(from, 0), i = 0; i < count; axis = next_varying(from, axis + 1), i++) {
        const struct size *elements = graph_extents(graph, from, axis, next_varying(from, axis + 1));
        shape.varying[places[i]] =
            size_divide(graph->sizes, elements, shape_product(&shape, places[i] + 1, places[i + 1]));
    }
    return shape;
}

/* Gives `to` the greatest sizes with which its segments are those of `from`, and cuts off slack that would not divide.
 * False if the segments differ. */
static bool match_segments(struct graph *graph, struct shape *from, struct shape *to)
{
    int a = next_varying(from, 0), b = next_varying(to, 0);
    if (shape_product(from, 0, a) != shape_product(to, 0, b))
        return false;
    while (a < from->rank && b < to->rank) {
        int a_end = next_varying(from, a + 1), b_end = next_varying(to, b + 1);
        bool is_last = a_end == from->rank && b_end == to->rank; /* which the totals settle */
        if (!is_last && graph_extents(graph, from, a, a_end) != graph_extents(graph, to, b, b_end))
            return false;
        int64_t given = shape_product(from, a + 1, a_end), taken = shape_product(to, b + 1, b_end);
        while (from->sizes[a] * given % taken)
            from->sizes[a]--;
        to->sizes[b] = from->sizes[a] * given / taken;
        a = a_end;
        b = b_end;
    }
    return a == from->rank && b == to->rank;
}

/* The number of each position among those in force, for the first `rank` axes. */
static struct view dense_positions(struct graph *graph, struct shape shape, int rank)
{
    struct view number = graph_scalar(graph, DTYPE_I32, 0);
    shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        number = graph_binary(graph, OP_MULTIPLY, number,
                              graph_size_scalar(graph, graph_extent(graph, &shape, axis), DTYPE_I32));
        number = graph_binary(graph, OP_ADD, number, graph_positions(graph, DTYPE_I32, &shape, axis));
    }
    return graph_broadcast(graph, number, &shape);
}

/* Where the element of that number lies, slack included. */
static struct view padded_positions(struct graph *graph, struct view number, const struct shape *shape, int rank)
{
    struct view place = graph_scalar(graph, DTYPE_I32, 0);
    for (int axis = rank - 1; axis >= 0; axis--) {
        struct view size = graph_size_scalar(graph, graph_extent(graph, shape, axis), DTYPE_I32);
        struct view digit = graph_binary(graph, OP_REMAINDER, number, size);
        digit = graph_with(graph, OP_MULTIPLY, digit, (double)shape_product(shape, axis + 1, rank));
        place = graph_binary(graph, OP_ADD, place, digit);
        number = graph_binary(graph, OP_DIVIDE, number, size);
    }
    return place;
}

/* Whole runs of the last axes move together, as far as both shapes have them. */
static struct view reshape_by_gather(struct graph *graph, struct view view, const struct shape *shape)
{
    int from = view.shape.rank, to = shape->rank;
    for (int a = from; a > 0 && !view.shape.varying[a - 1]; a--)
        for (int b = shape->rank; b > 0 && !shape->varying[b - 1]; b--)
            if (shape_product(&view.shape, a - 1, view.shape.rank) == shape_product(shape, b - 1, shape->rank))
                from = a - 1, to = b - 1;
    struct view picks = padded_positions(graph, dense_positions(graph, *shape, to), &view.shape, from);
    struct shape rows = {2, {shape_product(&view.shape, 0, from), shape_product(&view.shape, from, view.shape.rank)}},
                 lead = *shape;
    lead.rank = to;
    view = graph_relabel(graph, graph_contiguous(graph, view), rows);
    return graph_relabel(graph, graph_gather(graph, view, graph_broadcast(graph, picks, &lead), 0), *shape);
}

struct view reshape_varying(struct graph *graph, struct view view, struct shape shape)
{
    if (!shape_elements(&view.shape) || !shape_elements(&shape)) {
        GRAPH_REQUIRE(graph, shape_elements(&view.shape) == shape_elements(&shape), "%s cannot be reshaped to %s",
                      shape_label(&view.shape).text, shape_label(&shape).text);
        return graph_relabel(graph, view, shape);
    }
    graph_require_equal(graph, graph_extents(graph, &view.shape, 0, view.shape.rank),
                        graph_extents(graph, &shape, 0, shape.rank));
    struct shape from = view.shape, to = shape;
    if (!match_segments(graph, &from, &to))
        return reshape_by_gather(graph, view, &shape);
    view.shape = from;
    return graph_relabel(graph, view, to);
}

struct view reshape_greatest(struct graph *graph, struct view view, struct shape shape)
{
    return reshape_varying(graph, view, with_sizes_of(graph, shape, &view.shape));
}
