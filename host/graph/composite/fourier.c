/* Fourier transforms. One of a fixed length is a routine; where the length varies, it is a product with a table. */

#include <math.h>

#include "host/graph/composite/composite.h"
#include "host/task/kinds/fourier.h"

enum { LONGEST_TRANSFORM = 1 << 20, LONGEST_VARYING = 4096 };

struct transform {
    bool inverse, from_one_side;
};

/* Each run works it out. The shape is [input][part][output][part]. */
static struct view table_in_force(struct graph *graph, const struct transform *t, const struct size *length,
                                  const struct shape *shape, enum dtype dtype)
{
    struct view whole = graph_size_scalar(graph, length, DTYPE_I32), real = graph_cast(graph, whole, dtype);
    struct view input = graph_positions(graph, DTYPE_I32, shape, 0);
    struct view step = graph_binary(graph, OP_MULTIPLY, input, graph_positions(graph, DTYPE_I32, shape, 2));
    step = graph_cast(graph, graph_binary(graph, OP_REMAINDER, step, whole), dtype);
    struct view angle =
        graph_with(graph, OP_MULTIPLY, graph_binary(graph, OP_DIVIDE, step, real), t->inverse ? 2 * M_PI : -2 * M_PI);

    struct view sign = graph_binary(graph, OP_SUBTRACT, graph_positions(graph, dtype, shape, 3),
                                    graph_positions(graph, dtype, shape, 1));
    struct view table = graph_select(graph, graph_with(graph, OP_EQUAL, sign, 0), graph_unary(graph, OP_COS, angle),
                                     graph_binary(graph, OP_MULTIPLY, sign, graph_unary(graph, OP_SIN, angle)));
    if (t->from_one_side) {
        struct view turns = graph_binary(graph, OP_REMAINDER, graph_with(graph, OP_MULTIPLY, input, 2), whole);
        struct view has_no_twin = graph_with(graph, OP_EQUAL, turns, 0);
        table = graph_select(graph, has_no_twin, table, graph_with(graph, OP_MULTIPLY, table, 2));
    }
    table = t->inverse ? graph_binary(graph, OP_DIVIDE, table, real) : table;
    return graph_merge_axes(graph, graph_merge_axes(graph, table, 2, 4), 0, 2);
}

static struct view transform_quickly(struct graph *graph, struct view x, struct fourier fourier,
                                     const struct shape *result)
{
    int axis = x.shape.rank - 2;
    fourier.rows = shape_product(&x.shape, 0, axis);
    fourier.inputs = x.shape.sizes[axis];
    fourier.parts = x.shape.sizes[axis + 1];
    if (!fourier.rows)
        return graph_constant(graph, view_dtype(&x), result, NULL);

    struct shape table_shape = {2, {fourier_plan(&fourier).table_entries, 2}};
    graph->constant_budget += graph->has_fourier_table ? 0 : 16 * (int64_t)LONGEST_TRANSFORM;
    graph->has_fourier_table = true;
    void *table = graph_allocate(graph, view_dtype(&x), shape_elements(&table_shape));
    fourier_fill_table(&fourier, view_dtype(&x), table);

    struct view inputs[] = {x, graph_constant(graph, view_dtype(&x), &table_shape, table)};
    const struct size *numbers[FOURIER_NUMBERS] = {graph_varying_extents(graph, &x.shape, 0, axis),
                                                   x.shape.varying[axis]};
    struct task task = {&fourier_kind, .fourier = fourier};
    return graph_routine(graph, task, numbers, inputs, COUNT_OF(inputs), view_dtype(&x), result);
}

struct view graph_dft(struct graph *graph, struct view x, const struct size *length, bool inverse, bool one_sided)
{
    struct sizes *sizes = graph->sizes;
    int axis = x.shape.rank - 2;
    GRAPH_REQUIRE(graph,
                  axis >= 0 && x.shape.sizes[axis] && (x.shape.sizes[axis + 1] == 1 || x.shape.sizes[axis + 1] == 2),
                  "its input is %s, and needs a last axis of 1 or 2", shape_label(&x.shape).text);
    int longest = size_is_constant(length) ? LONGEST_TRANSFORM : LONGEST_VARYING;
    const char *reason = arena_printf(graph->arena, "its length is %s, and must be from 1 to %d",
                                      size_text(graph->arena, length), longest);
    GRAPH_REQUIRE_SUPPORTED(graph, length->most <= longest, "%s", reason);
    GRAPH_REQUIRE(graph, length->most > 0, "%s", reason);
    graph_require_at_most(graph, size_constant(sizes, 1), length, reason);
    graph_require_fixed(graph, &x.shape, axis + 1);

    struct transform t = {.inverse = inverse, .from_one_side = inverse && one_sided};
    const struct size *one_side = size_offset(sizes, size_divide(sizes, length, 2), 1), *zero = size_constant(sizes, 0);
    const struct size *inputs =
        size_lesser(sizes, graph_extent(graph, &x.shape, axis), t.from_one_side ? one_side : length);
    x = graph_slice(graph, graph_float(graph, x), axis, zero, inputs, 1);

    struct shape result = x.shape, both = {0};
    graph_set_extent(graph, &result, axis, one_sided && !inverse ? one_side : length, MAX_ELEMENTS);
    result.sizes[axis + 1] = t.from_one_side ? 1 : 2;
    if (size_is_constant(length)) {
        struct fourier fourier = {.length = length->constant, .inverse = inverse, .one_sided = one_sided};
        return transform_quickly(graph, x, fourier, &result);
    }

    shape_append(&both, &x.shape, axis, axis + 2);
    shape_append(&both, &result, axis, axis + 2);
    x = graph_merge_axes(graph, x, axis, axis + 2);
    struct view table = table_in_force(graph, &t, length, &both, view_dtype(&x));
    table = graph_slice(graph, table, 0, zero, graph_extent(graph, &x.shape, axis), 1);
    return graph_reshape(graph, graph_matmul(graph, x, table), result);
}

struct view graph_frames(struct graph *graph, struct view x, int64_t length, int64_t step)
{
    GRAPH_REQUIRE(graph, length > 0 && step > 0 && MAX(length, step) < MAX_ELEMENTS,
                  "its frames need a positive length and step");
    const struct size *samples = graph_extent(graph, &x.shape, 1);
    graph_require_at_most(graph, size_constant(graph->sizes, length), samples, "its signal is shorter than a frame");

    struct view frames = graph_unsqueeze(graph, x, 2);
    frames.shape.sizes[2] = length;
    frames.strides[2] = x.strides[1];
    frames.strides[1] *= step;
    const struct size *count = size_divide(graph->sizes, size_offset(graph->sizes, samples, step - length), step);
    graph_set_extent(graph, &frames.shape, 1, count, (x.shape.sizes[1] - length) / step + 1);
    graph_check_shape(graph, &frames.shape);
    return frames;
}
