/* Rewrites that keep a quantized network in levels from one task to the next. */

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/pass.h"
#include "host/graph/strides.h"
#include "host/precision/typing.h"
#include "host/rewrite/rewrites.h"

#include <math.h>
#include <string.h>

/* In steps of the result: how far rounding a bias to a whole sum may move it. */
#define BIAS_ERROR 0.25

static const struct level_grid *grid_of(const struct node *node)
{
    return node->kind == NODE_MAP && !node_quantizes_coarsely(node) ? node->map.grid : NULL;
}

/* The node of this kind that makes all of the view, for one reader. */
static struct node *sole_producer(const struct view *view, enum node_kind kind)
{
    struct node *producer = view->tensor->producer;
    return producer && producer->kind == kind && view->tensor->readers == 1 && view_is_whole(view) ? producer : NULL;
}

static bool has_plain_epilogue(const struct task *task)
{
    const struct epilogue *epilogue = &task->epilogue;
    return !epilogue->residual && epilogue->activation.kind == ACTIVATION_NONE && !epilogue->round_once;
}

static void set_levels(struct graph *graph, struct node *task, float levels[LEVEL_COUNT], const struct level_grid *grid)
{
    levels[LEVEL_LOW] = (float)(grid->low - grid->zero);
    levels[LEVEL_HIGH] = (float)(grid->high - grid->zero);
    levels[LEVEL_ZERO] = (float)grid->zero;
    const float *kept = arena_copy(graph->arena, levels, LEVEL_COUNT * sizeof *levels);
    task->inputs[OPERAND_LEVELS] = graph_constant(graph, DTYPE_F32, &(struct shape){1, {LEVEL_COUNT}}, kept);
}

void give_levels(struct graph *graph, struct node *task, const struct level_grid *grid)
{
    task->task.type = task_types_of(&task->task)->x == DTYPE_I8 ? TYPE_I8 : TYPE_I16;
    set_levels(graph, task, (float[LEVEL_COUNT]){0}, grid);
}

/* Turns a task's scales into multipliers from sums to levels, and its bias into a sum. False, with nothing changed, if
 * either is out of range. */
static bool rescale_to_levels(struct graph *graph, struct node *task, float y_scale)
{
    struct view *scales = &task->inputs[OPERAND_SCALE], *bias = &task->inputs[OPERAND_BIAS];
    struct shape shape = {1, {task_columns(&task->task)}};
    if (2 * shape.sizes[0] > graph->constant_budget)
        return false;
    float *multipliers = graph_allocate(graph, DTYPE_F32, shape.sizes[0]);
    int32_t *sums = graph_allocate(graph, DTYPE_I32, shape.sizes[0]);
    double largest = 0;
    for (int64_t i = 0; i < shape.sizes[0]; i++) {
        float unit = (float)view_number(&task->inputs[OPERAND_X_SCALE], 0) * (float)view_number(scales, i);
        double wanted = bias->tensor ? view_number(bias, i) : 0, sum = wanted != 0 ? rint(wanted / unit) : 0;
        multipliers[i] = unit / y_scale;
        if (!isfinite(multipliers[i]) || !(fabs(sum) <= INT32_MAX) || fabs(sum * unit - wanted) > BIAS_ERROR * y_scale)
            return false;
        sums[i] = (int32_t)sum;
        largest = fmax(largest, fabs(sum));
    }
    if (!sums_fit(&task->task, task->inputs, largest))
        return false;

    *scales = graph_constant(graph, DTYPE_F32, &shape, multipliers);
    *bias = bias->tensor ? graph_constant(graph, DTYPE_I32, &shape, sums) : *bias;
    task->inputs[OPERAND_X_SCALE] = (struct view){0};
    return true;
}

/* Of a task that has its multipliers, and its bias as a sum. */
static void note_bounds(struct node *task)
{
    const struct view *inputs = task->inputs, *w_zero = &inputs[OPERAND_W_ZERO], *bias = &inputs[OPERAND_BIAS];
    if (task->task.type != TYPE_I8 || !view_is_constant(&inputs[OPERAND_W]) ||
        (w_zero->tensor && !view_is_constant(w_zero)) || task_packs(&task->task, OPERAND_BOX))
        return;
    struct arena scratch = {0};
    const int64_t *weights = column_weights(&scratch, &task->task, inputs);
    double largest_sum = 0, largest_steps = 0;
    for (int64_t i = 0; i < task_columns(&task->task); i++) {
        double sum = (double)weights[i] * UINT8_MAX + (bias->tensor ? fabs(view_number(bias, i)) : 0);
        largest_sum = fmax(largest_sum, sum);
        largest_steps = fmax(largest_steps, sum * fabs(view_number(&inputs[OPERAND_SCALE], i)));
    }
    arena_free(&scratch);
    task->task.epilogue.has_small_sums = largest_sum < SMALL_SUM;
    task->task.epilogue.has_short_steps = largest_steps < INT16_MAX - 1;
}

void requantize_in_task(struct graph *graph, struct node *quantize)
{
    const struct level_grid *grid = grid_of(quantize);
    struct node *task = grid ? sole_producer(&quantize->inputs[0], NODE_TASK) : NULL;
    if (!task)
        return;
    const struct types *types = task_types_of(&task->task);
    const struct view *inputs = task->inputs;
    if (!sums_integers(types) || types->x != quantize->output->dtype || !has_plain_epilogue(&task->task) ||
        task_elements(&task->task, OPERAND_X_SCALE) != 1)
        return;
    bool known = view_is_constant(&inputs[OPERAND_SCALE]) && view_is_constant(&inputs[OPERAND_X_SCALE]) &&
                 (!inputs[OPERAND_BIAS].tensor || view_is_constant(&inputs[OPERAND_BIAS]));
    if (!known || !rescale_to_levels(graph, task, grid->scale))
        return;

    give_levels(graph, task, grid);
    note_bounds(task);
    take_over(quantize, task);
}

/* A dequantized value with one known scale and zero point. */
struct term_levels {
    struct view levels;
    struct meaning meaning;
};

static bool levels_behind(const struct view *view, struct term_levels *out)
{
    const struct origin *origin = view->tensor->origin;
    if (!origin || !origin->parts.scale.tensor)
        return false;
    out->meaning = meaning_of(&origin->parts.scale, &origin->parts.zero);
    return out->meaning.scale > 0 && view_compose(&origin->parts.levels, view, &out->levels);
}

/* The task whose levels only this view reads, if its epilogue has no second stage yet. */
static struct node *task_behind(const struct view *view, enum dtype dtype, struct meaning *meaning)
{
    struct term_levels term;
    if (view->tensor->readers != 1 || !levels_behind(view, &term))
        return NULL;
    struct node *task = sole_producer(&term.levels, NODE_TASK);
    *meaning = term.meaning;
    bool open = task && task->inputs[OPERAND_LEVELS].tensor && has_plain_epilogue(&task->task);
    return open && task->output->dtype == dtype ? task : NULL;
}

/* What lies between a task's dequantized result and the next quantize. */
struct second_stage {
    struct node *task;
    struct meaning sums;
    struct term_levels residual;
    struct activation activation;
};

static bool find_sum(const struct view *sum, enum dtype dtype, struct second_stage *stage)
{
    const struct node *add = sole_producer(sum, NODE_MAP);
    enum op op;
    for (int side = 0; add && map_is_binary(add, &op) && op == OP_ADD && side < 2; side++) {
        const struct view *residual = &stage->residual.levels;
        stage->task = task_behind(&add->inputs[side], dtype, &stage->sums);
        if (stage->task && levels_behind(&add->inputs[1 - side], &stage->residual) && view_dtype(residual) == dtype &&
            view_is_contiguous(residual))
            return true;
    }
    return false;
}

static bool find_second_stage(const struct node *quantize, struct second_stage *stage)
{
    const struct view *x = &quantize->inputs[0];
    const struct node *map = sole_producer(x, NODE_MAP);
    if (map && map->map.activation.kind != ACTIVATION_NONE) {
        stage->activation = map->map.activation;
        x = &map->inputs[0];
    }
    stage->task = task_behind(x, quantize->output->dtype, &stage->sums);
    return activation_is_piecewise(stage->activation.kind) &&
           (stage->task || find_sum(x, quantize->output->dtype, stage));
}

void add_second_stage(struct graph *graph, struct node *quantize)
{
    const struct level_grid *given = grid_of(quantize);
    struct second_stage stage = {0};
    if (!given || !find_second_stage(quantize, &stage))
        return;
    struct level_grid grid = *given;
    struct node *task = stage.task;
    float first[LEVEL_COUNT];
    view_read(&task->inputs[OPERAND_LEVELS], first);
    float low = first[LEVEL_LOW] + first[LEVEL_ZERO], high = first[LEVEL_HIGH] + first[LEVEL_ZERO];
    if ((float)stage.sums.zero_point != first[LEVEL_ZERO] || !isnormal(1 / grid.scale))
        return;

    if (!stage.residual.levels.tensor && stage.activation.kind == ACTIVATION_NONE) {
        if (grid.scale == stage.sums.scale && grid.zero == stage.sums.zero_point) { /* only a clamp */
            grid.low = MIN(MAX((int)low, given->low), given->high);
            grid.high = MIN(MAX((int)high, given->low), given->high);
        } else if (grid.low >= grid.zero) {
            stage.activation.kind = ACTIVATION_RELU;
        } else {
            return;
        }
    }
    float levels[LEVEL_COUNT] = {
        [LEVEL_SUM_LOW] = first[LEVEL_LOW],
        [LEVEL_SUM_HIGH] = first[LEVEL_HIGH],
        [LEVEL_SUM_SCALE] = stage.sums.scale,
        [LEVEL_RESIDUAL_ZERO] = (float)stage.residual.meaning.zero_point,
        [LEVEL_RESIDUAL_SCALE] = stage.residual.meaning.scale,
        [LEVEL_INVERSE_SCALE] = 1 / grid.scale,
    };
    set_levels(graph, task, levels, &grid);
    task->inputs[OPERAND_RESIDUAL] = stage.residual.levels;
    task->task.epilogue.residual = stage.residual.levels.tensor != NULL;
    task->task.epilogue.activation = stage.activation;
    take_over(quantize, task);
}

void convert_sums_in_task(struct graph *graph, struct node *map)
{
    if (map->kind != NODE_MAP || map->output->dtype != DTYPE_F32 || map->map.formula->count != 2 ||
        map->map.formula->terms[1].op != OP_CAST)
        return;
    struct node *task = sole_producer(&map->inputs[0], NODE_TASK);
    if (!task || task->task.type != TYPE_I8_I32 || task->task.epilogue.bias)
        return;
    struct view one = graph_scalar(graph, DTYPE_F32, 1);
    task->task.type = TYPE_I8_F32;
    task->inputs[OPERAND_X_SCALE] = one;
    task->inputs[OPERAND_SCALE] = graph_broadcast(graph, one, &(struct shape){1, {task_columns(&task->task)}});
    take_over(map, task);
}

/* A part of a quantized tensor as [outer][1][inner], if it is the same all along the reduced axis. */
static bool beside_reduction(struct view *part, const struct axis_split *split)
{
    struct shape shape = {3, {split->outer, split->length, split->inner}};
    if (!view_reshape(part, &shape, part) || view_varies_along(part, AXIS_LENGTH))
        return false;
    shape_fix_axis(&part->shape, AXIS_LENGTH, 1);
    return true;
}

void sum_levels(struct graph *graph, struct node *sum)
{
    struct quantized q;
    if (sum->kind != NODE_REDUCE || sum->reduce.how != REDUCE_SUM || sum->output->dtype != DTYPE_F32 ||
        !graph_levels(graph, sum->inputs[0], &q) || !q.scale.tensor || !view_is_constant(&q.scale) ||
        !view_is_constant(&q.zero))
        return;
    const struct axis_split *split = &sum->reduce.split;
    const struct shape *shape = &sum->output->shape;
    bool fits = split->length <= INT32_MAX / -level_range_of(view_dtype(&q.levels)).low;
    if (!fits || !view_is_contiguous(&q.levels) || !beside_reduction(&q.scale, split) ||
        !beside_reduction(&q.zero, split) || !view_regroup(&q.scale, shape, &q.scale) ||
        !view_regroup(&q.zero, shape, &q.zero))
        return;

    struct node of_levels = *sum;
    struct view integers = graph_cast(graph, q.levels, DTYPE_I32);
    of_levels.inputs = &integers;
    struct view total = graph_cast(graph, graph_add_node(graph, &of_levels, DTYPE_I32, shape), DTYPE_F32);
    const struct size *length =
        split->varying[AXIS_LENGTH] ? split->varying[AXIS_LENGTH] : size_constant(graph->sizes, split->length);
    struct view zeros = graph_binary(graph, OP_MULTIPLY, graph_cast(graph, q.zero, DTYPE_F32),
                                     graph_size_scalar(graph, length, DTYPE_F32));
    struct view values = graph_binary(graph, OP_MULTIPLY, graph_binary(graph, OP_SUBTRACT, total, zeros), q.scale);
    graph_replace(graph, sum, values.tensor->producer);
}
