/* Layers over three axes, made of those over two. */

#include "host/graph/composite/composite.h"

enum { DEPTH = 2 };

static const int depth_second[] = {0, 2, 1, 3, 4};

/* From images whose batch is the first two axes of `like`: a batch and a depth. */
static struct view as_volumes(struct graph *graph, struct view planes, const struct shape *like)
{
    struct shape shape = {0};
    shape_append(&shape, like, 0, 2);
    shape_append(&shape, &planes.shape, 1, planes.shape.rank);
    return view_permute(graph_reshape(graph, planes, shape), depth_second);
}

/* As [batch][depth][channel and tap][height][width]. */
static struct view taps_as_channels(struct graph *graph, struct view x, struct window deep)
{
    int64_t before[MAX_RANK] = {[DEPTH] = deep.pad_before}, after[MAX_RANK] = {[DEPTH] = deep.pad_after};
    x = graph_pad(graph, x, before, after, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
    GRAPH_REQUIRE(graph, deep.size > 0, "its window does not fit the depth");

    struct sizes *sizes = graph->sizes;
    const struct size *zero = size_constant(sizes, 0);
    const struct size *spare = size_offset(sizes, graph_extent(graph, &x.shape, DEPTH), -window_reach(&deep));
    graph_require_at_most(graph, zero, spare, "its window does not fit the depth");
    const struct size *outputs = size_offset(sizes, size_divide(sizes, spare, deep.stride), 1);

    struct view starts = view_slice(x, DEPTH, 0, x.shape.sizes[DEPTH] - window_reach(&deep) + 1, 1);
    struct view taps = graph_unsqueeze(graph, graph_slice(graph, starts, DEPTH, zero, outputs, deep.stride), DEPTH);
    taps.shape.sizes[DEPTH] = deep.size;
    taps.strides[DEPTH] = deep.dilation * x.strides[DEPTH];
    taps = graph_contiguous(graph, view_permute(taps, (const int[]){0, 3, 4, 5, 1, 2}));
    return view_permute(graph_merge_axes(graph, taps, 4, 6), (const int[]){0, 1, 4, 2, 3});
}

struct view graph_conv_3d(struct graph *graph, struct view x, struct view w, int64_t groups,
                          const struct window windows[3])
{
    struct window deep = windows[0];
    const int64_t *sizes = w.shape.sizes;
    GRAPH_REQUIRE_SUPPORTED(graph, !shape_varies(&w.shape), "its weights must have fixed sizes");
    deep.size = sizes[DEPTH];
    x = taps_as_channels(graph, x, deep);
    w = graph_reshape(graph, w, (struct shape){4, {sizes[0], sizes[1] * sizes[2], sizes[3], sizes[4]}});
    return as_volumes(graph, graph_conv(graph, graph_merge_axes(graph, x, 0, 2), w, groups, windows + 1), &x.shape);
}

/* Along the depth, it is an ordinary convolution with the taps reversed, of planes with zeros between them. */
struct view graph_conv_transposed_3d(struct graph *graph, struct view x, struct view w, struct view bias,
                                     int64_t groups, const struct window windows[3])
{
    struct window deep = windows[0];
    const int64_t *sizes = w.shape.sizes, between[MAX_RANK] = {[DEPTH + 1] = deep.stride - 1};
    struct shape spread = x.shape;
    GRAPH_REQUIRE_SUPPORTED(graph, !shape_varies(&w.shape), "its weights must have fixed sizes");
    graph_multiply_axis(graph, &spread, DEPTH, deep.stride);
    x = graph_pad(graph, graph_unsqueeze(graph, x, DEPTH + 1), (const int64_t[MAX_RANK]){0}, between, PAD_CONSTANT,
                  graph_scalar(graph, DTYPE_F32, 0));

    deep.size = sizes[DEPTH];
    deep.pad_before = window_reach(&deep) - 1 - deep.pad_before;
    deep.pad_after = window_reach(&deep) - deep.stride - deep.pad_after;
    deep.stride = 1;
    x = taps_as_channels(graph, graph_reshape(graph, x, spread), deep);
    struct shape flat = {4, {sizes[0] * sizes[2], sizes[1], sizes[3], sizes[4]}};
    w = graph_reshape(graph, view_permute(graph_reverse(graph, w, DEPTH), depth_second), flat);
    return as_volumes(
        graph, graph_conv_transposed(graph, graph_merge_axes(graph, x, 0, 2), w, bias, groups, windows + 1), &x.shape);
}

struct view graph_pool_3d(struct graph *graph, struct view x, const struct pooling *depth, const struct pooling *plane)
{
    if (view_is_contiguous(&x) && !shape_varies(&x.shape)) { /* its planes then stay where they are */
        struct shape volume = x.shape;
        x = graph_pool(graph, graph_merge_axes(graph, x, 1, 3), plane);
        for (int axis = 2; axis < 4; axis++)
            volume.sizes[axis + 1] = x.shape.sizes[axis];
        x = graph_reshape(graph, x, volume);
    } else {
        x = view_permute(x, depth_second);
        x = as_volumes(graph, graph_pool(graph, graph_merge_axes(graph, x, 0, 2), plane), &x.shape);
    }

    struct shape shape = x.shape;
    struct pooling along = *depth;
    along.windows[1] = (struct window){.size = 1, .stride = 1, .dilation = 1};
    along.counted_before[1] = along.counted_after[1] = 0;
    x = graph_pool(graph, graph_merge_axes(graph, x, 3, 5), &along);
    shape_copy_axis(&shape, DEPTH, &x.shape, DEPTH);
    return graph_reshape(graph, x, shape);
}
