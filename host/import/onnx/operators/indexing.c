/* Operators that find or use positions. */

#include "host/import/onnx/onnx.h"

#include "host/import/operators/indexing.h"

static int axis_attribute(struct operation *op, int64_t otherwise)
{
    return axis_of(op, attribute_integer(op, "axis", otherwise), input_of(op, 0).shape.rank);
}

static struct view gather_elements(struct operation *op)
{
    return graph_gather_elements(op->graph, input_of(op, 0), input_of(op, 1), axis_attribute(op, 0),
                                 INDICES_FROM_EITHER_END);
}

static struct view gather_nd(struct operation *op)
{
    int64_t batch = attribute_integer(op, "batch_dims", 0);
    return graph_gather_nd(op->graph, input_of(op, 0), input_of(op, 1), (int)MAX(MIN(batch, MAX_RANK), -1),
                           INDICES_FROM_EITHER_END);
}

static enum op combination_of(struct operation *op)
{
    static const enum op ops[] = {OP_SELECT, OP_ADD, OP_MULTIPLY, OP_MAX, OP_MIN};
    return ops[ATTRIBUTE_CHOICE(op, "reduction", "none", "add", "mul", "max", "min")];
}

static struct view scatter_elements(struct operation *op)
{
    return graph_scatter_elements(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2), axis_attribute(op, 0),
                                  combination_of(op), INDICES_FROM_EITHER_END);
}

static struct view scatter_nd(struct operation *op)
{
    return graph_scatter_nd(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2), combination_of(op),
                            INDICES_FROM_EITHER_END);
}

/* Writes each sequence's new part into a cache, from a position of its own. */
static struct view scatter_into_cache(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view cache = input_of(op, 0), update = input_of(op, 1);
    int axis = axis_attribute(op, -2);
    REQUIRE(op, axis > 0 && update.shape.rank == cache.shape.rank,
            "its cache and its update need a batch axis, and the same number of dimensions");

    struct view places = graph_positions(graph, DTYPE_I64, &update.shape, axis);
    if (has_input(op, 2)) {
        struct view starts = op->inputs[2];
        while (starts.shape.rank < cache.shape.rank)
            starts = graph_unsqueeze(graph, starts, starts.shape.rank);
        places = graph_binary(graph, OP_ADD, places, starts);
    }
    bool is_circular = ATTRIBUTE_CHOICE(op, "mode", "linear", "circular");
    if (is_circular)
        places = graph_binary(graph, OP_REMAINDER, places,
                              graph_size_scalar(graph, graph_extent(graph, &cache.shape, axis), DTYPE_I64));
    return graph_scatter_elements(graph, cache, graph_broadcast(graph, places, &update.shape), update, axis, OP_SELECT,
                                  is_circular ? INDICES_FROM_EITHER_END : INDICES_FROM_START);
}

static struct view triangle(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), diagonals = diagonal_numbers(graph, &x.shape);
    struct view edge = has_input(op, 1) ? as_scalar(graph, op->inputs[1]) : graph_scalar(graph, DTYPE_I64, 0);
    bool upper = attribute_integer(op, "upper", 1);
    return keep_where(graph, graph_binary(graph, OP_LESS_EQUAL, upper ? edge : diagonals, upper ? diagonals : edge), x);
}

static struct view eye_like(struct operation *op)
{
    struct view x = input_of(op, 0);
    int64_t type = attribute_integer(op, "dtype", 0);
    struct view is_one =
        graph_with(op->graph, OP_EQUAL, diagonal_numbers(op->graph, &x.shape), (double)attribute_integer(op, "k", 0));
    enum dtype dtype = type ? onnx_dtype(op->graph, type) : view_dtype(&x);
    return graph_cast(op->graph, is_one, dtype == DTYPE_F16 ? DTYPE_F32 : dtype);
}

static struct view one_hot(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view indices = graph_cast(graph, input_of(op, 0), DTYPE_I64), values = input_of(op, 2);
    const struct size *depth = input_size(op, 1);
    REQUIRE(op, values.shape.rank == 1 && values.shape.sizes[0] == 2, "it needs two values");
    graph_require_fixed(graph, &values.shape, 0);
    indices = graph_select(graph, graph_with(graph, OP_LESS, indices, 0),
                           graph_binary(graph, OP_ADD, indices, graph_size_scalar(graph, depth, DTYPE_I64)), indices);
    struct view is_hot =
        graph_one_hot(graph, indices, depth, axis_of(op, attribute_integer(op, "axis", -1), indices.shape.rank + 1));
    return graph_select(graph, is_hot, view_slice(values, 0, 1, 1, 1), view_slice(values, 0, 0, 1, 1));
}

/* Before opset 13, all the axes from `axis` on count as one. */
static struct view hardmax(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    struct shape given = x.shape, rows = x.shape;
    int axis = axis_attribute(op, op->opset < 13 ? 1 : -1);
    if (op->opset < 13) {
        rows.rank = axis + 1;
        graph_merge_extents(graph, &rows, axis, &given, axis, given.rank);
    }
    struct view best = graph_reduce(graph, REDUCE_ARGMAX, graph_reshape(graph, x, rows), 1U << axis);
    struct view is_best = graph_binary(graph, OP_EQUAL, best, graph_positions(graph, DTYPE_I64, &rows, axis));
    return graph_reshape(graph, graph_cast(graph, is_best, view_dtype(&x)), given);
}

static struct view top_k(struct operation *op)
{
    dismiss_attributes(op, "sorted"); /* without it any order will do */
    struct view count =
        op->opset < 10 ? graph_scalar(op->graph, DTYPE_I64, (double)attribute_integer(op, "k", -1)) : input_of(op, 1);
    struct view values =
        take_extremes(op, count, attribute_integer(op, "axis", -1), attribute_integer(op, "largest", 1));
    op->outputs[1] = graph_cast(op->graph, op->outputs[1], DTYPE_I64);
    return values;
}

static struct view non_zero(struct operation *op)
{
    return view_permute(graph_nonzero(op->graph, input_of(op, 0)), (const int[]){1, 0});
}

static struct view compress(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), condition = input_of(op, 1);
    REQUIRE(op, condition.shape.rank == 1 && view_dtype(&condition) == DTYPE_BOOL,
            "its condition must be a vector of bool");
    int axis = find_attribute(op, "axis") ? axis_attribute(op, 0) : -1;
    if (axis < 0) {
        struct shape flat = {.rank = 1};
        graph_merge_extents(graph, &flat, axis = 0, &x.shape, 0, x.shape.rank);
        x = graph_reshape(graph, x, flat);
    }
    graph_require_at_most(graph, graph_extent(graph, &condition.shape, 0), graph_extent(graph, &x.shape, axis),
                          "its condition is longer than its axis");
    return graph_gather(graph, x, graph_true_positions(graph, condition), axis);
}

static struct view reverse_sequence(struct operation *op)
{
    struct view x = input_of(op, 0);
    int batch = axis_of(op, attribute_integer(op, "batch_axis", 1), x.shape.rank);
    return graph_reverse_sequences(op->graph, x, input_of(op, 1), batch,
                                   axis_of(op, attribute_integer(op, "time_axis", 0), x.shape.rank));
}

const struct known_operator onnx_indexing[] = {
    {"Compress", compress, 0, "axis"},
    {"CumProd", import_cumulative, REDUCE_PRODUCT, "exclusive reverse"},
    {"CumSum", import_cumulative, REDUCE_SUM, "exclusive reverse"},
    {"EyeLike", eye_like, 0, "dtype k"},
    {"GatherElements", gather_elements, 0, "axis"},
    {"GatherND", gather_nd, 0, "batch_dims"},
    {"Hardmax", hardmax, 0, "axis"},
    {"NonZero", non_zero, 0, ""},
    {"OneHot", one_hot, 0, "axis"},
    {"ReverseSequence", reverse_sequence, 0, "batch_axis time_axis"},
    {"Scatter", scatter_elements, 0, "axis"},
    {"ScatterElements", scatter_elements, 0, "axis reduction"},
    {"ScatterND", scatter_nd, 0, "reduction"},
    {"TensorScatter", scatter_into_cache, 0, "axis mode"},
    {"TopK", top_k, 0, "axis k largest sorted"},
    {"Trilu", triangle, 0, "upper"},
    {0},
};
