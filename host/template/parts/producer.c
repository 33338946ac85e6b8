#include "host/template/parts/producer.h"

#include "host/template/plain/plain.h"

void produce_row(struct builder *b, const struct operands *operands, const struct expression *e, expr row,
                 const struct array *to, expr start)
{
    const struct array *inputs[MAX_EXPRESSION_INPUTS];
    for (int i = 0; i < e->input_count; i++)
        inputs[i] = operands->given[expression_operand(i)];
    struct plain plain = {.target = operands->arithmetic.target, .inputs = inputs, .output = to, .working = DTYPE_F32};
    lower_one_row(b, &plain, e, row, start);
}
