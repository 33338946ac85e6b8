/* Rewrites for the quantizes whose grids hone has chosen. No model prescribes the roundings on the way to those, so
 * whatever is linear before one may be multiplied out. */

#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/precision/fixed_point.h"
#include "host/rewrite/linear_form.h"
#include "host/rewrite/rewrites.h"

#include <math.h>
#include <string.h>

bool node_quantizes_coarsely(const struct node *node)
{
    return node->kind == NODE_MAP && node->map.grid && node->map.grid->is_coarse;
}

/* What the quantize rounds, but for its zero points. */
static struct linear_form steps_of(struct graph *graph, const struct node *quantize)
{
    struct linear_form steps = linear_form_of(graph, quantize->inputs[COARSE_VALUES]);
    linear_form_scale(graph, &steps, quantize->inputs[COARSE_INVERSE_SCALES]);
    return steps;
}

/* A task's epilogue in the making. Its inputs are a copy of the task's. */
struct ending {
    struct graph *graph;
    struct node task;
    struct shape shape; /* of the quantize */
    struct level_grid grid;
    bool is_by_column; /* so far, all its factors and offsets have been finite constants for each column */
};

/* Of a view that broadcasts to `shape`. */
static struct view by_column(struct ending *r, struct view view, const struct shape *shape, double if_absent)
{
    struct shape columns = {1, {task_columns(&r->task.task)}};
    struct view vector = graph_broadcast(r->graph, graph_scalar(r->graph, DTYPE_F32, if_absent), &columns);
    if (view.tensor) {
        view = graph_broadcast(r->graph, view, shape);
        r->is_by_column &= view_is_constant(&view) && as_column_vector(&view, columns.sizes[0], &vector);
    }
    return vector;
}

/* The task's float operand becomes operand * factor + offset. One that it lacks counts as 0. */
static void transform(struct ending *r, enum operand operand, struct view factor, struct view offset)
{
    struct view *own = &r->task.inputs[operand];
    if (own->tensor && factor.tensor)
        *own = graph_binary(r->graph, OP_MULTIPLY, *own, factor);
    if (offset.tensor)
        *own = own->tensor ? graph_binary(r->graph, OP_ADD, *own, offset) : offset;
}

static bool take_residual_levels(struct ending *r, const struct addend *addend)
{
    const struct view *levels = &addend->values;
    r->task.inputs[OPERAND_RESIDUAL] = *levels;
    r->task.inputs[OPERAND_RESIDUAL_SCALE] = by_column(r, addend->factor, &levels->shape, 1);
    r->task.task.epilogue.residual = true;
    return view_dtype(levels) == task_types_of(&r->task.task)->x;
}

/* Puts its levels in the place of a residual that the task adds as floats. */
static bool undo_dequantized_residual(struct ending *r)
{
    struct view residual = r->task.inputs[OPERAND_RESIDUAL];
    struct linear_form form = linear_form_of(r->graph, residual);
    transform(r, OPERAND_BIAS, (struct view){0}, by_column(r, form.offset, &residual.shape, 0));
    return form.count == 1 && take_residual_levels(r, &form.addends[0]);
}

static int level_of(const struct ending *r, double value, double factor, double offset)
{
    return (int)fmin(fmax(rint(value * factor + offset) + r->grid.zero, r->grid.low), r->grid.high);
}

/* Rounding keeps order, so a clamp is the same as narrower bounds, if those agree among the columns. */
static void absorb_clamp(struct ending *r, const struct view *factors, const struct view *offsets)
{
    struct activation *clamp = &r->task.task.epilogue.activation;
    float least, most;
    if (!activation_clamps(clamp, &least, &most))
        return;

    int low = 0, high = 0;
    for (int64_t i = 0; i < factors->shape.sizes[0]; i++) {
        double factor = view_number(factors, i), offset = view_number(offsets, i);
        int own_low = level_of(r, least, factor, offset), own_high = level_of(r, most, factor, offset);
        if (!(factor > 0) || (i && (own_low != low || own_high != high)))
            return;
        low = own_low;
        high = own_high;
    }
    r->grid.low = MIN(low, high);
    r->grid.high = high;
    *clamp = (struct activation){0};
}

/* `own` is the addend that the task makes, and `other` the only other one, or NULL. */
static bool take_steps(struct ending *r, const struct addend *own, const struct addend *other, struct view offset)
{
    struct epilogue *epilogue = &r->task.task.epilogue;
    struct view factors = by_column(r, own->factor, &r->shape, 1), offsets = by_column(r, offset, &r->shape, 0);
    if (epilogue->residual && (other || !undo_dequantized_residual(r)))
        return false;
    if (!other)
        absorb_clamp(r, &factors, &offsets);

    bool has_activation = epilogue->activation.kind != ACTIVATION_NONE;
    if (has_activation) {
        r->task.inputs[OPERAND_Y_SCALE] = factors;
        r->task.inputs[OPERAND_Y_OFFSET] = offsets;
    } else {
        transform(r, OPERAND_SCALE, factors, (struct view){0});
        transform(r, OPERAND_RESIDUAL_SCALE, factors, (struct view){0});
        transform(r, OPERAND_BIAS, factors, offsets);
    }
    epilogue->bias = r->task.inputs[OPERAND_BIAS].tensor != NULL;
    epilogue->residual_last = other && has_activation;
    return !other || take_residual_levels(r, other);
}

static bool has_finite_constants(const struct node *task)
{
    static const enum operand floats[] = {OPERAND_BIAS,           OPERAND_SCALE,   OPERAND_X_SCALE,
                                          OPERAND_RESIDUAL_SCALE, OPERAND_Y_SCALE, OPERAND_Y_OFFSET};
    for (int i = 0; i < COUNT_OF(floats); i++) {
        const struct view *view = &task->inputs[floats[i]];
        for (int64_t j = 0; view->tensor && j < shape_elements(&view->shape); j++)
            if (!view_is_constant(view) || !isfinite(view_number(view, j)))
                return false;
    }
    return true;
}

/* The task that makes all of these floats and nothing else's, if it could make levels of that type instead. */
static struct node *task_behind(const struct view *values, enum dtype dtype)
{
    struct node *node = values->tensor->producer;
    if (!node || !node_is_product(node) || values->tensor->readers != 1 || !view_is_whole(values))
        return NULL;
    const struct types *types = task_types_of(&node->task);
    enum activation_kind activation = node->task.epilogue.activation.kind;
    bool is_portable = activation_is_piecewise(activation) || activation_approximation(activation);
    bool has_one_x_scale = task_elements(&node->task, OPERAND_X_SCALE) == 1;
    return types->x == dtype && has_one_x_scale && is_portable && has_finite_constants(node) ? node : NULL;
}

/* Gives the task's operands the shapes that transform() needs. */
static struct ending ending_of(struct graph *graph, const struct node *task, const struct node *quantize)
{
    struct ending r = {graph, *task, quantize->inputs[0].shape, *quantize->map.grid, .is_by_column = true};
    struct view *inputs = r.task.inputs = arena_copy(graph->arena, task->inputs, OPERAND_Y * sizeof *inputs);
    struct shape columns = {1, {task_columns(&task->task)}};
    struct view x_scale = graph_scalar(graph, DTYPE_F32, view_number(&inputs[OPERAND_X_SCALE], 0));
    inputs[OPERAND_SCALE] =
        graph_binary(graph, OP_MULTIPLY, graph_reshape(graph, inputs[OPERAND_SCALE], columns), x_scale);
    inputs[OPERAND_X_SCALE] = graph_scalar(graph, DTYPE_F32, 1);
    return r;
}

static void complete(struct ending *r)
{
    struct node *task = &r->task;
    struct epilogue *epilogue = &task->task.epilogue;
    epilogue->round_once = true;
    task->inputs[OPERAND_X_SCALE] = (struct view){0};
    if (epilogue->residual)
        task->inputs[OPERAND_RESIDUAL] = graph_contiguous(r->graph, task->inputs[OPERAND_RESIDUAL]);
    give_levels(r->graph, task, &r->grid);
    round_in_fixed_point(r->graph, task, &r->grid);
}

static bool round_in_task(struct graph *graph, struct node *quantize, struct linear_form steps, int addend)
{
    const struct addend *own = &steps.addends[addend], *other = steps.count > 1 ? &steps.addends[1 - addend] : NULL;
    struct node *task = task_behind(&own->values, quantize->output->dtype);
    if (!task)
        return false;

    /* A pair's second layer needs to know a zero point that all columns share. */
    struct ending r = ending_of(graph, task, quantize);
    const struct view *zeros = &quantize->inputs[COARSE_ZEROS];
    if (view_is_uniform(zeros))
        r.grid.zero = (int)view_number(zeros, 0);
    else
        linear_form_shift(graph, &steps, *zeros);
    if (!take_steps(&r, own, other, steps.offset) || !r.is_by_column || !has_finite_constants(&r.task))
        return false;

    complete(&r);
    take_over(quantize, &r.task);
    return true;
}

static int read_broadcast(struct graph *graph, struct node *map, const struct shape *shape, struct view view)
{
    map->inputs[map->input_count] = graph_broadcast(graph, view, shape);
    int input = formula_input(map->map.formula, map->input_count++, view_dtype(&view));
    return formula_cast(map->map.formula, input, DTYPE_F32);
}

/* The quantize becomes a plain map, with one multiplication and one addition for each addend. */
static void round_in_map(struct graph *graph, struct node *quantize, struct linear_form steps)
{
    linear_form_shift(graph, &steps, quantize->inputs[COARSE_ZEROS]);
    struct shape shape = quantize->inputs[0].shape;
    struct formula *f = quantize->map.formula = ARENA_NEW(graph->arena, struct formula);
    quantize->inputs = ARENA_ARRAY(graph->arena, struct view, 2 * MAX_ADDENDS + 1);
    quantize->input_count = 0;
    quantize->map.grid = NULL;

    int sum = 0;
    for (int i = 0; i < steps.count; i++) {
        int values = read_broadcast(graph, quantize, &shape, steps.addends[i].values);
        int factor = read_broadcast(graph, quantize, &shape, steps.addends[i].factor);
        int product = formula_binary(f, OP_MULTIPLY, values, factor);
        sum = i ? formula_binary(f, OP_ADD, sum, product) : product;
    }
    if (!view_is_constant(&steps.offset) || !view_is_all(&steps.offset, 0))
        sum = formula_binary(f, OP_ADD, sum, read_broadcast(graph, quantize, &shape, steps.offset));
    formula_nearest_level(f, sum, quantize->output->dtype);
}

void round_once(struct graph *graph, struct node *quantize)
{
    if (!node_quantizes_coarsely(quantize))
        return;
    struct linear_form steps = steps_of(graph, quantize);
    for (int addend = 0; steps.count <= 2 && addend < steps.count; addend++)
        if (round_in_task(graph, quantize, steps, addend))
            return;
    round_in_map(graph, quantize, steps);
}
