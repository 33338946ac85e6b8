/* A shape is a few segments: the fixed axes that it begins with, and then each varying axis with the fixed ones after
 * it. A reshape moves nothing if it keeps each segment's elements, since it then has strides. Any other makes an
 * alias of a dense tensor. */

#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"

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
        GRAPH_REQUIRE_SUPPORTED(graph, place < shape.rank && shape_product(&shape, 0, place) == before,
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

/* Gives `to` the greatest sizes with which its segments are those of `from`, and cuts off what would not divide.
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

/* The runs of axes that hold the same elements in both shapes, at the sizes in force. Returns how many. */
static int runs_in_force(struct graph *graph, const struct shape *from, const struct shape *to, struct axis_run runs[])
{
    int count = 0;
    struct axis_run run = {0};
    for (int a = 1; a < from->rank; a++) {
        for (int b = run.to + 1; b < to->rank && run.from < a; b++) {
            if (graph_extents(graph, from, run.from, a) != graph_extents(graph, to, run.to, b))
                continue;
            runs[count++] = (struct axis_run){run.from, a, run.to, b};
            run = (struct axis_run){.from = a, .to = b};
        }
    }
    runs[count] = (struct axis_run){run.from, from->rank, run.to, to->rank};
    return count + 1;
}

/* The runs keep the order in which they lie, so an image whose channels are last needs no copy to become a sequence. */
static struct view reshape_by_alias(struct graph *graph, struct view view, const struct shape *shape)
{
    struct quantized q;
    if (graph_uniform_levels(graph, view, &q))
        return graph_expand_like(graph, &q, reshape_by_alias(graph, q.levels, shape));

    struct axis_run runs[MAX_RANK];
    int from_order[MAX_RANK], to_order[MAX_RANK];
    order_runs(&view, runs, runs_in_force(graph, &view.shape, shape, runs), from_order, to_order);
    view = graph_settle(graph, view_permute(view, from_order));
    bool is_pitched = view.tensor->is_pitched || view_is_constant(&view);
    view = is_pitched || view.offset ? graph_copy_in_each_run(graph, view) : graph_contiguous(graph, view);

    struct shape physical = view_permute((struct view){.shape = *shape}, to_order).shape;
    struct view alias = graph_new_tensor(graph, view_dtype(&view), &physical);
    graph_append(graph, &(struct node){NODE_CONTROL, .inputs = &view, .input_count = 1, .output = alias.tensor,
                                       .control = {CONTROL_ALIAS}});
    return view_unpermute(alias, to_order);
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
        return reshape_by_alias(graph, view, &shape);
    view.shape = from;
    return graph_relabel(graph, view, to);
}

struct view reshape_greatest(struct graph *graph, struct view view, struct shape shape)
{
    return reshape_varying(graph, view, with_sizes_of(graph, shape, &view.shape));
}
