#include "host/graph/product.h"

#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_BLOCK = 8, UNSIGNED_NIBBLE_SHIFT = 120 };

/* A task node in the making. */
struct product {
    struct task task;
    struct view inputs[OPERAND_Y];
    const struct shape *shape;
};

static bool is_dense(const struct task *task)
{
    return task->kind == &dense_kind;
}

static struct view as_operand(struct graph *graph, struct view view)
{
    view = graph_settle(graph, view);
    return view_is_constant(&view) ? view : graph_contiguous(graph, view);
}

static struct node node_of(struct product *product)
{
    return (struct node){NODE_TASK, .inputs = product->inputs, .input_count = OPERAND_Y, .task = product->task};
}

/* Quantizers keep weights within 127, or within 64 if asked to reduce their range. */
static int largest_weight(const struct task *task, const struct view *w)
{
    enum { REDUCED_RANGE = 64 };
    bool has_byte_dots =
        task_types_of(task)->x == DTYPE_I8 && !task->w_zero && (is_dense(task) || !conv_is_depthwise(&task->conv));
    if (!has_byte_dots || !view_is_constant(w))
        return 0;
    const int8_t *levels = w->tensor->data;
    int largest = 0;
    for (int64_t i = 0; i < w->tensor->count; i++)
        largest = MAX(largest, abs(levels[i]));
    return largest <= REDUCED_RANGE ? REDUCED_RANGE : largest <= INT8_MAX ? INT8_MAX : 0;
}

static struct view add_node(struct graph *graph, struct product *product)
{
    for (enum operand operand = 0; operand < OPERAND_Y; operand++)
        if (product->inputs[operand].tensor)
            product->inputs[operand] = as_operand(graph, product->inputs[operand]);
    product->task.w_max = largest_weight(&product->task, &product->inputs[OPERAND_W]);
    struct node node = node_of(product);
    return graph_add_node(graph, &node, task_types_of(&product->task)->y, product->shape);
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
static bool take_weights(struct graph *graph, struct product *product, struct view w)
{
    struct quantized q;
    bool dense = is_dense(&product->task);
    if (!(dense ? graph_blocked_levels : graph_levels)(graph, w, &q) || view_dtype(&q.levels) != DTYPE_I8)
        return false;
    unsigned axes = dense ? 1U << 1 | 1U << 2 : 1U;
    if (!cut_to_axes(&q.scale, axes) || !cut_to_axes(&q.zero, axes))
        return false;
    if (dense && q.levels.shape.sizes[2] > 1)
        product->task.dense.block = q.levels.shape.sizes[3];

    static const int blocks_first[] = {0, 2, 1, 3};
    product->task.w_zero = !view_is_constant(&q.zero) || !view_is_all(&q.zero, 0);
    product->inputs[OPERAND_W] = graph_relabel(graph, q.levels, w.shape);
    if (q.scale.tensor)
        product->inputs[OPERAND_SCALE] = view_permute(q.scale, blocks_first);
    if (product->task.w_zero)
        product->inputs[OPERAND_W_ZERO] = view_permute(q.zero, blocks_first);
    return true;
}

/* Takes levels with one scale and zero point, or in a dense layer with one for each row. */
static bool take_inputs(struct graph *graph, struct product *product, struct view x)
{
    struct quantized q;
    if (!graph_levels(graph, x, &q))
        return false;
    bool by_row = !view_is_uniform(&q.scale) || !view_is_uniform(&q.zero);
    unsigned axes = by_row ? ~(1U << (x.shape.rank - 1)) : 0;
    if ((by_row && (!is_dense(&product->task) || !q.scale.tensor)) || !cut_to_axes(&q.scale, axes) ||
        !cut_to_axes(&q.zero, axes))
        return false;
    if (by_row)
        product->task.dense.row_scales = 1;
    product->inputs[OPERAND_X] = q.levels;
    product->inputs[OPERAND_X_SCALE] = q.scale;
    product->inputs[OPERAND_X_ZERO] = q.zero;
    return true;
}

/* The greatest sum of the magnitudes of one column's weights, less their zero point. */
static int64_t heaviest_column(const struct node *task)
{
    const struct view *w = &task->inputs[OPERAND_W], *zeros = &task->inputs[OPERAND_W_ZERO];
    int64_t count = shape_elements(&w->shape), depth = task_depth(&task->task), heaviest = 0;
    struct arena scratch = {0};
    int8_t *levels = ARENA_ARRAY(&scratch, int8_t, count);
    view_read(w, levels);
    for (int64_t row = 0; row < count / depth; row++) {
        int64_t zero = zeros->tensor ? view_element(zeros, row % task_columns(&task->task)).integer : 0, sum = 0;
        for (int64_t i = 0; i < depth; i++)
            sum += llabs(levels[row * depth + i] - zero);
        heaviest = MAX(heaviest, sum);
    }
    arena_free(&scratch);
    return heaviest;
}

bool sums_fit(const struct node *task, double bias)
{
    const struct view *w = &task->inputs[OPERAND_W], *zeros = &task->inputs[OPERAND_W_ZERO];
    double largest_x = task_types_of(&task->task)->x == DTYPE_I8 ? UINT8_MAX : -INT16_MIN;
    double room = (INT32_MAX - bias) / largest_x;
    if ((double)task_depth(&task->task) * (zeros->tensor ? UINT8_MAX : -INT8_MIN) <= room)
        return true;
    return view_is_constant(w) && (!zeros->tensor || view_is_constant(zeros)) && (double)heaviest_column(task) <= room;
}

static bool fits_as(struct product *product, enum task_type type)
{
    product->task.type = type;
    struct node node = node_of(product);
    return sums_fit(&node, 0);
}

/* Of 16-bit levels, as i8. The low byte is less 128, which cancels between a level and its zero point. */
static struct view byte_of(struct graph *graph, struct view x, bool high)
{
    struct formula f = {0};
    int level = formula_input(&f, 0, DTYPE_I16);
    level = high ? formula_with(&f, OP_SHIFT_RIGHT, level, 8) : formula_with(&f, OP_XOR, level, -INT8_MIN);
    formula_cast(&f, level, DTYPE_I8);
    return graph_map(graph, &f, &x, 1);
}

/* 16-bit levels that have a zero point, or whose sums may overflow, are multiplied a byte at a time. */
static struct view add_by_bytes(struct graph *graph, const struct product *product)
{
    struct view sums[2];
    for (int high = 0; high < 2; high++) {
        struct product part = *product;
        struct view *inputs = part.inputs;
        inputs[OPERAND_X] = byte_of(graph, inputs[OPERAND_X], high);
        inputs[OPERAND_X_ZERO] = byte_of(graph, inputs[OPERAND_X_ZERO], high);
        inputs[OPERAND_X_SCALE] = graph_with(graph, OP_MULTIPLY, inputs[OPERAND_X_SCALE], high ? 1 << 8 : 1);
        sums[high] = add_node(graph, &part);
    }
    return graph_binary(graph, OP_ADD, sums[1], sums[0]);
}

/* The result has no tensor unless both operands have levels that a task can take. */
static struct view add_integer_product(struct graph *graph, struct product product, struct view x)
{
    if ((is_dense(&product.task) && product.task.dense.block) || !take_inputs(graph, &product, x))
        return (struct view){0};
    const struct view *zero = &product.inputs[OPERAND_X_ZERO];
    bool is_wide = view_dtype(zero) == DTYPE_I16;
    if (view_dtype(&x) == DTYPE_I32) {
        product.task.type = TYPE_I8_I32;
        return is_wide ? (struct view){0} : add_node(graph, &product);
    }
    if (is_wide && view_is_constant(zero) && view_is_all(zero, 0) && fits_as(&product, TYPE_I16_F32))
        return add_node(graph, &product);
    if (!fits_as(&product, TYPE_I8_F32))
        return (struct view){0};
    return is_wide ? add_by_bytes(graph, &product) : add_node(graph, &product);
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
static bool narrow_to_nibbles(struct graph *graph, struct product *product)
{
    struct view *w = &product->inputs[OPERAND_W], *zeros = &product->inputs[OPERAND_W_ZERO];
    if (!zeros->tensor || !view_is_constant(zeros))
        return !zeros->tensor && fits_nibbles(w, 0);
    if (!fits_nibbles(w, UNSIGNED_NIBBLE_SHIFT) || !fits_nibbles(zeros, UNSIGNED_NIBBLE_SHIFT))
        return fits_nibbles(w, 0) && fits_nibbles(zeros, 0);

    *w = graph_with(graph, OP_ADD, *w, UNSIGNED_NIBBLE_SHIFT);
    *zeros = graph_with(graph, OP_ADD, *zeros, UNSIGNED_NIBBLE_SHIFT);
    product->task.w_zero = !view_is_constant(zeros) || !view_is_all(zeros, 0);
    *zeros = product->task.w_zero ? *zeros : (struct view){0};
    return true;
}

/* A wider window uses each weight so often that floats, and Winograd's method on them, are much faster. */
static bool keeps_weights_small(const struct product *product)
{
    const struct task *task = &product->task;
    if (!view_is_constant(&product->inputs[OPERAND_W]) || !product->inputs[OPERAND_SCALE].tensor)
        return false;
    if (is_dense(task))
        return !task->dense.block || task->dense.block >= LEAST_BLOCK;
    return task->conv.vertical.size == 1 && task->conv.horizontal.size == 1 && !conv_is_depthwise(&task->conv);
}

struct view graph_factor(struct graph *graph, struct view x)
{
    return view_dtype(&x) == DTYPE_I32 && x.tensor->origin ? x : graph_float(graph, x);
}

struct view graph_add_product(struct graph *graph, const struct task *task, struct view x, struct view w,
                              const struct shape *shape)
{
    struct product product = {*task, .shape = shape};
    bool has_levels = view_dtype(&x) == view_dtype(&w) && take_weights(graph, &product, w);
    struct view y = has_levels ? add_integer_product(graph, product, x) : (struct view){0};
    if (y.tensor)
        return y;

    GRAPH_REQUIRE(graph, view_dtype(&x) == DTYPE_F32 && view_dtype(&w) == DTYPE_F32,
                  "it needs 8-bit integers, with one zero point for its input and at most one for each column");
    if (has_levels && keeps_weights_small(&product))
        product.task.type = narrow_to_nibbles(graph, &product) ? TYPE_W4 : TYPE_W8;
    else
        product = (struct product){*task, .inputs[OPERAND_W] = w, .shape = shape};
    product.inputs[OPERAND_X] = graph_contiguous(graph, x);
    return add_node(graph, &product);
}
