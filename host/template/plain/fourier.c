/* Fast Fourier transforms, by Stockham's method. Each lane has a row of its own, so no pass shuffles. */

#include "host/task/kinds/fourier.h"

#include "host/template/parts/shuffles.h"
#include "host/template/plain/plain.h"

#include <math.h>

#define MOST_SCRATCH_BYTES (4 * MIB)

struct pair {
    expr re, im;
};

struct transformer {
    const struct plain *plain;
    const struct fourier *how;
    struct fourier_plan plan;
    const struct array *now, *next; /* [point][part][lane]. Each pass reads one, and writes the other */
    expr x_starts[MAX_LANES], y_starts[MAX_LANES];
    int spread; /* 2 where an element of x or y is the real part of a point, and else 1 */
};

static struct pair combine(struct builder *b, enum op op, struct pair x, struct pair y)
{
    return (struct pair){ir_let(b, "re", ir_binary(b, op, x.re, y.re)), ir_let(b, "im", ir_binary(b, op, x.im, y.im))};
}

static struct pair product(struct builder *b, struct pair x, struct pair y)
{
    expr re = ir_ternary(b, OP_MULTIPLY_ADD, x.re, y.re, ir_unary(b, OP_NEGATE, ir_binary(b, OP_MULTIPLY, x.im, y.im)));
    expr im = ir_ternary(b, OP_MULTIPLY_ADD, x.re, y.im, ir_binary(b, OP_MULTIPLY, x.im, y.re));
    return (struct pair){ir_let(b, "re", re), ir_let(b, "im", im)};
}

static struct pair scaled(struct builder *b, struct pair x, double factor)
{
    return (struct pair){ir_with(b, OP_MULTIPLY, x.re, factor), ir_with(b, OP_MULTIPLY, x.im, factor)};
}

static struct pair add_scaled(struct builder *b, struct pair sum, struct pair x, double factor)
{
    expr weight = ir_like(b, x.re, factor);
    return (struct pair){ir_let(b, "re", ir_ternary(b, OP_MULTIPLY_ADD, x.re, weight, sum.re)),
                         ir_let(b, "im", ir_ternary(b, OP_MULTIPLY_ADD, x.im, weight, sum.im))};
}

static struct pair conjugate(struct builder *b, struct pair x)
{
    return (struct pair){x.re, ir_unary(b, OP_NEGATE, x.im)};
}

/* A quarter of the way around the transform's circle. */
static struct pair quarter_turn(struct builder *b, const struct transformer *t, struct pair x)
{
    return t->how->inverse ? (struct pair){ir_unary(b, OP_NEGATE, x.im), x.re}
                           : (struct pair){x.im, ir_unary(b, OP_NEGATE, x.re)};
}

static struct pair load_point(struct builder *b, const struct transformer *t, expr point)
{
    expr index = ir_scale(b, point, INT64_C(2) * b->lanes);
    return (struct pair){ir_let(b, "re", ir_load(b, t->now, index, b->lanes)),
                         ir_let(b, "im", ir_load(b, t->now, ir_offset(b, index, b->lanes), b->lanes))};
}

static void store_point(struct builder *b, const struct array *to, expr point, struct pair x)
{
    expr index = ir_scale(b, point, INT64_C(2) * b->lanes);
    ir_store(b, to, index, b->lanes, x.re);
    ir_store(b, to, ir_offset(b, index, b->lanes), b->lanes, x.im);
}

static struct pair table_entry(struct builder *b, const struct transformer *t, expr number)
{
    expr parts[2];
    for (int i = 0; i < 2; i++) {
        expr part = ir_load_scalar(b, t->plain->inputs[1], ir_offset(b, ir_scale(b, number, 2), i));
        parts[i] = ir_let(b, "turn", ir_spread(b, part, b->lanes));
    }
    return (struct pair){parts[0], parts[1]};
}

static void end_pass(struct builder *b, struct transformer *t)
{
    const struct array *written = t->next;
    t->next = t->now;
    t->now = written;
    ir_end(b);
}

/* Points that are as far from either end share their cosines, and their sines but for the sign. */
static void odd_butterfly(struct builder *b, const struct transformer *t, struct pair x[], int radix)
{
    struct pair first = x[0], sums[GREATEST_RADIX], differences[GREATEST_RADIX];
    for (int j = 1; 2 * j < radix; j++) {
        sums[j] = combine(b, OP_ADD, x[j], x[radix - j]);
        differences[j] = combine(b, OP_SUBTRACT, x[j], x[radix - j]);
        x[0] = combine(b, OP_ADD, x[0], sums[j]);
    }
    for (int k = 1; 2 * k < radix; k++) {
        struct pair even = first, odd = {0};
        for (int j = 1; 2 * j < radix; j++) {
            double angle = 2 * M_PI * j * k / radix;
            even = add_scaled(b, even, sums[j], cos(angle));
            odd = j == 1 ? scaled(b, differences[j], sin(angle)) : add_scaled(b, odd, differences[j], sin(angle));
        }
        x[k] = combine(b, OP_ADD, even, quarter_turn(b, t, odd));
        x[radix - k] = combine(b, OP_SUBTRACT, even, quarter_turn(b, t, odd));
    }
}

/* The transform of 2 or 4 points, or of an odd number, in place. */
static void butterfly(struct builder *b, const struct transformer *t, struct pair x[], int radix)
{
    if (radix % 2) {
        odd_butterfly(b, t, x, radix);
        return;
    }
    struct pair evens[] = {x[0], x[radix / 2]}, odds[] = {x[1], x[radix - 1]};
    if (radix == 4) {
        butterfly(b, t, evens, 2);
        butterfly(b, t, odds, 2);
        odds[1] = quarter_turn(b, t, odds[1]);
    }
    for (int k = 0; k < radix / 2; k++) {
        x[k] = combine(b, OP_ADD, evens[k], odds[k]);
        x[radix / 2 + k] = combine(b, OP_SUBTRACT, evens[k], odds[k]);
    }
}

/* There are `stride` transforms, whose points take turns. Each becomes `radix` shorter ones. */
static void emit_pass(struct builder *b, struct transformer *t, int radix, int64_t stride)
{
    int64_t shorter = t->plan.points / stride / radix, step = t->plan.circle / t->plan.points * stride;
    struct pair turns[GREATEST_RADIX] = {0}, x[GREATEST_RADIX] = {0};
    expr place = ir_loop(b, "place", shorter);
    for (int j = 1; j < radix && shorter > 1; j++)
        turns[j] = table_entry(b, t, ir_scale(b, place, j * step));

    expr which = ir_loop(b, "transform", stride);
    expr from = ir_let(b, "from", ir_step(b, which, place, stride));
    expr to = ir_let(b, "to", ir_step(b, which, place, stride * radix));
    for (int j = 0; j < radix; j++)
        x[j] = load_point(b, t, ir_offset(b, from, j * shorter * stride));
    butterfly(b, t, x, radix);
    for (int j = 0; j < radix; j++)
        store_point(b, t->next, ir_offset(b, to, j * stride), turns[j].re ? product(b, x[j], turns[j]) : x[j]);
    ir_end(b);
    end_pass(b, t);
}

static void emit_passes(struct builder *b, struct transformer *t)
{
    for (int64_t stride = 1; stride < t->plan.points;) {
        int64_t left = t->plan.points / stride;
        int radix = left % 4 ? 2 : 4;
        while (left % radix)
            radix++;
        emit_pass(b, t, radix, stride);
        stride *= radix;
    }
}

/* Point -k of the last passes' result. */
static expr opposite(struct builder *b, const struct transformer *t, expr k)
{
    expr points = ir_index(b, t->plan.points);
    return ir_ternary(b, OP_SELECT, ir_cast(b, DTYPE_BOOL, k), ir_step(b, points, k, -1), k);
}

/* From the transform of pairs of real inputs to the first half of the inputs' own. */
static void separate_pairs(struct builder *b, struct transformer *t)
{
    expr k = ir_loop(b, "k", t->plan.points / 2 + 1);
    struct pair own = load_point(b, t, k),
                other = conjugate(b, load_point(b, t, ir_let(b, "other", opposite(b, t, k))));
    struct pair even = scaled(b, combine(b, OP_ADD, own, other), 0.5);
    struct pair odd = quarter_turn(b, t, scaled(b, combine(b, OP_SUBTRACT, own, other), 0.5));
    odd = product(b, odd, table_entry(b, t, k));
    expr mirrored = ir_step(b, ir_index(b, t->plan.points), k, -1);
    store_point(b, t->next, mirrored, conjugate(b, combine(b, OP_SUBTRACT, even, odd)));
    store_point(b, t->next, k, combine(b, OP_ADD, even, odd));
    end_pass(b, t);
}

/* Of a real signal's spectrum. */
static void fill_second_half(struct builder *b, const struct transformer *t)
{
    int64_t length = t->how->length;
    expr k = ir_loop_between(b, "k", ir_index(b, 1), ir_index(b, (length + 1) / 2), (double)length / 2);
    store_point(b, t->now, ir_step(b, ir_index(b, length), k, -1), conjugate(b, load_point(b, t, k)));
    ir_end(b);
}

static void multiply_by_table(struct builder *b, const struct transformer *t, int64_t start, int64_t count)
{
    expr k = ir_loop(b, "k", count);
    store_point(b, t->now, k, product(b, load_point(b, t, k), table_entry(b, t, ir_offset(b, k, start))));
    ir_end(b);
}

/* A second transform undoes the first, but leaves the points in the opposite order. */
static void convolve_with_chirp(struct builder *b, struct transformer *t)
{
    multiply_by_table(b, t, t->plan.chirp_start, t->how->length);
    emit_passes(b, t);
    multiply_by_table(b, t, t->plan.spectrum_start, t->plan.points);
    emit_passes(b, t);
    expr k = ir_loop(b, "k", t->plan.outputs);
    struct pair sum = load_point(b, t, ir_let(b, "other", opposite(b, t, k)));
    store_point(b, t->next, k, product(b, sum, table_entry(b, t, ir_offset(b, k, t->plan.chirp_start))));
    end_pass(b, t);
}

static expr place_of(struct builder *b, const struct transformer *t, expr first, int element)
{
    return ir_scale(b, ir_offset(b, first, element), (int64_t)t->spread * b->lanes);
}

static void read_square(struct builder *b, void *context, expr first, int count)
{
    const struct transformer *t = context;
    expr vectors[MAX_LANES];
    for (int lane = 0; lane < b->lanes; lane++)
        vectors[lane] = ir_let(b, "x", ir_load(b, t->plain->inputs[0], ir_step(b, t->x_starts[lane], first, 1), count));
    transpose_vectors(b, vectors, b->lanes);
    for (int i = 0; i < count; i++)
        ir_store(b, t->now, place_of(b, t, first, i), b->lanes, vectors[i]);
}

static void write_square(struct builder *b, void *context, expr first, int count)
{
    const struct transformer *t = context;
    expr vectors[MAX_LANES];
    for (int i = 0; i < count; i++) {
        expr y = ir_load(b, t->now, place_of(b, t, first, i), b->lanes);
        vectors[i] = ir_let(b, "y", t->how->inverse ? ir_with(b, OP_MULTIPLY, y, 1 / (double)t->how->length) : y);
    }
    transpose_vectors(b, vectors, count);
    for (int lane = 0; lane < b->lanes; lane++)
        ir_store(b, t->plain->output, ir_step(b, t->y_starts[lane], first, 1), count, vectors[lane]);
}

static void read_rows(struct builder *b, struct transformer *t, struct extent elements)
{
    t->spread = t->how->parts == 1 && t->plan.method != FOURIER_PAIRED ? 2 : 1;
    expr unfilled = t->spread == 1 ? elements.value : ir_index(b, 0), end = ir_index(b, 2 * t->plan.points);
    expr place = ir_scale(b, ir_loop_between(b, "clear", unfilled, end, 1), b->lanes);
    ir_store(b, t->now, place, b->lanes, ir_constant(b, t->now->dtype, b->lanes, (union scalar){.real = 0}));
    ir_end(b);
    ir_pieces_of(b, "read", elements, b->lanes, LAST_SPLIT, read_square, t);
    if (t->how->one_sided && t->how->inverse)
        fill_second_half(b, t);
}

void lower_fourier(struct builder *b, const struct plain *plain)
{
    const struct fourier *how = &plain->task->fourier;
    struct transformer t = {plain, how, fourier_plan(how)};
    struct extent rows = plain_number(b, plain, FOURIER_ROWS);
    struct extent read = extent_times(b, plain_number(b, plain, FOURIER_INPUTS), how->parts);
    int64_t written = t.plan.outputs * t.plan.output_parts, room = 2 * MAX(t.plan.points, t.plan.outputs);
    int size = dtype_size(plain->working);
    b->lanes = b->lanes * dtype_size(DTYPE_F32) / size;
    while (b->lanes > 1 && (b->lanes / 2 >= rows.most || 2 * room * b->lanes * size > MOST_SCRATCH_BYTES))
        b->lanes /= 2;
    t.now = ir_array(b, STORAGE_THREAD, "points", plain->working, room * b->lanes);
    t.next = ir_array(b, STORAGE_THREAD, "more_points", plain->working, room * b->lanes);

    /* Lanes beyond the last row repeat it. */
    expr group = loop_over_rows(b, plain, "fourier", extent_pieces(b, rows, b->lanes), room * b->lanes);
    for (int lane = 0; lane < b->lanes; lane++) {
        expr row = ir_offset(b, ir_scale(b, group, b->lanes), lane);
        row = ir_let(b, "row", ir_binary(b, OP_MIN, row, ir_offset(b, rows.value, -1)));
        t.x_starts[lane] = ir_let(b, "x_start", ir_along(b, ir_index(b, 0), row, read));
        t.y_starts[lane] = ir_let(b, "y_start", ir_scale(b, row, written));
    }

    read_rows(b, &t, read);
    (t.plan.method == FOURIER_CHIRPED ? convolve_with_chirp : emit_passes)(b, &t);
    if (t.plan.method == FOURIER_PAIRED)
        separate_pairs(b, &t);
    if (t.plan.method == FOURIER_PAIRED && !how->one_sided)
        fill_second_half(b, &t);
    t.spread = 2 / (int)t.plan.output_parts;
    ir_pieces(b, "write", written, b->lanes, write_square, &t);
}
