/* Layers whose padding depends on sizes that vary. */

#include "host/graph/composite/composite.h"

enum { FIRST_SPATIAL_AXIS = 2 };

const struct size *graph_padding_before(struct graph *graph, const struct size *total, enum same_padding same)
{
    total = size_greater(graph->sizes, total, size_constant(graph->sizes, 0));
    const struct size *half = size_divide(graph->sizes, size_offset(graph->sizes, total, same != SAME_UPPER), 2);
    return half->least == half->most ? size_constant(graph->sizes, half->most) : half;
}

const struct size *graph_same_padding(struct graph *graph, const struct size *length, const struct window *window)
{
    struct sizes *sizes = graph->sizes;
    const struct size *steps = size_divide(sizes, size_offset(sizes, length, -1), window->stride);
    const struct size *end = size_offset(sizes, size_scale(sizes, steps, window->stride), window_reach(window));
    return size_step(sizes, end, length, -1);
}

/* Whatever the stride leaves over, all but one of a window's reach gives as many outputs as SAME does. So only the
 * part before the axis varies. If it does, the padding is written out. Returns that part. */
static const struct size *pad_same(struct graph *graph, struct view *x, int axis, struct window *window,
                                   enum same_padding same, struct view fill)
{
    struct sizes *sizes = graph->sizes;
    if (same == NOT_SAME || !x->shape.varying[axis])
        return size_constant(sizes, window->pad_before);

    int64_t all = window_reach(window) - 1;
    const struct size *total = graph_same_padding(graph, graph_extent(graph, &x->shape, axis), window);
    const struct size *before = size_clamp(sizes, graph_padding_before(graph, total, same), 0, all);
    if (size_is_constant(before)) {
        window->pad_before = before->constant;
        window->pad_after = all - before->constant;
    } else {
        const struct size *amounts[] = {before, size_step(sizes, size_constant(sizes, all), before, -1)};
        *x = graph_pad_axis(graph, *x, axis, amounts, PAD_CONSTANT, fill);
        window->pad_before = window->pad_after = 0;
    }
    return before;
}

struct view graph_convolve(struct graph *graph, struct view x, struct view w, int64_t groups,
                           const struct window given[], enum same_padding same)
{
    struct window windows[3];
    for (int axis = FIRST_SPATIAL_AXIS; axis < x.shape.rank; axis++) {
        struct window *window = &windows[axis - FIRST_SPATIAL_AXIS];
        *window = given[axis - FIRST_SPATIAL_AXIS];
        pad_same(graph, &x, axis, window, same, graph_scalar(graph, DTYPE_F32, 0));
    }
    return (x.shape.rank == 5 ? graph_conv_3d : graph_conv)(graph, x, w, groups, windows);
}

struct view graph_convolve_transposed(struct graph *graph, struct view x, struct view w, struct view bias,
                                      int64_t groups, const struct window given[], const struct span spans[])
{
    struct sizes *sizes = graph->sizes;
    struct window windows[3];
    int axes = x.shape.rank - FIRST_SPATIAL_AXIS;
    for (int i = 0; i < axes; i++) {
        const struct size *all = graph_transposed_length(graph, &x.shape, FIRST_SPATIAL_AXIS + i, &given[i]);
        windows[i] = given[i];
        windows[i].pad_before = spans[i].start->least;
        windows[i].pad_after = size_step(sizes, all, size_step(sizes, spans[i].start, spans[i].length, 1), -1)->least;
    }

    struct view y = (axes == 3 ? graph_conv_transposed_3d : graph_conv_transposed)(graph, x, w, bias, groups, windows);
    for (int i = 0; i < axes; i++) {
        graph_require_at_most(graph, size_constant(sizes, 0), spans[i].length,
                              "its padding takes away more than its output has");
        const struct size *start = size_offset(sizes, spans[i].start, -windows[i].pad_before);
        y = graph_slice(graph, y, FIRST_SPATIAL_AXIS + i, start, spans[i].length, 1);
    }
    return y;
}

const struct size *graph_transposed_length(struct graph *graph, const struct shape *x, int axis,
                                           const struct window *window)
{
    const struct size *steps = size_offset(graph->sizes, graph_extent(graph, x, axis), -1);
    return size_offset(graph->sizes, size_scale(graph->sizes, steps, window->stride), window_reach(window));
}

static struct view lowest_scalar(struct graph *graph, enum dtype dtype)
{
    void *data = graph_allocate(graph, dtype, 1);
    dtype_store(dtype, data, 0, reduction_identity(REDUCE_MAX, dtype));
    return graph_constant(graph, dtype, &(struct shape){0}, data);
}

static void pad_for_pool(struct graph *graph, struct view *x, int axis, struct pooling *pooling, int place,
                         enum same_padding same)
{
    const struct size *length = graph_extent(graph, &x->shape, axis);
    struct view fill = pooling->mean ? graph_scalar(graph, DTYPE_F32, 0) : lowest_scalar(graph, view_dtype(x));
    const struct size *before = pad_same(graph, x, axis, &pooling->windows[place], same, fill);
    if (size_is_constant(before))
        return;
    const struct size *all = size_step(graph->sizes, graph_extent(graph, &x->shape, axis), length, -1);
    pooling->written[place][0] = before;
    pooling->written[place][1] = size_step(graph->sizes, all, before, -1);
}

struct view graph_pool_windows(struct graph *graph, struct view x, struct pooling depth, struct pooling plane,
                               enum same_padding same)
{
    struct quantized q;
    if (!plane.mean && graph_levels_across(graph, x, ~(1U << 1), &q) && levels_ascend(&q))
        return graph_expand_like(graph, &q, graph_pool_windows(graph, q.levels, depth, plane, same));

    int height = x.shape.rank - 2;
    for (int axis = FIRST_SPATIAL_AXIS; axis < x.shape.rank; axis++)
        pad_for_pool(graph, &x, axis, axis < height ? &depth : &plane, MAX(axis - height, 0), same);

    return x.shape.rank == 5 ? graph_pool_3d(graph, x, &depth, &plane) : graph_pool(graph, x, &plane);
}
