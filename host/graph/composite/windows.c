/* Layers whose padding depends on sizes that vary. */

#include "host/graph/composite/composite.h"
#include "host/graph/fold.h"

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

/* The part of an axis that a mean counts, from where the padding before it begins. */
struct counted_part {
    const struct window *window; /* NULL if every tap counts */
    const struct size *start, *end;
};

/* How many of each output's taps lie before the position. */
static struct view taps_before(struct graph *graph, const struct window *window, struct view origins,
                               const struct size *position)
{
    struct view distance = graph_binary(graph, OP_SUBTRACT, graph_size_scalar(graph, position, DTYPE_I32), origins);
    distance = graph_with(graph, OP_ADD, graph_with(graph, OP_MAX, distance, 0), (double)window->dilation - 1);
    struct view taps = graph_with(graph, OP_DIVIDE, distance, (double)window->dilation);
    return graph_with(graph, OP_MIN, taps, (double)window->size);
}

/* From means over all taps to means over those that count. */
static struct view recount(struct graph *graph, struct view means, int axis, const struct counted_part *part)
{
    const struct window *window = part->window;
    struct view outputs = graph_positions(graph, DTYPE_I32, &means.shape, axis);
    struct view origins = graph_with(graph, OP_MULTIPLY, outputs, (double)window->stride);
    struct view counts = graph_binary(graph, OP_SUBTRACT, taps_before(graph, window, origins, part->end),
                                      taps_before(graph, window, origins, part->start));
    counts = graph_cast(graph, graph_with(graph, OP_MAX, counts, 1), view_dtype(&means));

    struct view all = graph_scalar(graph, view_dtype(&means), (double)window->size);
    return graph_binary(graph, OP_MULTIPLY, means, graph_binary(graph, OP_DIVIDE, all, counts));
}

static struct view lowest_scalar(struct graph *graph, enum dtype dtype)
{
    void *data = graph_allocate(graph, dtype, 1);
    dtype_store(dtype, data, 0, reduction_identity(REDUCE_MAX, dtype));
    return graph_constant(graph, dtype, &(struct shape){0}, data);
}

/* Along an axis that varies, the pooling is left to count all taps. */
static struct counted_part pad_for_pool(struct graph *graph, struct view *x, int axis, struct pooling *pooling,
                                        int place, enum same_padding same)
{
    struct sizes *sizes = graph->sizes;
    if (!x->shape.varying[axis])
        return (struct counted_part){0};

    struct window *window = &pooling->windows[place];
    const struct size *length = graph_extent(graph, &x->shape, axis);
    struct view fill = pooling->mean ? graph_scalar(graph, DTYPE_F32, 0) : lowest_scalar(graph, view_dtype(x));
    const struct size *before = pad_same(graph, x, axis, window, same, fill);

    int64_t counted_before = pooling->counted_before[place], counted_after = pooling->counted_after[place];
    int64_t most_after = size_is_constant(before) ? window->pad_after : window_reach(window);
    pooling->counted_before[place] = pooling->counted_after[place] = MAX_ELEMENTS;
    if (!pooling->mean || (counted_before >= before->most && counted_after >= most_after))
        return (struct counted_part){0};
    return (struct counted_part){.window = window,
                                 .start = size_offset(sizes, before, -counted_before),
                                 .end = size_offset(sizes, size_step(sizes, before, length, 1), counted_after)};
}

struct view graph_pool_windows(struct graph *graph, struct view x, struct pooling depth, struct pooling plane,
                               enum same_padding same)
{
    struct quantized q;
    if (!plane.mean && graph_uniform_levels(graph, x, &q) && levels_ascend(&q))
        return graph_expand_like(graph, &q, graph_pool_windows(graph, q.levels, depth, plane, same));

    struct counted_part parts[MAX_RANK] = {0};
    int height = x.shape.rank - 2;
    for (int axis = FIRST_SPATIAL_AXIS; axis < x.shape.rank; axis++)
        parts[axis] = pad_for_pool(graph, &x, axis, axis < height ? &depth : &plane, MAX(axis - height, 0), same);

    x = x.shape.rank == 5 ? graph_pool_3d(graph, x, &depth, &plane) : graph_pool(graph, x, &plane);
    for (int axis = FIRST_SPATIAL_AXIS; axis < x.shape.rank; axis++)
        if (parts[axis].window)
            x = recount(graph, x, axis, &parts[axis]);
    return x;
}
