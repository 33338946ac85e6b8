#include "host/precision/fixed_point.h"

#include "host/graph/levels.h"
#include "host/graph/view.h"
#include "host/precision/typing.h"
#include "host/task/kinds/layer.h"

#include <math.h>

/* A multiplier of this is 1. */
#define WHOLE_MULTIPLIER 0x1p31
/* It leaves the sums the other half of their range. */
#define LARGEST_BIAS 0x1p30
/* In steps of y: how far rounding may move an offset, whose error is the same in every row. */
#define OFFSET_ERROR (1.0 / 16)

/* In the order of their operands. */
enum { BIAS, SCALE, RESIDUAL_SCALE, Y_SCALE, Y_OFFSET, SHIFT, NUMBERS };
static const enum operand operands[NUMBERS] = {OPERAND_BIAS,    OPERAND_SCALE,    OPERAND_RESIDUAL_SCALE,
                                               OPERAND_Y_SCALE, OPERAND_Y_OFFSET, OPERAND_SHIFT};

struct column {
    double numbers[NUMBERS];
    double weight_factor;
};

static struct column in_floats(const struct node *task, int64_t i)
{
    struct column column = {.weight_factor = 1};
    for (int number = 0; number < NUMBERS; number++)
        if (task->inputs[operands[number]].tensor)
            column.numbers[number] = view_number(&task->inputs[operands[number]], i);
    return column;
}

/* The sums come to count in `unit`. A column whose weights are faint beside its bias, as a dead channel's are, gets
 * coarser ones. */
static bool scale_sums(struct column *column, double unit)
{
    double *numbers = column->numbers;
    double bias = numbers[BIAS] / unit + 0.5, exact = numbers[SCALE] / unit * WHOLE_MULTIPLIER;
    double least = ceil(fmax(fabs(bias), 1) * WHOLE_MULTIPLIER / LARGEST_BIAS);
    numbers[SCALE] = fabs(exact) < least ? least : rint(exact);
    numbers[BIAS] = rint(bias * WHOLE_MULTIPLIER / numbers[SCALE]);
    column->weight_factor = fabs(exact) < least ? exact / least : 1;
    return fabs(numbers[SCALE]) < WHOLE_MULTIPLIER && fabs(bias) <= INT16_MAX * 4.0;
}

/* Takes the least unit that holds all results that do not saturate, which are within `span` of 0, and that a sum's is
 * not above. */
static bool scale_activation(struct column *column, const struct fixed_approximation *activation, double span)
{
    double *numbers = column->numbers;
    double largest = (span + fabs(numbers[Y_OFFSET])) / fabs(numbers[Y_SCALE]);
    double unit = (double)activation->reach / FIXED_ONE;
    for (; numbers[SHIFT] <= MOST_FIXED_SHIFT && (unit * INT16_MAX < largest || unit <= fabs(numbers[SCALE]));
         unit *= 2)
        numbers[SHIFT]++;

    /* The unit gives way to the rounding of this scale. That moves only the bend, and far less than the slope would. */
    double exact = numbers[Y_SCALE] * unit * FIXED_ONE;
    numbers[Y_SCALE] = copysign(ceil(fabs(exact)), exact);
    return numbers[SHIFT] <= MOST_FIXED_SHIFT && fabs(numbers[Y_SCALE]) <= INT16_MAX &&
           scale_sums(column, unit * numbers[Y_SCALE] / exact);
}

static bool to_fixed_point(struct column *column, const struct epilogue *epilogue, int zero)
{
    const struct fixed_approximation *activation = activation_in_fixed_point(epilogue->activation.kind);
    double *numbers = column->numbers;
    double step = 1 << epilogue_fraction_bits(epilogue);
    double span = -INT8_MIN * step * (1 + fabs(numbers[RESIDUAL_SCALE]));
    numbers[RESIDUAL_SCALE] = rint(numbers[RESIDUAL_SCALE] * RESIDUAL_SCALE_ONE);
    if (span > INT16_MAX)
        return false;
    if (!activation) {
        numbers[BIAS] += zero + (step - 1) / 2 / step;
        return scale_sums(column, 1 / step);
    }

    double offset = (numbers[Y_OFFSET] + zero) * step + floor(step / 2);
    numbers[Y_OFFSET] = rint(offset);
    numbers[Y_SCALE] *= step;
    return fabs(numbers[Y_OFFSET] - offset) <= OFFSET_ERROR * step && span + fabs(offset) < INT16_MAX &&
           scale_activation(column, activation, span);
}

static bool coarsen_weights(struct graph *graph, struct node *task, const struct column columns[])
{
    struct view *w = &task->inputs[OPERAND_W];
    int64_t count = shape_elements(&w->shape), depth = task_depth(&task->task), width = task_columns(&task->task);
    if (!view_is_constant(w) || task->task.w_zero || count > graph->constant_budget)
        return false;
    int8_t *levels = graph_allocate(graph, DTYPE_I8, count);
    view_read(w, levels);
    for (int64_t i = 0; i < count; i++)
        levels[i] = (int8_t)lrint(fmin(levels[i] * columns[i / depth % width].weight_factor, INT8_MAX));
    *w = graph_constant(graph, DTYPE_I8, &w->shape, levels);
    return true;
}

static void set_operands(struct graph *graph, struct node *task, const struct column columns[])
{
    for (int number = 0; number < NUMBERS; number++) {
        struct operand_type type = task_operand(&task->task, operands[number]);
        int64_t count = shape_elements(&type.shape);
        if (!count)
            continue;
        void *data = graph_allocate(graph, type.dtype, count);
        for (int64_t i = 0; i < count; i++)
            dtype_store(type.dtype, data, i, scalar_of(type.dtype, columns[i].numbers[number]));
        task->inputs[operands[number]] = graph_constant(graph, type.dtype, &type.shape, data);
    }
}

static bool convert_columns(struct graph *graph, struct node *task, int zero, struct column columns[])
{
    bool has_faint_column = false;
    double largest_bias = 0;
    for (int64_t i = 0; i < task_columns(&task->task); i++) {
        columns[i] = in_floats(task, i);
        if (!to_fixed_point(&columns[i], &task->task.epilogue, zero))
            return false;
        has_faint_column |= columns[i].weight_factor != 1;
        largest_bias = fmax(largest_bias, fabs(columns[i].numbers[BIAS]));
    }
    return sums_fit(&task->task, task->inputs, largest_bias) &&
           (!has_faint_column || coarsen_weights(graph, task, columns));
}

bool round_in_fixed_point(struct graph *graph, struct node *task, const struct level_grid *grid)
{
    int64_t count = task_columns(&task->task);
    if (!suits_fixed_point(&task->task.epilogue, task_types_of(&task->task)) || grid->low != INT8_MIN ||
        grid->high != INT8_MAX || NUMBERS * count > graph->constant_budget)
        return false;

    struct column *columns = ARENA_ARRAY(graph->arena, struct column, count);
    if (!convert_columns(graph, task, grid->zero, columns))
        return false;
    task->task.epilogue.fixed_point = task->task.epilogue.bias = true;
    set_operands(graph, task, columns);
    return true;
}
