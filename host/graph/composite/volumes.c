/* Layers over three axes, made of those over two. */

#include "host/graph/composite/composite.h"

enum { DEPTH = 2 };

static const int depth_second[] = {0, 2, 1, 3, 4};

/* From [batch][depth][channels][height][width] to images, and back. */
static struct view as_planes(struct graph *graph, struct view x)
{
    struct shape shape = {.rank = 1};
    graph_merge_extents(graph, &shape, 0, &x.shape, 0, 2);
    shape_append(&shape, &x.shape, 2, x.shape.rank);
    return graph_reshape(graph, x, shape);
}

static struct view as_volumes(struct graph *graph, struct view planes, const struct shape *like)
{
    struct shape shape = {0};
    shape_append(&shape, like, 0, 2);
    shape_append(&shape, &planes.shape, 1, planes.shape.rank);
    return view_permute(graph_reshape(graph, planes, shape), depth_second);
}

static void require_fixed_volume(struct graph *graph, const struct view *x)
{
    for (int axis = 1; axis < x->shape.rank; axis++)
        graph_require_fixed(graph, &x->shape, axis);
}

/* As [batch][depth][channel and tap][height][width]. */
static struct view taps_as_channels(struct graph *graph, struct view x, struct window deep)
{
    int64_t before[MAX_RANK] = {[DEPTH] = deep.pad_before}, after[MAX_RANK] = {[DEPTH] = deep.pad_after};
    deep.input = x.shape.sizes[DEPTH];
    x = graph_pad(graph, x, before, after, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
    GRAPH_REQUIRE(graph, deep.size > 0 && window_reach(&deep) <= x.shape.sizes[DEPTH],
                  "its window does not fit the depth");

    struct view taps = graph_unsqueeze(graph, view_slice(x, DEPTH, 0, window_outputs(&deep), deep.stride), DEPTH);
    taps.shape.sizes[DEPTH] = deep.size;
    taps.strides[DEPTH] = deep.dilation * x.strides[DEPTH];
    taps = graph_contiguous(graph, view_permute(taps, (const int[]){0, 3, 4, 5, 1, 2}));
    struct shape shape = taps.shape;
    shape.rank--;
    shape.sizes[4] *= shape.sizes[5];
    return view_permute(graph_reshape(graph, taps, shape), (const int[]){0, 1, 4, 2, 3});
}

struct view graph_conv_3d(struct graph *graph, struct view x, struct view w, int64_t groups,
                          const struct window windows[3])
{
    struct window deep = windows[0];
    const int64_t *sizes = w.shape.sizes;
    require_fixed_volume(graph, &x);
    require_fixed_volume(graph, &w);
    deep.size = sizes[DEPTH];
    x = taps_as_channels(graph, x, deep);
    w = graph_reshape(graph, w, (struct shape){4, {sizes[0], sizes[1] * sizes[2], sizes[3], sizes[4]}});
    return as_volumes(graph, graph_conv(graph, as_planes(graph, x), w, groups, windows + 1), &x.shape);
}

/* Along the depth, it is an ordinary convolution with the taps reversed, of planes with zeros between them. */
struct view graph_conv_transposed_3d(struct graph *graph, struct view x, struct view w, struct view bias,
                                     int64_t groups, const struct window windows[3])
{
    struct window deep = windows[0];
    const int64_t *sizes = w.shape.sizes, between[MAX_RANK] = {[DEPTH + 1] = deep.stride - 1};
    struct shape spread = x.shape;
    require_fixed_volume(graph, &x);
    require_fixed_volume(graph, &w);
    spread.sizes[DEPTH] *= deep.stride;
    x = graph_pad(graph, graph_unsqueeze(graph, x, DEPTH + 1), (const int64_t[MAX_RANK]){0}, between, PAD_CONSTANT,
                  graph_scalar(graph, DTYPE_F32, 0));

    deep.size = sizes[DEPTH];
    deep.pad_before = window_reach(&deep) - 1 - deep.pad_before;
    deep.pad_after = window_reach(&deep) - deep.stride - deep.pad_after;
    deep.stride = 1;
    x = taps_as_channels(graph, graph_reshape(graph, x, spread), deep);
    struct shape flat = {4, {sizes[0] * sizes[2], sizes[1], sizes[3], sizes[4]}};
    w = graph_reshape(graph, view_permute(graph_reverse(graph, w, DEPTH), depth_second), flat);
    return as_volumes(graph, graph_conv_transposed(graph, as_planes(graph, x), w, bias, groups, windows + 1), &x.shape);
}

struct view graph_pool_3d(struct graph *graph, struct view x, const struct pooling *depth, const struct pooling *plane)
{
    require_fixed_volume(graph, &x);
    x = view_permute(x, depth_second);
    x = as_volumes(graph, graph_pool(graph, as_planes(graph, x), plane), &x.shape);

    struct shape shape = x.shape, flat = x.shape;
    struct pooling along = *depth;
    flat.rank--;
    flat.sizes[3] *= flat.sizes[4];
    along.windows[1] = (struct window){.size = 1, .stride = 1, .dilation = 1};
    along.counted_before[1] = along.counted_after[1] = 0;
    x = graph_pool(graph, graph_reshape(graph, x, flat), &along);
    shape.sizes[DEPTH] = x.shape.sizes[DEPTH];
    return graph_reshape(graph, x, shape);
}
