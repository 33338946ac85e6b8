#include "host/task/task.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"

#include <string.h>

const struct task_kind *const task_kinds[] = {
    &dense_kind, &conv2d_kind, &depthwise_pair_kind, &max_pool_pair_kind, &attention_kind, &expression_kind,
    &pool_kind,  &gather_kind, &reduction_kind,      &running_kind,       &ranking_kind,   &scatter_kind};
const int task_kind_count = COUNT_OF(task_kinds);

const char *const operand_names[OPERAND_COUNT] = {
    "x",      "w",      "bias",      "residual",    "w_zero",     "scale",       "x_zero", "x_scale",
    "levels", "next_w", "next_bias", "next_w_zero", "next_scale", "next_levels", "keys",   "values",
    "fill",   "mask",   "box",       "x1",          "x2",         "x3",          "x4",     "x5",
    "x6",     "x7",     "x8",        "x9",          "x10",        "x11",         "y",
};

const int64_t rows_in_class[SIZE_CLASSES] = {1, 16, 128};

static bool check_prologue(const struct task *task, struct error *err)
{
    struct task prologue = task_prologue(task);
    if (!task->kind->takes_prologue || !task->kind->takes_prologue(task) || task->type != TYPE_F32)
        return error_input(
            err, "an input can be computed only for one plain product of floats: a dense layer, or a 1x1 conv2d");
    if (!task_check(&prologue, err))
        return false;
    struct product_sizes sizes = task->kind->sizes(task);
    struct shape wanted = {2, {sizes.rows, sizes.depth}}, given = task_operand(&prologue, OPERAND_Y).shape;
    return shape_equal(&wanted, &given) ||
           error_input(err, "its input must come to %s, not %s", shape_label(&wanted).text, shape_label(&given).text);
}

bool task_too_large(struct error *err, const char *what)
{
    (void)error_input(err, "%s is too large: a tensor must stay under 2 GiB", what);
    err->is_unsupported = true;
    return false;
}

bool task_check(const struct task *task, struct error *err)
{
    if (!task->kind->check(task, err) || (task->prologue && !check_prologue(task, err)))
        return false;

    static const enum operand sized[] = {OPERAND_X, OPERAND_W, OPERAND_Y};
    for (int i = 0; i < COUNT_OF(sized); i++) {
        int64_t elements = task_elements(task, sized[i]);
        if ((elements < 1 && (sized[i] != OPERAND_W || !task->kind->lacks_weights)) || elements >= MAX_ELEMENTS)
            return elements < 1 ? error_input(err, "%s is empty", operand_names[sized[i]])
                                : task_too_large(err, operand_names[sized[i]]);
    }
    return true;
}

bool task_check_trials(const struct task *task, struct error *err)
{
    const struct conversions *own = &task->conversions;
    if (!task->kind->compute || own->x != DTYPE_F32 || own->y != DTYPE_F32 || own->load || own->store)
        return error_input(err, "it has nothing to tune");
    struct task prologue = task_prologue(task);
    return (!task->kind->check_trials || task->kind->check_trials(task, err)) &&
           (!task->prologue || task_check_trials(&prologue, err));
}

struct operand_type task_operand(const struct task *task, enum operand operand)
{
    if (operand == OPERAND_BOX)
        return (struct operand_type){DTYPE_I64, {1, {task->box ? box_place(task->box, MAX_BOX) : 0}}};
    if (!operand_is_prologues(task, operand))
        return task->kind->operand(task, operand);
    struct task prologue = task_prologue(task);
    return task_operand(&prologue, operand);
}

void task_compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    void *own[OPERAND_COUNT];
    struct task rest = *task;
    memcpy((void *)own, (const void *)operands, sizeof own);
    if (task->prologue) {
        struct task prologue = task_prologue(task);
        own[OPERAND_Y] = arena_alloc(arena, (size_t)task_bytes(&prologue, OPERAND_Y), 1);
        task_compute(arena, &prologue, own);
        own[OPERAND_X] = own[OPERAND_Y];
        own[OPERAND_Y] = operands[OPERAND_Y];
        rest.prologue = NULL;
    }
    task->kind->compute(arena, &rest, own);
}

int64_t task_elements(const struct task *task, enum operand operand)
{
    struct operand_type type = task_operand(task, operand);
    return shape_elements(&type.shape);
}

int64_t task_bytes(const struct task *task, enum operand operand)
{
    return task_elements(task, operand) * dtype_size(task_operand(task, operand).dtype);
}

bool task_packs(const struct task *task, enum operand operand)
{
    if (operand == OPERAND_BOX) /* weights vary only with the batch, the columns or the depth of a dense layer */
        return task->kind == &dense_kind && task_elements(task, operand) > task_varies_in(task, DENSE_ROWS);
    return (operand == OPERAND_W && task_elements(task, operand)) || (operand == OPERAND_W_ZERO && task->w_zero);
}

int64_t task_columns(const struct task *task)
{
    return task->kind->sizes(task).columns;
}

int64_t task_depth(const struct task *task)
{
    return task->kind->sizes(task).depth;
}

double task_flops(const struct task *task)
{
    return task->kind->flops(task);
}
