#include "host/template/bilinear/guard.h"

#include "host/template/bilinear/crossing.h"
#include "host/template/bilinear/plan.h"

enum { LOUDEST, QUIETEST, TOTALS_IN_ROW };
/* Among outputs at random, the loudest is 1.5 to 2 times the quietest for each output that there is. At this far beyond
 * that, a row is hardly ever done twice by chance, and an output that is 30 to 60 times quieter than the rest is. */
enum { SPREAD_FOR_EACH_OUTPUT = 8, SPREAD_OF_ANY_ROW = 32 };
enum { CHANNELS_TOGETHER = 8 };

/* The columns of the table of taps. */
enum { TAP_FIRST_TERM, TAP_END_TERM, TAP_SCALE_CHANNEL, TAP_FIRST_OUTPUT, TAP_U_CHANNEL, TAP_FIELDS };

static enum dtype sum_type(const struct guard *guard)
{
    return guard->bilinear->sizes.arithmetic.dot->sum;
}

static enum dtype bits_type(enum dtype real)
{
    return real == DTYPE_F16 ? DTYPE_I16 : DTYPE_I32;
}

/* As integers, the bits of magnitudes are in order, and a NaN is the greatest. */
void note_output(struct builder *b, const struct extremes *extremes, expr sum)
{
    if (!extremes)
        return;
    expr bits = ir_let(b, "bits", ir_convert(b, OP_REINTERPRET, bits_type(sum->dtype), ir_unary(b, OP_ABS, sum)));
    ir_assign(b, extremes->loudest, ir_binary(b, OP_MAX, extremes->loudest, bits));
    ir_assign(b, extremes->quietest, ir_binary(b, OP_MIN, extremes->quietest, bits));
}

void note_if_infinite(struct builder *b, const struct extremes *extremes, expr result)
{
    if (!extremes || bits_type(result->dtype) != extremes->loudest->dtype)
        return;
    expr zero_or_nan = ir_unary(b, OP_ABS, ir_binary(b, OP_SUBTRACT, result, result));
    expr bits = ir_convert(b, OP_REINTERPRET, bits_type(result->dtype), zero_or_nan);
    ir_assign(b, extremes->loudest, ir_binary(b, OP_MAX, extremes->loudest, bits));
}

struct guard guard_create(struct builder *b, const struct bilinear *bilinear, const struct plan *plan)
{
    int64_t count = plan->block_rows * TOTALS_IN_ROW * b->lanes;
    return (struct guard){bilinear, plan, ir_array(b, STORAGE_THREAD, "loudness", DTYPE_F32, count)};
}

static expr total_at(struct builder *b, expr slot, int which)
{
    return ir_offset(b, ir_scale(b, slot, (int64_t)TOTALS_IN_ROW * b->lanes), (int64_t)which * b->lanes);
}

void guard_begin_row(struct builder *b, const struct guard *guard, expr slot)
{
    for (int which = 0; which < TOTALS_IN_ROW; which++)
        ir_store(b, guard->totals, total_at(b, slot, which), b->lanes, ir_zeros(b));
}

struct extremes guard_begin_vector(struct builder *b, const struct guard *guard)
{
    enum dtype bits = bits_type(sum_type(guard));
    expr least = ir_constant(b, bits, b->lanes, scalar_of(bits, 0));
    expr greatest = ir_like(b, least, bits == DTYPE_I16 ? INT16_MAX : INT32_MAX);
    return (struct extremes){ir_variable(b, "loudest", least), ir_variable(b, "quietest", greatest)};
}

void guard_end_vector(struct builder *b, const struct guard *guard, const struct extremes *extremes, expr slot)
{
    for (int which = 0; which < TOTALS_IN_ROW; which++) {
        expr bits = which == LOUDEST ? extremes->loudest : extremes->quietest;
        expr magnitudes = ir_convert(b, OP_CAST, DTYPE_F32, ir_convert(b, OP_REINTERPRET, sum_type(guard), bits));
        expr index = total_at(b, slot, which), before = ir_load(b, guard->totals, index, b->lanes);
        ir_store(b, guard->totals, index, b->lanes, ir_binary(b, OP_ADD, before, magnitudes));
    }
}

/* The direct sums of one row. Loops over tables keep their code small; they run seldom. */
struct repair {
    const struct bilinear *bilinear;
    const struct direct_form *form;
    const struct array *taps, *points, *factors; /* tables */
    const struct array *runs, *sums;             /* scratch: [tap][use], and [output][lane] */

    /* Where the loops are. */
    expr row, tap, output;
    expr u_start, width; /* of the vector of columns, and of its panel */
};

static void add_tables(struct builder *b, struct repair *r)
{
    const struct direct_form *form = r->form;
    int32_t *taps = ARENA_ARRAY(b->arena, int32_t, form->taps *TAP_FIELDS);
    LIST(uint8_t) points = {0};
    LIST(float) factors = {0};
    for (int i = 0; i < form->taps; i++) {
        const struct direct_tap *tap = &form->tap_list[i];
        int32_t *fields = taps + (ptrdiff_t)i * TAP_FIELDS;
        fields[TAP_FIRST_TERM] = points.count;
        for (int term = 0; term < tap->down.count * tap->across.count; term++) {
            struct recipe_term down = tap->down.terms[term / tap->across.count];
            struct recipe_term across = tap->across.terms[term % tap->across.count];
            LIST_PUSH(b->arena, points, (uint8_t)(down.point * form->across_points + across.point));
            LIST_PUSH(b->arena, factors, (float)(down.factor * across.factor));
        }
        fields[TAP_END_TERM] = points.count;
        fields[TAP_SCALE_CHANNEL] = (int32_t)tap->scale_channel;
        fields[TAP_FIRST_OUTPUT] = tap->first_output;
        fields[TAP_U_CHANNEL] = (int32_t)tap->u_channel;
    }
    r->taps = ir_table(b, "taps", DTYPE_I32, taps, (int64_t)form->taps * TAP_FIELDS);
    r->points = ir_table(b, "points", DTYPE_U8, points.items, points.count);
    r->factors = ir_table(b, "factors", DTYPE_F32, factors.items, factors.count);
}

static expr load_index(struct builder *b, const struct array *array, expr index)
{
    return ir_let(b, array->name, ir_convert(b, OP_CAST, DTYPE_INDEX, ir_load_scalar(b, array, index)));
}

static expr of_tap(struct builder *b, const struct repair *r, int field)
{
    return load_index(b, r->taps, ir_offset(b, ir_scale(b, r->tap, TAP_FIELDS), field));
}

static expr load_u(struct builder *b, const struct repair *r, expr step)
{
    expr index = ir_step(b, r->u_start, ir_binary(b, OP_MULTIPLY, step, r->width), 1);
    return ir_convert(b, OP_CAST, DTYPE_F32, ir_load(b, r->bilinear->u, index, b->lanes));
}

static void recover_weights(struct builder *b, const struct repair *r, expr channel, int count, expr weights[])
{
    const struct bilinear *bilinear = r->bilinear;
    bool crossed = bilinear->knobs[BILINEAR_CROSSED];
    expr u_channel = ir_let(b, "u_channel", ir_step(b, channel, of_tap(b, r, TAP_U_CHANNEL), 1));
    for (int i = 0; i < count; i++)
        weights[i] = ir_variable(b, "weights", ir_zeros(b));

    expr first = of_tap(b, r, TAP_FIRST_TERM), term = ir_loop_between(b, "term", first, of_tap(b, r, TAP_END_TERM), 1);
    expr point = ir_scale(b, load_index(b, r->points, term), bilinear_point_steps(&bilinear->sizes, bilinear->knobs));
    expr factor = ir_spread(b, ir_load_scalar(b, r->factors, term), b->lanes);
    if (crossed)
        factor = ir_binary(b, OP_MULTIPLY, factor,
                           load_u(b, r, ir_offset(b, point, bilinear->sizes.channels + BALANCE_SCALE)));
    factor = ir_let(b, "factor", factor);
    for (int i = 0; i < count; i++) {
        expr step = ir_offset(b, u_channel, i), stored = load_u(b, r, ir_step(b, step, point, 1));
        stored = crossed ? with_own_sign(b, stored, step) : stored;
        ir_assign(b, weights[i], ir_ternary(b, OP_MULTIPLY_ADD, stored, factor, weights[i]));
    }
    ir_end(b);
}

static void add_channels(struct builder *b, void *context, expr channel, int count)
{
    struct repair *r = context;
    const struct direct_form *form = r->form;
    expr weights[CHANNELS_TOGETHER];
    r->tap = ir_loop(b, "tap", form->taps);
    recover_weights(b, r, channel, count, weights);
    expr scale_channel = ir_step(b, channel, of_tap(b, r, TAP_SCALE_CHANNEL), 1);
    expr first_output = of_tap(b, r, TAP_FIRST_OUTPUT);

    expr use = ir_loop(b, "use", form->uses);
    expr run = load_index(b, r->runs, ir_step(b, use, r->tap, form->uses));
    ir_if(b, ir_binary(b, OP_LESS_EQUAL, ir_index(b, 0), run), 1);
    expr start = ir_let(b, "x_start", ir_step(b, run, channel, form->channel_step));
    expr index = ir_let(b, "output", ir_scale(b, ir_step(b, first_output, use, form->output_step), b->lanes));
    expr sum = ir_load(b, r->sums, index, b->lanes);
    for (int i = 0; i < count; i++) {
        expr x = ir_load_scalar(b, form->x, ir_offset(b, start, i * form->channel_step));
        x = scaled_x(b, &form->scales, ir_convert(b, OP_CAST, DTYPE_F32, x), ir_offset(b, scale_channel, i), 1);
        sum = ir_ternary(b, OP_MULTIPLY_ADD, ir_spread(b, x, b->lanes), weights[i], sum);
    }
    ir_store(b, r->sums, index, b->lanes, sum);
    ir_end(b);
    ir_end(b);
    ir_end(b);
}

static void store_output(struct builder *b, void *context, expr column, int count)
{
    const struct repair *r = context;
    expr sums = ir_let(b, "sums", ir_load(b, r->sums, ir_scale(b, r->output, b->lanes), b->lanes));
    r->form->store(b, r->bilinear->context, r->row, r->output, column, count, sums);
}

static void locate_runs(struct builder *b, const struct repair *r)
{
    const struct direct_form *form = r->form;
    if (form->begin_row)
        form->begin_row(b, r->bilinear->context, r->row);
    expr tap = ir_loop(b, "tap", form->taps), use = ir_loop(b, "use", form->uses);
    expr run = form->locate(b, r->bilinear->context, r->row, tap, use);
    ir_store(b, r->runs, ir_step(b, use, tap, form->uses), 1, ir_convert(b, OP_CAST, DTYPE_I32, run));
    ir_end(b);
    ir_end(b);
}

static void locate_weights(struct builder *b, struct repair *r, const struct plan *plan, expr vector)
{
    const struct bilinear_sizes *sizes = &r->bilinear->sizes;
    int64_t panel_vectors = plan->width / b->lanes;
    int64_t depth = sizes->points * bilinear_point_steps(sizes, r->bilinear->knobs);
    expr panel_column = ir_let(b, "column", ir_scale(b, ir_digit(b, vector, panel_vectors, 0), plan->width));
    expr left = ir_step(b, ir_index(b, round_up(sizes->columns, b->lanes)), panel_column, -1);
    r->width = ir_let(b, "width", ir_with(b, OP_MIN, left, (double)plan->width));
    r->u_start = ir_let(b, "u_start",
                        ir_step(b, ir_scale(b, panel_column, depth), ir_digit(b, vector, 1, panel_vectors), b->lanes));
}

static void repair_row(struct builder *b, const struct guard *guard, expr row, expr first, expr end)
{
    const struct direct_form *form = guard->bilinear->direct;
    struct repair r = {.bilinear = guard->bilinear, .form = form, .row = row};
    r.runs = ir_array(b, STORAGE_THREAD, "runs", DTYPE_I32, (int64_t)form->taps * form->uses);
    r.sums = ir_array(b, STORAGE_THREAD, "direct_sums", DTYPE_F32, (int64_t)form->outputs * b->lanes);
    add_tables(b, &r);
    locate_runs(b, &r);

    expr vector = ir_loop_between(b, "vector", first, end, 1);
    locate_weights(b, &r, guard->plan, vector);
    ir_store(b, r.sums, ir_scale(b, ir_loop(b, "output", form->outputs), b->lanes), b->lanes, ir_zeros(b));
    ir_end(b);
    ir_pieces(b, "channel", form->channels, CHANNELS_TOGETHER, add_channels, &r);
    r.output = ir_loop(b, "output", form->outputs);
    ir_piece(b, vector, guard->bilinear->sizes.columns, b->lanes, store_output, &r);
    ir_end(b);
    ir_end(b);
}

void guard_end_row(struct builder *b, const struct guard *guard, expr slot, expr row, expr first, expr end)
{
    double spread = SPREAD_OF_ANY_ROW + SPREAD_FOR_EACH_OUTPUT * guard->bilinear->direct->outputs;
    expr loudest = ir_load(b, guard->totals, total_at(b, slot, LOUDEST), b->lanes);
    expr quietest = ir_load(b, guard->totals, total_at(b, slot, QUIETEST), b->lanes);
    expr excess = ir_binary(b, OP_SUBTRACT, ir_with(b, OP_MULTIPLY, loudest, 1 / spread), quietest);
    excess = ir_fold_lanes(b, OP_ADD, ir_let(b, "excess", excess));

    ir_if(b, ir_with(b, OP_LESS_EQUAL, excess, 0), 1); /* which a NaN fails, as does infinity less infinity */
    ir_else(b);
    ir_watch_overflow(b);
    repair_row(b, guard, row, first, end);
    ir_end(b);
}
