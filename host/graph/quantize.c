/* From floats to levels. */

#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"

#include <math.h>

/* Adding this to a float below 2^22, and taking it off again, rounds the float to a whole number. */
#define ROUNDER 0x1.8p23
/* How many moves of elements a quantize is taken back through. */
enum { MAX_MOVES = 4 };

struct level_range level_range_of(enum dtype dtype)
{
    if (dtype == DTYPE_U8)
        return (struct level_range){dtype, 0, UINT8_MAX};
    int high = dtype == DTYPE_I8 ? INT8_MAX : INT16_MAX;
    return (struct level_range){dtype, -high - 1, high};
}

/* `op` applies the factor: a division by the scale, or a multiplication by its inverse. */
static struct view round_to_levels(struct graph *graph, struct view x, enum op op, struct view factor, struct view zero,
                                   struct level_range range)
{
    const char *label = graph->label;
    graph->label = QUANTIZE_LABEL;
    struct view offset = graph_with(graph, OP_SUBTRACT, graph_cast(graph, zero, DTYPE_F32), ROUNDER);

    struct formula f = {0};
    int value = formula_input(&f, 0, DTYPE_F32);
    value = formula_binary(&f, op, value, formula_input(&f, 1, DTYPE_F32));
    value = formula_with(&f, OP_ADD, value, ROUNDER);
    value = formula_binary(&f, OP_ADD, value, formula_input(&f, 2, DTYPE_F32));
    value = formula_with(&f, OP_AT_MOST, formula_with(&f, OP_AT_LEAST, value, range.low), range.high);
    formula_cast(&f, value, range.dtype);
    struct view levels = graph_map(graph, &f, (struct view[]){x, factor, offset}, 3);
    graph->label = label;
    return levels;
}

static int nearest_level(const struct level_grid *grid, float value)
{
    return (int)fminf(fmaxf(rintf(value / grid->scale) + (float)grid->zero, (float)grid->low), (float)grid->high);
}

/* Rounding keeps order, so a clamp before it is the same as narrower bounds after it. */
static struct view absorb_clamp(struct view x, struct level_grid *grid)
{
    const struct node *map = x.tensor->producer;
    if (!map || map->kind != NODE_MAP)
        return x;
    float least, most;
    struct view unclamped;
    if (!activation_clamps(&map->map.activation, &least, &most) || !view_compose(&map->inputs[0], &x, &unclamped))
        return x;

    int low = nearest_level(grid, least);
    grid->high = nearest_level(grid, most);
    grid->low = MIN(low, grid->high);
    return unclamped;
}

/* How many of a node's first inputs it picks its results from, unchanged. 0 if it computes anything. */
static int moved_inputs(const struct node *node)
{
    switch (node->kind) {
    case NODE_CONCAT:
        return node->input_count;
    case NODE_MAP:
        return node->map.formula->count == 1;
    case NODE_GATHER:
        return node->input_count == 2 && node->gather.count >= node->gather.split.length;
    case NODE_POOL:
        return node->input_count == 1;
    default:
        return 0;
    }
}

static struct view quantize_on_grid(struct graph *, struct view, struct level_grid, enum dtype, int moves);

/* Quantizes before the move, which then moves bytes, and leaves each piece next to the layer that made it. */
static struct view move_levels(struct graph *graph, struct view x, struct level_grid grid, enum dtype dtype, int moves)
{
    struct node node = *x.tensor->producer;
    int count = moved_inputs(&node);
    node.inputs = arena_copy(graph->arena, node.inputs, (size_t)node.input_count * sizeof *node.inputs);
    for (int i = 0; i < count; i++) {
        node.inputs[i] = quantize_on_grid(graph, node.inputs[i], grid, dtype, moves + 1);
        if (node.kind != NODE_CONCAT)
            node.inputs[i] = graph_contiguous(graph, node.inputs[i]);
    }
    if (node.kind == NODE_MAP) {
        struct view moved = x;
        view_compose(&node.inputs[0], &x, &moved); /* of a contiguous view, it cannot fail */
        return moved;
    }

    const char *label = graph->label;
    graph->label = node.label;
    x.tensor = graph_add_node(graph, &node, dtype, &x.tensor->shape).tensor;
    graph->label = label;
    return x;
}

static struct view quantize_on_grid(struct graph *graph, struct view x, struct level_grid grid, enum dtype dtype,
                                    int moves)
{
    x = absorb_clamp(x, &grid);
    struct view zero = graph_scalar(graph, dtype, grid.zero);
    struct quantized wanted = {.scale = graph_scalar(graph, DTYPE_F32, grid.scale), zero, .dtype = DTYPE_F32}, given;
    struct level_range whole = level_range_of(dtype), range = {dtype, grid.low, grid.high};
    bool has_levels = graph_uniform_levels(graph, x, &given);
    if (has_levels && levels_agree(&given, &wanted) && grid.low == whole.low && grid.high == whole.high)
        return given.levels;

    const struct node *producer = x.tensor->producer;
    bool reads_most = 2 * shape_elements(&x.shape) > x.tensor->count;
    if (producer && moved_inputs(producer) && reads_most && moves < MAX_MOVES)
        return move_levels(graph, x, grid, dtype, moves);

    /* The last bit of a computed value is not the model's anyway, and dividing is slow on small cores. */
    bool multiplies = producer && isnormal(1 / grid.scale);
    struct view factor = multiplies ? graph_scalar(graph, DTYPE_F32, 1 / grid.scale) : wanted.scale;
    struct view levels = round_to_levels(graph, x, multiplies ? OP_MULTIPLY : OP_DIVIDE, factor, zero, range);
    if (levels.tensor->producer)
        levels.tensor->producer->map.grid = arena_copy(graph->arena, &grid, sizeof grid);
    return levels;
}

struct view graph_quantize(struct graph *graph, struct view x, struct view scale, struct view zero,
                           struct level_range range)
{
    x = graph_f32(graph, x);
    scale = graph_f32(graph, scale);
    enum dtype dtype = dtype_size(range.dtype) == 1 ? DTYPE_I8 : DTYPE_I16;
    int shift = dtype == range.dtype ? 0 : level_range_of(dtype).low;
    struct level_range shifted = {dtype, range.low + shift, range.high + shift};
    struct meaning meaning = meaning_of(&scale, &zero);

    struct view levels;
    if (meaning.scale > 0) {
        struct level_grid grid = {meaning.scale, meaning.zero_point + shift, shifted.low, .high = shifted.high};
        levels = quantize_on_grid(graph, x, grid, dtype, 0);
    } else {
        zero = graph_with(graph, OP_ADD, graph_cast(graph, zero, DTYPE_F32), shift);
        levels = round_to_levels(graph, x, OP_DIVIDE, scale, zero, shifted);
    }
    if (shift)
        levels = graph_expand(
            graph, (struct quantized){levels, .zero = graph_scalar(graph, dtype, shift), .dtype = range.dtype});
    levels.tensor->meaning = meaning;
    return levels;
}

int formula_nearest_level(struct formula *f, int x, enum dtype dtype)
{
    struct level_range range = level_range_of(dtype);
    int low = formula_constant(f, dtype, range.low), high = formula_constant(f, dtype, range.high);
    return formula_level(f, x, low, high);
}

struct view graph_quantize_coarsely(struct graph *graph, struct view x, struct view scale, struct view zero)
{
    struct level_range range = level_range_of(view_dtype(&zero));
    struct view inputs[COARSE_INPUTS] = {
        [COARSE_VALUES] = x,
        [COARSE_INVERSE_SCALES] = graph_binary(graph, OP_DIVIDE, graph_scalar(graph, DTYPE_F32, 1), scale),
        [COARSE_ZEROS] = graph_cast(graph, zero, DTYPE_F32),
    };
    struct formula f = {0};
    int value = formula_input(&f, COARSE_VALUES, DTYPE_F32);
    value = formula_binary(&f, OP_MULTIPLY, value, formula_input(&f, COARSE_INVERSE_SCALES, DTYPE_F32));
    value = formula_binary(&f, OP_ADD, value, formula_input(&f, COARSE_ZEROS, DTYPE_F32));
    formula_nearest_level(&f, value, range.dtype);

    const char *label = graph->label;
    graph->label = QUANTIZE_LABEL;
    struct view levels = graph_map(graph, &f, inputs, COARSE_INPUTS);
    graph->label = label;

    struct level_grid grid = {.low = range.low, .high = range.high, .is_coarse = true};
    bool is_known = view_is_constant(&inputs[COARSE_INVERSE_SCALES]) && view_is_constant(&inputs[COARSE_ZEROS]);
    if (levels.tensor->producer && is_known)
        levels.tensor->producer->map.grid = arena_copy(graph->arena, &grid, sizeof grid);
    return levels;
}

struct quantized graph_quantize_to_fit(struct graph *graph, struct view x, unsigned axes, bool symmetric)
{
    const char *label = graph->label;
    graph->label = QUANTIZE_LABEL;
    x = graph_f32(graph, x);
    struct view low = graph_with(graph, OP_MIN, graph_reduce(graph, REDUCE_MIN, x, axes), 0);
    struct view high = graph_with(graph, OP_MAX, graph_reduce(graph, REDUCE_MAX, x, axes), 0);
    struct view span = symmetric ? graph_binary(graph, OP_MAX, high, graph_unary(graph, OP_NEGATE, low))
                                 : graph_binary(graph, OP_SUBTRACT, high, low);
    struct view step = graph_with(graph, OP_DIVIDE, span, symmetric ? INT8_MAX : UINT8_MAX);

    struct level_range range = level_range_of(DTYPE_I8);
    struct quantized q = {.zero = graph_scalar(graph, DTYPE_I8, 0), .dtype = DTYPE_F32};
    q.scale = graph_select(graph, graph_with(graph, OP_EQUAL, step, 0), graph_scalar(graph, DTYPE_F32, 1), step);
    if (!symmetric)
        q.zero = round_to_levels(graph, graph_unary(graph, OP_NEGATE, low), OP_DIVIDE, q.scale,
                                 graph_scalar(graph, DTYPE_I8, INT8_MIN), range);
    q.levels = round_to_levels(graph, x, OP_DIVIDE, q.scale, q.zero, range);
    graph->label = label;
    return q;
}

struct quantized graph_quantize_rows_coarsely(struct graph *graph, struct view x, struct view factors)
{
    const double least_span = 1e-30; /* whose inverse is finite */
    const char *label = graph->label;
    graph->label = QUANTIZE_LABEL;
    struct view magnitudes = graph_unary(graph, OP_ABS, graph_binary(graph, OP_MULTIPLY, x, factors));
    struct view span = graph_reduce(graph, REDUCE_MAX, magnitudes, 1U << (x.shape.rank - 1));
    struct view step = graph_with(graph, OP_MULTIPLY, graph_with(graph, OP_MAX, span, least_span), 1.0 / INT8_MAX);
    struct view inverse = graph_binary(graph, OP_DIVIDE, graph_scalar(graph, DTYPE_F32, 1), step);

    /* Multiplying again costs less than storing the products. */
    struct formula f = {0};
    int value = formula_input(&f, 0, DTYPE_F32);
    value = formula_binary(&f, OP_MULTIPLY, value, formula_input(&f, 1, DTYPE_F32));
    value = formula_binary(&f, OP_MULTIPLY, value, formula_input(&f, 2, DTYPE_F32));
    formula_nearest_level(&f, value, DTYPE_I8);
    struct view levels = graph_map(graph, &f, (struct view[]){x, factors, inverse}, 3);
    graph->label = label;
    return (struct quantized){levels, step, graph_scalar(graph, DTYPE_I8, 0), .dtype = DTYPE_F32};
}
