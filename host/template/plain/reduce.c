#include "host/template/parts/operands.h"
#include "host/template/plain/plain.h"

struct reducer {
    const struct plain *plain;
    struct slabs sizes;
    enum op op;
    expr x_start, y_start;
};

/* Vectors side by side, of which each lane has a result of its own. */
struct strip {
    const struct reducer *r;
    expr start;
    struct extent step; /* from one term to the next */
    int columns, lanes, vectors;
    expr places[PLAIN_VECTORS]; /* of the best terms so far, if those are what is sought */
};

static enum reduction how_of(const struct plain *plain)
{
    return (enum reduction)plain->task->along.how;
}

static expr identity(struct builder *b, const struct reducer *r, int lanes)
{
    enum dtype dtype = r->plain->working;
    return ir_constant(b, dtype, lanes, reduction_identity(how_of(r->plain), dtype));
}

/* The first of equal values wins, and the first NaN beats them all. */
static void take_if_better(struct builder *b, const struct reducer *r, expr best, expr place, expr value, expr k)
{
    value = ir_let(b, "value", value);
    bool greatest = r->op == OP_MAX;
    expr stays = ir_binary(b, OP_LESS_EQUAL, greatest ? value : best, greatest ? best : value);
    if (dtype_is_float(value->dtype))
        stays = ir_binary(b, OP_OR, stays, ir_with(b, OP_EQUAL, ir_binary(b, OP_EQUAL, best, best), false));
    stays = ir_let(b, "stays", stays);

    expr here = ir_spread(b, ir_convert(b, OP_CAST, DTYPE_I32, k), value->lanes);
    ir_assign(b, place, ir_ternary(b, OP_SELECT, stays, place, here));
    ir_assign(b, best, ir_ternary(b, OP_SELECT, stays, best, value));
}

static void take_term(struct builder *b, const void *context, const expr sums[], expr k)
{
    const struct strip *strip = context;
    const struct reducer *r = strip->r;
    expr row = ir_let(b, "row", ir_along(b, strip->start, k, strip->step));
    for (int v = 0; v < strip->vectors; v++) {
        int count = lanes_used(strip->columns, v, strip->lanes);
        expr value = plain_load(b, r->plain, ir_offset(b, row, (int64_t)v * strip->lanes), count, strip->lanes);
        if (strip->places[v])
            take_if_better(b, r, sums[v], strip->places[v], value, k);
        else
            ir_assign(b, sums[v], ir_binary(b, r->op, sums[v], value));
    }
}

/* A long sum of floats is a sum of blocks, each of which is summed in the same way. */
static void fold_between(struct builder *b, const struct folding *f, expr begin, struct extent steps, expr end,
                         expr sums[])
{
    bool drifts = f->op == OP_ADD && dtype_is_float(f->identity->dtype);
    int64_t block = 1;
    int vectors = f->vectors;
    while (drifts && block * LONGEST_SUM < steps.most)
        block *= LONGEST_SUM;
    for (int v = 0; v < vectors; v++)
        sums[v] = ir_variable(b, "sum", f->identity);
    if (block == 1) {
        f->take(b, f->context, sums, ir_loop_between(b, "k", begin, end, (double)steps.usual));
        ir_end(b);
        return;
    }
    expr first_block = ir_digit(b, begin, block, 0), end_block = ir_digit(b, ir_offset(b, end, block - 1), block, 0);
    expr number = ir_loop_between(b, "block", first_block, end_block, (double)divide_up(steps.usual, block));
    expr from = ir_let(b, "from", ir_scale(b, number, block)), parts[PLAIN_VECTORS];
    expr to = ir_let(b, "to", ir_binary(b, OP_MIN, ir_offset(b, from, block), end));
    fold_between(b, f, from, (struct extent){NULL, MIN(steps.usual, block), block}, to, parts);
    for (int v = 0; v < vectors; v++)
        ir_assign(b, sums[v], ir_binary(b, OP_ADD, sums[v], parts[v]));
    ir_end(b);
}

void fold_terms(struct builder *b, const struct folding *f, struct extent steps, expr sums[])
{
    fold_between(b, f, ir_index(b, 0), steps, steps.value, sums);
}

static void reduce_terms(struct builder *b, const struct strip *strip, struct extent count, expr sums[])
{
    struct folding folding = {strip->r->op, identity(b, strip->r, strip->lanes), strip->vectors, take_term, strip};
    fold_terms(b, &folding, count, sums);
}

/* Vectors run across the inner axis. */
static void reduce_columns(struct builder *b, void *context, expr column, int columns)
{
    const struct reducer *r = context;
    bool finds_index = how_of(r->plain) >= REDUCE_ARGMAX;
    int lanes = columns == 1 ? 1 : plain_lanes(b, r->plain, columns), vectors = (int)divide_up(columns, lanes);
    struct strip strip = {r, ir_step(b, r->x_start, column, 1), r->sizes.inner, columns, lanes, .vectors = vectors};
    for (int v = 0; v < vectors && finds_index; v++)
        strip.places[v] = ir_variable(b, "place", ir_constant(b, DTYPE_I32, lanes, (union scalar){.integer = 0}));

    expr sums[PLAIN_VECTORS], y_start = ir_step(b, r->y_start, column, 1);
    reduce_terms(b, &strip, r->sizes.length, sums);
    for (int v = 0; v < vectors; v++)
        plain_store(b, r->plain, ir_offset(b, y_start, (int64_t)v * lanes), lanes_used(columns, v, lanes),
                    finds_index ? ir_convert(b, OP_CAST, DTYPE_I64, strip.places[v]) : sums[v]);
}

/* A long minimum or maximum, whose order does not matter, runs in several registers so that none waits for itself. */
static int row_lanes(const struct builder *b, const struct reducer *r)
{
    enum { LEAST_STEPS = 4 };
    int lanes = b->lanes, several = MIN(MAX_LANES, lanes * plain_vectors(b, r->plain, r->plain->working));
    if ((r->op == OP_MIN || r->op == OP_MAX) && r->sizes.length.usual / several >= LEAST_STEPS)
        return several;
    while (lanes > r->sizes.length.most)
        lanes /= 2;
    return lanes;
}

/* Vectors run along the reduced axis, and their lanes are folded together at the end. */
static void reduce_row(struct builder *b, const struct reducer *r)
{
    struct extent length = r->sizes.length;
    int lanes = row_lanes(b, r), rest = extent_varies(length) ? 0 : (int)(length.most % lanes);
    struct extent whole = extent_whole_pieces(b, length, lanes);
    struct strip strip = {r, r->x_start, extent_fixed(b, lanes), lanes, lanes, .vectors = 1};
    expr sums[PLAIN_VECTORS], done = ir_scale(b, whole.value, lanes);
    reduce_terms(b, &strip, whole, sums);
    if (rest) {
        expr last = plain_load(b, r->plain, ir_step(b, r->x_start, done, 1), rest, lanes);
        last = first_lanes_or(b, last, rest, identity(b, r, lanes));
        ir_assign(b, sums[0], ir_binary(b, r->op, sums[0], last));
    }

    expr result = ir_variable(b, "result", ir_fold_lanes(b, r->op, sums[0]));
    if (extent_varies(length)) {
        expr k = ir_loop_between(b, "k", done, length.value, (double)(length.usual % lanes));
        ir_assign(b, result, ir_binary(b, r->op, result, plain_load(b, r->plain, ir_step(b, r->x_start, k, 1), 1, 1)));
        ir_end(b);
    }
    plain_store(b, r->plain, r->y_start, 1, result);
}

void lower_reduction(struct builder *b, const struct plain *plain)
{
    bool finds_index = how_of(plain) >= REDUCE_ARGMAX;
    int width = plain_vectors(b, plain, finds_index ? DTYPE_I32 : plain->working) * b->lanes;
    struct slabs s = loop_over_own_strips(b, plain, "reduce", width);
    struct reducer r = {plain, s, reduction_op(how_of(plain))};
    r.y_start = ir_along(b, ir_index(b, 0), s.slab, s.inner);
    r.x_start = ir_let(b, "x_start", ir_along(b, ir_index(b, 0), r.y_start, s.length));
    if (extent_is(s.inner, 1) && s.length.most >= plain->target->lanes && !finds_index)
        reduce_row(b, &r);
    else
        ir_piece_of(b, s.piece, s.inner, width, LAST_SPLIT, reduce_columns, &r);
}
