/* One split by Strassen's method, for dense layers and the convolutions whose windows are runs of x: seven products of
 * half the size in place of eight, and 7/4 of the weights. The two halves of an odd size overlap by one.
 *
 * With no split at all, what is left is one product whose steps can be crossed. */

#include "host/template/bilinear/bilinear.h"
#include "host/template/bilinear/linear.h"
#include "host/template/parts/prologue.h"

enum { POINTS = 7, QUARTERS = 4, LEAST_ROWS = 16, LEAST_SIDE = 64, LEAST_CROSSED_SIDE = 24 };

/* Quarters are in the order 11, 12, 21, 22, of x[m][k], w[k][n] and y[m][n]. */
static const struct matrix from_x = {
    POINTS,
    QUARTERS,
    {{1, 0, 0, 1}, {0, 0, 1, 1}, {1, 0, 0, 0}, {0, 0, 0, 1}, {1, 1, 0, 0}, {-1, 0, 1, 0}, {0, 1, 0, -1}}};
static const struct matrix from_w = {
    POINTS,
    QUARTERS,
    {{1, 0, 0, 1}, {1, 0, 0, 0}, {0, 1, 0, -1}, {-1, 0, 1, 0}, {0, 0, 0, 1}, {1, 1, 0, 0}, {0, 0, 1, 1}}};
static const struct matrix to_y = {
    QUARTERS, POINTS, {{1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0}, {0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}}};

struct method {
    int parts; /* of each side */
    const struct matrix *from_x, *from_w, *to_y;
};

static const struct matrix identity = {1, 1, {{1}}};
static const struct method one_split = {2, &from_x, &from_w, &to_y}, no_split = {1, &identity, &identity, &identity};

enum { KNOB_SPLITS = BILINEAR_KNOBS };

struct strassen {
    const struct task *task;
    const struct method *method;
    int64_t m, n, k;
    struct extent rows, second_half; /* where its rows begin */
    struct images images;
    struct operands operands;
    struct packing_operands packing;
    struct scales scales;
    const struct array *x; /* the operand, or the rows that its prologue has made */
    expr x_rows[2];
};

static struct strassen strassen_of(const struct problem *problem, int64_t splits)
{
    struct product_sizes sizes = problem->task->kind->sizes(problem->task);
    return (struct strassen){problem->task, splits ? &one_split : &no_split, sizes.rows, sizes.columns,
                             .k = sizes.depth};
}

static bool is_one_product(const struct task *task)
{
    if (task->kind == &dense_kind)
        return task->dense.batch == 1 && !task_varies_in(task, DENSE_BATCH) && !task_varies_in(task, DENSE_COLUMNS) &&
               !task_varies_in(task, DENSE_DEPTH) && !dense_has_classes(task);
    const struct conv2d *conv = &task->conv;
    bool taps_adjoin = conv->horizontal.size == 1 || (conv->horizontal.dilation == 1 && !conv->x_pitch);
    return conv->vertical.size == 1 && taps_adjoin && !conv_is_padded(conv) && conv->groups == 1 && !conv->x_planar;
}

/* Integer weights would grow by three and a half times, for too little. */
static bool accepts_sides(const struct task *task, int64_t least)
{
    struct product_sizes sizes = task->kind->sizes(task);
    const struct types *types = task_types_of(task);
    return is_one_product(task) && dtype_is_float(types->w) && types->x == DTYPE_F32 && types->y == DTYPE_F32 &&
           sizes.rows >= LEAST_ROWS && MIN(sizes.columns, sizes.depth) >= least;
}

static bool accepts(const struct task *task)
{
    return accepts_sides(task, LEAST_SIDE);
}

static bool accepts_crossed(const struct task *task)
{
    return accepts_sides(task, LEAST_CROSSED_SIDE);
}

static struct bilinear_sizes sizes_of(const struct problem *problem, int64_t splits)
{
    struct strassen s = strassen_of(problem, splits);
    int parts = s.method->parts;
    return (struct bilinear_sizes){arithmetic_of(problem, USE_WIDE),
                                   s.method->from_x->rows,
                                   divide_up(s.m, parts),
                                   divide_up(s.k, parts),
                                   divide_up(s.n, parts),
                                   .columns_overlap = s.n % parts,
                                   .mixes_weights = true,
                                   .scale_count = s.n + s.k};
}

static void declare(struct arena *arena, const struct problem *problem, int splits, bool crosses, struct space *space)
{
    struct bilinear_sizes sizes = sizes_of(problem, splits);
    bilinear_declare_knobs(arena, problem, &sizes, crosses, space);
    knob_when_absent(space_add_range(arena, space, "levels", splits, splits), splits);
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    declare(arena, problem, 1, false, space);
}

static void declare_crossed_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    declare(arena, problem, 0, true, space);
}

static void declare_knobs_of_both(struct arena *arena, const struct problem *problem, struct space *space)
{
    declare(arena, problem, 1, true, space);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    *config = (struct config){0};
    struct bilinear_sizes sizes = sizes_of(problem, config_value(space, config, KNOB_SPLITS));
    bilinear_choose_default(&sizes, problem, space, config);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    struct bilinear_sizes sizes = sizes_of(problem, knobs[KNOB_SPLITS]);
    return bilinear_valid(&sizes, knobs);
}

static expr x_row_start(struct builder *b, const struct strassen *s, expr row)
{
    if (s->task->kind == &dense_kind)
        return ir_scale(b, row, s->k);
    const struct images *images = &s->images;
    expr at[3];
    ir_unravel(b, row, (struct extent[]){images->batch, images->down.outputs, images->across.outputs}, 3, at);
    return pixel_start(b, images, at[0], slide_origin(b, &images->down, at[1]),
                       slide_origin(b, &images->across, at[2]));
}

static void begin_input_row(struct builder *b, void *context, expr row)
{
    struct strassen *s = context;
    for (int half = 0; half < s->method->parts; half++) {
        expr own = ir_step(b, row, s->second_half.value, half);
        s->x_rows[half] = ir_let(b, "x_row", s->task->prologue ? ir_index(b, half * s->k) : x_row_start(b, s, own));
        if (s->task->prologue)
            produce_row(b, &s->operands, s->task->prologue, own, s->x, s->x_rows[half]);
    }
}

static void transform_input(struct builder *b, void *context, const struct point_vectors *v)
{
    const struct strassen *s = context;
    const struct matrix *matrix = s->method->from_x;
    expr quarters[QUARTERS], points[POINTS];
    for (int i = 0; i < matrix->columns; i++) {
        expr channel = ir_offset(b, v->first, i % 2 * (s->k / 2));
        expr x = ir_load(b, s->x, ir_step(b, s->x_rows[i / 2], channel, 1), v->count);
        quarters[i] = ir_let(b, "x", scaled_x(b, &s->scales, x, channel, v->count));
    }
    emit_matrix(b, matrix, quarters, points);
    for (int i = 0; i < matrix->rows; i++)
        ir_store(b, v->array, ir_offset(b, v->start, i * v->step), b->lanes, points[i]);
}

/* In one quarter of y. */
static struct run run_in(struct builder *b, const struct strassen *s, expr quarter, expr row, expr column, int count)
{
    int64_t pitch = s->task->kind == &dense_kind ? s->n : conv_y_pitch(&s->task->conv);
    row = ir_along(b, row, ir_digit(b, quarter, 2, 0), s->second_half);
    column = ir_step(b, column, ir_digit(b, quarter, 1, 2), s->n / 2);
    return (struct run){.y_index = ir_step(b, column, row, pitch), .column = column, .count = count, .rows = 1};
}

static expr with_scale_and_bias(struct builder *b, const struct strassen *s, expr sums, const struct run *run)
{
    expr bias = s->operands.epilogue.starts_from_bias ? initial_sum(b, &s->operands, run->column, run->count) : NULL;
    return ir_let(b, "sum", scaled_sums(b, &s->scales, sums, bias, run->column, run->count));
}

/* The row that the halves share is the first half's to write. */
static void store_quarter(struct builder *b, const struct strassen *s, expr quarter, expr row, const struct run *run,
                          expr sum)
{
    expr shared = ir_digit(b, s->rows.value, 1, s->method->parts);
    expr first_own = ir_along(b, ir_index(b, 0), ir_digit(b, quarter, 2, 0), (struct extent){shared, 0, s->m % 2});
    bool shares_row = s->method->parts > 1 && (first_own->kind != EXPR_CONSTANT || first_own->constant.integer);
    if (shares_row)
        ir_if(b, ir_binary(b, OP_LESS_EQUAL, first_own, row), 1);
    store_finished(b, &s->operands, &sum, run);
    if (shares_row)
        ir_end(b);
}

static void transform_output(struct builder *b, void *context, const struct point_vectors *m)
{
    const struct strassen *s = context;
    const struct matrix *matrix = s->method->to_y;
    expr points[POINTS], quarters[QUARTERS];
    for (int i = 0; i < matrix->columns; i++)
        points[i] = ir_let(b, "m", ir_load(b, m->array, ir_offset(b, m->start, i * m->step), b->lanes));
    emit_matrix(b, matrix, points, quarters);

    for (int i = 0; i < matrix->rows; i++) {
        struct run run = run_in(b, s, ir_index(b, i), m->row, m->first, m->count);
        expr sum = with_scale_and_bias(b, s, quarters[i], &run);
        note_output(b, m->extremes, sum);
        store_quarter(b, s, ir_index(b, i), m->row, &run, sum);
    }
}

/* A tap is a quarter of w, and a use is a half of the rows. */
static expr locate_run(struct builder *b, void *context, expr row, expr tap, expr use)
{
    const struct strassen *s = context;
    (void)row;
    expr start = ir_ternary(b, OP_SELECT, ir_with(b, OP_EQUAL, use, 0), s->x_rows[0], s->x_rows[s->method->parts - 1]);
    return ir_step(b, start, ir_digit(b, tap, 2, 0), s->k / 2);
}

static void store_direct(struct builder *b, void *context, expr row, expr output, expr column, int count, expr sums)
{
    const struct strassen *s = context;
    struct run run = run_in(b, s, output, row, column, count);
    store_quarter(b, s, output, row, &run, with_scale_and_bias(b, s, sums, &run));
}

static struct direct_form direct_form_of(const struct strassen *s, struct direct_tap taps[QUARTERS])
{
    const struct method *method = s->method;
    int quarters = method->to_y->rows;
    for (int i = 0; i < quarters; i++)
        taps[i] = (struct direct_tap){.down = recipe_of(method->from_x, method->to_y, i / 2, i % 2),
                                      .across = recipe_of(&identity, &identity, 0, 0),
                                      .scale_channel = i / 2 * (s->k / 2),
                                      .first_output = i % 2};
    return (struct direct_form){.taps = quarters,
                                .uses = method->parts,
                                .outputs = quarters,
                                .channels = divide_up(s->k, method->parts),
                                .channel_step = 1,
                                .x = s->x,
                                .scales = s->scales,
                                .tap_list = taps,
                                .across_points = 1,
                                .output_step = 2,
                                .begin_row = begin_input_row,
                                .locate = locate_run,
                                .store = store_direct};
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct strassen s = strassen_of(problem, knobs[KNOB_SPLITS]);
    struct bilinear_sizes sizes = sizes_of(problem, knobs[KNOB_SPLITS]);
    struct panels panels = bilinear_panels(&sizes, knobs);
    declare_operands(b, problem->task, &sizes.arithmetic, &panels, &s.operands);
    s.x = s.task->prologue ? ir_array(b, STORAGE_THREAD, "produced_x", DTYPE_F32, s.method->parts * s.k) : s.operands.x;
    s.scales = scales_of(&panels, s.operands.given[OPERAND_W], s.n);

    if (s.task->kind == &dense_kind) {
        s.rows = geometry_number(b, &s.operands.geometry, DENSE_ROWS);
    } else {
        s.images = images_of(b, &s.operands.geometry, &s.task->conv);
        s.rows = output_pixels(b, &s.images);
    }
    s.second_half = extent_whole_pieces(b, s.rows, 2);

    struct direct_tap taps[QUARTERS];
    struct direct_form direct = direct_form_of(&s, taps);
    bilinear_lower(b, &(struct bilinear){.sizes = sizes,
                                         .rows = extent_pieces(b, s.rows, s.method->parts),
                                         .threads = problem->threads,
                                         .knobs = knobs,
                                         .u = s.operands.given[OPERAND_W],
                                         .direct = &direct,
                                         .context = &s,
                                         .begin_input_row = begin_input_row,
                                         .transform_input = transform_input,
                                         .transform_output = transform_output});
}

static void transform_weights(struct builder *b, void *context, const struct point_vectors *u)
{
    const struct strassen *s = context;
    const struct matrix *matrix = s->method->from_w;
    expr corner = ir_let(b, "corner", ir_step(b, u->row, u->first, s->k)), quarters[QUARTERS], points[POINTS];
    for (int i = 0; i < matrix->columns; i++) {
        expr index = ir_offset(b, corner, i / 2 * (s->k / 2) + i % 2 * (s->n / 2) * s->k);
        expr weights = ir_load_strided(b, (struct access){s->packing.w, index, u->count, s->k}, b->lanes);
        weights = scaled_weights(b, &s->scales, ir_convert(b, OP_CAST, DTYPE_F32, weights),
                                 ir_offset(b, u->first, i % 2 * (s->n / 2)), u->count,
                                 ir_offset(b, u->row, i / 2 * (s->k / 2)));
        if (i >= 2 && s->k % 2) /* the channel that the halves share must count only once */
            weights = ir_ternary(b, OP_SELECT, ir_with(b, OP_EQUAL, u->row, 0), ir_zeros(b), weights);
        quarters[i] = ir_let(b, "w", weights);
    }
    emit_matrix(b, matrix, quarters, points);
    for (int i = 0; i < matrix->rows; i++)
        bilinear_store_weights(b, u, ir_offset(b, u->start, i * u->step), points[i]);
}

static void lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct strassen s = strassen_of(problem, knobs[KNOB_SPLITS]);
    struct bilinear_sizes sizes = sizes_of(problem, knobs[KNOB_SPLITS]);
    struct panels panels = bilinear_panels(&sizes, knobs);
    s.packing = declare_packing(b, problem->task, &panels);
    s.scales = scales_of(&panels, s.packing.packed, s.n);
    lower_scales(b, &s.scales, s.packing.w, 1, s.k);
    bilinear_lower_packing(b, &sizes, &panels, s.packing.packed, transform_weights, &s);
}

#define SHARED_PARTS                                                                                                   \
    .version = 1, .mixes_neighbours = true, .takes_prologue = true, .choose_default = choose_default, .valid = valid,  \
    .lower_packing = lower_packing, .lower = lower

const struct template dense_strassen = {
    .name = "dense.strassen",
    .kinds = {&dense_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    SHARED_PARTS,
};

const struct template conv2d_strassen = {
    .name = "conv2d.strassen",
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    SHARED_PARTS,
};

const struct template product_crossed = {
    .name = "product.crossed",
    .crosses_steps = true,
    .kinds = {&dense_kind, &conv2d_kind},
    .accepts = accepts_crossed,
    .declare_knobs = declare_crossed_knobs,
    SHARED_PARTS,
};

const struct template product_strassen_crossed = {
    .name = "product.strassen_crossed",
    .crosses_steps = true,
    .kinds = {&dense_kind, &conv2d_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs_of_both,
    SHARED_PARTS,
};
