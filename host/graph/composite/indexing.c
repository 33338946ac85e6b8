#include "host/graph/composite/composite.h"

struct view graph_take(struct graph *graph, struct view data, struct view indices, int axis, enum index_rule rule)
{
    graph_require_indices(graph, indices, &data.shape, axis, rule);
    return graph_gather(graph, data, indices, axis);
}

/* One of a model's indices, as an i32 that counts from the start of its axis. */
static struct view coordinate_of(struct graph *graph, struct view index, const struct shape *shape, int axis,
                                 enum index_rule rule)
{
    graph_require_indices(graph, index, shape, axis, rule);
    index = graph_cast(graph, index, DTYPE_I32);
    if (rule != INDICES_FROM_EITHER_END)
        return index;
    struct view length = graph_length(graph, DTYPE_I32, shape, axis);
    struct view from_end = graph_binary(graph, OP_ADD, index, length);
    return graph_select(graph, graph_with(graph, OP_LESS, index, 0), from_end, index);
}

/* An address is a position along axes that have been merged. It has no tensor before its first coordinate. */
static struct view add_coordinate(struct graph *graph, struct view address, const struct shape *shape, int axis,
                                  struct view coordinate)
{
    if (!address.tensor)
        return coordinate;
    struct view start = graph_binary(graph, OP_MULTIPLY, address, graph_length(graph, DTYPE_I32, shape, axis));
    return graph_binary(graph, OP_ADD, start, coordinate);
}

/* The addresses are along the first `axes` of the data. */
static struct view scatter_at(struct graph *graph, struct view data, int axes, struct view addresses,
                              struct view updates, enum op op)
{
    if (!shape_varies(&data.shape)) /* merging might copy it once more */
        return graph_scatter(graph, data, addresses, updates, op);
    struct view rows = graph_scatter(graph, graph_merge_axes(graph, data, 0, axes), addresses, updates, op);
    return graph_reshape(graph, rows, data.shape);
}

static struct view element_addresses(struct graph *graph, const struct shape *data, struct view indices, int axis,
                                     enum index_rule rule)
{
    GRAPH_REQUIRE(graph, indices.shape.rank == data->rank, "its indices are %s, but its data is %s",
                  shape_label(&indices.shape).text, shape_label(data).text);
    GRAPH_REQUIRE(graph, axis < data->rank, "its data has no axis to pick along");
    struct view address = {0};
    for (int i = 0; i < data->rank; i++) {
        if (i != axis)
            graph_require_at_most(graph, graph_extent(graph, &indices.shape, i), graph_extent(graph, data, i),
                                  "its indices are longer than its data along another axis");
        struct view coordinate = i == axis ? coordinate_of(graph, indices, data, i, rule)
                                           : graph_positions(graph, DTYPE_I32, &indices.shape, i);
        address = add_coordinate(graph, address, data, i, coordinate);
    }
    return address;
}

struct view graph_gather_elements(struct graph *graph, struct view data, struct view indices, int axis,
                                  enum index_rule rule)
{
    struct view addresses = element_addresses(graph, &data.shape, indices, axis, rule);
    return graph_gather(graph, graph_merge_axes(graph, data, 0, data.shape.rank), addresses, 0);
}

struct view graph_scatter_elements(struct graph *graph, struct view data, struct view indices, struct view updates,
                                   int axis, enum op op, enum index_rule rule)
{
    struct view addresses = element_addresses(graph, &data.shape, indices, axis, rule);
    updates = graph_broadcast(graph, updates, &indices.shape);
    return scatter_at(graph, data, data.shape.rank, graph_broadcast(graph, addresses, &updates.shape), updates, op);
}

static struct view row_addresses(struct graph *graph, const struct shape *data, struct view indices, int batch,
                                 enum index_rule rule, int *axes)
{
    int last = indices.shape.rank - 1;
    GRAPH_REQUIRE(graph,
                  batch >= 0 && batch <= last && indices.shape.sizes[last] >= 1 &&
                      indices.shape.sizes[last] <= data->rank - batch,
                  "its indices are %s, which does not fit its data of %s", shape_label(&indices.shape).text,
                  shape_label(data).text);
    graph_require_fixed(graph, &indices.shape, last);
    *axes = batch + (int)indices.shape.sizes[last];

    struct view address = {0};
    for (int axis = 0; axis < *axes; axis++) {
        struct view index = view_slice(indices, last, MAX(axis - batch, 0), 1, 1);
        index.shape.rank = last;
        if (axis < batch)
            graph_require_equal(graph, graph_extent(graph, &index.shape, axis), graph_extent(graph, data, axis));
        struct view coordinate = axis < batch ? graph_positions(graph, DTYPE_I32, &index.shape, axis)
                                              : coordinate_of(graph, index, data, axis, rule);
        address = add_coordinate(graph, address, data, axis, coordinate);
    }
    return address;
}

struct view graph_gather_nd(struct graph *graph, struct view data, struct view indices, int batch, enum index_rule rule)
{
    int axes;
    struct view rows = row_addresses(graph, &data.shape, indices, batch, rule, &axes);
    return graph_gather(graph, graph_merge_axes(graph, data, 0, axes), rows, 0);
}

struct view graph_scatter_nd(struct graph *graph, struct view data, struct view indices, struct view updates,
                             enum op op, enum index_rule rule)
{
    int axes;
    struct view rows = row_addresses(graph, &data.shape, indices, 0, rule, &axes);
    struct shape shape = rows.shape;
    GRAPH_REQUIRE_SUPPORTED(graph, shape.rank + data.shape.rank - axes <= MAX_RANK,
                            "a tensor may have at most %d dimensions", MAX_RANK);
    shape_append(&shape, &data.shape, axes, data.shape.rank);

    updates = graph_broadcast(graph, updates, &shape);
    GRAPH_REQUIRE(graph, shape_equal(&updates.shape, &shape), "its updates have room for %s, and not for %s",
                  shape_label(&updates.shape).text, shape_label(&shape).text);
    return scatter_at(graph, data, axes, rows, updates, op);
}

struct view graph_true_positions(struct graph *graph, struct view truths)
{
    int64_t length = truths.shape.sizes[0];
    if (!length)
        return graph_constant(graph, DTYPE_I32, &truths.shape, NULL);
    struct task task = {&selection_kind, .along = {.outer = 1, .length = length, .inner = 1}};
    const struct size *numbers[AXIS_NUMBERS] = {[AXIS_LENGTH] = truths.shape.varying[0]};
    struct shape result = {1, {1 + length}};
    return graph_counted_rows(graph, graph_routine(graph, task, numbers, &truths, 1, DTYPE_I32, &result));
}

struct view graph_nonzero(struct graph *graph, struct view x)
{
    int rank = x.shape.rank;
    struct view truths = graph_merge_axes(graph, graph_cast(graph, x, DTYPE_BOOL), 0, rank);
    struct view positions = graph_unsqueeze(graph, graph_true_positions(graph, truths), 0), coordinates[MAX_RANK];
    if (!rank || !positions.shape.sizes[1]) {
        shape_fix_axis(&positions.shape, 0, rank);
        return view_permute(graph_cast(graph, positions, DTYPE_I64), (const int[]){1, 0});
    }

    for (int axis = rank - 1; axis >= 0; axis--) {
        struct view length = graph_length(graph, DTYPE_I32, &x.shape, axis);
        struct view own = axis ? graph_binary(graph, OP_REMAINDER, positions, length) : positions;
        coordinates[axis] = graph_cast(graph, own, DTYPE_I64);
        positions = graph_binary(graph, OP_DIVIDE, positions, length);
    }
    return view_permute(graph_concat(graph, coordinates, rank, 0), (const int[]){1, 0});
}

struct view graph_cumulate(struct graph *graph, enum reduction how, struct view x, int axis, bool exclusive,
                           bool backward)
{
    if (backward)
        return graph_reverse(graph, graph_cumulate(graph, how, graph_reverse(graph, x, axis), axis, exclusive, false),
                             axis);

    struct view y = graph_running(graph, how, x, axis);
    if (!exclusive || !y.shape.sizes[axis])
        return y;
    const struct size *amounts[] = {size_constant(graph->sizes, 1), size_constant(graph->sizes, 0)};
    y = graph_pad_axis(graph, y, axis, amounts, PAD_CONSTANT,
                       graph_scalar(graph, view_dtype(&y), how == REDUCE_PRODUCT));
    return graph_slice(graph, y, axis, amounts[1], graph_extent(graph, &x.shape, axis), 1);
}

struct view graph_one_hot(struct graph *graph, struct view indices, const struct size *depth, int axis)
{
    const char *reason = arena_printf(graph->arena, "its depth is %s", size_text(graph->arena, depth));
    GRAPH_REQUIRE(graph, depth->most < MAX_ELEMENTS, "%s", reason);
    graph_require_at_most(graph, size_constant(graph->sizes, 0), depth, reason);

    indices = graph_unsqueeze(graph, graph_cast(graph, indices, DTYPE_I64), axis);
    struct shape shape = indices.shape;
    graph_set_extent(graph, &shape, axis, depth, MAX_ELEMENTS);
    return graph_binary(graph, OP_EQUAL, indices, graph_positions(graph, DTYPE_I64, &shape, axis));
}

struct view graph_reverse_sequences(struct graph *graph, struct view x, struct view lengths, int batch_axis,
                                    int time_axis)
{
    GRAPH_REQUIRE(graph, lengths.shape.rank == 1 && batch_axis != time_axis,
                  "it needs a length for each sequence, and two different axes");
    graph_require_lengths(graph, lengths, &x.shape, time_axis);
    struct shape outer = x.shape; /* the axes after these move as whole rows */
    outer.rank = MAX(batch_axis, time_axis) + 1;
    lengths = graph_cast(graph, lengths, DTYPE_I64);
    for (int axis = batch_axis + 1; axis < outer.rank; axis++)
        lengths = graph_unsqueeze(graph, lengths, 1);

    struct view steps = graph_positions(graph, DTYPE_I64, &outer, time_axis);
    struct view mirrored = graph_binary(graph, OP_SUBTRACT, graph_with(graph, OP_SUBTRACT, lengths, 1), steps);
    steps = graph_select(graph, graph_binary(graph, OP_LESS, steps, lengths), mirrored, steps);
    struct view rows =
        element_addresses(graph, &outer, graph_broadcast(graph, steps, &outer), time_axis, INDICES_TRUSTED);
    return graph_gather(graph, graph_merge_axes(graph, x, 0, outer.rank), rows, 0);
}
