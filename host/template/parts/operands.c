#include "host/template/parts/operands.h"

void declare_parameters(struct builder *b, const struct task *task, const struct panels *panels,
                        const struct array *given[OPERAND_COUNT])
{
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        bool is_packed = panels && operand == OPERAND_W;
        enum dtype dtype = is_packed ? panels->dtype : task_operand(task, operand).dtype;
        int64_t count = is_packed ? panels_elements(panels) : task_elements(task, operand);
        given[operand] = count ? ir_array(b, STORAGE_PARAMETER, operand_names[operand], dtype, count) : NULL;
    }
}

void choose_epilogue(const struct target *target, const struct task *task, enum epilogue_form form,
                     struct epilogue_formula *out)
{
    struct task own = *task;
    if (target->arch == ARCH_X86_64) /* it converts and saturates as fast as it adds */
        own.epilogue.has_small_sums = own.epilogue.has_short_steps = false;
    task_epilogue(&own, form, out);
}

void declare_operands(struct builder *b, const struct task *task, const struct arithmetic *arithmetic,
                      const struct panels *panels, struct operands *out)
{
    b->lanes = arithmetic->lanes;
    out->arithmetic = *arithmetic;
    declare_parameters(b, task, panels, out->given);
    out->geometry = (struct geometry){task, out->given[OPERAND_BOX]};
    out->x = out->given[OPERAND_X];
    out->y = out->given[OPERAND_Y];
    b->kernel->reports_overflow = arithmetic->dot->sum == DTYPE_F16 || out->y->dtype == DTYPE_F16;
    choose_epilogue(arithmetic->target, task, AS_STORED, &out->epilogue);
}

expr load_x_zero(struct builder *b, const struct operands *operands, expr row)
{
    const struct array *zeros = operands->given[OPERAND_X_ZERO];
    return zeros ? ir_let(b, "x_zero", ir_load_scalar(b, zeros, zeros->count > 1 ? row : ir_index(b, 0))) : NULL;
}

expr zero_sums(struct builder *b, const struct operands *operands)
{
    enum dtype dtype = operands->arithmetic.dot->sum;
    return ir_constant(b, dtype, b->lanes, scalar_of(dtype, 0));
}

expr initial_sum(struct builder *b, const struct operands *operands, expr column, int count)
{
    if (!operands->epilogue.starts_from_bias)
        return zero_sums(b, operands);
    struct access from = {operands->given[OPERAND_BIAS], column, count, 1};
    expr bias = ir_load_strided(b, ir_masked(b, from, 0), b->lanes);
    if (operands->epilogue.bias_offset)
        bias = ir_with(b, OP_ADD, bias, operands->epilogue.bias_offset);
    return ir_let(b, "bias", ir_convert(b, OP_CAST, operands->arithmetic.dot->sum, bias));
}

bool has_epilogue(const struct operands *operands)
{
    return operands->epilogue.formula.count > 1 || operands->y->dtype != operands->arithmetic.dot->sum;
}
