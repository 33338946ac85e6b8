#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/strides.h"

#include <stdlib.h>

struct tensor_copy {
    struct view original, copy;
    struct tensor_copy *next;
};

static bool broadcasts(const struct shape *shape, int axis)
{
    return shape->sizes[axis] == 1 && !shape->varying[axis];
}

/* Whether an axis that varies repeats its one element along the other, in the runs where it has only that. This costs
 * a gather, so sizes that a model works out in two ways are required to be equal instead. */
static bool stretches(struct graph *graph, const struct shape *shape, int axis, const struct shape *other, int place)
{
    if (!shape->varying[axis] || broadcasts(other, place))
        return false;
    const struct size *own = graph_extent(graph, shape, axis), *wanted = graph_extent(graph, other, place);
    if (own == wanted || own->least > 1 || wanted->most < 2)
        return false;
    return own->most == 1 || size_is_constant(wanted) || own->from_data > wanted->from_data ||
           (size_is_given(own) && size_is_given(wanted) && own->most <= wanted->most);
}

static struct view stretch(struct graph *graph, struct view view, int axis, const struct shape *shape, int place)
{
    struct sizes *sizes = graph->sizes;
    const struct size *own = graph_extent(graph, &view.shape, axis), *wanted = graph_extent(graph, shape, place);
    const struct size *one = size_constant(sizes, 1);
    const struct size *unless_one = size_lesser(sizes, size_step(sizes, own, one, -1), size_step(sizes, one, own, -1));
    const struct size *unless_equal =
        size_lesser(sizes, size_step(sizes, own, wanted, -1), size_step(sizes, wanted, own, -1));
    graph_require_at_most(graph, size_constant(sizes, 0), size_greater(sizes, unless_one, unless_equal),
                          arena_printf(graph->arena, "the sizes %s and %s must be equal, or the first be 1",
                                       size_text(graph->arena, own), size_text(graph->arena, wanted)));

    struct shape line = {1, {shape->sizes[place]}, {shape->varying[place]}};
    struct view last = graph_size_scalar(graph, size_offset(sizes, own, -1), DTYPE_I32);
    return graph_gather(graph, view, graph_binary(graph, OP_MIN, graph_positions(graph, DTYPE_I32, &line, 0), last),
                        axis);
}

static struct shape common_shape(struct graph *graph, const struct shape *a, const struct shape *b, bool may_stretch)
{
    struct shape common = a->rank > b->rank ? *a : *b, other = a->rank > b->rank ? *b : *a;
    /* Of two that could, the smaller tensor stretches, or else the second. */
    bool other_is_larger = shape_elements(&other) > shape_elements(&common) - (a->rank == b->rank);
    for (int axis = 0; axis < other.rank; axis++) {
        int place = common.rank - other.rank + axis;
        bool own_stretches = may_stretch && stretches(graph, &common, place, &other, axis);
        bool other_stretches = may_stretch && stretches(graph, &other, axis, &common, place);
        if (broadcasts(&common, place) || (own_stretches && (!other_stretches || other_is_larger)))
            shape_copy_axis(&common, place, &other, axis);
        else if (broadcasts(&other, axis) || other_stretches)
            continue;
        else if (common.varying[place] || other.varying[axis])
            graph_match_axes(graph, &common, place, &other, axis);
        else
            GRAPH_REQUIRE(graph, common.sizes[place] == other.sizes[axis], "the shapes %s and %s do not broadcast",
                          shape_label(a).text, shape_label(b).text);
    }
    graph_check_interim_shape(graph, &common);
    return common;
}

struct shape graph_common_shape(struct graph *graph, const struct shape *a, const struct shape *b)
{
    return common_shape(graph, a, b, true);
}

struct view graph_broadcast(struct graph *graph, struct view view, const struct shape *shape)
{
    for (int axis = 0, added = shape->rank - view.shape.rank; added >= 0 && axis < view.shape.rank; axis++)
        if (stretches(graph, &view.shape, axis, shape, added + axis))
            view = stretch(graph, view, axis, shape, added + axis);

    struct shape common = common_shape(graph, &view.shape, shape, false);
    bool fits = common.rank == shape->rank;
    for (int axis = 0; fits && axis < common.rank; axis++)
        fits = !broadcasts(shape, axis) || broadcasts(&common, axis);
    GRAPH_REQUIRE(graph, fits, "%s does not broadcast to %s", shape_label(&view.shape).text, shape_label(shape).text);
    struct view result = {.tensor = view.tensor, .shape = common, .offset = view.offset};
    for (int axis = 0, added = common.rank - view.shape.rank; axis < view.shape.rank; axis++)
        result.strides[added + axis] = view.shape.sizes[axis] >= common.sizes[added + axis] ? view.strides[axis] : 0;
    return result;
}

struct view graph_copy(struct graph *graph, struct view view)
{
    struct quantized q;
    if (graph_levels_across(graph, view, 0, &q))
        return graph_expand_like(graph, &q, graph_copy(graph, q.levels));
    struct formula identity = {0};
    formula_input(&identity, 0, view_dtype(&view));
    return graph_add_node(graph, &(struct node){NODE_MAP, .inputs = &view, .input_count = 1, .map.formula = &identity},
                          view_dtype(&view), &view.shape);
}

struct view graph_copy_in_each_run(struct graph *graph, struct view view)
{
    int64_t budget = graph->constant_budget;
    graph->constant_budget = view_is_known(&view) ? -1 : budget;
    view = graph_copy(graph, view);
    graph->constant_budget = budget;
    return view;
}

struct view graph_operand(struct graph *graph, struct view view)
{
    return view_is_constant(&view) && !shape_varies_inside(&view.shape) ? view : graph_contiguous(graph, view);
}

struct view graph_contiguous(struct graph *graph, struct view view)
{
    if (view_is_contiguous(&view))
        return view;
    for (const struct tensor_copy *known = view.tensor->copies; known; known = known->next)
        if (view_equal(&known->original, &view) && !(known->copy.tensor->scope && known->copy.tensor->scope->is_closed))
            return known->copy;
    const char *label = graph->label;
    graph->label = "layout copy";
    struct view copy = (shape_varies_inside(&view.shape) ? graph_copy_in_each_run : graph_copy)(graph, view);
    struct tensor_copy made = {view, copy, view.tensor->copies};
    graph->label = label;
    view.tensor->copies = arena_copy(graph->arena, &made, sizeof made);
    return made.copy;
}

void order_runs(const struct view *view, const struct axis_run runs[], int count, int from_order[], int to_order[])
{
    struct view whole_runs = {.shape.rank = count};
    for (int i = 0; i < count; i++) {
        int64_t *least = &whole_runs.strides[i];
        for (int axis = runs[i].from; axis < runs[i].from_end; axis++)
            if (view->shape.sizes[axis] > 1 && view->strides[axis] && (!*least || llabs(view->strides[axis]) < *least))
                *least = llabs(view->strides[axis]);
    }
    int order[MAX_RANK];
    view_memory_order(&whole_runs, order);
    for (int i = 0; i < count; i++) {
        for (int axis = runs[order[i]].from; axis < runs[order[i]].from_end; axis++)
            *from_order++ = axis;
        for (int axis = runs[order[i]].to; axis < runs[order[i]].to_end; axis++)
            *to_order++ = axis;
    }
}

struct view reshape_by_copy(struct graph *graph, struct view view, const struct shape *shape)
{
    struct axis_run runs[MAX_RANK];
    int count = 0, order[MAX_RANK] = {0};
    for (struct axis_run run = {0}; next_axis_run(&view.shape, shape, &run) && run.from_end > run.from;)
        runs[count++] = run;
    order_runs(&view, runs, count, order, (int[MAX_RANK]){0});
    view = view_unpermute(graph_contiguous(graph, view_permute(view, order)), order);
    view_reshape(&view, shape, &view);
    return view;
}

struct view graph_reshape(struct graph *graph, struct view view, struct shape shape)
{
    graph_check_interim_shape(graph, &shape);
    if (shape_varies(&shape))
        return reshape_varying(graph, view, shape);
    GRAPH_REQUIRE(graph, shape_elements(&shape) == shape_elements(&view.shape), "%s cannot be reshaped to %s",
                  shape_label(&view.shape).text, shape_label(&shape).text);
    return (shape_varies(&view.shape) && shape_elements(&shape) ? reshape_greatest : graph_relabel)(graph, view, shape);
}

struct view graph_unsqueeze(struct graph *graph, struct view view, int axis)
{
    GRAPH_REQUIRE_SUPPORTED(graph, view.shape.rank < MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    for (int i = view.shape.rank++; i > axis; i--) {
        shape_copy_axis(&view.shape, i, &view.shape, i - 1);
        view.strides[i] = view.strides[i - 1];
    }
    shape_fix_axis(&view.shape, axis, 1);
    view.strides[axis] = 0;
    return view;
}
