/* The types that follow from a model's own quantization. */

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/precision/typing.h"

#include <stdlib.h>

enum { LEAST_BLOCK = 8, UNSIGNED_NIBBLE_SHIFT = 120 };

static bool is_dense(const struct task *task)
{
    return task->kind == &dense_kind;
}

/* Keeps the axes that have a bit, if the view varies along no other. */
static bool cut_to_axes(struct view *view, unsigned axes)
{
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (axes >> axis & 1)
            continue;
        if (view_varies_along(view, axis))
            return false;
        shape_fix_axis(&view->shape, axis, 1);
    }
    return true;
}

/* Takes 8-bit weights with a scale and zero point for each column, and in a dense layer for each block too. */
static bool take_weights(struct graph *graph, struct typing *typing, struct view w)
{
    struct quantized q;
    bool dense = is_dense(&typing->task);
    if (!(dense ? graph_blocked_levels : graph_levels)(graph, w, &q) || view_dtype(&q.levels) != DTYPE_I8)
        return false;
    unsigned axes = dense ? 1U << 1 | 1U << 2 : 1U;
    if (!cut_to_axes(&q.scale, axes) || !cut_to_axes(&q.zero, axes))
        return false;
    if (dense && q.levels.shape.sizes[2] > 1)
        typing->task.dense.block = q.levels.shape.sizes[3];

    static const int blocks_first[] = {0, 2, 1, 3};
    typing->task.w_zero = !view_is_constant(&q.zero) || !view_is_all(&q.zero, 0);
    typing->inputs[OPERAND_W] = graph_relabel(graph, q.levels, w.shape);
    if (q.scale.tensor)
        typing->inputs[OPERAND_SCALE] = view_permute(q.scale, blocks_first);
    if (typing->task.w_zero)
        typing->inputs[OPERAND_W_ZERO] = view_permute(q.zero, blocks_first);
    return true;
}

/* Takes levels with one scale and zero point, or in a dense layer with one for each row. */
static bool take_inputs(struct graph *graph, struct typing *typing, struct view x)
{
    struct quantized q;
    if (!graph_levels(graph, x, &q))
        return false;
    bool by_row = !view_is_uniform(&q.scale) || !view_is_uniform(&q.zero);
    unsigned axes = by_row ? ~(1U << (x.shape.rank - 1)) : 0;
    if ((by_row && (!is_dense(&typing->task) || !q.scale.tensor)) || !cut_to_axes(&q.scale, axes) ||
        !cut_to_axes(&q.zero, axes))
        return false;
    if (by_row)
        typing->task.dense.row_scales = 1;
    typing->inputs[OPERAND_X] = q.levels;
    typing->inputs[OPERAND_X_SCALE] = q.scale;
    typing->inputs[OPERAND_X_ZERO] = q.zero;
    return true;
}

const int64_t *column_weights(struct arena *arena, const struct task *task, const struct view inputs[])
{
    const struct view *w = &inputs[OPERAND_W], *zeros = &inputs[OPERAND_W_ZERO];
    int64_t count = shape_elements(&w->shape), depth = task_depth(task);
    int64_t *weights = ARENA_ARRAY(arena, int64_t, task_columns(task));
    struct arena scratch = {0};
    int8_t *levels = ARENA_ARRAY(&scratch, int8_t, count);
    view_read(w, levels);
    for (int64_t row = 0; row < count / depth; row++) {
        int64_t zero = zeros->tensor ? view_element(zeros, row % task_columns(task)).integer : 0, sum = 0;
        for (int64_t i = 0; i < depth; i++)
            sum += llabs(levels[row * depth + i] - zero);
        weights[row % task_columns(task)] = MAX(weights[row % task_columns(task)], sum);
    }
    arena_free(&scratch);
    return weights;
}

static int64_t heaviest_column(const struct task *task, const struct view inputs[])
{
    struct arena scratch = {0};
    const int64_t *weights = column_weights(&scratch, task, inputs);
    int64_t heaviest = 0;
    for (int64_t i = 0; i < task_columns(task); i++)
        heaviest = MAX(heaviest, weights[i]);
    arena_free(&scratch);
    return heaviest;
}

bool sums_fit(const struct task *task, const struct view inputs[], double bias)
{
    const struct view *w = &inputs[OPERAND_W], *zeros = &inputs[OPERAND_W_ZERO];
    double largest_x = task_types_of(task)->x == DTYPE_I8 ? UINT8_MAX : -INT16_MIN;
    double room = (INT32_MAX - bias) / largest_x;
    if ((double)task_depth(task) * (zeros->tensor ? UINT8_MAX : -INT8_MIN) <= room)
        return true;
    bool is_known = view_is_constant(w) && (!zeros->tensor || view_is_constant(zeros));
    return is_known && (double)heaviest_column(task, inputs) <= room;
}

static bool fits_as(struct typing *typing, enum task_type type)
{
    typing->task.type = type;
    return sums_fit(&typing->task, typing->inputs, 0);
}

/* Given the weights' levels. False unless x has levels too, that a task can take with them. */
static bool type_as_integers(struct graph *graph, struct typing *typing, struct view x)
{
    bool has_blocks = is_dense(&typing->task) && typing->task.dense.block;
    if (has_blocks || !take_inputs(graph, typing, x))
        return false;

    const struct view *zero = &typing->inputs[OPERAND_X_ZERO];
    bool is_wide = view_dtype(zero) == DTYPE_I16;
    if (view_dtype(&x) == DTYPE_I32) {
        typing->task.type = TYPE_I8_I32;
        return !is_wide;
    }
    if (is_wide && view_is_constant(zero) && view_is_all(zero, 0) && fits_as(typing, TYPE_I16_F32))
        return true;
    typing->by_bytes = is_wide; /* it has a zero point, or its sums may overflow */
    return fits_as(typing, TYPE_I8_F32);
}

/* Whether all of the view's tensor, moved by `shift`, fits a signed nibble. */
static bool fits_nibbles(const struct view *view, int shift)
{
    const int8_t *levels = view->tensor->data;
    for (int64_t i = 0; i < view->tensor->count; i++)
        if (levels[i] + shift < -8 || levels[i] + shift > 7)
            return false;
    return true;
}

/* Unsigned nibbles came as u8, and lie at the bottom of i8. */
static bool narrow_to_nibbles(struct graph *graph, struct typing *typing)
{
    struct view *w = &typing->inputs[OPERAND_W], *zeros = &typing->inputs[OPERAND_W_ZERO];
    if (!zeros->tensor || !view_is_constant(zeros))
        return !zeros->tensor && fits_nibbles(w, 0);
    if (!fits_nibbles(w, UNSIGNED_NIBBLE_SHIFT) || !fits_nibbles(zeros, UNSIGNED_NIBBLE_SHIFT))
        return fits_nibbles(w, 0) && fits_nibbles(zeros, 0);

    *w = graph_with(graph, OP_ADD, *w, UNSIGNED_NIBBLE_SHIFT);
    *zeros = graph_with(graph, OP_ADD, *zeros, UNSIGNED_NIBBLE_SHIFT);
    typing->task.w_zero = !view_is_constant(zeros) || !view_is_all(zeros, 0);
    *zeros = typing->task.w_zero ? *zeros : (struct view){0};
    return true;
}

/* A wider window uses each weight so often that floats, and Winograd's method on them, are much faster. */
static bool keeps_weights_small(const struct typing *typing)
{
    const struct task *task = &typing->task;
    if (!view_is_constant(&typing->inputs[OPERAND_W]) || !typing->inputs[OPERAND_SCALE].tensor)
        return false;
    if (is_dense(task))
        return !task->dense.block || task->dense.block >= LEAST_BLOCK;
    return task->conv.vertical.size == 1 && task->conv.horizontal.size == 1 && !conv_is_depthwise(&task->conv);
}

static bool has_short_scales(const struct view *scales)
{
    struct arena scratch = {0};
    int64_t count = shape_elements(&scales->shape), fitting = 0;
    float *values = ARENA_ARRAY(&scratch, float, count);
    view_read(scales, values);
    while (fitting < count && short_scale(values[fitting]) == values[fitting])
        fitting++;
    arena_free(&scratch);
    return fitting == count;
}

static void round_x_if_possible(struct typing *typing)
{
    struct task task = typing->task;
    const struct view *scales = &typing->inputs[OPERAND_SCALE], *zeros = &typing->inputs[OPERAND_W_ZERO];
    struct error why;
    if (!is_dense(&task) || !view_is_constant(scales) || (zeros->tensor && !view_is_constant(zeros)))
        return;
    task.dense.block = task.dense.block ? task.dense.block : task.dense.k;
    task.dense.round_x = 1;
    task.dense.short_scales = has_short_scales(scales);
    if (task_check(&task, &why))
        typing->task = task;
}

bool type_blocks(struct graph *graph, struct view w, struct typing *typing)
{
    if (!take_weights(graph, typing, w))
        return false;
    typing->task.type = narrow_to_nibbles(graph, typing) ? TYPE_W4 : TYPE_W8;
    round_x_if_possible(typing);
    return typing->task.dense.round_x;
}

bool type_as_quantized(struct graph *graph, const struct node *product, struct typing *out)
{
    struct view x = product->inputs[OPERAND_X];
    struct typing weights = {.task = product->task};
    if (!take_weights(graph, &weights, product->inputs[OPERAND_W]))
        return false;

    *out = weights;
    if (type_as_integers(graph, out, x))
        return true;
    if (view_dtype(&x) != DTYPE_F32 || !keeps_weights_small(&weights))
        return false;

    *out = weights;
    out->task.type = narrow_to_nibbles(graph, out) ? TYPE_W4 : TYPE_W8;
    out->inputs[OPERAND_X] = x;
    if (product->inputs[OPERAND_W].tensor->origin->lets_x_be_rounded && graph->precision != PRECISION_EXACT)
        round_x_if_possible(out);
    return true;
}
