#include "host/import/operators/shaping.h"
#include "host/graph/composite/composite.h"

#include <math.h>
#include <stdlib.h>

struct view integer_vector(struct graph *graph, const int64_t values[], int64_t count)
{
    return graph_constant(graph, DTYPE_I64, &(struct shape){1, {count}},
                          arena_copy(graph->arena, values, (size_t)count * sizeof *values));
}

struct view integer_scalar(struct graph *graph, int64_t value)
{
    return graph_reshape(graph, integer_vector(graph, &value, 1), (struct shape){0});
}

struct view shape_vector(struct graph *graph, const struct shape *shape, int begin, int end)
{
    const struct size *sizes[MAX_RANK];
    for (int axis = begin; axis < end; axis++)
        sizes[axis - begin] = graph_extent(graph, shape, axis);
    return graph_size_vector(graph, sizes, MAX(end - begin, 0));
}

/* A scalar as a size, if it is known to be one. Exporters often cast a size to a float first. */
static const struct size *whole_number(struct graph *graph, struct view x)
{
    const struct node *map = x.tensor->producer;
    if (shape_elements(&x.shape) != 1)
        return NULL;
    if (!dtype_is_float(view_dtype(&x)))
        return graph_known_size(graph, &x, 0);
    if (view_is_constant(&x)) {
        double value = view_number(&x, 0);
        return value == floor(value) && fabs(value) < MAX_ELEMENTS ? size_constant(graph->sizes, (int64_t)value) : NULL;
    }
    bool is_cast =
        map && map->kind == NODE_MAP && map->map.formula->count == 2 && map->map.formula->terms[1].op == OP_CAST;
    return is_cast ? graph_known_size(graph, &map->inputs[0], x.offset) : NULL;
}

/* No tensor unless its ends follow from sizes that vary. */
static struct view range_of_sizes(struct operation *op)
{
    struct graph *graph = op->graph;
    const struct size *start = whole_number(graph, input_of(op, 0)), *limit = whole_number(graph, input_of(op, 1));
    const struct size *step = whole_number(graph, input_of(op, 2));
    if (!start || !limit || !step || !size_is_constant(step) || !step->constant ||
        (size_is_constant(start) && size_is_constant(limit)))
        return (struct view){0};
    GRAPH_REQUIRE_SUPPORTED(
        graph, MIN(start->least, limit->least) > -SIZE_LIMIT && MAX(start->least, limit->least) < SIZE_LIMIT,
        "where one of its ends varies, the other must be within 2^40");

    int64_t stride = llabs(step->constant);
    const struct size *span =
        size_scale(graph->sizes, size_step(graph->sizes, limit, start, -1), step->constant / stride);
    const struct size *count = size_divide(graph->sizes, size_offset(graph->sizes, span, stride - 1), stride);
    struct shape line = {.rank = 1};
    graph_set_extent(graph, &line, 0, size_greater(graph->sizes, count, size_constant(graph->sizes, 0)), MAX_ELEMENTS);

    enum dtype dtype = view_dtype(&op->inputs[0]);
    struct view steps = graph_with(graph, OP_MULTIPLY, graph_positions(graph, dtype, &line, 0), (double)step->constant);
    return graph_binary(graph, OP_ADD, steps, graph_size_scalar(graph, start, dtype));
}

/* No tensor unless its count follows from the data, or from sizes in some other way, as with a step of 1 / n. */
static struct view range_by_formula(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view terms[3];
    bool is_constant = true;
    for (int i = 0; i < COUNT_OF(terms); i++) {
        struct view given = input_of(op, i);
        if (shape_elements(&given.shape) != 1)
            return (struct view){0};
        terms[i] = graph_cast(graph, graph_element(graph, &given, 0), DTYPE_F64);
        is_constant &= view_is_constant(&terms[i]);
    }
    if (is_constant)
        return (struct view){0};

    struct view start = terms[0], limit = terms[1], step = terms[2];
    struct view back = graph_binary(graph, OP_DIVIDE, graph_binary(graph, OP_SUBTRACT, start, limit), step);
    struct view steps = graph_cast(graph, graph_unary(graph, OP_NEGATE, graph_unary(graph, OP_FLOOR, back)), DTYPE_I64);
    const struct size *count = graph_derived_size(graph, &steps, 0);
    if (!count) {
        steps = graph_with(graph, OP_MAX, steps, 0);
        count = size_from_data(op, &steps, 0);
    }

    struct shape line = {.rank = 1};
    graph_set_extent(graph, &line, 0, size_greater(graph->sizes, count, size_constant(graph->sizes, 0)), MAX_ELEMENTS);
    struct view offsets = graph_binary(graph, OP_MULTIPLY, graph_positions(graph, DTYPE_F64, &line, 0), step);
    return graph_cast(graph, graph_binary(graph, OP_ADD, offsets, start), view_dtype(&op->inputs[0]));
}

/* In its operands' own type, since doubles cannot tell large integers apart. */
struct view import_range(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view first = input_of(op, 0), varying = range_of_sizes(op);
    varying = varying.tensor ? varying : range_by_formula(op);
    if (varying.tensor)
        return varying;
    enum dtype dtype = view_dtype(&first), wide = dtype_is_float(dtype) ? DTYPE_F64 : DTYPE_I64;
    union scalar start = input_scalar(op, 0, wide), limit = input_scalar(op, 1, wide), step = input_scalar(op, 2, wide);
    long double steps = wide == DTYPE_F64 ? (limit.real - start.real) / step.real
                                          : ((long double)limit.integer - start.integer) / step.integer;
    REQUIRE_SUPPORTED(op, steps < MAX_ELEMENTS, "the range is endless or too long");
    int64_t count = (int64_t)fmaxl(ceill(steps), 0);
    void *data = graph_allocate(graph, dtype, count);
    for (int64_t i = 0; i < count; i++) {
        union scalar operands[] = {scalar_of(wide, (double)i), step, start};
        dtype_store(dtype, data, i, op_evaluate(OP_MULTIPLY_ADD, wide, dtype, operands));
    }
    return graph_constant(graph, dtype, &(struct shape){1, {count}}, data);
}

struct view import_identity(struct operation *op)
{
    return input_of(op, 0);
}

struct view import_tile(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct shape repeats = shape_of_sizes(op, input_sizes(op, 1));
    REQUIRE(op, repeats.rank == x.shape.rank, "it needs one count for each axis");
    for (int axis = 0; axis < repeats.rank; axis++) {
        if (repeats.sizes[axis] == 1 && !repeats.varying[axis])
            continue;
        struct shape joined = x.shape;
        struct view apart = graph_unsqueeze(op->graph, x, axis);
        struct shape repeated = apart.shape;
        shape_copy_axis(&repeated, axis, &repeats, axis);
        apart = graph_broadcast(op->graph, apart, &repeated);
        graph_merge_extents(op->graph, &joined, axis, &repeated, axis, axis + 2);
        x = graph_reshape(op->graph, apart, joined);
    }
    return x;
}

struct view reshape_to(struct operation *op, struct view x, struct shape wanted)
{
    struct graph *graph = op->graph;
    int open_axis = -1;
    for (int axis = 0; axis < wanted.rank && open_axis < 0; axis++)
        if (wanted.sizes[axis] == -1)
            wanted.sizes[open_axis = axis] = 1;
    graph_check_interim_shape(graph, &wanted);
    if (open_axis >= 0) {
        const struct size *all = graph_extents(graph, &x.shape, 0, x.shape.rank);
        const struct size *left = size_quotient(graph->sizes, all, graph_extents(graph, &wanted, 0, wanted.rank));
        graph_set_extent(graph, &wanted, open_axis, left, shape_elements(&x.shape));
        graph_check_interim_shape(graph, &wanted);
    }
    return (shape_varies(&x.shape) ? reshape_varying : graph_reshape)(graph, x, wanted);
}

struct view without_axes(struct graph *graph, struct view x, unsigned axes)
{
    struct view kept = {x.tensor, .offset = x.offset};
    for (int axis = 0; axis < x.shape.rank; axis++) {
        if (!(axes >> axis & 1)) {
            kept.strides[kept.shape.rank] = x.strides[axis];
            shape_copy_axis(&kept.shape, kept.shape.rank++, &x.shape, axis);
        } else if (x.shape.varying[axis]) {
            graph_require_equal(graph, x.shape.varying[axis], size_constant(graph->sizes, 1));
        } else {
            GRAPH_REQUIRE(graph, x.shape.sizes[axis] == 1, "axis %d of %s cannot be squeezed", axis,
                          shape_label(&x.shape).text);
        }
    }
    return kept;
}

struct view squeeze_axes(struct operation *op, struct view x, struct integers given)
{
    struct graph *graph = op->graph;
    unsigned axes = axes_of(op, given, x.shape.rank);
    for (int axis = 0; axis < x.shape.rank && !given.count; axis++) {
        axes |= (unsigned)(x.shape.sizes[axis] == 1) << axis;
        if (x.shape.varying[axis] && x.shape.sizes[axis] > 1)
            graph_require_at_most(graph, size_constant(graph->sizes, 2), x.shape.varying[axis],
                                  "it names no axes to squeeze, so a size of 1 would change the number of dimensions");
    }
    return without_axes(graph, x, axes);
}

struct view permute_axes(struct operation *op, struct view x, struct integers given)
{
    int rank = x.shape.rank, order[MAX_RANK];
    REQUIRE(op, !given.count || (given.count == rank && axes_of(op, given, rank) == (1U << rank) - 1),
            "perm does not name each of the %d axes once", rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given.count ? axis_of(op, given.items[axis], rank) : rank - 1 - axis;
    return view_permute(x, order);
}

struct view transpose_matrices(struct view x)
{
    int order[MAX_RANK], rank = x.shape.rank;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = rank > 1 && axis >= rank - 2 ? 2 * rank - 3 - axis : axis;
    return rank ? view_permute(x, order) : x;
}

struct view move_blocks(struct operation *op, struct view x, int64_t block, bool to_space, bool channels_first)
{
    static const int orders[][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    struct graph *graph = op->graph;
    REQUIRE(op, x.shape.rank == 4 && block > 0 && block < 1 << 14, "it needs an image and a positive blocksize");

    struct shape coarse = x.shape, fine = x.shape;
    if (to_space)
        graph_divide_axis(graph, &fine, 1, block * block);
    else
        graph_multiply_axis(graph, &coarse, 1, block * block);
    for (int axis = 2; axis < 4; axis++) {
        if (to_space)
            graph_multiply_axis(graph, &fine, axis, block);
        else
            graph_divide_axis(graph, &coarse, axis, block);
    }

    /* [batch][channel][row][within it][column][within it] */
    struct shape blocks = {6, {[3] = block, [5] = block}};
    shape_copy_axis(&blocks, 0, &fine, 0);
    shape_copy_axis(&blocks, 1, &fine, 1);
    shape_copy_axis(&blocks, 2, &coarse, 2);
    shape_copy_axis(&blocks, 4, &coarse, 3);
    const int *order = orders[channels_first];
    if (!to_space)
        return graph_reshape(graph, view_permute(graph_reshape(graph, x, blocks), order), coarse);
    x = graph_reshape(graph, x, view_permute((struct view){.shape = blocks}, order).shape);
    return graph_reshape(graph, view_unpermute(x, order), fine);
}

struct view join_inputs(struct operation *op, int first, int count, int64_t axis)
{
    REQUIRE(op, count > 0, "it has nothing to join");
    for (int i = 0; i < count; i++)
        input_of(op, first + i);
    return graph_concat(op->graph, op->inputs + first, count, axis_of(op, axis, op->inputs[first].shape.rank));
}

void check_output_count(struct operation *op, const char *attribute)
{
    int count = op->node->outputs.count;
    int64_t stated = attribute_integer(op, attribute, count);
    REQUIRE(op, stated == count, "it has %d outputs, but its attribute %s is %lld", count, attribute,
            (long long)stated);
}

void split_into(struct operation *op, struct view x, int axis, struct size_list given, struct view parts[])
{
    struct graph *graph = op->graph;
    struct sizes *sizes = graph->sizes;
    const struct size *length = graph_extent(graph, &x.shape, axis), *zero = size_constant(sizes, 0), *start = zero;
    const char *whole = size_text(graph->arena, length);
    const char *too_many = arena_printf(graph->arena, "its sizes add up to more than %s", whole);
    for (int i = 0; i < given.count; i++) {
        graph_require_at_most(graph, zero, given.items[i], "one of its sizes is negative");
        graph_require_at_most(graph, given.items[i], size_step(sizes, length, start, -1), too_many);
        parts[i] = graph_slice(graph, x, axis, start, given.items[i], 1);
        start = size_step(sizes, start, given.items[i], 1);
    }
    graph_require_at_most(graph, length, start, arena_printf(graph->arena, "its sizes add up to less than %s", whole));
}

struct view split_among_outputs(struct operation *op, struct view x, int axis, struct size_list given)
{
    struct sizes *sizes = op->graph->sizes;
    int count = op->node->outputs.count;
    REQUIRE(op, count && (!given.count || given.count == count), "it has %d outputs, but %d sizes", count, given.count);
    if (!given.count) {
        const struct size *left = graph_extent(op->graph, &x.shape, axis);
        const struct size *share = size_divide(sizes, size_offset(sizes, left, count - 1), count);
        given = (struct size_list){ARENA_ARRAY(op->graph->arena, const struct size *, count), count};
        for (int i = 0; i < count; i++) {
            given.items[i] = size_lesser(sizes, share, left);
            left = size_step(sizes, left, given.items[i], -1);
        }
    }
    split_into(op, x, axis, given, op->outputs);
    return op->outputs[0];
}

const struct size *position_from_start(struct sizes *sizes, const struct size *position, const struct size *length)
{
    const struct size *is_negative = size_clamp(sizes, size_scale(sizes, position, -1), 0, 1);
    return size_step(sizes, position, size_product(sizes, is_negative, length), 1);
}

struct view slice_axis(struct operation *op, struct view x, int axis, const struct size *start, const struct size *end,
                       int64_t step)
{
    REQUIRE(op, step != 0, "a step is 0");
    step = MAX(MIN(step, MAX_ELEMENTS), -MAX_ELEMENTS);
    struct sizes *sizes = op->graph->sizes;
    const struct size *length = graph_extent(op->graph, &x.shape, axis), *zero = size_constant(sizes, 0), *span;
    start = position_from_start(sizes, start, length);
    end = position_from_start(sizes, end, length);
    if (step > 0) {
        /* Written as the least of four, the span of x[-k:] or x[i:i + k] is seen to be at most k. */
        span = size_lesser(sizes, size_step(sizes, end, start, -1), size_step(sizes, length, start, -1));
        span = size_lesser(sizes, span, size_lesser(sizes, end, length));
        start = size_greater(sizes, start, zero);
    } else {
        start = size_lesser(sizes, size_greater(sizes, start, zero), size_offset(sizes, length, -1));
        span = size_step(sizes, start, size_greater(sizes, end, size_constant(sizes, -1)), -1);
    }
    const struct size *count =
        size_divide(sizes, size_offset(sizes, size_greater(sizes, span, zero), llabs(step) - 1), llabs(step));
    return graph_slice(op->graph, x, axis, start, count, step);
}

struct view pad_by(struct graph *graph, struct view x, const struct margins *margins, enum pad_mode mode,
                   struct view fill)
{
    int64_t fixed[2][MAX_RANK] = {0};
    for (int axis = 0; axis < x.shape.rank; axis++) {
        const struct size *const *amounts = margins->amounts[axis];
        if (amounts[0] && !(size_is_constant(amounts[0]) && size_is_constant(amounts[1]))) {
            x = graph_pad_axis(graph, x, axis, amounts, mode, fill);
        } else if (amounts[0]) {
            fixed[0][axis] = amounts[0]->constant;
            fixed[1][axis] = amounts[1]->constant;
        }
    }
    return graph_pad(graph, x, fixed[0], fixed[1], mode, fill);
}
