#include "host/template/bilinear/crossing.h"

#include <float.h>

enum { SUMS = 4 }; /* that run side by side, so that none waits for itself */
enum { SIGN_PERIOD = 4, NEGATED_STEP = 2 };

struct row {
    const struct array *x;
    expr start, factors, sums[SUMS];
};

/* Values that are all 0 keep a scale of 0, so their results are exactly that. */
static expr inverse_of(struct builder *b, expr scale)
{
    return ir_let(b, "inverse", ir_binary(b, OP_DIVIDE, ir_like(b, scale, 1), ir_with(b, OP_AT_LEAST, scale, FLT_MIN)));
}

static void add_magnitudes(struct builder *b, void *context, expr first, int count)
{
    const struct row *row = context;
    for (int v = 0; v * b->lanes < count; v++) {
        expr index = ir_offset(b, ir_step(b, row->start, first, 1), (int64_t)v * b->lanes);
        expr magnitude = ir_unary(b, OP_ABS, ir_load(b, row->x, index, b->lanes));
        ir_assign(b, row->sums[v], ir_binary(b, OP_ADD, row->sums[v], magnitude));
    }
}

/* Each product is added twice, once in each of its lanes. */
static void scale_and_cross(struct builder *b, void *context, expr first, int count)
{
    const struct row *row = context;
    int partners[MAX_LANES];
    for (int i = 0; i < b->lanes; i++)
        partners[i] = i ^ 1;
    for (int v = 0; v * b->lanes < count; v++) {
        expr index = ir_offset(b, ir_step(b, row->start, first, 1), (int64_t)v * b->lanes);
        expr x = ir_let(b, "x", ir_binary(b, OP_MULTIPLY, ir_load(b, row->x, index, b->lanes), row->factors));
        ir_store(b, row->x, index, b->lanes, x);
        expr partner = ir_shuffle(b, x, x, partners, b->lanes);
        ir_assign(b, row->sums[v], ir_ternary(b, OP_MULTIPLY_ADD, x, partner, row->sums[v]));
    }
}

static expr sum_over_row(struct builder *b, struct row *row, int64_t count, piece_emitter *emit)
{
    for (int v = 0; v < SUMS; v++)
        row->sums[v] = ir_variable(b, "sum", ir_zeros(b));
    ir_pieces(b, "channel", count, SUMS * b->lanes, emit, row);
    expr low = ir_binary(b, OP_ADD, row->sums[0], row->sums[1]),
         high = ir_binary(b, OP_ADD, row->sums[2], row->sums[3]);
    return ir_let(b, "total", ir_fold_lanes(b, OP_ADD, ir_let(b, "sums", ir_binary(b, OP_ADD, low, high))));
}

static bool is_negated(int step)
{
    return step % SIGN_PERIOD == NEGATED_STEP;
}

expr with_own_sign(struct builder *b, expr weights, expr step)
{
    expr negated = ir_with(b, OP_EQUAL, ir_digit(b, step, 1, SIGN_PERIOD), NEGATED_STEP);
    weights = ir_let(b, "weights", weights);
    return ir_ternary(b, OP_SELECT, negated, ir_unary(b, OP_NEGATE, weights), weights);
}

void find_row_scale(struct builder *b, const struct unbalanced *at)
{
    struct row row = {.x = at->x, .start = at->start};
    expr scale = ir_with(b, OP_MULTIPLY, sum_over_row(b, &row, at->count, add_magnitudes), 1 / (double)at->count);
    ir_store(b, at->balances, ir_offset(b, at->fields, BALANCE_SCALE), 1, scale);
}

void balance_row(struct builder *b, const struct unbalanced *at)
{
    struct row row = {.x = at->x, .start = at->start};
    expr scale = ir_load_scalar(b, at->balances, ir_offset(b, at->fields, BALANCE_SCALE));
    expr inverse = inverse_of(b, ir_let(b, "scale", ir_spread(b, scale, b->lanes)));
    int picks[MAX_LANES];
    for (int i = 0; i < b->lanes; i++)
        picks[i] = is_negated(i) ? b->lanes + i : i;
    row.factors = ir_let(b, "factors", ir_shuffle(b, inverse, ir_unary(b, OP_NEGATE, inverse), picks, b->lanes));
    expr excess = ir_with(b, OP_MULTIPLY, sum_over_row(b, &row, at->count, scale_and_cross), 0.5);
    ir_store(b, at->balances, ir_offset(b, at->fields, BALANCE_EXCESS), 1, excess);
}

struct columns {
    const struct array *w;
    expr start, inverse, excess;
    int64_t pitch;
};

/* `count` is even, and `first` a multiple of SIGN_PERIOD. */
static void cross_steps(struct builder *b, void *context, expr first, int count)
{
    const struct columns *c = context;
    expr previous = NULL;
    for (int i = 0; i < count; i++) {
        expr index = ir_step(b, c->start, ir_offset(b, first, i), c->pitch);
        expr w = ir_binary(b, OP_MULTIPLY, ir_load(b, c->w, index, b->lanes), c->inverse);
        w = ir_let(b, "w", is_negated(i) ? ir_unary(b, OP_NEGATE, w) : w);
        ir_store(b, c->w, index, b->lanes, w);
        if (i % 2)
            ir_assign(b, c->excess, ir_ternary(b, OP_MULTIPLY_ADD, previous, w, c->excess));
        previous = w;
    }
}

void balance_columns(struct builder *b, const struct array *w, expr start, int64_t count, int64_t pitch)
{
    expr total = ir_variable(b, "total", ir_zeros(b)), step = ir_loop(b, "step", count);
    expr magnitude = ir_unary(b, OP_ABS, ir_load(b, w, ir_step(b, start, step, pitch), b->lanes));
    ir_assign(b, total, ir_binary(b, OP_ADD, total, magnitude));
    ir_end(b);

    expr scale = ir_let(b, "scale", ir_with(b, OP_MULTIPLY, total, 1 / (double)count));
    struct columns c = {w, start, inverse_of(b, scale), .pitch = pitch};
    c.excess = ir_variable(b, "excess", ir_zeros(b));
    ir_pieces(b, "step", count, SIGN_PERIOD, cross_steps, &c);
    ir_store(b, w, ir_offset(b, start, (count + BALANCE_SCALE) * pitch), b->lanes, scale);
    ir_store(b, w, ir_offset(b, start, (count + BALANCE_EXCESS) * pitch), b->lanes, ir_unary(b, OP_NEGATE, c.excess));
}

static expr of_row(struct builder *b, const struct balanced *at, int field)
{
    return ir_spread(b, ir_load_scalar(b, at->row_balances, ir_offset(b, at->row, field)), b->lanes);
}

static expr of_columns(struct builder *b, const struct balanced *at, int field)
{
    return ir_load(b, at->w, ir_offset(b, at->column, field * at->pitch), b->lanes);
}

expr crossed_start(struct builder *b, const struct balanced *at)
{
    return ir_binary(b, OP_SUBTRACT, of_columns(b, at, BALANCE_EXCESS), of_row(b, at, BALANCE_EXCESS));
}

expr balanced_result(struct builder *b, const struct balanced *at, expr sum)
{
    expr scaled = ir_binary(b, OP_MULTIPLY, sum, of_columns(b, at, BALANCE_SCALE));
    return ir_binary(b, OP_MULTIPLY, scaled, of_row(b, at, BALANCE_SCALE));
}
