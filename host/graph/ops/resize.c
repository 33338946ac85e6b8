/* A resize is a gather by tables of pixels and weights. The tables are made by graph operations, so they fold into
 * constants as far as they do not depend on sizes that vary. */

#include "host/graph/composite/composite.h"

#include <math.h>

enum { TENSORFLOW_CUBIC_STEPS = 1024 };

/* One axis. Its views are of the type in which other runtimes work out positions, and each step is rounded to that
 * type in their order, since which pixel is nearest can hang on the last bit. */
struct stretch {
    const struct resizing *how;
    int axis;
    const struct size *length, *size; /* before and after */
    struct view inputs, outputs;      /* the same as scalars */
    struct view scale, inverse;
};

static struct view less_one(struct graph *graph, struct view x)
{
    return graph_with(graph, OP_SUBTRACT, x, 1);
}

static struct view unscaled(struct graph *graph, const struct stretch *s, struct view x)
{
    if (s->how->as_tensorflow)
        return graph_binary(graph, OP_MULTIPLY, x, s->inverse);
    return graph_binary(graph, OP_DIVIDE, x, s->scale);
}

static struct view between_corners(struct graph *graph, const struct stretch *s, struct view output)
{
    struct view span = less_one(graph, s->inputs);
    struct view steps = graph_with(graph, OP_MAX, less_one(graph, s->outputs), 1);
    if (s->how->as_tensorflow)
        return graph_binary(graph, OP_MULTIPLY, output, graph_binary(graph, OP_DIVIDE, span, steps));
    return graph_binary(graph, OP_DIVIDE, graph_binary(graph, OP_MULTIPLY, output, span), steps);
}

/* Half of what the outputs leave uncovered, where their number was rounded down. */
static struct view margin_of(struct graph *graph, const struct stretch *s)
{
    struct view covered =
        graph_binary(graph, OP_DIVIDE, s->outputs, graph_binary(graph, OP_MULTIPLY, s->scale, s->inputs));
    struct view uncovered = graph_unary(graph, OP_NEGATE, less_one(graph, covered));
    return graph_binary(graph, OP_MULTIPLY, graph_with(graph, OP_MULTIPLY, s->inputs, 0.5), uncovered);
}

static struct view within_region(struct graph *graph, const struct stretch *s, struct view output)
{
    enum dtype dtype = view_dtype(&output);
    const struct view *region = s->how->regions[s->axis];
    struct view start = graph_cast(graph, region[0], dtype), end = graph_cast(graph, region[1], dtype);
    struct view last = less_one(graph, s->inputs), steps = less_one(graph, s->outputs);
    struct view is_lone = graph_with(graph, OP_EQUAL, steps, 0); /* and then lies in the middle */
    output = graph_select(graph, is_lone, graph_scalar(graph, dtype, 0.5), output);

    struct view covered = graph_binary(graph, OP_MULTIPLY, output, graph_binary(graph, OP_SUBTRACT, end, start));
    covered = graph_binary(graph, OP_MULTIPLY, covered, last);
    covered = graph_binary(graph, OP_DIVIDE, covered, graph_with(graph, OP_MAX, steps, 1));
    return graph_binary(graph, OP_ADD, graph_binary(graph, OP_MULTIPLY, start, last), covered);
}

static struct view source_positions(struct graph *graph, const struct stretch *s, struct view output)
{
    enum coordinates coordinates = s->how->coordinates;
    if (coordinates == ALIGN_CORNERS)
        return between_corners(graph, s, output);
    if (coordinates == WITHIN_REGION)
        return within_region(graph, s, output);
    if (coordinates == ASYMMETRIC)
        return unscaled(graph, s, output);

    struct view centre = unscaled(graph, s, graph_with(graph, OP_ADD, output, 0.5));
    if (coordinates == PIXEL_CENTRE) /* an axis that keeps its size is left alone */
        return graph_select(graph, graph_with(graph, OP_EQUAL, s->scale, 1), output, centre);
    if (coordinates == HALF_PIXEL_SYMMETRIC)
        centre = graph_binary(graph, OP_ADD, margin_of(graph, s), centre);

    struct view position = graph_with(graph, OP_SUBTRACT, centre, 0.5);
    if (coordinates != HALF_PIXEL_UNLESS_ONE || s->size->least > 1)
        return position;
    return graph_select(graph, graph_with(graph, OP_EQUAL, s->outputs, 1), output, position);
}

static struct view rounded_up(struct graph *graph, struct view x)
{
    return graph_unary(graph, OP_NEGATE, graph_unary(graph, OP_FLOOR, graph_unary(graph, OP_NEGATE, x)));
}

static struct view nearest(struct graph *graph, const struct stretch *s, struct view position)
{
    switch (s->how->rounding) {
    case ROUND_DOWN:
        return graph_unary(graph, OP_FLOOR, position);
    case ROUND_UP:
        return rounded_up(graph, position);
    case ROUND_HALF_UP:
        return graph_unary(graph, OP_FLOOR, graph_with(graph, OP_ADD, position, 0.5));
    case ROUND_HALF_DOWN:
        return rounded_up(graph, graph_with(graph, OP_SUBTRACT, position, 0.5));
    default:
        return graph_select(graph, graph_with(graph, OP_LESS, s->scale, 1), rounded_up(graph, position),
                            graph_unary(graph, OP_FLOOR, position));
    }
}

/* Whether constant picks stay within the axis at every length, as those of the nearest pixel by a whole factor do. */
static bool stays_within(struct graph *graph, const struct stretch *s, const struct view *picks)
{
    int64_t factor = s->size->most / s->length->most;
    if (!view_is_constant(picks) || picks->shape.rank > 1 || s->size != size_scale(graph->sizes, s->length, factor))
        return false;
    for (int64_t i = 0; i < picks->shape.sizes[0]; i++)
        if (view_element(picks, i).integer > i / factor)
            return false;
    return true;
}

/* As i32. */
static struct view clamped_pixels(struct graph *graph, const struct stretch *s, struct view pixels)
{
    pixels = graph_with(graph, OP_MIN, graph_with(graph, OP_MAX, pixels, 0), (double)s->length->most - 1);
    pixels = graph_cast(graph, pixels, DTYPE_I32);
    if (size_is_constant(s->length) || stays_within(graph, s, &pixels))
        return pixels;
    const struct size *last = size_offset(graph->sizes, s->length, -1);
    return graph_binary(graph, OP_MIN, pixels, graph_size_scalar(graph, last, DTYPE_I32));
}

struct view graph_cubic_weight(struct graph *graph, struct view distance, double coefficient)
{
    struct formula f = {0};
    int d = formula_input(&f, 0, view_dtype(&distance));
    int slope = formula_with(&f, OP_SUBTRACT, formula_with(&f, OP_MULTIPLY, d, coefficient + 2), coefficient + 3);
    int square = formula_binary(&f, OP_MULTIPLY, d, d);
    int near = formula_with(&f, OP_ADD, formula_binary(&f, OP_MULTIPLY, square, slope), 1);

    int beyond = formula_with(&f, OP_SUBTRACT, d, 2);
    int fall = formula_with(&f, OP_MULTIPLY, formula_with(&f, OP_SUBTRACT, d, 1), coefficient);
    int far = formula_binary(&f, OP_MULTIPLY, formula_binary(&f, OP_MULTIPLY, beyond, beyond), fall);
    formula_select(&f, formula_with(&f, OP_LESS_EQUAL, d, 1), near, far);
    return graph_map(graph, &f, &distance, 1);
}

/* How many pixels the filter reaches on either side, before it is widened. */
static int reach_of(const struct resizing *how)
{
    return how->mode == RESIZE_CUBIC ? 2 : 1;
}

static struct view filter_at(struct graph *graph, const struct resizing *how, struct view distance)
{
    if (how->mode == RESIZE_CUBIC)
        return graph_cubic_weight(graph, distance, how->cubic_coefficient);
    return graph_binary(graph, OP_SUBTRACT, graph_scalar(graph, DTYPE_F64, 1), distance);
}

/* Both views are [output][tap], or broadcast to that. */
static struct view weights_of(struct graph *graph, const struct resizing *how, struct view position, struct view pixels)
{
    if (how->as_tensorflow && how->mode == RESIZE_CUBIC) { /* which reads its weights from a table */
        struct view step =
            graph_unary(graph, OP_ROUND, graph_with(graph, OP_MULTIPLY, position, TENSORFLOW_CUBIC_STEPS));
        position = graph_with(graph, OP_DIVIDE, step, TENSORFLOW_CUBIC_STEPS);
    }
    return filter_at(graph, how, graph_unary(graph, OP_ABS, graph_binary(graph, OP_SUBTRACT, position, pixels)));
}

/* Shares the weight of the taps that are not inside among those that are. */
static struct view without_outside(struct graph *graph, struct view weights, struct view is_inside)
{
    weights = graph_select(graph, is_inside, weights, graph_scalar(graph, DTYPE_F64, 0));
    struct view total = graph_reduce(graph, REDUCE_SUM, weights, 1U << 1);
    return graph_select(graph, graph_with(graph, OP_EQUAL, total, 0), weights,
                        graph_binary(graph, OP_DIVIDE, weights, total));
}

struct tables {
    struct view picks, weights; /* [output][tap]; or [output] and absent, for the nearest pixel */
};

/* The least that the axis is ever scaled by. */
static double least_scale(const struct stretch *s)
{
    return view_is_constant(&s->scale) ? view_number(&s->scale, 0)
                                       : (double)MAX(s->size->least, 1) / (double)s->length->most;
}

/* The filter is stretched by as much as the axis shrinks, and its weights then add up to 1. */
static struct tables widened_tables(struct graph *graph, const struct stretch *s, struct view position)
{
    double reach = reach_of(s->how), count = ceil(2 * reach / least_scale(s));
    GRAPH_REQUIRE(graph, count > 0 && count < MAX_ELEMENTS, "its scale is %g", least_scale(s));
    struct view taps = graph_positions(graph, DTYPE_F64, &(struct shape){1, {(int64_t)count}}, 0);
    struct view scale = graph_with(graph, OP_MIN, graph_cast(graph, s->scale, DTYPE_F64), 1);
    struct view wide_reach = graph_binary(graph, OP_DIVIDE, graph_scalar(graph, DTYPE_F64, reach), scale);
    struct view before = graph_unary(graph, OP_FLOOR, graph_binary(graph, OP_SUBTRACT, position, wide_reach));
    struct view pixels = graph_binary(graph, OP_ADD, before, graph_with(graph, OP_ADD, taps, 1));

    struct view distance = graph_unary(graph, OP_ABS, graph_binary(graph, OP_SUBTRACT, position, pixels));
    distance = graph_with(graph, OP_MIN, graph_binary(graph, OP_MULTIPLY, distance, scale), reach);
    struct tables tables = {clamped_pixels(graph, s, pixels), filter_at(graph, s->how, distance)};
    struct view counts = s->how->exclude_outside
                             ? graph_binary(graph, OP_EQUAL, pixels, graph_cast(graph, tables.picks, DTYPE_F64))
                             : graph_scalar(graph, DTYPE_BOOL, true);
    tables.weights = without_outside(graph, tables.weights, counts);
    return tables;
}

static struct tables tables_of(struct graph *graph, const struct stretch *s, struct view output)
{
    struct view position = graph_cast(graph, source_positions(graph, s, output), DTYPE_F64);
    if (s->how->mode == RESIZE_NEAREST)
        return (struct tables){clamped_pixels(graph, s, nearest(graph, s, position))};

    position = graph_unsqueeze(graph, position, 1);
    if (s->how->antialias && least_scale(s) < 1)
        return widened_tables(graph, s, position);

    bool is_cubic = s->how->mode == RESIZE_CUBIC;
    struct view taps = graph_positions(graph, DTYPE_F64, &(struct shape){1, {is_cubic ? 4 : 2}}, 0);
    struct view pixels = graph_binary(graph, OP_ADD, graph_unary(graph, OP_FLOOR, position),
                                      graph_with(graph, OP_SUBTRACT, taps, is_cubic));

    struct tables tables = {clamped_pixels(graph, s, pixels), weights_of(graph, s->how, position, pixels)};
    if (s->how->exclude_outside) {
        struct view is_inside = graph_binary(graph, OP_EQUAL, pixels, graph_cast(graph, tables.picks, DTYPE_F64));
        tables.weights = without_outside(graph, tables.weights, is_inside);
    }
    return tables;
}

/* above / below, which is a constant if it is the same at every size. */
static struct view ratio_of(struct graph *graph, const struct size *above, const struct size *below, enum dtype dtype)
{
    struct sizes *sizes = graph->sizes;
    if (size_scale(sizes, above, below->most) == size_scale(sizes, below, above->most)) {
        above = size_constant(sizes, above->most);
        below = size_constant(sizes, below->most);
    }
    return graph_binary(graph, OP_DIVIDE, graph_size_scalar(graph, above, dtype),
                        graph_size_scalar(graph, below, dtype));
}

static void check_sizes(struct graph *graph, const struct stretch *s, int axis)
{
    struct sizes *sizes = graph->sizes;
    const char *reason = arena_printf(graph->arena, "axis %d cannot be resized from %s to %s", axis,
                                      size_text(graph->arena, s->length), size_text(graph->arena, s->size));
    GRAPH_REQUIRE(graph, s->length->most > 0 && s->size->most > 0 && s->size->most < MAX_ELEMENTS, "%s", reason);
    graph_require_at_most(graph, size_constant(sizes, 0), s->size, reason);
    graph_require_at_most(graph, size_clamp(sizes, s->size, 0, 1), s->length, reason);
}

static struct view fill_outside(struct graph *graph, const struct stretch *s, struct view y, int axis,
                                struct view output)
{
    struct view position = source_positions(graph, s, output);
    struct view nearest_inside =
        graph_binary(graph, OP_MIN, graph_with(graph, OP_MAX, position, 0), less_one(graph, s->inputs));
    struct view is_inside = graph_binary(graph, OP_EQUAL, position, nearest_inside);
    while (axis + is_inside.shape.rank < y.shape.rank)
        is_inside = graph_unsqueeze(graph, is_inside, 1);
    return graph_select(graph, is_inside, y, graph_scalar(graph, view_dtype(&y), s->how->outside));
}

static bool crops_axis(const struct resizing *how, int axis)
{
    const struct view *region = how->regions[axis];
    return how->coordinates == WITHIN_REGION && !(view_is_constant(&region[0]) && view_is_all(&region[0], 0) &&
                                                  view_is_constant(&region[1]) && view_is_all(&region[1], 1));
}

/* How many times the picks repeat each pixel, or 0 if that is not all that they do. */
static int64_t repeats_of(struct graph *graph, const struct stretch *s, const struct view *picks)
{
    int64_t count = picks->shape.sizes[0], factor = count / s->length->most;
    if (!view_is_constant(picks) || s->size != size_scale(graph->sizes, s->length, factor))
        return 0;
    for (int64_t i = 0; i < count; i++)
        if (view_element(picks, i).integer != i / factor)
            return 0;
    return factor;
}

/* A copy, which merges with those along the other axes, and with what follows. */
static struct view repeat_pixels(struct graph *graph, struct view x, int axis, int64_t factor)
{
    struct quantized q;
    if (graph_levels_across(graph, x, 1U << axis, &q))
        return graph_expand_like(graph, &q, repeat_pixels(graph, q.levels, axis, factor));

    int order[MAX_RANK], place = 0;
    view_memory_order(&x, order);
    while (order[place] != axis)
        place++;
    x = view_permute(x, order);
    struct shape shape = x.shape;
    graph_multiply_axis(graph, &shape, place, factor);
    graph_check_shape(graph, &shape);

    x = graph_unsqueeze(graph, x, place + 1);
    x.shape.sizes[place + 1] = factor;
    return view_unpermute(graph_reshape(graph, graph_copy(graph, x), shape), order);
}

static struct view resize_axis(struct graph *graph, struct view x, int axis, const struct size *size, struct view scale,
                               const struct resizing *how)
{
    struct stretch s = {.how = how, .axis = axis, .length = graph_extent(graph, &x.shape, axis), .size = size};
    bool crops = crops_axis(how, axis);
    if (!crops && size == s.length && (!scale.tensor || (view_is_constant(&scale) && view_is_all(&scale, 1))))
        return x;
    check_sizes(graph, &s, axis);

    enum dtype dtype = how->mode != RESIZE_NEAREST && view_dtype(&x) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    s.inputs = graph_size_scalar(graph, s.length, dtype);
    s.outputs = graph_size_scalar(graph, size, dtype);
    s.scale = scale.tensor ? graph_cast(graph, scale, dtype) : ratio_of(graph, size, s.length, dtype);
    s.inverse = ratio_of(graph, s.length, size, dtype);

    struct shape line = {.rank = 1};
    graph_set_extent(graph, &line, 0, size, MAX_ELEMENTS);
    struct view output = graph_positions(graph, dtype, &line, 0);
    int64_t budget = graph->constant_budget; /* the steps toward the tables would use it up on a long signal */
    struct tables tables = tables_of(graph, &s, output);
    graph->constant_budget = MAX(graph->constant_budget, budget - 2 * shape_elements(&tables.picks.shape));

    if (crops) {
        x = tables.weights.tensor ? graph_resample(graph, x, tables.picks, tables.weights, axis, false)
                                  : graph_gather(graph, x, tables.picks, axis);
        return fill_outside(graph, &s, x, axis, output);
    }
    if (tables.weights.tensor)
        return graph_resample(graph, x, tables.picks, tables.weights, axis, false);
    int64_t repeats = x.shape.rank < MAX_RANK ? repeats_of(graph, &s, &tables.picks) : 0;
    return repeats ? repeat_pixels(graph, x, axis, repeats) : graph_gather(graph, x, tables.picks, axis);
}

/* An axis costs more the further in it lies, so it is resized while the tensor is smallest. */
struct view graph_resize(struct graph *graph, struct view x, const struct size *const sizes[],
                         const struct view scales[], const struct resizing *how)
{
    int order[MAX_RANK], rank = x.shape.rank;
    bool shrinks[MAX_RANK] = {0};
    view_memory_order(&x, order);
    for (const int *axis = order; axis < order + rank; axis++) {
        shrinks[*axis] = sizes[*axis] && sizes[*axis]->most < x.shape.sizes[*axis];
        if (shrinks[*axis])
            x = resize_axis(graph, x, *axis, sizes[*axis], scales[*axis], how);
    }
    for (int place = rank - 1; place >= 0; place--)
        if (sizes[order[place]] && !shrinks[order[place]])
            x = resize_axis(graph, x, order[place], sizes[order[place]], scales[order[place]], how);
    return x;
}
