#include "host/graph/composite/patches.h"

enum { BATCH_AXIS, CHANNEL_AXIS, FIRST_SPATIAL_AXIS };

static struct view number(struct graph *graph, int64_t value)
{
    return graph_scalar(graph, DTYPE_I32, (double)value);
}

static struct view times(struct graph *graph, struct view x, int64_t factor)
{
    return graph_binary(graph, OP_MULTIPLY, x, number(graph, factor));
}

static struct view clamped(struct graph *graph, struct view x, struct view low, struct view high)
{
    return graph_binary(graph, OP_MIN, graph_binary(graph, OP_MAX, x, low), high);
}

/* [position][tap], for that axis of a shape. */
static struct shape table_shape(const struct shape *shape, int axis, int64_t taps)
{
    struct shape table = {2, {[1] = taps}};
    shape_copy_axis(&table, 0, shape, axis);
    return table;
}

static struct view with_last_axes(struct graph *graph, struct view x, int count)
{
    for (int i = 0; i < count; i++)
        x = graph_unsqueeze(graph, x, x.shape.rank);
    return x;
}

static struct view reduce_away(struct graph *graph, enum reduction how, struct view x, int axis)
{
    return graph_merge_axes(graph, graph_reduce(graph, how, x, 1U << axis), axis - 1, axis + 1);
}

/* [window][tap]: the pixel of each. A tap in the padding repeats the window's nearest tap that is not. */
static struct view pixels_of_taps(struct graph *graph, const struct shape *table, const struct size *length,
                                  const struct size *before, const struct window *window)
{
    struct view zero = number(graph, 0), dilation = number(graph, window->dilation);
    struct view last = graph_size_scalar(graph, size_offset(graph->sizes, length, -1), DTYPE_I32);
    struct view origins = times(graph, graph_positions(graph, DTYPE_I32, table, 0), window->stride);
    origins = graph_binary(graph, OP_SUBTRACT, origins, graph_size_scalar(graph, before, DTYPE_I32));

    struct view skipped = graph_binary(graph, OP_SUBTRACT, number(graph, window->dilation - 1), origins);
    struct view first_tap = graph_binary(graph, OP_DIVIDE, graph_binary(graph, OP_MAX, skipped, zero), dilation);
    struct view last_tap = graph_binary(graph, OP_DIVIDE, graph_binary(graph, OP_SUBTRACT, last, origins), dilation);
    struct view taps = clamped(graph, graph_positions(graph, DTYPE_I32, table, 1), first_tap, last_tap);
    return clamped(graph, graph_binary(graph, OP_ADD, origins, times(graph, taps, window->dilation)), zero, last);
}

/* One axis at a time, from the last: the first greatest of a window is in the first row that has it. */
struct view graph_pool_positions(struct graph *graph, struct view x, const struct shape *pooled,
                                 const struct window windows[], enum same_padding same, bool is_column_major)
{
    const struct shape whole = x.shape;
    struct view zero = number(graph, 0), positions = with_last_axes(graph, zero, whole.rank);
    for (int axis = whole.rank - 1; axis >= FIRST_SPATIAL_AXIS; axis--) {
        const struct window *window = &windows[axis - FIRST_SPATIAL_AXIS];
        const struct size *length = graph_extent(graph, &whole, axis);
        const struct size *before = same == NOT_SAME
                                        ? size_constant(graph->sizes, window->pad_before)
                                        : graph_padding_before(graph, graph_same_padding(graph, length, window), same);
        struct shape table = table_shape(pooled, axis, window->size);
        struct view pixels = pixels_of_taps(graph, &table, length, before, window);

        const struct size *unit = is_column_major ? graph_extents(graph, &whole, FIRST_SPATIAL_AXIS, axis)
                                                  : graph_extents(graph, &whole, axis + 1, whole.rank);
        struct view steps = graph_binary(graph, OP_MULTIPLY, pixels, graph_size_scalar(graph, unit, DTYPE_I32));
        bool differs_along = positions.shape.sizes[axis] > 1;
        positions =
            differs_along ? graph_gather(graph, positions, pixels, axis) : graph_unsqueeze(graph, positions, axis);
        positions = graph_binary(graph, OP_ADD, positions, with_last_axes(graph, steps, whole.rank - 1 - axis));

        struct view values = graph_gather(graph, x, pixels, axis);
        if (window->size > 1) {
            struct view best =
                graph_cast(graph, graph_reduce(graph, REDUCE_ARGMAX, values, 1U << (axis + 1)), DTYPE_I32);
            struct view taps = graph_positions(graph, DTYPE_I32, &values.shape, axis + 1);
            positions = graph_select(graph, graph_binary(graph, OP_EQUAL, taps, best), positions, zero);
        }
        positions = reduce_away(graph, REDUCE_MAX, positions, axis + 1);
        x = reduce_away(graph, REDUCE_MAX, values, axis + 1);
    }

    for (int axis = CHANNEL_AXIS; axis >= BATCH_AXIS; axis--) {
        struct view unit = graph_size_scalar(graph, graph_extents(graph, &whole, axis + 1, whole.rank), DTYPE_I32);
        struct view starts = graph_binary(graph, OP_MULTIPLY, graph_positions(graph, DTYPE_I32, &whole, axis), unit);
        positions = graph_binary(graph, OP_ADD, positions, starts);
    }
    return graph_broadcast(graph, graph_cast(graph, positions, DTYPE_I64), pooled);
}

static const struct size *count_windows(struct graph *graph, const struct size *length, const struct window *window)
{
    struct sizes *sizes = graph->sizes;
    const struct size *slack =
        size_offset(sizes, length, window->pad_before + window->pad_after - window_reach(window));
    graph_require_at_most(graph, size_constant(sizes, 0), slack, "a window spans more than the image and its padding");
    return size_offset(sizes, size_divide(sizes, slack, window->stride), 1);
}

/* The axes `axis` and the next are [patch][tap], and become that axis of the image. Each pixel looks at the patches
 * that reach it, or at each tap if those are fewer. */
static struct view fold_axis(struct graph *graph, struct view x, int axis, const struct shape *image, int image_axis,
                             const struct window *window)
{
    int64_t overlaps = divide_up(window_reach(window), window->stride);
    struct shape table = table_shape(image, image_axis, MIN(overlaps, window->size));
    struct view pixel =
        graph_binary(graph, OP_ADD, graph_positions(graph, DTYPE_I32, &table, 0), number(graph, window->pad_before));
    struct view tap = graph_positions(graph, DTYPE_I32, &table, 1), stride = number(graph, window->stride);
    if (overlaps < window->size) {
        struct view nearest = graph_binary(graph, OP_REMAINDER, pixel, stride);
        struct view distance = graph_binary(graph, OP_ADD, nearest, times(graph, tap, window->stride));
        tap = graph_binary(graph, OP_DIVIDE, distance, number(graph, window->dilation));
        struct view reached = graph_binary(graph, OP_EQUAL, times(graph, tap, window->dilation), distance);
        tap = graph_select(graph, reached, tap, number(graph, window->size));
    }

    struct view origin = graph_binary(graph, OP_SUBTRACT, pixel, times(graph, tap, window->dilation));
    struct view last =
        graph_binary(graph, OP_SUBTRACT, graph_length(graph, DTYPE_I32, &x.shape, axis), number(graph, 1));
    struct view patch = clamped(graph, graph_binary(graph, OP_DIVIDE, origin, stride), number(graph, 0), last);
    struct view counts =
        graph_binary(graph, OP_AND, graph_binary(graph, OP_EQUAL, times(graph, patch, window->stride), origin),
                     graph_binary(graph, OP_LESS, tap, number(graph, window->size)));
    tap = graph_binary(graph, OP_MIN, tap, number(graph, window->size - 1));

    struct view picks = graph_binary(graph, OP_ADD, times(graph, patch, window->size), tap);
    x = graph_merge_axes(graph, x, axis, axis + 2);
    if (dtype_is_float(view_dtype(&x))) {
        picks = graph_broadcast(graph, graph_select(graph, counts, picks, number(graph, -1)), &table);
        return graph_resample(graph, x, picks, graph_broadcast(graph, graph_scalar(graph, DTYPE_F32, 1), &table), axis,
                              true);
    }

    x = graph_gather(graph, x, picks, axis);
    if (!view_is_constant(&counts) || !view_is_all(&counts, true))
        x = graph_select(graph, with_last_axes(graph, counts, x.shape.rank - axis - 2), x,
                         graph_scalar(graph, view_dtype(&x), 0));
    return reduce_away(graph, REDUCE_SUM, x, axis + 1);
}

struct view graph_fold_patches(struct graph *graph, struct view patches, const struct shape *image,
                               const struct window windows[])
{
    int axes = image->rank;
    int64_t taps = 1;
    for (int i = 0; i < axes; i++)
        taps = checked_product(taps, windows[i].size);
    GRAPH_REQUIRE(graph, patches.shape.rank == 3 && taps > 0 && patches.shape.sizes[CHANNEL_AXIS] % taps == 0,
                  "its input is %s, and does not hold patches of %lld taps", shape_label(&patches.shape).text,
                  (long long)taps);
    graph_require_fixed(graph, &patches.shape, CHANNEL_AXIS);

    /* From [batch][channel][tap...][patch...] to [batch][patch][tap][patch][tap]...[channel]. */
    struct shape apart = {2 + 2 * axes, {[CHANNEL_AXIS] = patches.shape.sizes[CHANNEL_AXIS] / taps}};
    int order[MAX_RANK] = {BATCH_AXIS}, channels_first[MAX_RANK] = {BATCH_AXIS, axes + 1};
    shape_copy_axis(&apart, BATCH_AXIS, &patches.shape, BATCH_AXIS);
    for (int i = 0; i < axes; i++) {
        apart.sizes[2 + i] = windows[i].size;
        const struct size *count = count_windows(graph, graph_extent(graph, image, i), &windows[i]);
        graph_set_extent(graph, &apart, 2 + axes + i, count, MAX_ELEMENTS);
        order[1 + 2 * i] = 2 + axes + i;
        order[2 + 2 * i] = 2 + i;
        channels_first[2 + i] = 1 + i;
    }
    order[apart.rank - 1] = CHANNEL_AXIS;
    struct view x = (shape_varies(&patches.shape) ? reshape_varying : graph_reshape)(graph, patches, apart);
    x = graph_contiguous(graph, view_permute(x, order));

    for (int i = 0; i < axes; i++)
        x = fold_axis(graph, x, 1 + i, image, i, &windows[i]);
    return view_permute(x, channels_first);
}

/* From [batch][group, tap and part][height][width] to [batch and group][height][width][tap][part]. */
static struct view by_tap(struct graph *graph, struct view x, const struct shape *result, int64_t groups, int64_t taps,
                          int64_t parts)
{
    struct shape given = *result, apart = {4, {[1] = groups, taps, parts}};
    given.sizes[CHANNEL_AXIS] = checked_product(groups, taps * parts);
    GRAPH_REQUIRE(graph, x.shape.rank == 4 && x.shape.sizes[CHANNEL_AXIS] == given.sizes[CHANNEL_AXIS],
                  "its offsets or mask are %s, and should be %s", shape_label(&x.shape).text, shape_label(&given).text);
    x = graph_broadcast(graph, graph_float(graph, x), &given);
    shape_copy_axis(&apart, BATCH_AXIS, &x.shape, BATCH_AXIS);
    shape_append(&apart, &x.shape, FIRST_SPATIAL_AXIS, 4);
    x = view_permute(graph_reshape(graph, x, apart), (const int[]){0, 1, 4, 5, 2, 3});
    return graph_merge_axes(graph, x, 0, 2);
}

/* Where each tap reads along one axis, in pixels, as [batch and group][height][width][tap][1]. */
static struct view deformed_places(struct graph *graph, struct view offsets, int direction,
                                   const struct window windows[2])
{
    enum { TAP_AXIS = 3, PART_AXIS };
    const struct window *window = &windows[direction];
    struct view taps = graph_positions(graph, DTYPE_I32, &offsets.shape, TAP_AXIS);
    taps = graph_binary(graph, direction ? OP_REMAINDER : OP_DIVIDE, taps, number(graph, windows[1].size));
    struct view origins =
        times(graph, graph_positions(graph, DTYPE_I32, &offsets.shape, 1 + direction), window->stride);
    origins = graph_binary(graph, OP_SUBTRACT, origins, number(graph, window->pad_before));

    struct view usual = graph_binary(graph, OP_ADD, origins, times(graph, taps, window->dilation));
    return graph_binary(graph, OP_ADD, graph_cast(graph, usual, view_dtype(&offsets)),
                        view_slice(offsets, PART_AXIS, direction, 1, 1));
}

/* The samples of each window lie side by side in a wider image, over which an ordinary convolution strides. */
struct view graph_conv_deformed(struct graph *graph, struct view x, struct view w, int64_t groups,
                                const struct window windows[2], const struct deformation *how)
{
    GRAPH_REQUIRE_SUPPORTED(graph, !shape_varies(&w.shape), "its weights must have fixed sizes");
    graph_require_fixed(graph, &x.shape, CHANNEL_AXIS);
    int64_t channels = x.shape.sizes[CHANNEL_AXIS], taps = w.shape.sizes[2] * w.shape.sizes[3];
    GRAPH_REQUIRE(graph, how->groups > 0 && channels % how->groups == 0 && channels && taps,
                  "its %lld channels do not split into %lld groups of offsets", (long long)channels,
                  (long long)how->groups);
    struct shape result = x.shape;
    for (int i = 0; i < 2; i++)
        graph_set_extent(graph, &result, 2 + i, count_windows(graph, graph_extent(graph, &x.shape, 2 + i), &windows[i]),
                         MAX_ELEMENTS);

    struct view offsets = by_tap(graph, how->offsets, &result, how->groups, taps, 2);
    struct view places[] = {deformed_places(graph, offsets, 1, windows), deformed_places(graph, offsets, 0, windows)};
    struct view grid = graph_merge_axes(graph, graph_concat(graph, places, 2, 4), 2, 4);

    struct shape grouped = {3, {[1] = how->groups, channels / how->groups}};
    shape_copy_axis(&grouped, BATCH_AXIS, &x.shape, BATCH_AXIS);
    shape_append(&grouped, &x.shape, FIRST_SPATIAL_AXIS, 4);
    struct view images = graph_merge_axes(graph, graph_reshape(graph, x, grouped), 0, 2);
    struct view samples = graph_grid_sample(graph, images, grid, &(struct grid_sampling){.in_pixels = true});
    if (how->mask.tensor) {
        struct view mask = graph_merge_axes(graph, by_tap(graph, how->mask, &result, how->groups, taps, 1), 2, 5);
        samples = graph_binary(graph, OP_MULTIPLY, samples, graph_unsqueeze(graph, mask, CHANNEL_AXIS));
    }

    grouped.rank = 3;
    shape_append(&grouped, &samples.shape, FIRST_SPATIAL_AXIS, 4);
    samples = graph_merge_axes(graph, graph_reshape(graph, samples, grouped), 1, 3);
    w = graph_reshape(graph, w, (struct shape){4, {w.shape.sizes[0], w.shape.sizes[1], 1, taps}});
    const struct window plain[] = {{.stride = 1, .dilation = 1}, {.stride = taps, .dilation = 1}};
    return graph_conv(graph, samples, w, groups, plain);
}
