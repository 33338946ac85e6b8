/* Looks up columns of packed weights, and gives each as a row of floats. */

#include "host/template/blocks/layout.h"
#include "host/template/parts/operands.h"

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    (void)arena, (void)problem, (void)space;
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    (void)problem, (void)space;
    *config = (struct config){0};
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    (void)problem, (void)knobs;
    return true;
}

/* A negative index counts from the end. One that is out of range has failed a check. */
static expr load_index(struct builder *b, const struct array *indices, expr row, int64_t length)
{
    expr index = ir_let(b, "index", ir_load_scalar(b, indices, row));
    index = ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS, index, 0), ir_with(b, OP_ADD, index, (double)length), index);
    index = ir_with(b, OP_MIN, ir_with(b, OP_MAX, index, 0), (double)(length - 1));
    return ir_let(b, "index", ir_cast(b, DTYPE_INDEX, index));
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    (void)knobs;
    const struct task *task = problem->task;
    const struct array *given[OPERAND_COUNT];
    struct block_layout layout = block_layout_of(problem);
    struct panels packed = block_layout_as_panels(&layout);
    declare_parameters(b, task, &packed, given);
    struct geometry geometry = {task, given[OPERAND_BOX]};

    expr row = ir_stage_over(b, "look_up", geometry_number(b, &geometry, DENSE_ROWS));
    expr index = load_index(b, given[OPERAND_X], row, task->dense.n);
    struct packed_column column = locate_column(b, &layout, given[OPERAND_W], index);
    expr block = ir_loop(b, "block", layout.blocks);
    expr scale = ir_spread(b, load_block_scales(b, &layout, column, block, 1), layout.products);
    expr zero = task->w_zero ? load_block_zeros(b, &layout, column, block, 1)
                             : ir_constant(b, DTYPE_I32, 1, scalar_of(DTYPE_I32, 0));
    zero = ir_spread(b, ir_with(b, OP_ADD, zero, layout.offset), layout.products);

    int together = steps_in_a_byte(&layout);
    int64_t groups = layout.block / layout.products / together;
    expr group = ir_let(b, "group", ir_step(b, ir_loop(b, "group", groups), block, groups)), steps[2];
    load_steps(b, &layout, column, group, 1, steps);
    for (int i = 0; i < together; i++) {
        expr levels = layout.offset ? steps[i] : ir_convert(b, OP_REINTERPRET, DTYPE_I8, steps[i]);
        levels = ir_binary(b, OP_SUBTRACT, ir_cast(b, DTYPE_I32, levels), zero);
        expr to =
            ir_step(b, ir_scale(b, row, task->dense.k), ir_offset(b, ir_scale(b, group, together), i), layout.products);
        ir_store(b, given[OPERAND_Y], to, layout.products,
                 ir_binary(b, OP_MULTIPLY, ir_cast(b, DTYPE_F32, levels), scale));
    }
    ir_end_stage(b);
}

const struct template embedding_blocks = {
    .name = "embedding.blocks",
    .version = 1,
    .kinds = {&embedding_kind},
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_block_packing,
    .lower = lower,
};
