#include "host/template/blocks/layout.h"

#include <limits.h>

enum { PANEL_ALIGNMENT = 32, NEON_BYTE_PRODUCTS = 2 };

static int largest_level(const struct task *task)
{
    if (task_types_of(task)->w_bits == NIBBLE_BITS)
        return NIBBLE_LEVELS / 2;
    return task->w_max ? task->w_max : -INT8_MIN;
}

/* Small weights leave room to sum several steps in 16 bits, where the target has no dot that sums in 32. */
static void choose_dot(const struct problem *problem, struct block_layout *layout)
{
    const struct target *target = problem->target;
    int largest = largest_level(problem->task);
    layout->dot = dot_find(target, (struct dot_need){DTYPE_I8, .b_max = largest});
    layout->columns = target->lanes;
    layout->products = layout->dot->products;

    bool takes_unsigned = layout->dot->a == DTYPE_U8, are_nibbles = layout->bits == NIBBLE_BITS;
    layout->offset = takes_unsigned || are_nibbles ? largest : 0;
    if (layout->dot->form == DOT_INTO_SUM || layout->dot->form == DOT_THEN_ADD)
        return;

    layout->dot = dot_into_shorts(target);
    if (!takes_unsigned) { /* a register of bytes feeds two of sums */
        layout->products = NEON_BYTE_PRODUCTS;
        layout->columns = target_vector_bytes(target) / NEON_BYTE_PRODUCTS;
    }
    int largest_stored = are_nibbles ? NIBBLE_LEVELS - 1 : largest + layout->offset;
    layout->short_steps = INT16_MAX / (layout->dot->products * largest_stored * INT8_MAX);
}

struct block_layout block_layout_of(const struct problem *problem)
{
    const struct task *task = problem->task;
    const struct dense *dense = &task->dense;
    struct block_layout layout = {.bits = task_types_of(task)->w_bits,
                                  .block = dense->block,
                                  .blocks = dense->k / dense->block,
                                  .scale_size = dense->short_scales ? sizeof(int16_t) : sizeof(float)};
    choose_dot(problem, &layout);

    int64_t scales = layout.blocks * layout.columns;
    layout.panels = divide_up(dense->n, layout.columns);
    layout.zeros_start = scales * layout.scale_size;
    layout.levels_start = round_up(layout.zeros_start + (task->w_zero ? scales : 0), PANEL_ALIGNMENT);
    layout.panel_bytes = layout.levels_start + dense->k * layout.columns * layout.bits / CHAR_BIT;
    return layout;
}

struct panels block_layout_as_panels(const struct block_layout *layout)
{
    return (struct panels){.width = 1,
                           .lanes = 1,
                           .products = 1,
                           .dtype = DTYPE_U8,
                           .bits = CHAR_BIT,
                           .trailer = layout->panels * layout->panel_bytes};
}

struct packed_column locate_column(struct builder *b, const struct block_layout *layout, const struct array *packed,
                                   expr column)
{
    expr panel_start = ir_scale(b, ir_digit(b, column, layout->columns, 0), layout->panel_bytes);
    return (struct packed_column){packed, ir_let(b, "panel", panel_start),
                                  ir_let(b, "column", ir_digit(b, column, 1, layout->columns))};
}

/* In a table of [row][column], each of `size` bytes, that begins at `start`. */
static expr place_of(struct builder *b, const struct block_layout *layout, struct packed_column at, int64_t start,
                     expr row, int size)
{
    expr row_start = ir_step(b, at.panel_start, row, (int64_t)layout->columns * size);
    return ir_offset(b, ir_step(b, row_start, at.column, size), start);
}

int steps_in_a_byte(const struct block_layout *layout)
{
    return CHAR_BIT / layout->bits;
}

expr load_block_scales(struct builder *b, const struct block_layout *layout, struct packed_column at, expr block,
                       int columns)
{
    int size = layout->scale_size;
    expr bits = ir_load_vector(b, at.packed, place_of(b, layout, at, 0, block, size), columns * size);
    if (size == sizeof(int16_t)) {
        bits = ir_cast(b, DTYPE_U32, ir_convert(b, OP_REINTERPRET, DTYPE_U16, bits));
        bits = ir_with(b, OP_SHIFT_LEFT, bits, SHORT_SCALE_SHIFT);
    }
    return ir_let(b, "scales", ir_convert(b, OP_REINTERPRET, DTYPE_F32, bits));
}

expr load_block_zeros(struct builder *b, const struct block_layout *layout, struct packed_column at, expr block,
                      int columns)
{
    expr bytes = ir_load_vector(b, at.packed, place_of(b, layout, at, layout->zeros_start, block, 1), columns);
    return ir_let(b, "zeros", ir_cast(b, DTYPE_I32, ir_convert(b, OP_REINTERPRET, DTYPE_I8, bytes)));
}

void load_steps(struct builder *b, const struct block_layout *layout, struct packed_column at, expr group, int columns,
                expr steps[2])
{
    expr index = place_of(b, layout, at, layout->levels_start, group, layout->products);
    expr bytes = steps[0] = ir_let(b, "levels", ir_load_vector(b, at.packed, index, columns * layout->products));
    if (layout->bits == NIBBLE_BITS) {
        steps[0] = ir_with(b, OP_AND, bytes, NIBBLE_LEVELS - 1);
        steps[1] = ir_with(b, OP_SHIFT_RIGHT, bytes, NIBBLE_BITS);
    }
}

static void pack_levels(struct builder *b, const struct block_layout *layout, const struct array *w, expr start,
                        struct packed_column to)
{
    int together = steps_in_a_byte(layout), products = layout->products;
    expr row = ir_loop(b, "step", layout->blocks * layout->block / products / together), bytes = NULL;
    for (int i = 0; i < together; i++) {
        expr index = ir_offset(b, ir_step(b, start, row, (int64_t)together * products), (int64_t)i * products);
        expr levels = ir_convert(b, OP_REINTERPRET, DTYPE_U8, ir_load_vector(b, w, index, products));
        levels = ir_with(b, OP_ADD, levels, layout->offset);
        bytes = i ? ir_binary(b, OP_OR, bytes, ir_with(b, OP_SHIFT_LEFT, levels, NIBBLE_BITS)) : levels;
    }
    ir_store(b, to.packed, place_of(b, layout, to, layout->levels_start, row, products), products, bytes);
    ir_end(b);
}

static void pack_scales(struct builder *b, const struct block_layout *layout, const struct packing_operands *operands,
                        int64_t columns, expr column, struct packed_column to)
{
    int size = layout->scale_size;
    expr block = ir_loop(b, "block", layout->blocks), from = ir_step(b, column, block, columns);
    expr scale = ir_convert(b, OP_REINTERPRET, DTYPE_U8, ir_load_scalar(b, operands->scale, from));
    ir_store(b, to.packed, place_of(b, layout, to, 0, block, size), size,
             ir_slice(b, scale, (int)sizeof(float) - size, size));
    if (operands->w_zero)
        ir_store(b, to.packed, place_of(b, layout, to, layout->zeros_start, block, 1), 1,
                 ir_convert(b, OP_REINTERPRET, DTYPE_U8, ir_load_scalar(b, operands->w_zero, from)));
    ir_end(b);
}

void lower_block_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    (void)knobs;
    const struct dense *dense = &problem->task->dense;
    struct block_layout layout = block_layout_of(problem);
    struct panels panels = block_layout_as_panels(&layout);
    struct packing_operands operands = declare_packing(b, problem->task, &panels);

    expr panel = ir_stage(b, "pack", layout.panels);
    struct packed_column to = {operands.packed, ir_let(b, "panel", ir_scale(b, panel, layout.panel_bytes))};
    to.column = ir_loop(b, "column", layout.columns);
    expr column = ir_with(b, OP_MIN, ir_step(b, to.column, panel, layout.columns), (double)(dense->n - 1));
    column = ir_let(b, "column", column);
    pack_scales(b, &layout, &operands, dense->n, column, to);
    pack_levels(b, &layout, operands.w, ir_scale(b, column, dense->k), to);
    ir_end_stage(b);
}
