#include "host/template/parts/prologue.h"

#include "host/loop/math.h"
#include "host/template/plain/plain.h"

void produce_row(struct builder *b, const struct operands *operands, const struct expression *e, expr row,
                 const struct array *to, expr start)
{
    struct task task = {&expression_kind, .expression = e};
    struct plain plain = {.task = &task, .target = operands->arithmetic.target, .geometry = {&task}, .output = to};
    for (int i = 0; i < e->input_count; i++)
        plain.inputs[i] = operands->given[expression_operand(i)];
    lower_one_row(b, &plain, row, start);
}

int produced_lanes(const struct arithmetic *arithmetic)
{
    return target_vector_bytes(arithmetic->target) / dtype_size(arithmetic->types->x);
}

expr produce_levels(struct builder *b, const struct operands *operands, const struct expression *e, expr row,
                    expr channel, int count)
{
    int lanes = produced_lanes(&operands->arithmetic);
    while (lanes / 2 >= MAX(count, operands->arithmetic.lanes))
        lanes /= 2;

    expr inputs[MAX_EXPRESSION_INPUTS] = {0};
    for (int i = 0; i < e->input_count; i++) {
        const int64_t *strides = e->strides[i];
        expr index = ir_step(b, ir_scale(b, row, strides[0]), channel, strides[1]);
        inputs[i] =
            load_along(b, (struct access){operands->given[expression_operand(i)], index, count, strides[1]}, lanes);
    }
    return ir_formula(b, &e->formula, inputs, lanes);
}
