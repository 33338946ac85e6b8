#include "host/task/kinds/layer.h"

#define AT(member) offsetof(struct task, scatter.member)

static const struct task_field fields[] = {
    {"count", REQUIRED, {AT(count)}},
    {"inner", 1, {AT(inner)}},
    {"rows", REQUIRED, {AT(rows)}},
};

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[SCATTER_COUNT] = &task->scatter.count;
    out[SCATTER_INNER] = &task->scatter.inner;
    out[SCATTER_ROWS] = &task->scatter.rows;
    return SCATTER_NUMBERS;
}

static bool check(const struct task *task, struct error *err)
{
    return task->conversions.x == task->conversions.y || error_input(err, "x and y must have one type");
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct scatter *scatter = &task->scatter;
    if (which == OPERAND_X1)
        return (struct operand_type){DTYPE_I32, {1, {scatter->count}}};
    if (which != OPERAND_X && which != OPERAND_Y)
        return ABSENT_OPERAND;
    int64_t rows = which == OPERAND_X ? scatter->count : scatter->rows;
    return (struct operand_type){task->conversions.x, {2, {rows, scatter->inner}}};
}

static struct product_sizes sizes(const struct task *task)
{
    return (struct product_sizes){task->scatter.count, task->scatter.inner, 1};
}

const struct task_kind scatter_kind = {
    .name = "scatter",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .check = check,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
};
