#include "host/graph/ops/ops.h"
#include "host/precision/sensitivity.h"
#include "host/rewrite/rewrites.h"

#include <math.h>

/* Sums start from the bias, so one above this would round away what is added to it. Models that round by adding and
 * subtracting a huge number rely on the order. */
#define LARGEST_BIAS 0x1p16
/* Scaled weights that are all below this have lost bits, or their products will. */
#define LEAST_WEIGHT 1e-30
/* A scale that is folded into shared weights makes a copy of them. More copies than this must be small ones. */
enum { MAX_SCALED_COPIES = 8 };

/* The task that makes all of this input and nothing else's, if its epilogue is still open. */
static struct node *open_task(const struct view *input)
{
    struct node *producer = input->tensor->producer;
    bool open = producer && producer->kind == NODE_TASK && !producer->task.kind->lacks_epilogue &&
                producer->task.epilogue.activation.kind == ACTIVATION_NONE;
    return open && view_dtype(input) == DTYPE_F32 && input->tensor->readers == 1 && view_is_whole(input) ? producer
                                                                                                         : NULL;
}

bool as_column_vector(const struct view *operand, int64_t columns, struct view *out)
{
    struct view matrix;
    if (!view_reshape(operand, &(struct shape){2, {shape_elements(&operand->shape) / columns, columns}}, &matrix) ||
        (matrix.shape.sizes[0] > 1 && matrix.strides[0]))
        return false;
    *out = (struct view){
        .tensor = matrix.tensor, .shape = {1, {columns}}, .offset = matrix.offset, .strides = {matrix.strides[1]}};
    return true;
}

static bool can_fold(const struct graph *graph, const struct view *view)
{
    return !view->tensor || (view_is_constant(view) && 4 * shape_elements(&view->shape) <= graph->constant_budget);
}

/* Whether the model's own order of roundings may decide a later comparison or rounding. */
static bool order_matters(const struct node *task)
{
    return task->output->sensitivity & SENSITIVE_AT_STEPS && sums_may_be_exact(task);
}

static bool fuse_bias(struct graph *graph, struct node *task, enum op op, struct view vector)
{
    struct view *bias = &task->inputs[OPERAND_BIAS];
    if (view_is_constant(&vector) && view_largest_magnitude(&vector) > LARGEST_BIAS)
        return false;
    if ((bias->tensor || task->task.epilogue.residual) && order_matters(task))
        return false;
    if (bias->tensor || op == OP_SUBTRACT) {
        if (!can_fold(graph, bias) || !can_fold(graph, &vector))
            return false;
        vector = graph_binary(graph, op, bias->tensor ? *bias : graph_scalar(graph, DTYPE_F32, 0), vector);
    }
    *bias = vector;
    task->task.epilogue.bias = true;
    return true;
}

static bool all_finite(const struct view *vector, bool inverted)
{
    for (int64_t i = 0; i < vector->shape.sizes[0]; i++)
        if (!isfinite(view_element(vector, i).real) || (inverted && view_element(vector, i).real == 0))
            return false;
    return true;
}

static bool all_powers_of_two(const struct view *vector)
{
    for (int64_t i = 0; i < vector->shape.sizes[0]; i++)
        if (fabs(frexp(view_element(vector, i).real, &(int){0})) != 0.5)
            return false;
    return true;
}

/* Whether weights of an ordinary size stay so. Only an extreme factor is worth a look at the weights themselves. */
static bool stays_in_range(struct graph *graph, const struct view *w, enum op op, struct view vector)
{
    struct view factors = graph_binary(graph, op, graph_scalar(graph, DTYPE_F32, 1), vector);
    double factor = view_largest_magnitude(&factors);
    if (factor > 0x1p-16 && factor < 0x1p16)
        return true;
    double largest = factor * view_largest_magnitude(w);
    return largest == 0 || (largest >= LEAST_WEIGHT && largest <= 1 / LEAST_WEIGHT);
}

static bool is_widely_shared(const struct view *w)
{

    return w->tensor->readers > MAX_SCALED_COPIES && w->tensor->readers * view_bytes(w) > MIB &&
           shape_elements(&w->shape) == w->tensor->count;
}

static bool is_one(const struct view *view)
{
    return view->tensor && view_is_constant(view) && view_is_all(view, 1);
}

/* Takes a factor that is known only at run time in place of a scale of 1. Dynamic quantization multiplies the input's
 * scale by the weights' own, which is a product that the task makes anyway. */
static bool take_factor(struct node *task, struct view vector)
{
    struct view *scales = &task->inputs[OPERAND_SCALE], *x_scale = &task->inputs[OPERAND_X_SCALE];
    bool is_open = is_one(scales) && is_one(x_scale) && task_elements(&task->task, OPERAND_X_SCALE) == 1;
    if (!is_open || task->task.epilogue.bias)
        return false;
    if (view_is_uniform(&vector)) {
        *x_scale = view_without_repeats(vector);
        return true;
    }

    const struct node *map = vector.tensor->producer;
    enum op op;
    for (int side = 0; map && map->kind == NODE_MAP && map_is_binary(map, &op) && op == OP_MULTIPLY && side < 2;
         side++) {
        const struct view *one = &map->inputs[side], *many = &map->inputs[1 - side];
        if (view_is_uniform(one) && view_is_constant(many) && view_compose(many, &vector, scales)) {
            *x_scale = view_without_repeats(*one);
            return true;
        }
    }
    *scales = view_is_contiguous(&vector) ? vector : *scales;
    return view_is_contiguous(&vector);
}

/* Integer weights have scales of their own, which take the factor. */
static bool fuse_into_scales(struct graph *graph, struct node *task, enum op op, struct view vector)
{
    struct view *scales = &task->inputs[OPERAND_SCALE], *bias = &task->inputs[OPERAND_BIAS];
    if (task->task.epilogue.residual || !can_fold(graph, scales) || !can_fold(graph, bias))
        return false;
    if (!view_is_constant(&vector))
        return op == OP_MULTIPLY && take_factor(task, vector);
    if (!all_finite(&vector, op == OP_DIVIDE) || !stays_in_range(graph, scales, op, vector))
        return false;

    int64_t columns = vector.shape.sizes[0];
    struct shape by_block = {2, {shape_elements(&scales->shape) / columns, columns}};
    *scales = graph_binary(graph, op, graph_reshape(graph, *scales, by_block), vector);
    if (bias->tensor)
        *bias = graph_binary(graph, op, *bias, vector);
    return true;
}

static bool fuse_scale(struct graph *graph, struct node *task, enum op op, struct view vector)
{
    struct view *w = &task->inputs[OPERAND_W], *bias = &task->inputs[OPERAND_BIAS];
    if (task->task.epilogue.residual || !can_fold(graph, w) || !can_fold(graph, bias) || !can_fold(graph, &vector) ||
        !all_finite(&vector, op == OP_DIVIDE))
        return false;
    if (is_widely_shared(w) || !stays_in_range(graph, w, op, vector) ||
        (bias->tensor && !stays_in_range(graph, bias, op, vector)) ||
        (!all_powers_of_two(&vector) && order_matters(task)))
        return false;

    if (bias->tensor)
        *bias = graph_binary(graph, op, *bias, vector);
    for (int axis = 1; axis < (task->task.kind == &dense_kind ? 2 : 4); axis++)
        vector = graph_unsqueeze(graph, vector, axis);
    *w = graph_binary(graph, op, *w, vector);
    return true;
}

static bool fuse_operand(struct graph *graph, struct node *task, enum op op, const struct view *operand)
{
    struct view vector;
    bool per_column = as_column_vector(operand, task_columns(&task->task), &vector);
    bool has_scales = task->inputs[OPERAND_SCALE].tensor;
    if (op == OP_MULTIPLY || op == OP_DIVIDE)
        return per_column && !task_packs(&task->task, OPERAND_BOX) && !task_absorbs(&task->task, OPERAND_SCALE) &&
               (has_scales ? fuse_into_scales : fuse_scale)(graph, task, op, vector);
    if (per_column && (view_is_constant(&vector) || view_is_contiguous(&vector)) && fuse_bias(graph, task, op, vector))
        return true;
    if (op != OP_ADD || task->task.epilogue.residual || !view_is_contiguous(operand))
        return false;
    task->inputs[OPERAND_RESIDUAL] = *operand;
    task->task.epilogue.residual = true;
    return true;
}

/* The task moves to the map's place in the order, by which time a residual is ready. */
void take_over(struct node *map, struct node *task)
{
    struct tensor *output = map->output;
    task->output->readers = 0;
    *map = *task;
    map->output = output;
}

void fuse_into_task(struct graph *graph, struct node *map)
{
    if (map->kind != NODE_MAP)
        return;
    struct node *task = open_task(&map->inputs[0]);
    if (task && map->map.activation.kind != ACTIVATION_NONE) {
        task->task.epilogue.activation = map->map.activation;
        take_over(map, task);
        return;
    }

    enum op op;
    bool plain = map_is_binary(map, &op) && op >= OP_ADD && op <= OP_DIVIDE;
    bool commutes = op == OP_ADD || op == OP_MULTIPLY;
    for (int side = 0; plain && side <= commutes; side++) {
        task = open_task(&map->inputs[side]);
        if (task && fuse_operand(graph, task, op, &map->inputs[1 - side])) {
            take_over(map, task);
            return;
        }
    }
}
