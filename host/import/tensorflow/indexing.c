/* Operators that find or use positions. */

#include "host/import/tensorflow/operators.h"

#include "host/graph/flow/control.h"
#include "host/import/operators/indexing.h"

static struct view gather_nd(struct operation *op)
{
    ATTRIBUTE_CHOICE(op, "bad_indices_policy", "DEFAULT", "ERROR");
    return graph_gather_nd(op->graph, input_of(op, 0), input_of(op, 1), 0, INDICES_FROM_START);
}

/* The variant is the enum op that takes an update in. */
static struct view scatter_into(struct operation *op)
{
    ATTRIBUTE_CHOICE(op, "bad_indices_policy", "DEFAULT", "ERROR");
    return graph_scatter_nd(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2), (enum op)op->variant,
                            INDICES_FROM_START);
}

static struct view scatter_into_zeros(struct operation *op)
{
    struct view updates = input_of(op, 1);
    struct shape shape = shape_of_sizes(op, input_sizes(op, 2));
    ATTRIBUTE_CHOICE(op, "bad_indices_policy", "DEFAULT", "ERROR");
    struct view zeros = graph_broadcast(op->graph, graph_scalar(op->graph, view_dtype(&updates), 0), &shape);
    return graph_scatter_nd(op->graph, zeros, input_of(op, 0), updates,
                            view_dtype(&updates) == DTYPE_BOOL ? OP_OR : OP_ADD, INDICES_FROM_START);
}

/* Where sizes vary, so do the steps between an update's elements. */
static struct view scatter_slice(struct graph *graph, struct view x, struct view update, struct view starts)
{
    struct view places = graph_scalar(graph, DTYPE_I32, 0);
    for (int axis = 0; axis < x.shape.rank; axis++) {
        const struct size *own = graph_extent(graph, &update.shape, axis), *all = graph_extent(graph, &x.shape, axis);
        graph_require_at_most(graph, own, all, "its update is larger than its input");
        const struct size *start = graph_size_at(graph, &starts, axis, 0, x.shape.sizes[axis]);
        start = size_lesser(graph->sizes, start, size_step(graph->sizes, all, own, -1));

        struct view along = graph_binary(graph, OP_ADD, graph_positions(graph, DTYPE_I32, &update.shape, axis),
                                         graph_size_scalar(graph, start, DTYPE_I32));
        places = graph_binary(graph, OP_MULTIPLY, places, graph_size_scalar(graph, all, DTYPE_I32));
        places = graph_binary(graph, OP_ADD, places, along);
    }
    struct view flat = graph_scatter(graph, graph_merge_axes(graph, x, 0, x.shape.rank), places, update, OP_SELECT);
    return graph_reshape(graph, flat, x.shape);
}

/* The update is moved back as far as it takes to fit. */
static struct view update_slice(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), update = input_of(op, 1), starts = input_of(op, 2);
    REQUIRE(op,
            update.shape.rank == x.shape.rank && shape_elements(&starts.shape) == x.shape.rank &&
                view_dtype(&x) == view_dtype(&update),
            "its update must be of its input's type and dimensions, with a start along each");
    if (shape_varies(&x.shape) || shape_varies(&update.shape))
        return scatter_slice(graph, x, update, starts);

    struct view cell = graph_cell(graph, view_dtype(&x), &x.shape);
    const struct size *shift = size_constant(graph->sizes, 0);
    for (int axis = 0; axis < x.shape.rank; axis++) {
        int64_t room = x.shape.sizes[axis] - update.shape.sizes[axis];
        REQUIRE(op, room >= 0, "its update of %s is larger than its input", shape_label(&update.shape).text);
        shift = size_step(graph->sizes, shift, graph_size_at(graph, &starts, axis, 0, room), cell.strides[axis]);
    }
    graph_store(graph, cell, NULL, x);
    graph_store(graph, cell, shift, update);
    return cell;
}

/* A negative count keeps every diagonal on its side. */
static struct view band(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), diagonals = diagonal_numbers(graph, &x.shape), inside[2];
    for (int side = 0; side < 2; side++) {
        struct view count = graph_cast(graph, as_scalar(graph, input_of(op, 1 + side)), DTYPE_I64);
        struct view distance = side ? diagonals : graph_unary(graph, OP_NEGATE, diagonals);
        inside[side] = graph_binary(graph, OP_OR, graph_with(graph, OP_LESS, count, 0),
                                    graph_binary(graph, OP_LESS_EQUAL, distance, count));
    }
    return keep_where(graph, graph_binary(graph, OP_AND, inside[0], inside[1]), x);
}

static struct view top_k(struct operation *op)
{
    dismiss_attributes(op, "sorted"); /* without it any order will do */
    struct view values = take_extremes(op, input_of(op, 1), -1, true);
    op->outputs[1] = in_named_type(op, op->outputs[1], "output_type", DTYPE_I32);
    return values;
}

static struct view one_hot(struct operation *op)
{
    struct view indices = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", -1), indices.shape.rank + 1);
    struct view is_hot = graph_one_hot(op->graph, indices, input_size(op, 1), axis);
    return graph_select(op->graph, is_hot, as_scalar(op->graph, input_of(op, 2)),
                        as_scalar(op->graph, input_of(op, 3)));
}

static struct view where(struct operation *op)
{
    return graph_nonzero(op->graph, input_of(op, 0));
}

static struct view reverse_sequence(struct operation *op)
{
    struct view x = input_of(op, 0);
    int batch = axis_of(op, attribute_integer(op, "batch_dim", 0), x.shape.rank);
    return graph_reverse_sequences(op->graph, x, input_of(op, 1), batch,
                                   axis_of(op, attribute_integer(op, "seq_dim", 0), x.shape.rank));
}

const struct known_operator graphdef_indexing[] = {
    {"Cumprod", import_cumulative, REDUCE_PRODUCT, "exclusive reverse"},
    {"Cumsum", import_cumulative, REDUCE_SUM, "exclusive reverse"},
    {"GatherNd", gather_nd, 0, "bad_indices_policy"},
    {"MatrixBandPart", band, 0, ""},
    {"OneHot", one_hot, 0, "axis"},
    {"ReverseSequence", reverse_sequence, 0, "batch_dim seq_dim"},
    {"ScatterNd", scatter_into_zeros, 0, "bad_indices_policy"},
    {"TensorScatterAdd", scatter_into, OP_ADD, "bad_indices_policy"},
    {"TensorScatterMax", scatter_into, OP_MAX, "bad_indices_policy"},
    {"TensorScatterMin", scatter_into, OP_MIN, "bad_indices_policy"},
    {"TensorScatterSub", scatter_into, OP_SUBTRACT, "bad_indices_policy"},
    {"TensorScatterUpdate", scatter_into, OP_SELECT, "bad_indices_policy"},
    {"TopKV2", top_k, 0, "output_type sorted"},
    {"Where", where, 0, ""},
    {0},
};

const struct known_operator tflite_indexing[] = {
    {"CUMSUM", import_cumulative, REDUCE_SUM, "exclusive reverse"},
    {"DYNAMIC_UPDATE_SLICE", update_slice, 0, ""},
    {"GATHER_ND", gather_nd, 0, ""},
    {"ONE_HOT", one_hot, 0, "axis"},
    {"REVERSE_SEQUENCE", reverse_sequence, 0, "batch_dim seq_dim"},
    {"SCATTER_ND", scatter_into_zeros, 0, ""},
    {"TOPK_V2", top_k, 0, "output_type"},
    {"WHERE", where, 0, ""},
    {0},
};
