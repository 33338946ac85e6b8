#include "host/template/parts/prologue.h"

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
