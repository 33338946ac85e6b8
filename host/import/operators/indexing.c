#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

struct view import_einsum(struct operation *op)
{
    return graph_einsum(op->graph, attribute_text(op, "equation"), op->inputs, op->node->inputs.count);
}

struct view import_cumulative(struct operation *op)
{
    struct view x = input_of(op, 0);
    int axis = axis_of(op, input_scalar(op, 1, DTYPE_I64).integer, x.shape.rank);
    bool exclusive = attribute_integer(op, "exclusive", 0), backward = attribute_integer(op, "reverse", 0);
    return graph_cumulate(op->graph, (enum reduction)op->variant, x, axis, exclusive, backward);
}

struct view take_extremes(struct operation *op, struct view count, int64_t given_axis, bool greatest)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    int axis = axis_of(op, given_axis, x.shape.rank);
    int64_t length = x.shape.sizes[axis];
    count = as_scalar(graph, count);
    const struct size *taken = graph_size_at(graph, &count, 0, -1, length + 1);
    graph_require_at_most(graph, size_constant(graph->sizes, 0), taken, "it picks a negative number of elements");
    graph_require_at_most(graph, taken, graph_extent(graph, &x.shape, axis),
                          "it picks more elements than its axis has");

    struct view positions = graph_rank(graph, x, axis, MIN(taken->most, length), greatest);
    op->outputs[1] = graph_slice(graph, positions, axis, size_constant(graph->sizes, 0), taken, 1);
    return graph_gather_elements(graph, x, op->outputs[1], axis, INDICES_TRUSTED);
}

struct view diagonal_numbers(struct graph *graph, const struct shape *shape)
{
    GRAPH_REQUIRE(graph, shape->rank >= 2, "it needs matrices, but has %s", shape_label(shape).text);
    struct view columns = graph_positions(graph, DTYPE_I64, shape, shape->rank - 1);
    return graph_binary(graph, OP_SUBTRACT, columns, graph_positions(graph, DTYPE_I64, shape, shape->rank - 2));
}

struct view keep_where(struct graph *graph, struct view condition, struct view x)
{
    return graph_select(graph, condition, x, graph_scalar(graph, view_dtype(&x), 0));
}

struct view as_scalar(struct graph *graph, struct view x)
{
    GRAPH_REQUIRE(graph, shape_elements(&x.shape) == 1, "it needs one number where it has %s",
                  shape_label(&x.shape).text);
    return without_axes(graph, x, ~0U);
}

struct view count_kept(struct graph *graph, struct view positions)
{
    struct view is_kept = graph_binary(graph, OP_LESS_EQUAL, graph_scalar(graph, DTYPE_I32, 0), positions);
    return as_scalar(graph, graph_reduce(graph, REDUCE_SUM, graph_cast(graph, is_kept, DTYPE_I32), ~0U));
}
