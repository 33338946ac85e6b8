#include "host/task/task.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"

#include <string.h>

const struct task_kind *const task_kinds[] = {
    &dense_kind, &conv2d_kind, &depthwise_pair_kind, &max_pool_pair_kind, &attention_kind, &expression_kind,
    &pool_kind,  &gather_kind, &reduction_kind,      &running_kind,       &ranking_kind,   &scatter_kind};
const int task_kind_count = COUNT_OF(task_kinds);

const char *const operand_names[OPERAND_COUNT] = {
    "x",           "w",          "bias",        "residual",     "w_zero",
    "scale",       "x_zero",     "x_scale",     "levels",       "residual_scale",
    "y_scale",     "y_offset",   "shift",       "next_w",       "next_bias",
    "next_w_zero", "next_scale", "next_levels", "next_y_scale", "next_y_offset",
    "next_shift",  "keys",       "values",      "fill",         "mask",
    "box",         "x1",         "x2",          "x3",           "x4",
    "x5",          "x6",         "x7",          "x8",           "x9",
    "x10",         "x11",        "y",
};

const int64_t rows_in_class[SIZE_CLASSES] = {1, 16, 128};

static bool check_prologue(const struct task *task, struct error *err)
{
    struct task prologue = task_prologue(task);
    const struct types *types = task_types_of(task);
    const struct formula *formula = &task->prologue->formula;
    bool takes_levels = sums_integers(types);
    if (!task->kind->takes_prologue || !task->kind->takes_prologue(task) || (task->type != TYPE_F32 && !takes_levels))
        return error_input(
            err,
            "an input can be computed only for one plain product of floats or levels: a dense layer, or a 1x1 conv2d");
    if (!takes_levels && (!formula_is_in_floats(formula) || formula_dtype(formula) != DTYPE_F32))
        return error_input(err, "its input must be computed in f32 throughout");
    if (takes_levels && (!formula_rounds_to(formula, types->x) || expression_reduces(task->prologue)))
        return error_input(err, "its input must end in a 'level' with bounds of %s, and not reduce",
                           dtype_names[types->x]);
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
    if ((task->kind->check && !task->kind->check(task, err)) || (task->prologue && !check_prologue(task, err)))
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
    if (!task->kind->compute)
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

/* Applies a load or store to rows that lie `pitch` apart, and leaves the gaps. */
static void convert(const struct formula *formula, struct operand_type from, const void *x, void *y, int64_t columns,
                    int64_t pitch)
{
    struct expression e = expression_of_conversion(formula, from.dtype);
    for (int64_t i = 0, count = shape_elements(&from.shape); i < count; i++) {
        union scalar value = dtype_load(from.dtype, x, i);
        if (i % pitch < columns)
            dtype_store(formula_dtype(formula), y, i, formula_evaluate(&e.formula, &value));
    }
}

/* The kind computes in one type, between the conversions. */
static void compute_converted(struct arena *arena, const struct task *task, void *operands[OPERAND_COUNT])
{
    const struct conversions *conversions = &task->conversions;
    struct task inner = *task;
    inner.conversions = (struct conversions){loaded_type(conversions), loaded_type(conversions)};
    void *x = operands[OPERAND_X], *y = operands[OPERAND_Y];
    if (conversions->load) {
        operands[OPERAND_X] = arena_alloc(arena, (size_t)task_bytes(&inner, OPERAND_X), 1);
        convert(conversions->load, task_operand(task, OPERAND_X), x, operands[OPERAND_X], 1, 1);
    }
    if (conversions->store)
        operands[OPERAND_Y] = arena_alloc(arena, (size_t)task_bytes(&inner, OPERAND_Y), 1);
    task->kind->compute(arena, &inner, operands);
    if (!conversions->store)
        return;

    struct product_sizes sizes = task->kind->sizes(task);
    int64_t before_last_row = task_elements(task, OPERAND_Y) - sizes.columns;
    int64_t pitch = sizes.rows > 1 ? before_last_row / (sizes.rows - 1) : sizes.columns;
    convert(conversions->store, task_operand(&inner, OPERAND_Y), operands[OPERAND_Y], y, sizes.columns, pitch);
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
    compute_converted(arena, &rest, own);
}

double task_tolerance(const struct task *task)
{
    const double half_step = 0x1p-10; /* from one f16 to the next */
    return task_types_of(task)->tolerance + (task_operand(task, OPERAND_Y).dtype == DTYPE_F16 ? half_step : 0);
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

unsigned task_unspelled(const struct task *task)
{
    const struct epilogue *first = &task->epilogue, *second = &task->follower.epilogue;
    const bool flags[] = {task->must_fit_halves, first->has_small_sums, first->has_short_steps, second->has_small_sums,
                          second->has_short_steps};
    unsigned bits = task->accuracy;
    for (int i = 0; i < COUNT_OF(flags); i++)
        bits = bits << 1 | flags[i];
    return bits;
}

bool task_packs(const struct task *task, enum operand operand)
{
    if (operand == OPERAND_BOX) /* weights vary only with the batch, the columns or the depth of a dense layer */
        return task->kind == &dense_kind && task_elements(task, operand) > task_varies_in(task, DENSE_ROWS);
    bool is_read = operand == OPERAND_W || operand == OPERAND_W_ZERO || task_absorbs(task, operand);
    return is_read && task_elements(task, operand);
}

bool task_absorbs(const struct task *task, enum operand operand)
{
    bool has_blocks = (task->kind == &dense_kind || task->kind == &embedding_kind) && task->dense.round_x;
    return has_blocks && (operand == OPERAND_SCALE || operand == OPERAND_W_ZERO);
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
