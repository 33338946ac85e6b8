/* Gathers and scatters. */

#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/task/box.h"

/* Replaces `axis` by picks from it, in that shape. */
static struct view pick(struct graph *graph, struct view inputs[], int input_count, int axis, const struct shape *picks,
                        int64_t taps, bool skips)
{
    int order[MAX_RANK], result_order[MAX_RANK], place = 0;
    view_memory_order(&inputs[0], order);
    while (order[place] != axis)
        place++;
    inputs[0] = view_permute(inputs[0], order);
    inputs[1] = view_dtype(&inputs[1]) == DTYPE_I64 ? inputs[1] : graph_cast(graph, inputs[1], DTYPE_I32);
    for (int i = 0; i < input_count; i++)
        inputs[i] = graph_contiguous(graph, inputs[i]);

    const struct shape *data = &inputs[0].shape;
    struct shape shape = {0};
    for (int i = 0; i < data->rank; i++) {
        for (int j = 0; j < (i == place ? picks->rank : 1); j++) {
            result_order[shape.rank] = order[i] + j + (order[i] > axis ? picks->rank - 1 : 0);
            shape_copy_axis(&shape, shape.rank++, i == place ? picks : data, i == place ? j : i);
        }
    }
    struct node node = {NODE_GATHER, .inputs = inputs, .input_count = input_count,
                        .gather = {graph_split(graph, data, place, place + 1), shape_elements(picks), taps, place,
                                   skips, graph_varying_extents(graph, picks, 0, picks->rank)}};
    return view_unpermute(graph_add_node(graph, &node, view_dtype(&inputs[0]), &shape), result_order);
}

struct view graph_resample(struct graph *graph, struct view data, struct view indices, struct view weights, int axis,
                           bool skips)
{
    data = graph_float(graph, data);
    weights = graph_cast(graph, weights, view_dtype(&data));
    int64_t taps = indices.shape.sizes[1], half = taps / 2;
    struct shape picks = {1, {indices.shape.sizes[0]}, {indices.shape.varying[0]}};
    if (taps <= MAX_GATHER_TAPS)
        return pick(graph, (struct view[]){data, indices, weights}, 3, axis, &picks, taps, skips);

    struct view sums[2];
    for (int i = 0; i < 2; i++) {
        int64_t first = i * half, count = i ? taps - half : half;
        sums[i] = graph_resample(graph, data, view_slice(indices, 1, first, count, 1),
                                 view_slice(weights, 1, first, count, 1), axis, skips);
    }
    return graph_binary(graph, OP_ADD, sums[0], sums[1]);
}

/* Picks levels, and the scales and zero points that go with them. The last axis of each is split into blocks. */
static struct view gather_blocks(struct graph *graph, struct quantized q, struct view indices, int axis)
{
    q.levels = graph_gather(graph, q.levels, indices, axis);
    q.scale = graph_gather(graph, view_without_repeats(q.scale), indices, axis);
    q.zero = view_is_uniform(&q.zero) ? (struct view){.tensor = q.zero.tensor, .offset = q.zero.offset}
                                      : graph_gather(graph, view_without_repeats(q.zero), indices, axis);
    struct shape joined = q.levels.shape;
    joined.rank--;
    joined.sizes[joined.rank - 1] *= joined.sizes[joined.rank];
    return graph_relabel(graph, graph_expand(graph, q), joined);
}

static bool are_constants_below(const struct view *indices, int64_t length, bool may_be_negative)
{
    struct view distinct = view_without_repeats(*indices);
    for (int64_t i = 0; view_is_constant(indices) && i < shape_elements(&distinct.shape); i++) {
        int64_t index = view_element(&distinct, i).integer;
        if (index >= length || index < (may_be_negative ? -length : 0))
            return false;
    }
    return view_is_constant(indices);
}

/* Counts negative ones from the end that is in force, and keeps all of them within the axis. */
static struct view within(struct graph *graph, struct view indices, const struct size *length)
{
    indices = graph_cast(graph, indices, DTYPE_I64);
    struct view end = graph_size_scalar(graph, length, DTYPE_I64);
    indices =
        graph_select(graph, graph_with(graph, OP_LESS, indices, 0), graph_binary(graph, OP_ADD, indices, end), indices);
    return graph_with(graph, OP_MAX, graph_binary(graph, OP_MIN, indices, graph_with(graph, OP_SUBTRACT, end, 1)), 0);
}

struct view graph_gather(struct graph *graph, struct view data, struct view indices, int axis)
{
    struct quantized q;
    bool keeps_axes = indices.shape.rank == 1;
    if (graph_levels_across(graph, data, keeps_axes ? 1U << axis : ~0U, &q))
        return graph_expand_like(graph, &q, graph_gather(graph, q.levels, indices, axis));
    if (axis < data.shape.rank - 1 && data.shape.rank + indices.shape.rank <= MAX_RANK &&
        graph_blocked_levels(graph, data, &q) && view_varies_along(&q.scale, axis) &&
        (view_is_uniform(&q.zero) || view_varies_along(&q.zero, axis)))
        return gather_blocks(graph, q, indices, axis);

    int64_t length = data.shape.sizes[axis], count = shape_elements(&indices.shape);
    GRAPH_REQUIRE(graph, !dtype_is_float(view_dtype(&indices)), "indices must be integers");
    GRAPH_REQUIRE(graph, length || !count, "there is nothing to pick from");
    GRAPH_REQUIRE_SUPPORTED(graph, data.shape.rank + indices.shape.rank - 1 <= MAX_RANK,
                            "a tensor may have at most %d dimensions", MAX_RANK);
    if (view_is_constant(&indices) && !are_constants_below(&indices, length, !data.shape.varying[axis]))
        indices = within(graph, indices, graph_extent(graph, &data.shape, axis));

    if (count != 1 || !view_is_constant(&indices) || shape_varies(&indices.shape))
        return pick(graph, (struct view[]){data, indices}, 2, axis, &indices.shape, 1, false);

    int64_t first = view_element(&indices, 0).integer;
    struct shape shape = {0};
    shape_append(&shape, &data.shape, 0, axis);
    shape_append(&shape, &indices.shape, 0, indices.shape.rank);
    shape_append(&shape, &data.shape, axis + 1, data.shape.rank);
    return graph_relabel(graph, view_slice(data, axis, first < 0 ? first + length : first, 1, 1), shape);
}

struct view graph_scatter(struct graph *graph, struct view data, struct view indices, struct view rows, enum op op)
{
    int64_t count = shape_elements(&indices.shape),
            inner = shape_product(&rows.shape, indices.shape.rank, rows.shape.rank);
    GRAPH_REQUIRE(graph, view_dtype(&data) == view_dtype(&rows), "its data is %s, but its updates are %s",
                  dtype_names[view_dtype(&data)], dtype_names[view_dtype(&rows)]);
    if (!count || !shape_elements(&data.shape))
        return data;
    struct view cell = graph_dense_cell(graph, view_dtype(&data), &data.shape);
    graph_store(graph, cell, NULL, data);

    struct task task = {&scatter_kind, .scatter = {count, inner, cell.tensor->count / inner, op},
                        .conversions = {view_dtype(&data), view_dtype(&data)}};
    const struct size *row = graph_extents(graph, &rows.shape, indices.shape.rank, rows.shape.rank);
    const struct size *sizes[SCATTER_NUMBERS] = {
        graph_extents(graph, &indices.shape, 0, indices.shape.rank), row,
        size_quotient(graph->sizes, graph_extents(graph, &data.shape, 0, data.shape.rank), row)};
    task_set_box(graph->arena, &task, sizes);
    struct view inputs[] = {graph_contiguous(graph, rows), graph_contiguous(graph, indices)};
    graph_write(graph, &cell, (struct node){NODE_SCATTER, .inputs = inputs, .input_count = 2, .task = task});
    return cell;
}
