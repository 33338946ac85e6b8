#include "host/graph/levels.h"

#include "host/graph/ops/ops.h"

#include <math.h>

/* Constants up to this size are dequantized at once, so that importers can read them. */
enum { SMALL_CONSTANT = 4096 };

static bool is_constant_zero(const struct view *integers)
{
    return view_is_constant(integers) && view_is_all(integers, 0);
}

/* Between u8 and i8, this moves each value by 128. */
static struct view flip_top_bit(struct graph *graph, struct view x, enum dtype to)
{
    struct formula f = {0};
    int byte = formula_input(&f, 0, view_dtype(&x));
    formula_cast(&f, formula_with(&f, OP_XOR, byte, to == DTYPE_I8 ? -INT8_MIN : INT8_MIN), to);
    return graph_map(graph, &f, &x, 1);
}

static struct view compute_values(struct graph *graph, const struct quantized *q)
{
    if (q->dtype == DTYPE_U8)
        return flip_top_bit(graph, q->levels, DTYPE_U8);

    struct formula f = {0};
    struct view inputs[3] = {q->levels};
    int count = 1, x = formula_cast(&f, formula_input(&f, 0, view_dtype(&q->levels)), q->dtype);
    if (!is_constant_zero(&q->zero)) {
        inputs[count] = graph_cast(graph, q->zero, q->dtype);
        x = formula_binary(&f, OP_SUBTRACT, x, formula_input(&f, count++, q->dtype));
    }
    if (q->scale.tensor) {
        inputs[count] = q->scale;
        formula_binary(&f, OP_MULTIPLY, x, formula_input(&f, count++, q->dtype));
    }

    int64_t budget = graph->constant_budget;
    bool waits = view_is_constant(&q->levels) && dtype_size(view_dtype(&q->levels)) <= 2 &&
                 shape_elements(&q->levels.shape) > SMALL_CONSTANT;
    graph->constant_budget = waits ? -1 : budget;
    struct view values = graph_map(graph, &f, inputs, count);
    graph->constant_budget = waits ? budget : graph->constant_budget;
    return values;
}

/* A part's view in the shape in which `values` is contiguous. */
static struct view as_stored(struct graph *graph, struct view part, const struct view *values)
{
    int order[MAX_RANK];
    view_memory_order(values, order);
    part = graph_broadcast(graph, part, &values->shape);
    part.shape = view_without_repeats(*values).shape;
    return view_permute(part, order);
}

struct view graph_expand(struct graph *graph, struct quantized q)
{
    const char *label = graph->label;
    graph->label = DEQUANTIZE_LABEL;
    struct view values = compute_values(graph, &q);
    graph->label = label;
    if (!values.tensor->count || dtype_size(view_dtype(&q.levels)) > 2)
        return values;

    q.levels = as_stored(graph, q.levels, &values);
    q.zero = as_stored(graph, q.zero, &values);
    if (q.scale.tensor)
        q.scale = as_stored(graph, q.scale, &values);
    values.tensor->origin = arena_copy(graph->arena, &(struct origin){.parts = q}, sizeof(struct origin));
    return values;
}

struct view graph_expand_like(struct graph *graph, const struct quantized *like, struct view levels)
{
    struct view values = graph_expand(graph, (struct quantized){levels, like->scale, like->zero, .dtype = like->dtype});
    values.tensor->meaning = like->meaning;
    return values;
}

/* Converters often spell out one value for each channel. */
static struct view as_one_if_equal(struct view values)
{
    bool equal =
        view_is_constant(&values) && shape_elements(&values.shape) && view_is_all(&values, view_number(&values, 0));
    values.shape.rank = equal ? 0 : values.shape.rank;
    return values;
}

static struct quantized with_signed_levels(struct graph *graph, struct view levels, struct view zero)
{
    zero = as_one_if_equal(zero);
    struct quantized q, own;
    if (graph_uniform_levels(graph, levels, &q) && !q.scale.tensor) {
        if (graph_uniform_levels(graph, zero, &own) && levels_agree(&q, &own))
            return (struct quantized){q.levels, .zero = own.levels};
        zero = graph_binary(graph, OP_ADD, graph_cast(graph, zero, DTYPE_I32), graph_cast(graph, q.zero, DTYPE_I32));
        return (struct quantized){q.levels, .zero = graph_cast(graph, zero, view_dtype(&q.levels))};
    }
    zero = graph_cast(graph, zero, view_dtype(&levels));
    if (view_dtype(&levels) != DTYPE_U8)
        return (struct quantized){levels, .zero = zero};

    const char *label = graph->label;
    graph->label = DEQUANTIZE_LABEL;
    q = (struct quantized){flip_top_bit(graph, levels, DTYPE_I8), .zero = flip_top_bit(graph, zero, DTYPE_I8)};
    graph->label = label;
    return q;
}

struct view graph_dequantize(struct graph *graph, struct view levels, struct view scale, struct view zero)
{
    if (levels.tensor->meaning.scale == 0)
        levels.tensor->meaning = meaning_of(&scale, &zero);
    struct quantized q = with_signed_levels(graph, levels, zero);
    return graph_expand(graph, (struct quantized){q.levels, graph_f32(graph, scale), q.zero, .dtype = DTYPE_F32});
}

struct view graph_centre(struct graph *graph, struct view levels, struct view zero)
{
    struct quantized q = with_signed_levels(graph, levels, zero);
    q.dtype = DTYPE_I32;
    return graph_expand(graph, q);
}

struct meaning meaning_of(const struct view *scale, const struct view *zero)
{
    if (!view_is_constant(scale) || !view_is_constant(zero) || !view_is_uniform(scale) || !view_is_uniform(zero))
        return (struct meaning){0};
    float step = (float)view_element(scale, 0).real;
    return step > 0 ? (struct meaning){step, (int)view_element(zero, 0).integer} : (struct meaning){0};
}

bool view_is_known(const struct view *view)
{
    const struct node *producer = view->tensor->producer;
    bool waits = view->tensor->origin && producer;
    for (int i = 0; waits && i < producer->input_count; i++)
        waits = view_is_constant(&producer->inputs[i]);
    return waits || view_is_constant(view);
}

struct view graph_settle(struct graph *graph, struct view view)
{
    if (!view.tensor || view_is_constant(&view) || !view_is_known(&view))
        return view;
    struct origin *origin = view.tensor->origin;
    if (!origin->settled && view.tensor->count <= graph->constant_budget) {
        struct shape flat = {1, {view.tensor->count}};
        origin->settled = graph_add_node(graph, view.tensor->producer, view_dtype(&view), &flat).tensor;
    }
    view.tensor = origin->settled ? origin->settled : view.tensor;
    return view;
}

bool graph_levels(struct graph *graph, struct view x, struct quantized *out)
{
    if (!x.tensor->origin || !shape_elements(&x.shape))
        return false;
    const struct quantized *parts = &x.tensor->origin->parts;
    *out = (struct quantized){.dtype = parts->dtype, .meaning = x.tensor->meaning};
    if (!view_compose(&parts->zero, &x, &out->zero) ||
        (parts->scale.tensor && !view_compose(&parts->scale, &x, &out->scale)))
        return false;
    if (view_compose(&parts->levels, &x, &out->levels))
        return true;
    struct view copy = graph_contiguous(graph, parts->levels);
    return view_compose(&copy, &x, &out->levels);
}

bool graph_uniform_levels(struct graph *graph, struct view x, struct quantized *out)
{
    if (!graph_levels(graph, x, out) || !view_is_uniform(&out->zero) || !view_is_uniform(&out->scale))
        return false;
    out->scale.shape.rank = out->zero.shape.rank = 0;
    return true;
}

bool graph_levels_across(struct graph *graph, struct view x, unsigned axes, struct quantized *out)
{
    if (graph_uniform_levels(graph, x, out))
        return true;
    if (!graph_levels(graph, x, out) || view_is_constant(&out->levels) || !out->scale.tensor)
        return false;

    struct view *parts[] = {&out->scale, &out->zero};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (!view_is_constant(parts[i]))
            return false;
        for (int axis = 0; axis < x.shape.rank; axis++)
            if (view_varies_along(parts[i], axis) && (axes >> axis & 1 || x.shape.varying[axis]))
                return false;
        *parts[i] = graph_contiguous(graph, view_without_repeats(*parts[i]));
    }
    return true;
}

static bool levels_in_blocks_of(struct graph *graph, struct view x, int64_t block, struct quantized *out)
{
    int last = x.shape.rank - 1;
    struct shape shape = x.shape;
    shape.sizes[last] /= block;
    shape.sizes[shape.rank++] = block;
    return x.shape.sizes[last] % block == 0 && view_reshape(&x, &shape, &x) && graph_levels(graph, x, out) &&
           !view_varies_along(&out->scale, last + 1) && !view_varies_along(&out->zero, last + 1);
}

bool graph_blocked_levels(struct graph *graph, struct view x, struct quantized *out)
{
    if (!x.tensor->origin || !x.shape.rank || x.shape.rank == MAX_RANK || !shape_elements(&x.shape))
        return false;
    if (levels_in_blocks_of(graph, x, x.shape.sizes[x.shape.rank - 1], out))
        return true;
    const struct shape *stored = &x.tensor->origin->parts.levels.shape;
    for (int axis = 0; axis < stored->rank; axis++)
        if (stored->sizes[axis] > 1 && levels_in_blocks_of(graph, x, stored->sizes[axis], out))
            return true;
    return false;
}

static bool same_scalar(const struct view *a, const struct view *b)
{
    if (!a->tensor || !b->tensor)
        return a->tensor == b->tensor;
    if (!view_is_constant(a) || !view_is_constant(b))
        return view_equal(a, b);
    return view_dtype(a) == view_dtype(b) && view_number(a, 0) == view_number(b, 0);
}

bool levels_agree(const struct quantized *a, const struct quantized *b)
{
    return a->dtype == b->dtype && same_scalar(&a->scale, &b->scale) && same_scalar(&a->zero, &b->zero);
}

bool levels_ascend(const struct quantized *q)
{
    if (!q->scale.tensor)
        return true;
    bool ascend = view_is_constant(&q->scale);
    for (int64_t i = 0; ascend && i < shape_elements(&q->scale.shape); i++)
        ascend = view_number(&q->scale, i) > 0;
    return ascend;
}

bool graph_level_of(struct graph *graph, const struct quantized *q, struct view value, struct view *out)
{
    if (view_is_constant(&value) && view_is_all(&value, 0) && !view_is_constant(&q->zero)) {
        *out = q->zero;
        return true;
    }
    if (!view_is_constant(&value) || !view_is_constant(&q->zero) || !levels_ascend(q))
        return false;
    float scale = q->scale.tensor ? (float)view_number(&q->scale, 0) : 1, wanted = (float)view_number(&value, 0);
    float steps = rintf(wanted / scale);
    double level = steps + view_number(&q->zero, 0);
    struct level_range range = level_range_of(view_dtype(&q->levels));
    if (steps * scale != wanted || level < range.low || level > range.high)
        return false;
    *out = graph_scalar(graph, range.dtype, level);
    return true;
}
