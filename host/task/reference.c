#include "host/task/reference.h"

#include "common/base/clock.h"

#include <math.h>
#include <string.h>

static double number_at(const struct operand_type *type, const void *data, int64_t index)
{
    union scalar value = dtype_load(type->dtype, data, index);
    return dtype_is_float(type->dtype) ? value.real : (double)value.integer;
}

const float *reference_inputs(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    if (task_types_of(task)->x == DTYPE_F32)
        return operands[OPERAND_X];
    struct operand_type type = task_operand(task, OPERAND_X);
    int64_t count = shape_elements(&type.shape), zeros = task_elements(task, OPERAND_X_ZERO);
    float *x = ARENA_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        double zero = zeros ? number_at(&type, operands[OPERAND_X_ZERO], i / (count / zeros)) : 0;
        x[i] = (float)(number_at(&type, operands[OPERAND_X], i) - zero);
    }
    return x;
}

float short_scale(float scale)
{
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    bits = bits >> SHORT_SCALE_SHIFT << SHORT_SCALE_SHIFT;
    memcpy(&scale, &bits, sizeof bits);
    return scale;
}

static float scale_at(const struct task *task, const float *scales, int64_t place)
{
    return task->kind == &dense_kind && task->dense.short_scales ? short_scale(scales[place]) : scales[place];
}

const float *reference_weights(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct types *types = task_types_of(task);
    if (types->w == DTYPE_F32)
        return operands[OPERAND_W];

    struct operand_type type = task_operand(task, OPERAND_W);
    int64_t count = shape_elements(&type.shape), columns = task_columns(task), depth = task_depth(task);
    int64_t block = expands_weights(types) ? depth / (task_elements(task, OPERAND_SCALE) / columns) : depth;
    float *w = ARENA_ARRAY(arena, float, count);
    for (int64_t start = 0; start < count; start += block) {
        int64_t place = start % depth / block * columns + start / depth % columns;
        double zero = task->w_zero ? number_at(&type, operands[OPERAND_W_ZERO], place) : 0;
        double scale = expands_weights(types) ? scale_at(task, operands[OPERAND_SCALE], place) : 1;
        for (int64_t i = start; i < start + block; i++)
            w[i] = (float)((number_at(&type, operands[OPERAND_W], i) - zero) * scale);
    }
    return w;
}

static double clamp(double x, double low, double high)
{
    return fmin(fmax(x, low), high);
}

static double activate(const struct activation *activation, double x)
{
    switch (activation->kind) {
    case ACTIVATION_RELU:
        return x > 0 ? x : 0;
    case ACTIVATION_RELU6:
        return clamp(x, 0, 6);
    case ACTIVATION_CLIP:
        return clamp(x, activation->alpha, activation->beta);
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : activation->alpha * x;
    case ACTIVATION_HARD_SIGMOID:
        return clamp(activation->alpha * x + activation->beta, 0, 1);
    case ACTIVATION_HARD_SWISH:
        return x * clamp(x + 3, 0, 6) / 6;
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_GELU:
        return x * erfc(-x / sqrt(2)) / 2;
    default:
        return x;
    }
}

static float approximate(const struct approximation *approximation, float x)
{
    float distance = fminf(fabsf(x), approximation->reach), shortfall = distance;
    for (const struct approximation_step *step = approximation->steps; step->kind != THEN_STOP; step++) {
        float factor = step->kind == THEN_SQUARE ? shortfall : step->kind == THEN_SCALE ? step->constant : distance;
        shortfall = step->kind == THEN_ADD ? shortfall + step->constant : shortfall * factor;
    }
    return fmaxf(x, 0) - shortfall;
}

/* Those that lead to levels, with the roundings of generated code. */
static float activate_in_floats(const struct activation *activation, float x)
{
    if (activation_approximation(activation->kind))
        return approximate(activation_approximation(activation->kind), x);
    if (activation->kind == ACTIVATION_HARD_SIGMOID)
        return (float)clamp(activation->alpha * x + activation->beta, 0, 1);
    if (activation->kind == ACTIVATION_HARD_SWISH)
        return x * ((float)clamp(x + 3, 0, 6) * (float)(1.0 / 6));
    return (float)activate(activation, x);
}

/* One element's share of each operand, or 0. */
struct element {
    double sum, bias, residual;
    double multiplier, shift; /* in fixed point */
    float scale, residual_scale, y_scale, y_offset;
};

static int32_t wrapped(double sum)
{
    return (int32_t)(uint32_t)(int64_t)sum;
}

static float unrounded_steps(const struct epilogue *epilogue, const struct element *element)
{
    float x = (float)wrapped(element->sum) * element->scale + (float)element->bias;
    float residual = (float)element->residual * element->residual_scale;
    if (epilogue->activation.kind == ACTIVATION_NONE)
        return x + residual;
    x = activate_in_floats(&epilogue->activation, epilogue->residual_last ? x : x + residual);
    x = x * element->y_scale + element->y_offset;
    return epilogue->residual_last ? x + residual : x;
}

static float steps_as_modelled(const struct task *task, const float levels[], const struct element *element)
{
    const struct activation *activation = &task->epilogue.activation;
    float x = (float)wrapped(element->sum + element->bias) * element->scale;
    if (task->epilogue.residual || activation->kind != ACTIVATION_NONE) {
        x = (float)clamp(rintf(x), levels[LEVEL_SUM_LOW], levels[LEVEL_SUM_HIGH]) * levels[LEVEL_SUM_SCALE];
        if (task->epilogue.residual)
            x += ((float)element->residual - levels[LEVEL_RESIDUAL_ZERO]) * levels[LEVEL_RESIDUAL_SCALE];
        x = activate_in_floats(activation, x) * levels[LEVEL_INVERSE_SCALE];
    }
    return x;
}

static double times_fraction(double x, double fraction)
{
    return floor(x * fraction / FIXED_ONE + 0.5);
}

static double activate_in_fixed_point(const struct fixed_approximation *approximation, double x, int shift)
{
    double distance = fmin(fabs(x), INT16_MAX >> shift);
    double first = ldexp(distance, shift) + fixed_fraction(approximation->start), value = first;
    for (const struct fixed_step *step = approximation->steps; step->kind != FIXED_STOP; step++)
        value = step->kind == FIXED_ADD ? value + fixed_fraction(step->constant)
                : step->kind == FIXED_HALVE_AND_NEGATE
                    ? -floor(value / 2)
                    : times_fraction(value, step->kind == FIXED_SQUARE ? value : first);
    return fmax(x, 0) - times_fraction(distance, value);
}

static double in_16_bits(double x)
{
    return clamp(x, INT16_MIN, INT16_MAX);
}

static int64_t level_in_fixed_point(const struct epilogue *epilogue, const struct element *element)
{
    const struct fixed_approximation *activation = activation_in_fixed_point(epilogue->activation.kind);
    int64_t product = wrapped(element->sum + element->bias) * (int64_t)element->multiplier;
    double x = in_16_bits((double)(product >> 31));
    if (activation) {
        x = activate_in_fixed_point(activation, x, (int)element->shift);
        x = in_16_bits(times_fraction(x, element->y_scale) + element->y_offset);
    }
    x = in_16_bits(x + times_fraction(element->residual * (UINT8_MAX + 1), element->residual_scale));
    return (int64_t)clamp(floor(ldexp(x, -epilogue_fraction_bits(epilogue))), INT8_MIN, INT8_MAX);
}

/* Every step is rounded to a float, since the last bit can decide a level. */
static int64_t requantized(const struct task *task, const float levels[], const struct element *element)
{
    if (task->epilogue.fixed_point)
        return level_in_fixed_point(&task->epilogue, element);
    float x = task->epilogue.round_once ? unrounded_steps(&task->epilogue, element)
                                        : steps_as_modelled(task, levels, element);
    return (int64_t)(clamp(rintf(x), levels[LEVEL_LOW], levels[LEVEL_HIGH]) + levels[LEVEL_ZERO]);
}

static union scalar finish_element(const struct task *task, const float levels[], const struct element *element)
{
    const struct types *types = task_types_of(task);
    if (requantizes(types))
        return (union scalar){.integer = requantized(task, levels, element)};
    if (!dtype_is_float(types->y))
        return (union scalar){.integer = (int64_t)(element->sum + element->bias)};
    double x = element->sum * element->scale + element->bias + element->residual;
    return (union scalar){.real = activate(&task->epilogue.activation, x)};
}

/* Zeros if the task lacks it. */
static const double *by_column(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT],
                               enum operand operand)
{
    struct operand_type type = task_operand(task, operand);
    double *values = ARENA_ARRAY(arena, double, task_columns(task));
    for (int64_t i = 0; i < MIN(shape_elements(&type.shape), task_columns(task)); i++)
        values[i] = number_at(&type, operands[operand], i);
    return values;
}

void reference_finish(const struct task *task, void *const operands[OPERAND_COUNT], const double *sums, int64_t pitch)
{
    struct arena scratch = {0};
    struct product_sizes sizes = task->kind->sizes(task);
    struct operand_type y = task_operand(task, OPERAND_Y);
    bool scales_sums = sums_integers(task_types_of(task));
    const float *x_scales = operands[OPERAND_X_SCALE];
    int64_t x_scale_count = task_elements(task, OPERAND_X_SCALE);
    const double *bias = by_column(&scratch, task, operands, OPERAND_BIAS);
    const double *scales = by_column(&scratch, task, operands, OPERAND_SCALE);
    const double *shifts = by_column(&scratch, task, operands, OPERAND_SHIFT);
    const double *residual_scales = by_column(&scratch, task, operands, OPERAND_RESIDUAL_SCALE);
    const double *y_scales = by_column(&scratch, task, operands, OPERAND_Y_SCALE);
    const double *y_offsets = by_column(&scratch, task, operands, OPERAND_Y_OFFSET);

    for (int64_t row = 0; row < sizes.rows && !interrupted(); row++) {
        float x_scale = x_scale_count ? x_scales[row % x_scale_count] : 1;
        for (int64_t column = 0; column < sizes.columns; column++) {
            int64_t place = row * pitch + column;
            struct element element = {
                .sum = *sums++,
                .bias = bias[column],
                .residual = task->epilogue.residual ? number_at(&y, operands[OPERAND_RESIDUAL], place) : 0,
                .multiplier = scales[column],
                .shift = shifts[column],
                .scale = scales_sums ? (float)scales[column] * x_scale : 1,
                .residual_scale = (float)residual_scales[column],
                .y_scale = (float)y_scales[column],
                .y_offset = (float)y_offsets[column],
            };
            dtype_store(y.dtype, operands[OPERAND_Y], place, finish_element(task, operands[OPERAND_LEVELS], &element));
        }
    }
    arena_free(&scratch);
}
