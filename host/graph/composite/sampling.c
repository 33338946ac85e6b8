/* Reading images at positions that come from data. */

#include <math.h>

#include "host/graph/composite/composite.h"

enum { LEAST_VECTOR_CHANNELS = 8 };

/* The pixels that count toward each sample. The three views broadcast, and taps lie along their first axes. */
struct taps {
    struct view pixels; /* i32: rows of the image as [batch and space][channel] */
    struct view weights;
    struct view counts; /* bool: if not, the pixel counts as 0 */
};

static struct view clamp(struct graph *graph, struct view x, double low, struct view high)
{
    return graph_binary(graph, OP_MIN, graph_with(graph, OP_MAX, x, low), high);
}

static struct view is_between(struct graph *graph, struct view x, double low, struct view high)
{
    return graph_binary(graph, OP_EQUAL, x, clamp(graph, x, low, high));
}

static struct view line_of(struct graph *graph, struct view x, double slope, double offset)
{
    return graph_with(graph, OP_ADD, graph_with(graph, OP_MULTIPLY, x, slope), offset);
}

/* x + first, x + first + 1 and so on along an axis of size 1. That lies outermost, so that vectors run along x. */
static struct view neighbours_of(struct graph *graph, struct view x, int axis, int first, int count)
{
    struct view each[4];
    for (int i = 0; i < count; i++)
        each[i] = graph_with(graph, OP_ADD, x, first + i);
    return graph_concat(graph, each, count, axis);
}

/* `size` is the axis's, as a float. */
static void add_axis(struct graph *graph, struct taps *taps, struct view size, struct view pixel, struct view weight,
                     struct view counts)
{
    pixel = graph_cast(graph, clamp(graph, pixel, 0, graph_with(graph, OP_SUBTRACT, size, 1)), DTYPE_I32);
    struct view start = graph_binary(graph, OP_MULTIPLY, taps->pixels, graph_cast(graph, size, DTYPE_I32));
    taps->pixels = graph_binary(graph, OP_ADD, start, pixel);
    taps->weights = taps->weights.tensor ? graph_binary(graph, OP_MULTIPLY, taps->weights, weight) : weight;
    taps->counts = taps->counts.tensor ? graph_binary(graph, OP_AND, taps->counts, counts) : counts;
}

/* Whether reading that many pixels of planes, a channel at a time, costs less than turning them all. */
static bool reads_little(const struct view *x, int64_t pixels)
{
    return x->shape.sizes[0] == 1 && !shape_varies(&x->shape) && view_is_contiguous(x) &&
           pixels < shape_product(&x->shape, 2, x->shape.rank) / 2;
}

/* As [batch and space][channel]. With `stays`, they may lie anyhow. */
static struct view pixel_rows(struct graph *graph, struct view x, bool stays)
{
    int order[MAX_RANK] = {0}, rank = x.shape.rank;
    for (int axis = 1; axis < rank; axis++)
        order[axis] = axis + 1 < rank ? axis + 1 : 1;
    GRAPH_REQUIRE(graph, shape_elements(&x.shape), "its image is empty");
    x = view_permute(graph_float(graph, x), order);
    return graph_merge_axes(graph, stays ? x : graph_contiguous(graph, x), 0, rank - 1);
}

/* Sums each sample's taps, which lie along the first `axes`. The channels become a new last axis. */
static struct view sum_taps(struct graph *graph, struct view rows, struct taps taps, int axes, bool may_be_outside)
{
    if (may_be_outside) {
        taps.pixels = graph_select(graph, taps.counts, taps.pixels, graph_scalar(graph, DTYPE_I32, -1));
        taps.weights = graph_select(graph, taps.counts, taps.weights, graph_scalar(graph, view_dtype(&rows), 0));
    }

    struct shape shape = {0};
    const struct shape *all = &taps.pixels.shape;
    shape_append(&shape, all, axes, all->rank);
    shape_append(&shape, &rows.shape, 1, 2);
    struct view tables[] = {taps.pixels, graph_broadcast(graph, taps.weights, all)};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        tables[i] = graph_merge_axes(graph, graph_merge_axes(graph, tables[i], axes, all->rank), 0, axes);
        tables[i] = view_permute(tables[i], (const int[]){1, 0});
    }

    return graph_reshape(graph, graph_resample(graph, rows, tables[0], tables[1], 0, may_be_outside), shape);
}

/* About the ends of an axis of pixels from 0 to `last`, which lie `margin` beyond those. */
static struct view reflect(struct graph *graph, struct view x, struct view last, double margin)
{
    struct view period = graph_with(graph, OP_MAX, line_of(graph, last, 2, 4 * margin), 1);
    x = graph_unary(graph, OP_ABS, graph_with(graph, OP_ADD, x, margin));
    struct view turns = graph_unary(graph, OP_ROUND, graph_binary(graph, OP_DIVIDE, x, period));
    x = graph_binary(graph, OP_SUBTRACT, x, graph_binary(graph, OP_MULTIPLY, turns, period));
    return graph_with(graph, OP_SUBTRACT, graph_unary(graph, OP_ABS, x), margin);
}

static void sample_axis(struct graph *graph, struct taps *taps, struct view x, struct view size, int axis,
                        const struct grid_sampling *how)
{
    const double cubic_coefficient = -0.75; /* PyTorch's */
    double margin = how->align_corners ? 0 : 0.5;
    struct view last = graph_with(graph, OP_SUBTRACT, size, 1);
    if (!how->in_pixels) {
        x = graph_binary(graph, OP_MULTIPLY, graph_with(graph, OP_ADD, x, 1), line_of(graph, last, 0.5, margin));
        x = graph_with(graph, OP_ADD, x, -margin);
    }

    /* Only a linear sample is the same whether its position or its pixels are reflected. */
    bool reflects_pixels = how->outside == OUTSIDE_REFLECTED && how->mode != SAMPLE_LINEAR;
    if (how->outside == OUTSIDE_REFLECTED && !reflects_pixels)
        x = reflect(graph, x, last, margin);
    if (how->outside != OUTSIDE_ZEROS && how->mode != SAMPLE_CUBIC && !reflects_pixels)
        x = clamp(graph, x, 0, last);

    struct view pixel = graph_unary(graph, how->mode == SAMPLE_NEAREST ? OP_ROUND : OP_FLOOR, x),
                weight = graph_scalar(graph, DTYPE_F32, 1);
    if (how->mode != SAMPLE_NEAREST) {
        bool is_cubic = how->mode == SAMPLE_CUBIC;
        pixel = neighbours_of(graph, pixel, axis, -is_cubic, is_cubic ? 4 : 2);
        struct view distance = graph_unary(graph, OP_ABS, graph_binary(graph, OP_SUBTRACT, x, pixel));
        weight = is_cubic ? graph_cubic_weight(graph, distance, cubic_coefficient) : line_of(graph, distance, -1, 1);
    }
    if (reflects_pixels)
        pixel = graph_unary(graph, OP_ROUND, reflect(graph, pixel, last, margin));
    add_axis(graph, taps, size, pixel, weight,
             how->outside == OUTSIDE_ZEROS ? is_between(graph, pixel, 0, last) : graph_scalar(graph, DTYPE_BOOL, 1));
}

struct view graph_grid_sample(struct graph *graph, struct view x, struct view grid, const struct grid_sampling *how)
{
    int axes = x.shape.rank - 2, order[MAX_RANK] = {0};
    GRAPH_REQUIRE(graph,
                  axes >= 1 && axes <= 3 && grid.shape.rank == x.shape.rank && grid.shape.sizes[axes + 1] == axes,
                  "its grid is %s, which does not fit its input of %s", shape_label(&grid.shape).text,
                  shape_label(&x.shape).text);
    graph_require_fixed(graph, &grid.shape, axes + 1);
    graph_match_axes(graph, &x.shape, 0, &grid.shape, 0);
    int64_t reads = shape_product(&grid.shape, 0, axes + 1) << (how->mode == SAMPLE_CUBIC ? 2 * axes : axes);
    bool has_few_channels = x.shape.sizes[1] < LEAST_VECTOR_CHANNELS && !shape_varies(&x.shape);
    struct view rows = pixel_rows(graph, x, has_few_channels || reads_little(&x, reads));
    grid = graph_cast(graph, graph_float(graph, grid), view_dtype(&rows));

    struct taps taps = {0};
    for (int axis = 0; axis < axes; axis++) {
        struct view coordinate = view_slice(grid, axes + 1, axes - 1 - axis, 1, 1);
        coordinate.shape.rank--;
        while (coordinate.shape.rank < 1 + 2 * axes)
            coordinate = graph_unsqueeze(graph, coordinate, 0);
        taps.pixels = axis ? taps.pixels : graph_positions(graph, DTYPE_I32, &coordinate.shape, axes);
        struct view size = graph_length(graph, view_dtype(&grid), &x.shape, 2 + axis);
        sample_axis(graph, &taps, coordinate, size, axis, how);
        order[2 + axis] = 1 + axis;
    }
    order[1] = 1 + axes;
    return view_permute(sum_taps(graph, rows, taps, axes, how->outside == OUTSIDE_ZEROS), order);
}

/* From [region][left, top, right, bottom] to where each begins, and the size of its bins: down, and then across. */
static struct view bins_of(struct graph *graph, struct view regions, const struct region_pooling *how)
{
    regions = line_of(graph, regions, how->scale, how->half_pixel ? -0.5 : 0);
    struct view parts[4];
    for (int axis = 0; axis < 2; axis++) {
        parts[axis] = view_slice(regions, 1, 1 - axis, 1, 1);
        struct view length = graph_binary(graph, OP_SUBTRACT, view_slice(regions, 1, 3 - axis, 1, 1), parts[axis]);
        length = how->half_pixel ? length : graph_with(graph, OP_MAX, length, 1);
        parts[2 + axis] = graph_with(graph, OP_DIVIDE, length, (double)how->sizes[axis]);
    }
    return graph_concat(graph, parts, COUNT_OF(parts), 1);
}

/* The most that a bin has along the axis. */
static int64_t samples_along(struct graph *graph, struct view bins, const struct shape *image, int axis,
                             const struct region_pooling *how)
{
    if (how->samples)
        return how->samples;
    int64_t most = divide_up(2 * image->sizes[2 + axis], how->sizes[axis]);
    struct view bound = graph_scalar(graph, view_dtype(&bins), (double)most);
    graph_require_none(graph, graph_binary(graph, OP_LESS, bound, view_slice(bins, 1, 2 + axis, 1, 1)),
                       "a region is over twice as large as its image");
    return most;
}

struct view graph_roi_align(struct graph *graph, struct view x, struct view regions, struct view images,
                            const struct region_pooling *how)
{
    GRAPH_REQUIRE(graph,
                  x.shape.rank == 4 && regions.shape.rank == 2 && regions.shape.sizes[1] == 4 && images.shape.rank == 1,
                  "it needs images, and for each region 4 numbers and an image's number");
    GRAPH_REQUIRE(graph, MIN(how->sizes[0], how->sizes[1]) > 0 && how->samples >= 0, "its sizes must be positive");
    graph_check_shape(graph, &(struct shape){3, {how->sizes[0], how->sizes[1], how->samples}});
    graph_require_fixed(graph, &regions.shape, 1);
    graph_require_fixed(graph, &x.shape, 1);
    graph_match_axes(graph, &regions.shape, 0, &images.shape, 0);
    struct view rows = pixel_rows(graph, x, reads_little(&x, 0));
    if (!regions.shape.sizes[0])
        return graph_constant(graph, view_dtype(&rows),
                              &(struct shape){4, {0, x.shape.sizes[1], how->sizes[0], how->sizes[1]}}, NULL);

    graph_require_indices(graph, images, &x.shape, 0, INDICES_FROM_START);
    struct view bins = bins_of(graph, graph_cast(graph, graph_float(graph, regions), view_dtype(&rows)), how);
    int64_t samples = checked_product(regions.shape.sizes[0], how->sizes[0] * how->sizes[1] * how->samples);
    bool is_planar =
        how->samples && samples < MAX_ELEMENTS && reads_little(&x, checked_product(samples, 4 * how->samples));
    rows = is_planar ? view_permute(rows, (const int[]){1, 0}) : rows;
    struct task task = {&regions_kind, .regions = {.batch = x.shape.sizes[0],
                                                   .channels = x.shape.sizes[1],
                                                   .count = regions.shape.sizes[0],
                                                   .planar = is_planar,
                                                   .adaptive = !how->samples,
                                                   .largest = how->takes_largest}};
    for (int axis = 0; axis < 2; axis++) {
        task.regions.sizes[axis] = x.shape.sizes[2 + axis];
        task.regions.bins[axis] = how->sizes[axis];
        task.regions.samples[axis] = samples_along(graph, bins, &x.shape, axis, how);
    }

    const struct size *const *varying = x.shape.varying;
    const struct size *numbers[REGIONS_NUMBERS] = {varying[0], varying[2], varying[3], regions.shape.varying[0]};
    struct view inputs[] = {rows, bins, graph_cast(graph, images, DTYPE_I32)};
    struct shape result = {
        4, {task.regions.count, how->sizes[0], how->sizes[1], x.shape.sizes[1]}, {numbers[REGIONS_COUNT]}};
    struct view y = graph_routine(graph, task, numbers, inputs, COUNT_OF(inputs), view_dtype(&rows), &result);
    return view_permute(y, (const int[]){0, 3, 1, 2});
}
