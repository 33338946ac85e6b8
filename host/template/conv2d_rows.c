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

/* A row that reads padding skips some taps, and so would not fetch its share of their next weights. */
static void leave_fetching_to_inner_rows(struct builder *b, struct nest *nest)
{
    const struct window *down = &nest->images.down.window;
    int64_t above = divide_up(down->pad_before, down->stride);
    int64_t last_read = (window_outputs(down) - 1) * down->stride - down->pad_before + window_reach(down);
    int64_t inner = nest->strip_blocks.size.most - above - divide_up(MAX(last_read - down->input, 0), down->stride);
    if (extent_varies(nest->strip_blocks.size) || inner < 1)
        return;
    expr turn = ir_with(b, OP_MAX, ir_offset(b, ir_step(b, nest->strip, nest->first_strip, -1), -above), 0);
    nest->turn = ir_let(b, "turn", ir_with(b, OP_MIN, turn, (double)inner - 1));
    nest->turns = extent_fixed(b, inner);
}

static void emit_strip(struct builder *b, struct nest *nest)
{
    struct rows *rows = (struct rows *)nest;
    expr at[2];
    ir_unravel(b, nest->strip, (struct extent[]){nest->images.batch, nest->images.down.outputs}, 2, at);
    rows->image = at[0];
    rows->row = at[1];
    if (nest->knobs[KNOB_STREAM_W])
        leave_fetching_to_inner_rows(b, nest);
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
