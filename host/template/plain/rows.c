/* An expression that reduces, a row at a time: one pass over the row for each reduction, and one for y if that varies.
 * Vectors run along the row or, if there is an inner axis, across rows. */

#include "host/loop/math.h"
#include "host/template/parts/operands.h"
#include "host/template/plain/plain.h"

#include <assert.h>

enum { GROUP_ROWS = 8, GROUP_ELEMENTS = 1024, LEAST_LONG_STEPS = 8 };

/* The terms of exp(t - highest(t)) / sum(exp(t - highest(t))), or all -1. What is known of them saves work: the
 * exponents are not positive, a common factor cancels, the sum has an inverse, and a NaN comes through the sum if the
 * maximum loses it. */
struct softmax {
    int top, power, sum, share;
};

struct rower {
    const struct plain *plain;
    const struct expression *e;
    struct extent length, inner, strides[MAX_EXPRESSION_INPUTS][AXIS_NUMBERS];
    int most_vectors;
    term_set varying, kept;
    struct softmax softmax;
    const struct array *scratch[MAX_TERMS]; /* of the kept terms */
    expr outer;
    expr y_start; /* NULL where rows lie one after another */

    /* Where a group of rows takes each pass together. */
    int goal;                   /* the reduction that this pass is for, or the last term */
    term_set done, stored;      /* by earlier passes */
    const struct array *totals; /* [row of the group][term][lane] */
    expr slot, kept_start;      /* of the row */
};

/* The rows that are done together, and what is known of them so far. */
struct strip {
    struct rower *r;
    int columns, lanes, vectors;
    expr starts[MAX_EXPRESSION_INPUTS], y_start;
    term_set prepared, stored;
    expr of_row[PLAIN_VECTORS][MAX_TERMS];
};

/* One vector in one step of a pass. */
struct spot {
    expr step;
    int vector, count;
    expr ahead, back; /* in a row's tail, or NULL: how far beyond the step it begins, and how far it is moved back */
    expr values[MAX_TERMS];
};

struct pass {
    struct strip *strip;
    int term;
    term_set *met; /* the terms that it has computed */
};

static bool applies(const struct term *term, int kind, enum op op)
{
    return (int)term->kind == kind && term->op == op;
}

static int uses_of(const struct formula *formula, int position)
{
    int uses = 0;
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++)
        for (int i = 0; i < term_arity(term); i++)
            uses += term->operands[i] == position;
    return uses;
}

static struct softmax find_softmax(const struct formula *formula)
{
    const struct term *terms = formula->terms;
    for (int share = 0; share < formula->count; share++) {
        int power = terms[share].operands[0], sum = terms[share].operands[1];
        if (!applies(&terms[share], TERM_APPLY, OP_DIVIDE) || !applies(&terms[power], TERM_APPLY, OP_EXP) ||
            !applies(&terms[sum], TERM_REDUCE, OP_ADD) || terms[sum].operands[0] != power)
            continue;
        int shifted = terms[power].operands[0], top = terms[shifted].operands[1];
        if (applies(&terms[shifted], TERM_APPLY, OP_SUBTRACT) && applies(&terms[top], TERM_REDUCE, OP_MAX) &&
            terms[top].operands[0] == terms[shifted].operands[0] && uses_of(formula, top) == 1 &&
            uses_of(formula, shifted) == 1 && uses_of(formula, power) == 2 && uses_of(formula, sum) == 1)
            return (struct softmax){top, power, sum, share};
    }
    return (struct softmax){-1, -1, -1, -1};
}

/* Whether the term is exp(t - highest(t)). */
static bool is_power_below_top(const struct formula *formula, const struct term *term)
{
    const struct term *terms = formula->terms;
    if (!applies(term, TERM_APPLY, OP_EXP) || !applies(&terms[term->operands[0]], TERM_APPLY, OP_SUBTRACT))
        return false;
    const int *sides = terms[term->operands[0]].operands;
    return applies(&terms[sides[1]], TERM_REDUCE, OP_MAX) && terms[sides[1]].operands[0] == sides[0];
}

static enum op op_of_reduction(const struct rower *r, int position)
{
    return position == r->softmax.top ? OP_AT_LEAST : r->e->formula.terms[position].op;
}

static bool goes_across(const struct rower *r)
{
    return !extent_is(r->inner, 1);
}

/* In a tensor with these strides along the row, and across. */
static struct access access_of(struct builder *b, const struct strip *s, const struct spot *spot,
                               const struct array *array, expr start, struct extent along, struct extent across)
{
    struct extent lane = goes_across(s->r) ? across : along;
    int64_t skipped = (int64_t)spot->vector * s->lanes;
    expr step = goes_across(s->r) ? spot->step : ir_scale(b, spot->step, (int64_t)s->vectors * s->lanes);
    step = spot->ahead ? ir_step(b, ir_step(b, step, spot->ahead, 1), spot->back, -1) : step;
    expr index = ir_along(b, ir_along(b, start, step, along), ir_index(b, skipped), lane);
    return ir_masked(b, access_by(array, index, spot->count, lane), skipped);
}

static expr value_at(struct builder *, const struct strip *, struct spot *, int position, term_set *met);

static expr compute(struct builder *b, const struct strip *s, struct spot *spot, int position, term_set *met)
{
    const struct term *term = &s->r->e->formula.terms[position];
    if (term->kind == TERM_INPUT) {
        int input = term->operands[0];
        const struct extent *strides = s->r->strides[input];
        struct access access =
            access_of(b, s, spot, s->r->plain->inputs[input], s->starts[input], strides[1], strides[2]);
        return ir_let(b, "x", load_along(b, access, s->lanes));
    }
    expr operands[3] = {0};
    for (int i = 0; i < term_arity(term); i++)
        operands[i] = value_at(b, s, spot, term->operands[i], met);
    if (position == s->r->softmax.power)
        return ir_let(b, "power", ir_lifted_exp_of_negative(b, ir_let(b, "below", operands[0])));
    if (is_power_below_top(&s->r->e->formula, term))
        return ir_exp_of_difference(b, operands[0]);
    if (position == s->r->softmax.share) /* the sum has been inverted */
        return ir_binary(b, OP_MULTIPLY, operands[0], operands[1]);
    return ir_term(b, term, operands, s->lanes);
}

static expr value_at(struct builder *b, const struct strip *s, struct spot *spot, int position, term_set *met)
{
    const struct rower *r = s->r;
    if (!(r->varying & term_bit(position)))
        return s->of_row[goes_across(r) ? spot->vector : 0][position];
    if (spot->values[position])
        return spot->values[position];

    expr place = ir_step(b, ir_index(b, (int64_t)spot->vector * s->lanes), spot->step, (int64_t)s->vectors * s->lanes);
    place = r->kept_start ? ir_step(b, place, r->kept_start, 1) : place;
    place = spot->ahead ? ir_step(b, place, spot->ahead, 1) : place;
    if (s->stored & term_bit(position)) {
        spot->values[position] =
            ir_let(b, "kept", ir_load_strided(b, (struct access){r->scratch[position], place, s->lanes, 1}, s->lanes));
    } else {
        spot->values[position] = compute(b, s, spot, position, met);
        *met |= term_bit(position);
        if (r->kept & term_bit(position))
            ir_store(b, r->scratch[position], place, s->lanes, spot->values[position]);
    }
    return spot->values[position];
}

static expr identity(struct builder *b, enum op op, int lanes)
{
    enum reduction how = op == OP_ADD ? REDUCE_SUM : op == OP_MIN ? REDUCE_MIN : REDUCE_MAX;
    return ir_constant(b, DTYPE_F32, lanes, reduction_identity(how, DTYPE_F32));
}

/* Into the sum; or into y, if that is NULL. */
static void take_vector(struct builder *b, const struct pass *pass, expr sum, struct spot *spot)
{
    const struct strip *s = pass->strip;
    const struct rower *r = s->r;
    expr value = value_at(b, s, spot, sum ? r->e->formula.terms[pass->term].operands[0] : pass->term, pass->met);
    if (!sum) {
        ir_store_strided(b, access_of(b, s, spot, r->plain->output, s->y_start, r->inner, extent_fixed(b, 1)), value);
        return;
    }
    enum op op = op_of_reduction(r, pass->term);
    expr neutral = identity(b, op, s->lanes);
    if (spot->back && op == OP_ADD)
        value = ir_first_lanes_or(b, neutral, spot->back, value);
    else if (!goes_across(r) && spot->count < s->lanes)
        value = first_lanes_or(b, value, spot->count, neutral);
    else if (!goes_across(r))
        value = ir_live_lanes_or(b, value, 0, neutral);
    ir_assign(b, sum, ir_binary(b, op, sum, value));
}

/* `elements` fill the step's vectors in order. */
static void take_elements(struct builder *b, const struct pass *pass, const expr sums[], expr step, int elements)
{
    int lanes = pass->strip->lanes;
    for (int v = 0; v * lanes < elements; v++)
        take_vector(b, pass, sums ? sums[v] : NULL, &(struct spot){step, v, lanes_used(elements, v, lanes)});
}

static int step_elements(const struct strip *s)
{
    return goes_across(s->r) ? s->columns : s->vectors * s->lanes;
}

static void take_step(struct builder *b, const void *context, const expr sums[], expr step)
{
    const struct pass *pass = context;
    take_elements(b, pass, sums, step, step_elements(pass->strip));
}

/* The elements after the last whole step. Where their number varies, the last vector ends with the row, and so overlaps
 * the one before: masks are slow on most processors. */
static void take_rest(struct builder *b, const struct pass *pass, const expr sums[], struct extent steps, int each)
{
    struct extent length = pass->strip->r->length;
    int lanes = pass->strip->lanes;
    if (!extent_varies(length) || each == 1) {
        take_elements(b, pass, sums, steps.value, (int)(length.most % each));
        return;
    }
    struct extent rest = {ir_step(b, length.value, steps.value, -each), length.usual % each, each - 1};
    expr ahead = ir_let(b, "ahead", ir_scale(b, ir_loop_over(b, "rest", extent_pieces(b, rest, lanes)), lanes));
    expr back = ir_let(b, "back", ir_with(b, OP_MAX, ir_step(b, ir_offset(b, ahead, lanes), rest.value, -1), 0));
    take_vector(b, pass, sums ? sums[0] : NULL, &(struct spot){steps.value, 0, lanes, ahead, back});
    ir_end(b);
}

/* Fills `sums` for a reduction, and y if that is NULL. */
static void run_pass(struct builder *b, struct strip *s, int position, expr sums[])
{
    const struct rower *r = s->r;
    term_set met = 0;
    struct pass pass = {s, position, &met};
    int each = goes_across(r) ? 1 : step_elements(s);
    struct extent steps = extent_whole_pieces(b, r->length, each);
    if (sums) {
        enum op op = op_of_reduction(r, position);
        struct folding folding = {op, identity(b, op, s->lanes), s->vectors, take_step, &pass};
        fold_terms(b, &folding, steps, sums);
    } else {
        take_step(b, &pass, NULL, ir_loop_over(b, "k", steps));
        ir_end(b);
    }
    take_rest(b, &pass, sums, steps, each);
    s->stored |= r->kept & met;
}

static void reduce(struct builder *b, struct strip *s, int position)
{
    enum op op = op_of_reduction(s->r, position);
    expr sums[PLAIN_VECTORS];
    run_pass(b, s, position, sums);
    int results = goes_across(s->r) ? s->vectors : 1;
    for (int count = s->vectors; count > results; count--)
        sums[(count - 2) / 2] = ir_binary(b, op, sums[(count - 2) / 2], sums[count - 1]);

    for (int v = 0; v < results; v++) {
        expr total = goes_across(s->r) ? sums[v] : ir_fold_lanes(b, op, ir_let(b, "sums", sums[0]));
        total = position == s->r->softmax.sum ? ir_binary(b, OP_DIVIDE, ir_like(b, total, 1), total) : total;
        s->of_row[v][position] = ir_let(b, "total", goes_across(s->r) ? total : ir_spread(b, total, s->lanes));
    }
}

/* Computes all that the term needs and that does not vary along the row. */
static void prepare(struct builder *b, struct strip *s, int position)
{
    const struct term *term = &s->r->e->formula.terms[position];
    if (s->prepared & term_bit(position))
        return;
    s->prepared |= term_bit(position);
    for (int i = 0; i < term_arity(term); i++)
        prepare(b, s, term->operands[i]);
    if (term->kind == TERM_REDUCE) {
        reduce(b, s, position);
        return;
    }
    for (int v = 0; v * s->lanes < s->columns && !(s->r->varying & term_bit(position)); v++) {
        struct spot spot = {ir_index(b, 0), v, .count = lanes_used(s->columns, v, s->lanes)};
        s->of_row[v][position] = compute(b, s, &spot, position, &(term_set){0});
    }
}

static struct access total_of(struct builder *b, const struct strip *s, int position)
{
    expr number = ir_offset(b, ir_scale(b, s->r->slot, s->r->e->formula.count), position);
    return (struct access){s->r->totals, ir_scale(b, number, s->lanes), s->lanes, 1};
}

/* Returns the terms that are then in scratch. */
static term_set emit_passes(struct builder *b, struct strip s)
{
    const struct rower *r = s.r;
    int root = r->e->formula.count - 1;
    s.prepared = r->done;
    s.stored = r->stored;
    for (int i = 0; i < root; i++)
        if (r->done & term_bit(i))
            s.of_row[0][i] = ir_let(b, "total", ir_load_strided(b, total_of(b, &s, i), s.lanes));

    prepare(b, &s, r->goal);
    if (r->goal != root) {
        ir_store_strided(b, total_of(b, &s, r->goal), s.of_row[0][r->goal]);
        return s.stored;
    }
    if (r->varying & term_bit(root)) {
        run_pass(b, &s, root, NULL);
        return s.stored;
    }
    for (int v = 0; v * s.lanes < s.columns; v++) {
        int64_t first = (int64_t)v * s.lanes;
        struct access to = {r->plain->output, ir_offset(b, s.y_start, first), lanes_used(s.columns, v, s.lanes), 1};
        ir_store_strided(b, goes_across(r) ? ir_masked(b, to, first) : to, s.of_row[v][root]);
    }
    return s.stored;
}

/* A row that fills no vector is one masked vector. */
static void emit_short_row(struct builder *b, struct strip s)
{
    struct rower whole = *s.r;
    b->live = whole.length.value;
    whole.length = extent_fixed(b, s.lanes);
    s.r = &whole;
    s.vectors = 1;
    emit_passes(b, s);
    b->live = NULL;
}

static void emit_strip(struct builder *b, void *context, expr column, int columns)
{
    struct rower *r = context;
    struct strip s = {r, columns, b->lanes, .vectors = (int)divide_up(columns, b->lanes)};
    if (!goes_across(r)) {
        while (s.lanes > r->length.most)
            s.lanes /= 2;
        s.vectors = (int)MIN(r->most_vectors, MAX(r->length.usual / s.lanes, 1));
    }
    for (int i = 0; i < r->e->input_count; i++) {
        expr slab = ir_along(b, ir_index(b, 0), r->outer, r->strides[i][AXIS_OUTER]);
        s.starts[i] = ir_let(b, "start", ir_along(b, slab, column, r->strides[i][AXIS_INNER]));
    }
    assert(r->e->formula.count > 0);
    bool y_varies = r->varying & term_bit(r->e->formula.count - 1);
    struct extent y_step = y_varies ? extent_product(b, r->length, r->inner) : r->inner;
    s.y_start = r->y_start ? r->y_start : ir_let(b, "y_start", ir_along(b, column, r->outer, y_step));

    bool may_be_short = !goes_across(r) && extent_varies(r->length);
    if (may_be_short) {
        ir_if(b, ir_with(b, OP_LESS, r->length.value, s.lanes), r->length.usual < s.lanes);
        emit_short_row(b, s);
        ir_else(b);
    }
    term_set stored = emit_passes(b, s);
    r->stored = r->totals ? stored : 0;
    if (may_be_short)
        ir_end(b);
}

term_set rows_worth_keeping(const struct expression *e)
{
    const struct term *terms = e->formula.terms;
    term_set varying = expression_varying(e), passes[MAX_TERMS] = {0}, handed_on = 0, kept = 0;
    for (int i = e->formula.count - 1; i >= 0; i--) {
        passes[i] = terms[i].kind == TERM_REDUCE || i == e->formula.count - 1 ? term_bit(i)
                    : varying & term_bit(i)                                   ? passes[i]
                                                                              : 0;
        for (int j = 0; j < term_arity(&terms[i]); j++)
            passes[terms[i].operands[j]] |= passes[i];
    }
    for (int i = 0; i < e->formula.count; i++)
        for (int j = 0; j < term_arity(&terms[i]); j++)
            handed_on |= passes[terms[i].operands[j]] != passes[i] ? term_bit(terms[i].operands[j]) : 0;

    term_set sources[MAX_TERMS] = {0}; /* the loads and math functions that computing it again would take */
    for (int i = 0; i < e->formula.count; i++) {
        if (!(varying & term_bit(i)))
            continue;
        sources[i] = terms[i].kind == TERM_INPUT || op_is_function(terms[i].op) ? term_bit(i) : 0;
        for (int j = 0; j < term_arity(&terms[i]); j++)
            sources[i] |= sources[terms[i].operands[j]];
        if (handed_on & term_bit(i) && terms[i].dtype == DTYPE_F32 && __builtin_popcountll(sources[i]) > 1) {
            kept |= term_bit(i);
            sources[i] = term_bit(i);
        }
    }
    return kept;
}

static struct rower rower_of(struct builder *b, const struct plain *plain, int vectors)
{
    const struct expression *e = plain->task->expression;
    struct rower r = {plain, e, plain_number(b, plain, AXIS_LENGTH), .most_vectors = vectors, expression_varying(e)};
    r.goal = e->formula.count - 1;
    r.softmax = find_softmax(&e->formula);
    r.inner = e->shape.rank > AXIS_INNER ? plain_number(b, plain, AXIS_INNER) : extent_fixed(b, 1);
    for (int i = 0; i < e->input_count; i++)
        for (int axis = 0; axis < AXIS_NUMBERS; axis++)
            r.strides[i][axis] =
                axis < e->shape.rank ? plain_number(b, plain, stride_number(e, i, axis)) : extent_fixed(b, 0);
    return r;
}

/* Each pass ends in a chain of slow steps that the next must wait for. So short rows go in groups, which take one pass
 * after the other, and the processor overlaps their rows. */
static void emit_groups(struct builder *b, struct rower *r, struct extent rows)
{
    const struct formula *formula = &r->e->formula;
    struct extent pitch = extent_round_up(b, r->length, b->lanes);
    expr fitting = ir_binary(b, OP_DIVIDE, ir_index(b, GROUP_ELEMENTS), ir_with(b, OP_MAX, pitch.value, 1));
    expr size = ir_with(b, OP_MAX, ir_with(b, OP_MIN, fitting, GROUP_ROWS), 1);
    struct blocks groups = blocks_of_extent(
        b, rows, extent_of(b, "group", size, MAX(MIN(GROUP_ELEMENTS / pitch.usual, GROUP_ROWS), 1), GROUP_ROWS));
    r->totals = ir_array(b, STORAGE_THREAD, "totals", DTYPE_F32, (int64_t)GROUP_ROWS * formula->count * b->lanes);

    expr group = loop_over_rows(b, r->plain, "rows", groups.count, groups.size.usual * r->length.usual);
    expr first = ir_let(b, "first", ir_along(b, ir_index(b, 0), group, groups.size));
    for (r->goal = 0; r->goal < formula->count; r->goal++) {
        if (formula->terms[r->goal].kind != TERM_REDUCE && r->goal + 1 < formula->count)
            continue;
        r->outer = ir_loop_over_block(b, "row", group, &groups);
        r->slot = ir_let(b, "slot", ir_step(b, r->outer, first, -1));
        r->kept_start = ir_let(b, "kept", ir_along(b, ir_index(b, 0), r->slot, pitch));
        emit_strip(b, r, ir_index(b, 0), 1);
        ir_end(b);
        r->done |= term_bit(r->goal);
    }
}

void lower_rows(struct builder *b, const struct plain *plain, term_set kept)
{
    struct rower r = rower_of(b, plain, plain->vectors);
    if (formula_survey(&r.e->formula).functions && !goes_across(&r) && !extent_varies(r.length) &&
        r.length.most >= (int64_t)LEAST_LONG_STEPS * plain->vectors * b->lanes) {
        b->lanes *= r.most_vectors; /* their steps then take turns, where separate vectors' follow each other */
        r.most_vectors = 1;
    }
    int width = r.most_vectors * b->lanes;
    int64_t room = goes_across(&r) ? r.length.most * width : MAX(r.length.most, GROUP_ELEMENTS) + width;
    r.kept = kept;
    for (int i = 0, count = 0; i < r.e->formula.count; i++)
        if (kept & term_bit(i))
            r.scratch[i] = ir_array(b, STORAGE_THREAD, arena_printf(b->arena, "kept%d", count++), DTYPE_F32, room);

    const struct extent sizes[] = {plain_number(b, plain, AXIS_OUTER), r.length, r.inner};
    if (!goes_across(&r) && (extent_varies(r.length) || 2 * r.length.most <= GROUP_ELEMENTS)) {
        emit_groups(b, &r, sizes[AXIS_OUTER]);
        return;
    }
    struct slabs strips = loop_over_strips(b, plain, "rows", sizes, width);
    r.outer = strips.slab;
    ir_piece_of(b, strips.piece, r.inner, width, LAST_MASKED, emit_strip, &r);
}

void lower_one_row(struct builder *b, const struct plain *plain, expr row, expr start)
{
    struct rower r =
        rower_of(b, plain, formula_survey(&plain->task->expression->formula).functions ? 2 : PLAIN_VECTORS);
    r.outer = row;
    r.y_start = start;
    emit_strip(b, &r, ir_index(b, 0), 1);
}
