#include "host/task/epilogue.h"

#include <limits.h>

/* A float this large counts in ones, and so has a smaller whole number in its low bits. */
#define ROUNDER 0x1.8p23
#define ROUNDER_BITS 0x4B400000

static int begin(struct epilogue_formula *out, enum dtype sum)
{
    out->formula.count = 0;
    out->input_count = 1;
    out->starts_from_bias = false;
    out->bias_offset = 0;
    return formula_input(&out->formula, 0, sum);
}

static int input_as_it_says(struct epilogue_formula *e, struct epilogue_input source)
{
    e->inputs[e->input_count] = source;
    return formula_input(&e->formula, e->input_count++, source.dtype);
}

static int input(struct epilogue_formula *e, const struct task *task, struct epilogue_input source)
{
    source.dtype = task_operand(task, source.operand).dtype;
    return input_as_it_says(e, source);
}

static int with_operand(struct epilogue_formula *e, const struct task *task, enum op op, int x, enum operand operand,
                        enum extent_kind extent)
{
    return formula_binary(&e->formula, op, x, input(e, task, (struct epilogue_input){operand, extent, 0}));
}

static int level_input(struct epilogue_formula *e, const struct task *task, enum level_parameter level)
{
    return input(e, task, (struct epilogue_input){OPERAND_LEVELS, EXTENT_ONE, (int)level});
}

/* Of a parameter that is a whole number. */
static int integer_level(struct epilogue_formula *e, enum level_parameter level, enum dtype dtype)
{
    return input_as_it_says(e, (struct epilogue_input){OPERAND_LEVELS, EXTENT_ONE, (int)level, dtype});
}

static int with_level(struct epilogue_formula *e, const struct task *task, enum op op, int x,
                      enum level_parameter level)
{
    return formula_binary(&e->formula, op, x, level_input(e, task, level));
}

/* The upper bound is the parameter after the lower one. */
static int round_between(struct epilogue_formula *e, const struct task *task, int x, enum level_parameter low)
{
    int lower = level_input(e, task, low), upper = level_input(e, task, low + 1);
    return formula_level(&e->formula, x, lower, upper);
}

static int with_zero_point(struct epilogue_formula *e, const struct task *task, int distance)
{
    int zero = integer_level(e, LEVEL_ZERO, DTYPE_I32);
    return formula_narrow_sum(&e->formula, distance, zero, task_types_of(task)->y);
}

/* The model rounds the sums to levels, and then adds the residual and applies the activation to what those stand for.
 */
static int second_stage(struct epilogue_formula *e, const struct task *task, int x)
{
    struct formula *f = &e->formula;
    x = formula_cast(f, round_between(e, task, x, LEVEL_SUM_LOW), DTYPE_F32);
    x = with_level(e, task, OP_MULTIPLY, x, LEVEL_SUM_SCALE);
    if (task->epilogue.residual) {
        int residual = input(e, task, (struct epilogue_input){OPERAND_RESIDUAL, EXTENT_ELEMENT, 0});
        residual = with_level(e, task, OP_SUBTRACT, formula_cast(f, residual, DTYPE_F32), LEVEL_RESIDUAL_ZERO);
        x = formula_binary(f, OP_ADD, x, with_level(e, task, OP_MULTIPLY, residual, LEVEL_RESIDUAL_SCALE));
    }
    x = activation_formula(f, &task->epilogue.activation, x);
    return with_level(e, task, OP_MULTIPLY, x, LEVEL_INVERSE_SCALE);
}

static int add_residual_levels(struct epilogue_formula *e, const struct task *task, int x)
{
    int levels = input(e, task, (struct epilogue_input){OPERAND_RESIDUAL, EXTENT_ELEMENT, 0});
    int residual = formula_cast(&e->formula, levels, DTYPE_F32);
    residual = with_operand(e, task, OP_MULTIPLY, residual, OPERAND_RESIDUAL_SCALE, EXTENT_COLUMN);
    return formula_binary(&e->formula, OP_ADD, x, residual);
}

/* From scaled sums to steps of y, with no rounding between. The bias and the offset hold all zero points. */
static int unrounded_steps(struct epilogue_formula *e, const struct task *task, int x)
{
    const struct epilogue *epilogue = &task->epilogue;
    if (epilogue->bias)
        x = with_operand(e, task, OP_ADD, x, OPERAND_BIAS, EXTENT_COLUMN);
    if (epilogue->residual && !epilogue->residual_last)
        x = add_residual_levels(e, task, x);
    if (epilogue->activation.kind == ACTIVATION_NONE)
        return x;

    x = activation_portable_formula(&e->formula, &epilogue->activation, x);
    x = with_operand(e, task, OP_MULTIPLY, x, OPERAND_Y_SCALE, EXTENT_COLUMN);
    x = with_operand(e, task, OP_ADD, x, OPERAND_Y_OFFSET, EXTENT_COLUMN);
    return epilogue->residual_last ? add_residual_levels(e, task, x) : x;
}

/* Of levels that stand in the upper byte, for the sake of the bits of their scale. */
static int add_fixed_residual(struct epilogue_formula *e, const struct task *task, int x)
{
    struct formula *f = &e->formula;
    int levels = input(e, task, (struct epilogue_input){OPERAND_RESIDUAL, EXTENT_ELEMENT, 0});
    int residual = formula_with(f, OP_SHIFT_LEFT, formula_cast(f, levels, DTYPE_I16), CHAR_BIT);
    residual = with_operand(e, task, OP_TIMES_FRACTION, residual, OPERAND_RESIDUAL_SCALE, EXTENT_COLUMN);
    return formula_with(f, OP_SHIFT_RIGHT, formula_binary(f, OP_SATURATING_ADD, x, residual), RESIDUAL_FRACTION_BITS);
}

/* The bias or the offset holds all zero points, and the halves that make rounding down round to the nearest. */
static void requantize_in_fixed_point(struct epilogue_formula *e, const struct task *task, int sum,
                                      enum epilogue_form form)
{
    struct formula *f = &e->formula;
    const struct fixed_approximation *activation = activation_in_fixed_point(task->epilogue.activation.kind);
    int x = with_operand(e, task, OP_TIMES_FRACTION, sum, OPERAND_SCALE, EXTENT_COLUMN);
    if (activation || task->epilogue.residual)
        x = formula_convert(f, OP_SATURATE, x, DTYPE_I16);
    if (activation) {
        int shift = input(e, task, (struct epilogue_input){OPERAND_SHIFT, EXTENT_COLUMN, 0});
        x = activation_fixed_formula(f, activation, x, shift);
        x = with_operand(e, task, OP_TIMES_FRACTION, x, OPERAND_Y_SCALE, EXTENT_COLUMN);
        x = with_operand(e, task, OP_SATURATING_ADD, x, OPERAND_Y_OFFSET, EXTENT_COLUMN);
    }
    if (task->epilogue.residual)
        x = add_fixed_residual(e, task, x);
    if (form == AS_STORED) {
        formula_convert(f, OP_SATURATE, x, DTYPE_I8);
        return;
    }

    enum dtype dtype = form == AS_SHORT_DISTANCE ? DTYPE_I16 : f->terms[x].dtype;
    x = f->terms[x].dtype == dtype ? x : formula_convert(f, OP_SATURATE, x, dtype);
    x = formula_with(f, OP_MIN, formula_with(f, OP_MAX, x, INT8_MIN), INT8_MAX);
    formula_binary(f, OP_SUBTRACT, x, integer_level(e, LEVEL_ZERO, dtype));
}

/* A sum that starts from the bits of a float stays one, and subtracting takes half as long as converting. */
static int sum_as_float(struct epilogue_formula *e, const struct task *task, int sum)
{
    struct formula *f = &e->formula;
    if (!task->epilogue.has_small_sums || !e->starts_from_bias)
        return formula_cast(f, sum, DTYPE_F32);
    e->bias_offset = ROUNDER_BITS;
    return formula_with(f, OP_SUBTRACT, formula_convert(f, OP_REINTERPRET, sum, DTYPE_F32), ROUNDER);
}

/* Steps that fit 16 bits take half the instructions to clamp. */
static void round_in_shorts(struct epilogue_formula *e, int x, enum epilogue_form form)
{
    struct formula *f = &e->formula;
    int bits = formula_convert(f, OP_REINTERPRET, formula_with(f, OP_ADD, x, ROUNDER), DTYPE_I32);
    x = formula_binary(f, OP_MAX, formula_cast(f, bits, DTYPE_I16), integer_level(e, LEVEL_LOW, DTYPE_I16));
    x = formula_binary(f, OP_MIN, x, integer_level(e, LEVEL_HIGH, DTYPE_I16));
    if (form == AS_STORED)
        formula_binary(f, OP_ADD, formula_cast(f, x, DTYPE_I8), integer_level(e, LEVEL_ZERO, DTYPE_I8));
}

static void requantize(struct epilogue_formula *e, const struct task *task, int sum, enum epilogue_form form)
{
    bool has_second_stage = task->epilogue.residual || task->epilogue.activation.kind != ACTIVATION_NONE;
    int x = with_operand(e, task, OP_MULTIPLY, sum_as_float(e, task, sum), OPERAND_SCALE, EXTENT_COLUMN);
    if (task->epilogue.round_once)
        x = unrounded_steps(e, task, x);
    else if (has_second_stage)
        x = second_stage(e, task, x);
    if (task->epilogue.has_short_steps && !has_second_stage && form != AS_DISTANCE) {
        round_in_shorts(e, x, form);
        return;
    }
    x = round_between(e, task, x, LEVEL_LOW);
    if (form == AS_STORED)
        with_zero_point(e, task, x);
}

static int dequantize(struct epilogue_formula *e, const struct task *task, int sum)
{
    enum extent_kind x_extent = task_elements(task, OPERAND_X_SCALE) > 1 ? EXTENT_ROW : EXTENT_ONE;
    int scale = input(e, task, (struct epilogue_input){OPERAND_SCALE, EXTENT_COLUMN, 0});
    scale = with_operand(e, task, OP_MULTIPLY, scale, OPERAND_X_SCALE, x_extent);
    int x = formula_binary(&e->formula, OP_MULTIPLY, formula_cast(&e->formula, sum, DTYPE_F32), scale);
    return task->epilogue.bias ? with_operand(e, task, OP_ADD, x, OPERAND_BIAS, EXTENT_COLUMN) : x;
}

void task_epilogue(const struct task *task, enum epilogue_form form, struct epilogue_formula *out)
{
    const struct types *types = task_types_of(task);
    bool becomes_float = sums_integers(types) && dtype_is_float(types->y);
    int x = begin(out, types->sum);
    out->starts_from_bias = task->epilogue.bias && task_operand(task, OPERAND_BIAS).dtype == types->sum;
    if (requantizes(types)) {
        (task->epilogue.fixed_point ? requantize_in_fixed_point : requantize)(out, task, x, form);
        return;
    }

    if (becomes_float)
        x = dequantize(out, task, x);
    if (task->epilogue.residual) {
        int residual = input(out, task, (struct epilogue_input){OPERAND_RESIDUAL, EXTENT_ELEMENT, 0});
        x = formula_binary(&out->formula, OP_ADD, x, formula_cast(&out->formula, residual, DTYPE_F32));
    }
    activation_formula(&out->formula, &task->epilogue.activation, x);
}

void task_epilogue_remainder(const struct task *task, struct epilogue_formula *out)
{
    const struct types *types = task_types_of(task);
    int x = begin(out, types->sum);
    if (requantizes(types))
        with_zero_point(out, task, x);
}
