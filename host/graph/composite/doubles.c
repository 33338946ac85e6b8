/* Products of doubles. No task has them, so each is a loop that adds one term to all of its sums on every trip. */

#include "host/graph/composite/composite.h"

static struct loop open_sums(struct graph *graph, const struct size *terms, const struct shape *shape)
{
    struct view zeros = graph_broadcast(graph, graph_scalar(graph, DTYPE_F64, 0), shape);
    return graph_open_loop(graph, terms, &zeros, NULL, 1, false);
}

/* The factors are this trip's, and broadcast. */
static struct view close_sums(struct graph *graph, struct loop *loop, struct view a, struct view b)
{
    struct view sums = graph_binary(graph, OP_ADD, loop->values[0], graph_binary(graph, OP_MULTIPLY, a, b));
    graph_close_loop(graph, loop, &sums);
    return loop->values[0];
}

/* The axis stays, with a size of 1. */
static struct view slice_at(struct graph *graph, struct view x, int axis, const struct size *position)
{
    return graph_slice(graph, x, axis, position, size_constant(graph->sizes, 1), 1);
}

struct view graph_matmul_doubles(struct graph *graph, struct view a, struct view b)
{
    int a_depth = a.shape.rank - 1, b_depth = b.shape.rank - 2;
    struct shape column = a.shape, row = b.shape;
    shape_fix_axis(&column, a_depth, 1);
    shape_fix_axis(&row, b_depth, 1);
    struct shape result = graph_common_shape(graph, &column, &row);

    struct loop loop = open_sums(graph, graph_extent(graph, &a.shape, a_depth), &result);
    a = slice_at(graph, a, a_depth, loop.counter);
    b = slice_at(graph, b, b_depth, loop.counter);
    return close_sums(graph, &loop, a, b);
}

/* From [batch][channels][height][width] to [batch][groups][channels of a group][height][width]. */
static struct shape in_groups(const struct shape *image, int64_t groups)
{
    struct shape shape = {3, {image->sizes[0], groups, image->sizes[1] / groups}, {image->varying[0]}};
    shape_append(&shape, image, 2, image->rank);
    return shape;
}

struct view graph_conv_doubles(struct graph *graph, struct view x, struct view w, const struct conv2d *conv,
                               const struct shape *result)
{
    enum { CHANNELS = 2, HEIGHT, WIDTH };
    struct sizes *sizes = graph->sizes;
    const int64_t before[MAX_RANK] = {0, 0, conv->vertical.pad_before, conv->horizontal.pad_before};
    const int64_t after[MAX_RANK] = {0, 0, conv->vertical.pad_after, conv->horizontal.pad_after};
    x = graph_pad(graph, x, before, after, PAD_CONSTANT, graph_scalar(graph, DTYPE_F64, 0));
    x = graph_relabel(graph, x, in_groups(&x.shape, conv->groups));

    int64_t terms = shape_product(&w.shape, 1, w.shape.rank);
    w = graph_reshape(graph, w, (struct shape){4, {conv->groups, conv->filters / conv->groups, terms, 1}});

    /* The trip's number is taken apart into a tap's column, its row and its channel. */
    struct shape grouped = in_groups(result, conv->groups);
    struct loop loop = open_sums(graph, size_constant(sizes, terms), &grouped);
    const struct size *rows = size_divide(sizes, loop.counter, conv->horizontal.size);
    const struct size *channel = size_divide(sizes, rows, conv->vertical.size);
    const struct size *column = size_step(sizes, loop.counter, rows, -conv->horizontal.size);
    const struct size *row = size_step(sizes, rows, channel, -conv->vertical.size);

    x = slice_at(graph, x, CHANNELS, channel);
    x = graph_slice(graph, x, HEIGHT, size_scale(sizes, row, conv->vertical.dilation),
                    graph_extent(graph, &grouped, HEIGHT), conv->vertical.stride);
    x = graph_slice(graph, x, WIDTH, size_scale(sizes, column, conv->horizontal.dilation),
                    graph_extent(graph, &grouped, WIDTH), conv->horizontal.stride);
    return graph_relabel(graph, close_sums(graph, &loop, x, slice_at(graph, w, CHANNELS, loop.counter)), *result);
}
