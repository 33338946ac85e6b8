/* Merging and splitting axes whose sizes may vary. */

#include "host/graph/composite/composite.h"

void graph_multiply_axis(struct graph *graph, struct shape *shape, int axis, int64_t factor)
{
    const struct size *product = size_scale(graph->sizes, graph_extent(graph, shape, axis), factor);
    graph_set_extent(graph, shape, axis, product, checked_product(shape->sizes[axis], factor));
}

void graph_divide_axis(struct graph *graph, struct shape *shape, int axis, int64_t divisor)
{
    const struct size *length = graph_extent(graph, shape, axis);
    const struct size *quotient = size_divide(graph->sizes, length, divisor);
    if (shape->varying[axis])
        graph_require_equal(graph, length, size_scale(graph->sizes, quotient, divisor));
    graph_set_extent(graph, shape, axis, quotient, shape->sizes[axis] / divisor);
}

struct view graph_merge_axes(struct graph *graph, struct view x, int begin, int end)
{
    struct shape shape = {0};
    shape_append(&shape, &x.shape, 0, begin);
    graph_merge_extents(graph, &shape, shape.rank++, &x.shape, begin, end);
    shape_append(&shape, &x.shape, end, x.shape.rank);
    return (shape_varies(&x.shape) ? reshape_varying : graph_reshape)(graph, x, shape);
}

struct view graph_length(struct graph *graph, enum dtype dtype, const struct shape *shape, int axis)
{
    return graph_size_scalar(graph, graph_extent(graph, shape, axis), dtype);
}
