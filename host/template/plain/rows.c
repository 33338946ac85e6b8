/* An expression that reduces, a row at a time: one pass over the row for each reduction, and one for y if that varies.
 * Vectors run along the row or, if there is an inner axis, across rows. */

#include "host/loop/math.h"
#include "host/template/parts/operands.h"
#include "host/template/plain/plain.h"

struct rower {
    const struct plain *plain;
    const struct expression *e;
    struct extent length, inner, strides[MAX_EXPRESSION_INPUTS][AXIS_NUMBERS];
    int most_vectors;
    term_set varying, kept;
    const struct array *scratch[MAX_TERMS]; /* of the kept terms */
    expr outer;
    expr y_start; /* NULL where rows lie one after another */
};

/* The rows that are done together, and what is known of them so far. */
struct strip {
    const struct rower *r;
    int columns, lanes, vectors;
    expr starts[MAX_EXPRESSION_INPUTS], y_start;
    term_set prepared, stored;
    expr of_row[PLAIN_VECTORS][MAX_TERMS];
};

/* One vector in one step of a pass. */
struct spot {
    expr step;
    int vector, count;
    expr values[MAX_TERMS];
};

struct pass {
    struct strip *strip;
    int term;
    term_set *met; /* the terms that it has computed */
};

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
    enum reduction how = op == OP_ADD ? REDUCE_SUM : op == OP_MAX ? REDUCE_MAX : REDUCE_MIN;
    return ir_constant(b, DTYPE_F32, lanes, reduction_identity(how, DTYPE_F32));
}

/* `elements` fill the step's vectors in order. They go into the sums; or into y, if there are none. */
static void take_elements(struct builder *b, const struct pass *pass, const expr sums[], expr step, int elements)
{
    const struct strip *s = pass->strip;
    const struct term *term = &s->r->e->formula.terms[pass->term];
    for (int v = 0; v * s->lanes < elements; v++) {
        struct spot spot = {step, v, .count = lanes_used(elements, v, s->lanes)};
        expr value = value_at(b, s, &spot, sums ? term->operands[0] : pass->term, pass->met);
        if (!sums) {
            const struct array *y = s->r->plain->output;
            ir_store_strided(b, access_of(b, s, &spot, y, s->y_start, s->r->inner, extent_fixed(b, 1)), value);
            continue;
        }
        if (spot.count < s->lanes && !goes_across(s->r))
            value = first_lanes_or(b, value, spot.count, identity(b, term->op, s->lanes));
        value = ir_live_lanes_or(b, value, (int64_t)v * s->lanes, identity(b, term->op, s->lanes));
        ir_assign(b, sums[v], ir_binary(b, term->op, sums[v], value));
    }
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

/* The elements after the last whole step. */
static void take_rest(struct builder *b, const struct pass *pass, const expr sums[], struct extent steps, int each)
{
    struct extent length = pass->strip->r->length;
    if (!extent_varies(length) || each == 1) {
        take_elements(b, pass, sums, steps.value, (int)(length.most % each));
        return;
    }
    expr rest = ir_let(b, "rest", ir_step(b, length.value, steps.value, -each));
    ir_if(b, ir_binary(b, OP_LESS, ir_index(b, 0), rest), length.usual % each != 0);
    b->live = rest;
    take_elements(b, pass, sums, steps.value, each);
    b->live = NULL;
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
        enum op op = r->e->formula.terms[position].op;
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
    enum op op = s->r->e->formula.terms[position].op;
    expr sums[PLAIN_VECTORS];
    run_pass(b, s, position, sums);
    for (int v = 0; v < s->vectors; v++)
        s->of_row[v][position] = sums[v];
    if (goes_across(s->r))
        return;
    for (int count = s->vectors; count > 1; count--)
        sums[(count - 2) / 2] = ir_binary(b, op, sums[(count - 2) / 2], sums[count - 1]);
    s->of_row[0][position] =
        ir_let(b, "total", ir_spread(b, ir_fold_lanes(b, op, ir_let(b, "sums", sums[0])), s->lanes));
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

static void emit_strip(struct builder *b, void *context, expr column, int columns)
{
    const struct rower *r = context;
    struct strip s = {r, columns, b->lanes, .vectors = (int)divide_up(columns, b->lanes)};
    if (!goes_across(r)) {
        while (s.lanes > r->length.most)
            s.lanes /= 2;
        s.vectors = (int)MIN(r->most_vectors, MAX(r->length.usual / s.lanes, 1));
    }
    int root = r->e->formula.count - 1;
    bool y_varies = r->varying & term_bit(root);
    for (int i = 0; i < r->e->input_count; i++) {
        expr slab = ir_along(b, ir_index(b, 0), r->outer, r->strides[i][AXIS_OUTER]);
        s.starts[i] = ir_let(b, "start", ir_along(b, slab, column, r->strides[i][AXIS_INNER]));
    }
    struct extent y_step = y_varies ? extent_product(b, r->length, r->inner) : r->inner;
    s.y_start = r->y_start ? r->y_start : ir_let(b, "y_start", ir_along(b, column, r->outer, y_step));

    prepare(b, &s, root);
    if (y_varies)
        run_pass(b, &s, root, NULL);
    for (int v = 0; v * s.lanes < columns && !y_varies; v++) {
        int64_t first = (int64_t)v * s.lanes;
        struct access to = {r->plain->output, ir_offset(b, s.y_start, first), lanes_used(columns, v, s.lanes), 1};
        ir_store_strided(b, ir_masked(b, to, first), s.of_row[v][root]);
    }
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
    r.inner = e->shape.rank > AXIS_INNER ? plain_number(b, plain, AXIS_INNER) : extent_fixed(b, 1);
    for (int i = 0; i < e->input_count; i++)
        for (int axis = 0; axis < AXIS_NUMBERS; axis++)
            r.strides[i][axis] =
                axis < e->shape.rank ? plain_number(b, plain, stride_number(e, i, axis)) : extent_fixed(b, 0);
    return r;
}

void lower_rows(struct builder *b, const struct plain *plain, term_set kept)
{
    struct rower r = rower_of(b, plain, plain->vectors);
    int width = plain->vectors * b->lanes;
    int64_t room = goes_across(&r) ? r.length.most * width : r.length.most + width;
    r.kept = kept;
    for (int i = 0, count = 0; i < r.e->formula.count; i++)
        if (kept & term_bit(i))
            r.scratch[i] = ir_array(b, STORAGE_THREAD, arena_printf(b->arena, "kept%d", count++), DTYPE_F32, room);

    const struct extent sizes[] = {plain_number(b, plain, AXIS_OUTER), r.length, r.inner};
    struct strips strips = loop_over_strips(b, plain, "rows", sizes, width);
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
