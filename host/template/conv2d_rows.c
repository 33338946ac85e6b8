/* A padded convolution, one image row at a time and without a copy. Taps that fall in the padding are left
 * out of the code, which saves 18% of the work of a 3x3 kernel on a 7x7 image. */

#include "host/template/parts/rows.h"
#include "host/template/parts/spans.h"

enum { MAX_KERNEL_WIDTH = 11, MAX_SPAN_VARIANTS = 4 };

static bool accepts(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    return conv_is_padded(conv) && !conv_is_depthwise(conv) && conv->horizontal.size <= MAX_KERNEL_WIDTH &&
           !sums_integers(task_types_of(task));
}

static struct product product_of(const struct problem *problem)
{
    struct product product = product_of_problem(problem, USE_WIDE);
    product.row_run = window_outputs(&problem->task->conv.horizontal);
    product.can_pack_x = false;
    return product;
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    struct product product = product_of(problem);
    product_declare_knobs(arena, &product, space);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    struct product product = product_of(problem);
    product_choose_default(&product, problem, space, config);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of(problem);
    bool reads_in_place = product.arithmetic.dot->a == product.arithmetic.types->x;
    return reads_in_place && product_valid(&product, problem, knobs) &&
           (width_varies(problem->task) ||
            span_variants(&problem->task->conv.horizontal, (int)knobs[KNOB_TILE_ROWS]) <= MAX_SPAN_VARIANTS);
}

static void lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of(problem);
    product_lower_packing(b, &product, problem->task, knobs);
}

static void emit_strip(struct builder *b, struct nest *nest)
{
    struct rows *rows = (struct rows *)nest;
    expr at[2];
    ir_unravel(b, nest->strip, (struct extent[]){nest->images.batch, nest->images.down.outputs}, 2, at);
    rows->image = at[0];
    rows->row = at[1];
    rows_emit_row(b, rows);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of(problem);
    struct rows rows = {0};
    nest_init(b, &rows.nest, problem, &product, knobs);
    nest_plan_blocks(b, &rows.nest, rows.nest.images.across.outputs);
    rows.nest.emit_strip = emit_strip;
    nest_lower(b, &rows.nest);
}

const struct template conv2d_rows = {
    .name = "conv2d.rows",
    .version = 1,
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_packing,
    .lower = lower,
};
