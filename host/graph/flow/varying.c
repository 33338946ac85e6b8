#include "host/graph/flow/varying.h"

#include "host/graph/flow/control.h"
#include "host/graph/ops/ops.h"

#include <stdlib.h>

const struct size *graph_extent(struct graph *graph, const struct shape *shape, int axis)
{
    const struct size *size = shape->varying[axis];
    return size ? size_resolve(graph->sizes, size) : size_constant(graph->sizes, shape->sizes[axis]);
}

const struct size *graph_extents(struct graph *graph, const struct shape *shape, int begin, int end)
{
    const struct size *product = size_constant(graph->sizes, 1);
    for (int axis = begin; axis < end; axis++)
        product = size_product(graph->sizes, product, graph_extent(graph, shape, axis));
    return product;
}

void graph_set_extent(struct graph *graph, struct shape *shape, int axis, const struct size *size, int64_t greatest)
{
    bool is_fixed = size_is_constant(size);
    shape->sizes[axis] = is_fixed ? size->constant : MAX(MIN(size->most, greatest), 0);
    shape->varying[axis] = is_fixed || !shape->sizes[axis] ? NULL : size;
    GRAPH_REQUIRE_SUPPORTED(graph, is_fixed || shape->sizes[axis] < MAX_ELEMENTS,
                            "the size of its result depends on the data, and nothing bounds it");
}

void graph_merge_extents(struct graph *graph, struct shape *shape, int axis, const struct shape *from, int begin,
                         int end)
{
    graph_set_extent(graph, shape, axis, graph_extents(graph, from, begin, end), shape_product(from, begin, end));
}

void graph_match_axes(struct graph *graph, struct shape *a, int a_axis, struct shape *b, int b_axis)
{
    graph_require_equal(graph, graph_extent(graph, a, a_axis), graph_extent(graph, b, b_axis));
    int64_t greatest = MIN(a->sizes[a_axis], b->sizes[b_axis]);
    bool varies = a->varying[a_axis] && b->varying[b_axis];
    GRAPH_REQUIRE(graph, varies || greatest == (a->varying[a_axis] ? b->sizes[b_axis] : a->sizes[a_axis]),
                  "an axis of %lld meets one that has at most %lld", (long long)MAX(a->sizes[a_axis], b->sizes[b_axis]),
                  (long long)greatest);
    a->varying[a_axis] = b->varying[b_axis] = varies ? a->varying[a_axis] : NULL;
    a->sizes[a_axis] = b->sizes[b_axis] = greatest;
}

struct view graph_positions(struct graph *graph, enum dtype dtype, const struct shape *shape, int axis)
{
    struct shape line = {.rank = shape->rank};
    for (int i = 0; i < line.rank; i++)
        line.sizes[i] = 1;
    shape_copy_axis(&line, axis, shape, axis);
    void *data = graph_allocate(graph, dtype, line.sizes[axis]);
    for (int64_t i = 0; i < line.sizes[axis]; i++)
        dtype_store(dtype, data, i, scalar_of(dtype, (double)i));
    return graph_constant(graph, dtype, &line, data);
}

struct view graph_slice(struct graph *graph, struct view view, int axis, const struct size *start,
                        const struct size *count, int64_t step)
{
    int64_t length = view.shape.sizes[axis];
    int64_t room = step > 0 ? length - MAX(start->least, 0) : MIN(start->most + 1, length);
    struct shape line = {.rank = 1};
    graph_set_extent(graph, &line, 0, count, divide_up(MAX(room, 0), llabs(step)));
    if (size_is_constant(start) || !line.sizes[0]) {
        view = view_slice(view, axis, start->least, line.sizes[0], step);
        shape_copy_axis(&view.shape, axis, &line, 0);
        return view;
    }
    struct view steps = graph_with(graph, OP_MULTIPLY, graph_positions(graph, DTYPE_I32, &line, 0), (double)step);
    return graph_gather(graph, view, graph_binary(graph, OP_ADD, steps, graph_size_scalar(graph, start, DTYPE_I32)),
                        axis);
}

struct view graph_reverse(struct graph *graph, struct view view, int axis)
{
    const struct size *length = graph_extent(graph, &view.shape, axis);
    return graph_slice(graph, view, axis, size_offset(graph->sizes, length, -1), length, -1);
}

const struct size *graph_varying_extents(struct graph *graph, const struct shape *shape, int begin, int end)
{
    const struct size *product = graph_extents(graph, shape, begin, end);
    return size_is_constant(product) && product->constant == shape_product(shape, begin, end) ? NULL : product;
}

struct axis_split graph_split(struct graph *graph, const struct shape *shape, int begin, int end)
{
    const int bounds[] = {0, begin, end, shape->rank};
    struct axis_split split = {shape_product(shape, 0, begin), shape_product(shape, begin, end),
                               shape_product(shape, end, shape->rank)};
    for (int i = 0; i < AXIS_NUMBERS; i++)
        split.varying[i] = graph_varying_extents(graph, shape, bounds[i], bounds[i + 1]);
    return split;
}
