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

static bool finds_index(const struct plain *plain)
{
    return how_of(plain) >= REDUCE_ARGMAX;
}

/* A variable for where the best terms are. It is as narrow as they are, if that holds every place. */
static expr new_places(struct builder *b, const struct reducer *r, int lanes)
{
    enum dtype own = r->plain->working;
    bool fits = dtype_is_narrow(own) && r->sizes.length.most <= reduction_identity(REDUCE_MIN, own).integer;
    return ir_variable(b, "place", ir_constant(b, fits ? own : DTYPE_I32, lanes, (union scalar){.integer = 0}));
}

static expr is_nan(struct builder *b, expr x)
{
    return ir_with(b, OP_EQUAL, ir_binary(b, OP_EQUAL, x, x), false);
}

/* The first of equal values wins, and the first NaN beats them all. */
static void take_if_better(struct builder *b, const struct reducer *r, expr best, expr place, expr value, expr k)
{
    value = ir_let(b, "value", value);
    bool greatest = r->op == OP_MAX;
    expr stays = ir_binary(b, OP_LESS_EQUAL, greatest ? value : best, greatest ? best : value);
    if (dtype_is_float(value->dtype))
        stays = ir_binary(b, OP_OR, stays, is_nan(b, best));
    stays = ir_let(b, "stays", stays);

    expr here = ir_spread(b, ir_cast(b, place->dtype, k), value->lanes);
    ir_assign(b, place, ir_ternary(b, OP_SELECT, stays, place, here));
    ir_assign(b, best, ir_ternary(b, OP_SELECT, stays, best, value));
}

/* `place` is NULL unless that is what is sought. */
static void take_value(struct builder *b, const struct reducer *r, expr result, expr place, expr value, expr k)
{
    if (place)
        take_if_better(b, r, result, place, value, k);
    else
        ir_assign(b, result, ir_binary(b, r->op, result, value));
}

static bool adds_bytes(const struct reducer *r)
{
    const struct formula *load = r->plain->task->conversions.load;
    bool only_widens = load && load->count == 2 && load->terms[1].kind == TERM_APPLY && load->terms[1].op == OP_CAST;
    return r->op == OP_ADD && only_widens && r->plain->inputs[0]->dtype == DTYPE_I8 && r->plain->working == DTYPE_I32;
}

static void take_term(struct builder *b, const void *context, const expr sums[], expr k)
{
    const struct strip *strip = context;
    const struct reducer *r = strip->r;
    expr row = ir_let(b, "row", ir_along(b, strip->start, k, strip->step));
    for (int v = 0; v < strip->vectors; v++) {
        int count = lanes_used(strip->columns, v, strip->lanes);
        struct access from = {r->plain->inputs[0], ir_offset(b, row, (int64_t)v * strip->lanes), count, 1};
        expr stored = ir_load_strided(b, from, strip->lanes);
        expr value = adds_bytes(r) ? ir_cast(b, sums[v]->dtype, stored) : plain_convert(b, r->plain, stored);
        take_value(b, r, sums[v], strip->places[v], value, k);
    }
}

/* A long sum of floats or bytes is a sum of blocks, each of which is summed in the same way. */
static void fold_between(struct builder *b, const struct folding *f, expr begin, struct extent steps, expr end,
                         expr sums[])
{
    bool drifts = f->op == OP_ADD && dtype_is_float(f->identity->dtype);
    int64_t block = 1;
    int vectors = f->vectors;
    while ((drifts || f->adds_bytes) && block * LONGEST_SUM < steps.most)
        block *= LONGEST_SUM;
    for (int v = 0; v < vectors; v++)
        sums[v] = ir_variable(b, "sum", block == 1 && f->adds_bytes ? ir_cast(b, DTYPE_I16, f->identity) : f->identity);
    if (block == 1) {
        f->take(b, f->context, sums, ir_loop_between(b, "k", begin, end, (double)steps.usual));
        ir_end(b);
        for (int v = 0; v < vectors && f->adds_bytes; v++)
            sums[v] = ir_variable(b, "sum", ir_cast(b, f->identity->dtype, sums[v]));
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
    struct folding folding = {.op = strip->r->op,
                              .identity = identity(b, strip->r, strip->lanes),
                              .vectors = strip->vectors,
                              .take = take_term,
                              .context = strip,
                              .adds_bytes = adds_bytes(strip->r)};
    fold_terms(b, &folding, count, sums);
}

/* Vectors run across the inner axis. */
static void reduce_columns(struct builder *b, void *context, expr column, int columns)
{
    const struct reducer *r = context;
    int lanes = columns == 1 ? 1 : plain_lanes(b, r->plain, columns), vectors = (int)divide_up(columns, lanes);
    struct strip strip = {r, ir_step(b, r->x_start, column, 1), r->sizes.inner, columns, lanes, .vectors = vectors};
    for (int v = 0; v < vectors && finds_index(r->plain); v++)
        strip.places[v] = new_places(b, r, lanes);

    expr sums[PLAIN_VECTORS], y_start = ir_step(b, r->y_start, column, 1);
    reduce_terms(b, &strip, r->sizes.length, sums);
    for (int v = 0; v < vectors; v++)
        plain_store(b, r->plain, ir_offset(b, y_start, (int64_t)v * lanes), lanes_used(columns, v, lanes),
                    strip.places[v] ? ir_cast(b, DTYPE_I64, strip.places[v]) : sums[v]);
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

/* Each lane finds its own best, and the first of the best lanes wins. The last vector overlaps the one before. */
static void search_row(struct builder *b, const struct reducer *r, int lanes)
{
    struct extent length = r->sizes.length;
    expr best = ir_variable(b, "best", identity(b, r, lanes)), places = new_places(b, r, lanes);
    expr step = ir_loop_over(b, "k", extent_pieces(b, length, lanes));
    expr start = ir_let(b, "start", ir_binary(b, OP_MIN, ir_scale(b, step, lanes), ir_offset(b, length.value, -lanes)));
    take_if_better(b, r, best, places, plain_load(b, r->plain, ir_step(b, r->x_start, start, 1), lanes, lanes), start);
    ir_end(b);

    expr wins = ir_binary(b, OP_EQUAL, best, ir_spread(b, ir_fold_lanes(b, r->op, best), lanes));
    wins = dtype_is_float(best->dtype) ? ir_binary(b, OP_OR, wins, is_nan(b, best)) : wins;
    expr own = ir_binary(b, OP_ADD, ir_cast(b, DTYPE_I32, places), ir_lane_numbers(b, lanes));
    own = ir_let(b, "places", ir_ternary(b, OP_SELECT, wins, own, ir_like(b, own, INT32_MAX)));
    plain_store(b, r->plain, r->y_start, 1, ir_cast(b, DTYPE_I64, ir_fold_lanes(b, OP_MIN, own)));
}

static void search_row_of_any_length(struct builder *b, struct reducer *r)
{
    int lanes = row_lanes(b, r);
    if (!extent_varies(r->sizes.length)) {
        search_row(b, r, lanes);
        return;
    }
    ir_if(b, ir_with(b, OP_LESS, r->sizes.length.value, lanes), r->sizes.length.usual < lanes);
    reduce_columns(b, r, ir_index(b, 0), 1);
    ir_else(b);
    search_row(b, r, lanes);
    ir_end(b);
}

struct short_rows {
    const struct reducer *r;
    expr results, places;
};

static void take_elements(struct builder *b, const void *context, expr k, expr elements)
{
    const struct short_rows *rows = context;
    take_value(b, rows->r, rows->results, rows->places, elements, k);
}

static void reduce_short_rows(struct builder *b, void *context, expr first, int count)
{
    const struct reducer *r = context;
    struct short_rows rows = {r, ir_variable(b, "result", identity(b, r, b->lanes))};
    rows.places = finds_index(r->plain) ? new_places(b, r, b->lanes) : NULL;
    walk_short_rows(b, r->plain, first, count, (int)r->sizes.length.most, take_elements, &rows);
    plain_store(b, r->plain, first, count, rows.places ? ir_cast(b, DTYPE_I64, rows.places) : rows.results);
}

void lower_reduction(struct builder *b, const struct plain *plain)
{
    struct extent sizes[AXIS_NUMBERS];
    plain_axis_sizes(b, plain, sizes);
    struct reducer r = {plain, .sizes.length = sizes[AXIS_LENGTH], .op = reduction_op(how_of(plain))};
    if (has_short_rows(plain, sizes)) {
        emit_short_rows(b, plain, "reduce", sizes, reduce_short_rows, &r);
        return;
    }

    enum dtype running = finds_index(plain) ? DTYPE_I32 : plain->working;
    int width = (adds_bytes(&r) ? plain->vectors : plain_vectors(b, plain, running)) * b->lanes;
    struct slabs s = r.sizes = loop_over_strips(b, plain, "reduce", sizes, width);
    r.y_start = ir_along(b, ir_index(b, 0), s.slab, s.inner);
    r.x_start = ir_let(b, "x_start", ir_along(b, ir_index(b, 0), r.y_start, s.length));
    if (!extent_is(s.inner, 1) || s.length.most < plain->target->lanes)
        ir_piece_of(b, s.piece, s.inner, width, LAST_SPLIT, reduce_columns, &r);
    else if (finds_index(plain))
        search_row_of_any_length(b, &r);
    else
        reduce_row(b, &r);
}
