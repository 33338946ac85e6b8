/* Pooling the bins of regions. A bin's samples lie on a grid, so its weights are the product of a list of taps down
 * and a list across. */

#include "host/loop/math.h"
#include "host/template/parts/operands.h"
#include "host/template/plain/plain.h"

#include <math.h>

enum { REGION_NUMBERS = 4, TAPS_OF_SAMPLE = 2 };

/* One axis of a region: [bin][tap] and [bin]. */
struct taps {
    const struct array *pixels, *weights, *counts;
    int64_t room;
    struct extent size;
    expr samples;      /* in a bin */
    expr first, count; /* of the bin in hand */
};

struct aligner {
    const struct plain *plain;
    const struct regions *how;
    struct taps axes[2];
    expr image_start, y_start, initial, share;
};

/* For a mean, a pixel that the sample before has too gets only one tap. */
static void add_tap(struct builder *b, const struct aligner *a, const struct taps *t, expr pixel, expr weight)
{
    pixel = ir_let(b, "pixel", pixel);
    int merged = a->how->largest ? 0 : TAPS_OF_SAMPLE;
    for (int back = 1; back <= merged; back++) {
        expr place = ir_let(b, "place", ir_step(b, t->first, ir_with(b, OP_MAX, ir_offset(b, t->count, -back), 0), 1));
        expr is_same = ir_binary(b, OP_EQUAL, ir_load_scalar(b, t->pixels, place), pixel);
        ir_if(b, ir_binary(b, OP_AND, is_same, ir_cast(b, DTYPE_BOOL, t->count)), 0.25);
        ir_store(b, t->weights, place, 1, ir_binary(b, OP_ADD, ir_load_scalar(b, t->weights, place), weight));
        ir_else(b);
    }
    ir_store(b, t->pixels, ir_step(b, t->first, t->count, 1), 1, pixel);
    ir_store(b, t->weights, ir_step(b, t->first, t->count, 1), 1, weight);
    ir_increase(b, t->count, ir_index(b, 1));
    for (int back = 1; back <= merged; back++)
        ir_end(b);
}

/* One that is over a pixel beyond the image has no taps. */
static void add_sample(struct builder *b, const struct aligner *a, const struct taps *t, expr position)
{
    expr x = ir_let(b, "x", position), size = ir_cast(b, x->dtype, t->size.value);
    expr has_begun = ir_binary(b, OP_LESS_EQUAL, ir_like(b, x, -1), x);
    expr is_inside = ir_binary(b, OP_AND, has_begun, ir_binary(b, OP_LESS_EQUAL, x, size));
    ir_if(b, ir_binary(b, OP_AND, is_inside, ir_cast(b, DTYPE_BOOL, t->size.value)), 1);

    expr last = ir_let(b, "last", ir_cast(b, DTYPE_I32, ir_offset(b, t->size.value, -1)));
    x = ir_let(b, "x", ir_binary(b, OP_AT_MOST, ir_with(b, OP_AT_LEAST, x, 0), ir_cast(b, x->dtype, last)));
    expr low = ir_let(b, "low", ir_binary(b, OP_MIN, ir_cast(b, DTYPE_I32, x), last));
    expr fraction = ir_let(b, "fraction", ir_binary(b, OP_SUBTRACT, x, ir_cast(b, x->dtype, low)));
    add_tap(b, a, t, low, ir_binary(b, OP_SUBTRACT, ir_like(b, x, 1), fraction));
    add_tap(b, a, t, ir_binary(b, OP_MIN, ir_with(b, OP_ADD, low, 1), last), fraction);
    ir_end(b);
}

/* None for a bin whose size is not above 0, or is a NaN. */
static expr count_samples(struct builder *b, const struct aligner *a, int axis, expr bin_size)
{
    if (!a->how->adaptive)
        return ir_index(b, a->how->samples[axis]);
    expr spanned = ir_unary(b, OP_NEGATE, ir_math(b, OP_FLOOR, (expr[]){ir_unary(b, OP_NEGATE, bin_size)}));
    spanned = ir_cast(b, DTYPE_INDEX, ir_with(b, OP_AT_MOST, spanned, (double)MAX_ELEMENTS));
    spanned = ir_with(b, OP_MIN, spanned, (double)a->how->samples[axis]);
    expr is_positive = ir_binary(b, OP_LESS, ir_like(b, bin_size, 0), bin_size);
    return ir_let(b, "samples", ir_ternary(b, OP_SELECT, is_positive, spanned, ir_index(b, 0)));
}

static void list_taps(struct builder *b, struct aligner *a, int axis, expr region)
{
    struct taps *t = &a->axes[axis];
    enum dtype dtype = a->plain->working;
    int64_t bins = a->how->bins[axis];
    t->room = TAPS_OF_SAMPLE * a->how->samples[axis];
    t->pixels = ir_array(b, STORAGE_THREAD, axis ? "columns" : "rows", DTYPE_I32, bins * t->room);
    t->weights = ir_array(b, STORAGE_THREAD, axis ? "column_weights" : "row_weights", dtype, bins * t->room);
    t->counts = ir_array(b, STORAGE_THREAD, axis ? "column_counts" : "row_counts", DTYPE_I32, bins);

    expr index = ir_offset(b, ir_scale(b, region, REGION_NUMBERS), axis);
    expr start = ir_let(b, "start", ir_load_scalar(b, a->plain->inputs[1], index));
    expr bin_size = ir_let(b, "bin_size", ir_load_scalar(b, a->plain->inputs[1], ir_offset(b, index, 2)));
    t->samples = count_samples(b, a, axis, bin_size);

    expr bin = ir_loop(b, "bin", bins);
    t->first = ir_let(b, "first", ir_scale(b, bin, t->room));
    t->count = ir_variable(b, "count", ir_index(b, 0));
    expr sample = ir_cast(b, dtype, ir_loop_between(b, "sample", ir_index(b, 0), t->samples, 2));
    expr within = ir_binary(b, OP_DIVIDE, ir_with(b, OP_ADD, sample, 0.5), ir_cast(b, dtype, t->samples));
    expr distance = ir_binary(b, OP_MULTIPLY, ir_binary(b, OP_ADD, ir_cast(b, dtype, bin), within), bin_size);
    add_sample(b, a, t, ir_binary(b, OP_ADD, distance, start));
    ir_end(b);
    ir_store(b, t->counts, bin, 1, ir_cast(b, DTYPE_I32, t->count));
    ir_end(b);
}

static expr loop_over_bins(struct builder *b, struct aligner *a, int axis)
{
    struct taps *t = &a->axes[axis];
    expr bin = ir_loop(b, "bin", a->how->bins[axis]);
    t->first = ir_let(b, "first", ir_scale(b, bin, t->room));
    t->count = ir_let(b, "count", ir_cast(b, DTYPE_INDEX, ir_load_scalar(b, t->counts, bin)));
    return bin;
}

/* Returns the tap's pixel. */
static expr loop_over_taps(struct builder *b, const struct taps *t, expr *weight)
{
    expr tap = ir_loop_between(b, "tap", t->first, ir_step(b, t->first, t->count, 1), 3);
    *weight = ir_let(b, "weight", ir_load_scalar(b, t->weights, tap));
    return ir_cast(b, DTYPE_INDEX, ir_load_scalar(b, t->pixels, tap));
}

enum { BIN_VECTORS = 8 };

static void pool_channels(struct builder *b, void *context, expr channel, int channels)
{
    const struct aligner *a = context;
    int lanes = channels == 1 ? 1 : b->lanes, vectors = (int)divide_up(channels, lanes);
    expr results[BIN_VECTORS], down, across;
    for (int v = 0; v < vectors; v++)
        results[v] = ir_variable(b, "result", ir_spread(b, a->initial, lanes));

    expr row = loop_over_taps(b, &a->axes[0], &down);
    expr row_start = ir_let(b, "row_start", ir_along(b, a->image_start, row, a->axes[1].size));
    expr pixel = ir_step(b, row_start, loop_over_taps(b, &a->axes[1], &across), 1);
    int64_t step = a->how->planar ? a->how->sizes[0] * a->how->sizes[1] : 1;
    expr x_start = ir_step(b, ir_scale(b, channel, step), pixel, a->how->planar ? 1 : a->how->channels);
    x_start = ir_let(b, "x_start", x_start);
    expr weight = ir_let(b, "weight", ir_spread(b, ir_binary(b, OP_MULTIPLY, down, across), lanes));
    for (int v = 0; v < vectors; v++) {
        expr index = ir_offset(b, x_start, step * v * lanes);
        expr x = ir_load_strided(b, (struct access){a->plain->inputs[0], index, lanes_used(channels, v, lanes), step},
                                 lanes);
        ir_assign(b, results[v],
                  a->how->largest ? ir_binary(b, OP_MAX, results[v], ir_binary(b, OP_MULTIPLY, x, weight))
                                  : ir_ternary(b, OP_MULTIPLY_ADD, x, weight, results[v]));
    }
    ir_end(b);
    ir_end(b);

    for (int v = 0; v < vectors; v++) {
        expr y = a->how->largest ? results[v] : ir_binary(b, OP_MULTIPLY, results[v], ir_spread(b, a->share, lanes));
        expr index = ir_offset(b, ir_step(b, a->y_start, channel, 1), (int64_t)v * lanes);
        plain_store(b, a->plain, index, lanes_used(channels, v, lanes), y);
    }
}

/* A sample without taps counts as 0, and so does a bin without samples. */
static expr initial_result(struct builder *b, const struct aligner *a)
{
    expr zero = ir_constant(b, a->plain->working, 1, (union scalar){.real = 0});
    if (!a->how->largest)
        return zero;
    expr all = ir_with(b, OP_MAX, ir_binary(b, OP_MULTIPLY, a->axes[0].samples, a->axes[1].samples), 1);
    expr taps = ir_binary(b, OP_MULTIPLY, a->axes[0].count, a->axes[1].count);
    expr is_whole = ir_binary(b, OP_EQUAL, taps, ir_scale(b, all, (int64_t)TAPS_OF_SAMPLE * TAPS_OF_SAMPLE));
    return ir_let(b, "initial", ir_ternary(b, OP_SELECT, is_whole, ir_like(b, zero, -INFINITY), zero));
}

void lower_regions(struct builder *b, const struct plain *plain)
{
    const struct regions *how = &plain->task->regions;
    struct aligner a = {plain, how};
    struct extent batch = plain_number(b, plain, REGIONS_BATCH);
    for (int axis = 0; axis < 2; axis++)
        a.axes[axis].size = plain_number(b, plain, REGIONS_HEIGHT + axis);
    struct extent pixels = extent_product(b, a.axes[0].size, a.axes[1].size);

    int64_t bins = how->bins[0] * how->bins[1];
    expr region = loop_over_rows(b, plain, "regions", plain_number(b, plain, REGIONS_COUNT), bins * how->channels);
    expr image = ir_cast(b, DTYPE_INDEX, ir_load_scalar(b, plain->inputs[2], region));
    image = ir_with(b, OP_MAX, ir_binary(b, OP_MIN, image, ir_offset(b, batch.value, -1)), 0); /* it is data */
    a.image_start = ir_let(b, "image_start", ir_along(b, ir_index(b, 0), image, pixels));
    for (int axis = 0; axis < 2; axis++)
        list_taps(b, &a, axis, region);
    expr samples = ir_with(b, OP_MAX, ir_binary(b, OP_MULTIPLY, a.axes[0].samples, a.axes[1].samples), 1);
    samples = ir_cast(b, plain->working, samples);
    a.share = ir_let(b, "share", ir_binary(b, OP_DIVIDE, ir_like(b, samples, 1), samples));

    expr row = ir_step(b, loop_over_bins(b, &a, 0), region, how->bins[0]);
    expr bin = ir_step(b, loop_over_bins(b, &a, 1), row, how->bins[1]);
    a.y_start = ir_let(b, "y_start", ir_scale(b, bin, how->channels));
    a.initial = initial_result(b, &a);
    ir_pieces(b, "channel", how->channels, (how->planar ? 1 : BIN_VECTORS) * b->lanes, pool_channels, &a);
}
