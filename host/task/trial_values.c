#include "host/task/trial_values.h"

#include "common/base/clock.h"
#include "host/task/box.h"
#include "host/task/kinds/pair.h"

#include <math.h>
#include <string.h>

static const float byte_levels[LEVEL_COUNT] = {
    [LEVEL_LOW] = -121,
    [LEVEL_HIGH] = 134,
    [LEVEL_ZERO] = -7,
    [LEVEL_SUM_LOW] = -139,
    [LEVEL_SUM_HIGH] = 116,
    [LEVEL_SUM_SCALE] = 0.037F,
    [LEVEL_RESIDUAL_ZERO] = 19,
    [LEVEL_RESIDUAL_SCALE] = 0.021F,
    [LEVEL_INVERSE_SCALE] = 23.3F,
};

static const float word_levels[LEVEL_COUNT] = {
    [LEVEL_LOW] = INT16_MIN,         [LEVEL_HIGH] = INT16_MAX,    [LEVEL_SUM_LOW] = INT16_MIN,
    [LEVEL_SUM_HIGH] = INT16_MAX,    [LEVEL_SUM_SCALE] = 1.4e-4F, [LEVEL_RESIDUAL_SCALE] = 0.8e-4F,
    [LEVEL_INVERSE_SCALE] = 5900.3F,
};

static double half_range(int bits)
{
    return ldexp(1, bits - 1);
}

static double weight_bound(const struct task *task)
{
    return task->w_max ? task->w_max : half_range(task_types_of(task)->w_bits);
}

/* About how large an integer sum is, for levels at random. */
static double typical_sum(const struct task *task)
{
    const struct types *types = task_types_of(task);
    return sqrt((double)task_depth(task)) * half_range(8 * dtype_size(types->x)) * weight_bound(task) / 3;
}

/* About how far the levels of y lie from its zero point. */
static double typical_steps(const struct task *task)
{
    return half_range(8 * dtype_size(task_types_of(task)->y)) / 3;
}

/* The same for scaled sums. An activation must meet them where it bends. */
static double typical_value(const struct task *task)
{
    const double bending_range = 4;
    if (!requantizes(task_types_of(task)))
        return 1;
    return task_elements(task, OPERAND_Y_SCALE) ? bending_range : typical_steps(task);
}

static double typical_scale(const struct task *task)
{
    const struct types *types = task_types_of(task);
    if (dtype_is_float(types->w))
        return 1;
    if (expands_weights(types))
        return 4 / sqrt((double)task_depth(task)) / half_range(types->w_bits);
    return typical_value(task) / typical_sum(task);
}

/* 0 for an operand that is no scale. */
static double largest_scale(const struct task *task, enum operand operand)
{
    switch (operand) {
    case OPERAND_SCALE:
        return typical_scale(task);
    case OPERAND_X_SCALE:
        return 1;
    case OPERAND_RESIDUAL_SCALE:
        return (task->epilogue.residual_last ? 1 : typical_value(task) / typical_steps(task)) / 2;
    case OPERAND_Y_SCALE:
        return typical_steps(task) / typical_value(task);
    default:
        return 0;
    }
}

/* Values are drawn from [-bound, bound). */
static double bound_of(const struct task *task, enum operand operand, enum dtype dtype)
{
    const struct types *types = task_types_of(task);
    if (dtype_is_float(dtype))
        return operand == OPERAND_W ? 4 / sqrt((double)task_depth(task)) : 1;
    switch (operand) {
    case OPERAND_W:
        return weight_bound(task);
    case OPERAND_W_ZERO:
        return half_range(types->w_bits) / 4;
    case OPERAND_BIAS:
        return ceil(fmin(typical_sum(task), INT32_MAX));
    default:
        return half_range(8 * dtype_size(dtype));
    }
}

/* False for an operand that is the same as in floats. */
static bool fill_in_fixed_point(const struct task *task, enum operand operand, struct fill *fill)
{
    const double most_shift = 4, bending_range = FIXED_ONE / 8, most_offset = 64;
    double one_step = 1 << epilogue_fraction_bits(&task->epilogue), steps = typical_steps(task) * one_step;
    double scaled_sum = task_elements(task, OPERAND_SHIFT) ? bending_range : steps;
    const double highs[OPERAND_COUNT] = {
        [OPERAND_SCALE] = fmin(scaled_sum / typical_sum(task), 1) * INT32_MAX,
        [OPERAND_RESIDUAL_SCALE] = RESIDUAL_SCALE_ONE / 2.0,
        [OPERAND_Y_SCALE] = 2 * steps / bending_range * FIXED_ONE,
        [OPERAND_Y_OFFSET] = most_offset * one_step,
        [OPERAND_SHIFT] = most_shift,
    };
    fill->high = floor(highs[operand]);
    fill->low = operand == OPERAND_SHIFT ? 0 : operand == OPERAND_Y_OFFSET ? -fill->high : floor(fill->high / 2);
    return fill->high > 0;
}

static struct trial_values of_layer(const struct task *task, enum operand operand, uint64_t seed)
{
    enum dtype dtype = task_operand(task, operand).dtype;
    struct fill fill = {.dtype = dtype, .seed = seed};
    if (operand == OPERAND_LEVELS)
        return (struct trial_values){.data = task_types_of(task)->y == DTYPE_I8 ? byte_levels : word_levels};
    if (operand == OPERAND_X_ZERO && dtype == DTYPE_I16) /* it would not fit 16 bits to subtract one */
        return (struct trial_values){.fill = fill};
    if (task->epilogue.fixed_point && fill_in_fixed_point(task, operand, &fill))
        return (struct trial_values){.fill = fill};

    double scale = largest_scale(task, operand);
    if (scale > 0) {
        fill.low = scale / 2;
        fill.high = scale;
    } else if (dtype == DTYPE_U8) {
        fill.high = UINT8_MAX;
    } else {
        double bound = bound_of(task, operand, dtype);
        fill.low = -bound;
        fill.high = dtype_is_float(dtype) ? bound : bound - 1;
    }
    if (task->kind->narrow_trial_values)
        task->kind->narrow_trial_values(task, operand, &fill);
    return (struct trial_values){.fill = fill};
}

struct trial_values task_trial_values(const struct task *task, enum operand operand)
{
    if (operand == OPERAND_BOX)
        return (struct trial_values){.data = task->box->trial_operand};
    for (enum operand own = 0; task->kind->follows && own < OPERAND_Y; own++) {
        struct task tail = pair_tail(task);
        if (pair_operand(own) == operand)
            return of_layer(&tail, own, operand + 1);
    }
    struct task owner = operand_is_prologues(task, operand) ? task_prologue(task) : *task;
    return of_layer(&owner, operand, operand + 1);
}

void task_trial_operands(struct arena *arena, const struct task *task, void *operands[OPERAND_COUNT])
{
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        size_t size = (size_t)task_bytes(task, operand);
        operands[operand] = size ? arena_alloc(arena, size, 1) : NULL;
        if (!size)
            continue;
        struct trial_values values = task_trial_values(task, operand);
        if (operand == OPERAND_Y)
            memset(operands[operand], dtype_poison_byte(task_operand(task, operand).dtype), size);
        else if (values.data)
            memcpy(operands[operand], values.data, size);
        else
            fill_values(&values.fill, operands[operand], 0, task_elements(task, operand));
    }
}

const void *task_right_answer(struct arena *arena, const struct task *task, struct error *err)
{
    struct arena scratch = {0};
    void *operands[OPERAND_COUNT];
    task_trial_operands(&scratch, task, operands);
    task_compute(&scratch, task, operands);
    const void *answer = arena_copy(arena, operands[OPERAND_Y], (size_t)task_bytes(task, OPERAND_Y));
    arena_free(&scratch);
    if (!interrupted())
        return answer;
    (void)error_set(err, ERROR_INTERRUPTED, "interrupted");
    return NULL;
}
