/* The kinds that take their elements along one axis, in any type: a reduction, each of its results so far, a
 * ranking and a selection. A reduction of floats that is worth tuning is an expression instead. */
#include "host/task/box.h"
#include "host/task/kinds/layer.h"

#include <math.h>

#define AT(member) offsetof(struct task, along.member)

static const struct task_field fields[] = {
    {"outer", 1, {AT(outer)}},
    {"length", REQUIRED, {AT(length)}},
    {"inner", 1, {AT(inner)}},
    {"count", 0, {AT(count)}},
};

enum op reduction_op(enum reduction how)
{
    static const enum op ops[] = {OP_ADD, OP_MULTIPLY, OP_MAX, OP_MIN, OP_MAX, OP_MIN};
    return ops[how];
}

union scalar reduction_identity(enum reduction how, enum dtype dtype)
{
    enum op op = reduction_op(how);
    if (op == OP_ADD || op == OP_MULTIPLY)
        return scalar_of(dtype, op == OP_MULTIPLY);
    if (dtype_is_float(dtype))
        return scalar_of(dtype, op == OP_MAX ? -INFINITY : INFINITY);
    bool is_unsigned = dtype_is_unsigned(dtype);
    int64_t most = dtype == DTYPE_BOOL ? 1 : (int64_t)(UINT64_MAX >> (64 - 8 * dtype_size(dtype) + !is_unsigned));
    return (union scalar){.integer = op == OP_MIN ? most : is_unsigned ? 0 : -most - 1};
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[AXIS_OUTER] = &task->along.outer;
    out[AXIS_LENGTH] = &task->along.length;
    out[AXIS_INNER] = &task->along.inner;
    return AXIS_NUMBERS;
}

static bool check(const struct task *task, struct error *err)
{
    return task->along.count <= task->along.length || task_varies_in(task, AXIS_LENGTH) ||
           error_input(err, "count is at most length");
}

static int64_t results_of(const struct task *task)
{
    if (task->kind == &reduction_kind)
        return 1;
    return task->kind == &ranking_kind ? task->along.count : task->along.length + (task->kind == &selection_kind);
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct along_axis *along = &task->along;
    if (which == OPERAND_X)
        return (struct operand_type){task->conversions.x, {3, {along->outer, along->length, along->inner}}};
    if (which == OPERAND_Y)
        return (struct operand_type){task->conversions.y, {3, {along->outer, results_of(task), along->inner}}};
    return ABSENT_OPERAND;
}

static struct product_sizes sizes(const struct task *task)
{
    return (struct product_sizes){task->along.outer, task->along.inner, task->along.length};
}

#define SHARED_PARTS                                                                                                   \
    .lacks_weights = true, .lacks_epilogue = true, .fields = fields, .field_count = COUNT_OF(fields),                  \
    .numbers = numbers, .check = check, .operand = operand, .sizes = sizes, .flops = layer_flops

const struct task_kind reduction_kind = {.name = "reduction", SHARED_PARTS};
const struct task_kind running_kind = {.name = "running", SHARED_PARTS};
const struct task_kind ranking_kind = {.name = "ranking", SHARED_PARTS};
const struct task_kind selection_kind = {.name = "selection", SHARED_PARTS};
