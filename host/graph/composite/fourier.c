/* A Fourier transform is a product with a table. At the lengths of audio frames that is about as fast, and is tuned. */

#include <math.h>

#include "host/graph/composite/composite.h"

enum { LONGEST_TRANSFORM = 4096 };

struct transform {
    int64_t length, inputs, outputs, input_parts, output_parts;
    bool inverse, from_one_side;
};

/* The cosine and sine of each whole step around the circle, with exact zeros. */
static const double *circle_of(struct arena *arena, int64_t length)
{
    double *circle = ARENA_ARRAY(arena, double, 2 * length);
    for (int64_t step = 0; step < length; step++) {
        double angle = 2 * M_PI * (double)step / (double)length;
        circle[2 * step] = 4 * step == length || 4 * step == 3 * length ? 0 : cos(angle);
        circle[2 * step + 1] = 2 * step == length ? 0 : sin(angle);
    }
    return circle;
}

/* [input][part] by [output][part]. */
static struct view table_of(struct graph *graph, const struct transform *t, enum dtype dtype)
{
    struct shape shape = {2, {t->inputs * t->input_parts, t->outputs * t->output_parts}};
    graph->constant_budget += graph->has_fourier_table ? 0 : 4 * (int64_t)LONGEST_TRANSFORM * LONGEST_TRANSFORM;
    graph->has_fourier_table = true;
    void *table = graph_allocate(graph, dtype, shape_elements(&shape));
    const double *circle = circle_of(graph->arena, t->length);

    for (int64_t row = 0; row < shape.sizes[0]; row++) {
        int64_t input = row / t->input_parts, input_part = row % t->input_parts;
        bool has_twin = t->from_one_side && input && 2 * input != t->length;
        double scale = (has_twin ? 2 : 1) / (t->inverse ? (double)t->length : 1);
        for (int64_t column = 0; column < shape.sizes[1]; column++) {
            int64_t part = column % t->output_parts;
            const double *turn = &circle[2 * (input * (column / t->output_parts) % t->length)];
            double sine = t->inverse ? turn[1] : -turn[1];
            double entry = part == input_part ? turn[0] : part ? sine : -sine;
            dtype_store(dtype, table, row * shape.sizes[1] + column, (union scalar){.real = scale * entry});
        }
    }
    return graph_constant(graph, dtype, &shape, table);
}

/* The same table for a length that varies, which each run works out. The shape is [input][part][output][part]. */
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

struct view graph_dft(struct graph *graph, struct view x, const struct size *length, bool inverse, bool one_sided)
{
    struct sizes *sizes = graph->sizes;
    int axis = x.shape.rank - 2;
    GRAPH_REQUIRE(graph,
                  axis >= 0 && x.shape.sizes[axis] && (x.shape.sizes[axis + 1] == 1 || x.shape.sizes[axis + 1] == 2),
                  "its input is %s, and needs a last axis of 1 or 2", shape_label(&x.shape).text);
    const char *reason = arena_printf(graph->arena, "its length is %s, and must be from 1 to %d",
                                      size_text(graph->arena, length), LONGEST_TRANSFORM);
    GRAPH_REQUIRE_SUPPORTED(graph, length->most <= LONGEST_TRANSFORM, "%s", reason);
    graph_require_at_most(graph, size_constant(sizes, 1), length, reason);
    graph_require_fixed(graph, &x.shape, axis + 1);

    struct transform t = {.length = length->most,
                          .input_parts = x.shape.sizes[axis + 1],
                          .output_parts = inverse && one_sided ? 1 : 2,
                          .inverse = inverse,
                          .from_one_side = inverse && one_sided};
    const struct size *one_side = size_offset(sizes, size_divide(sizes, length, 2), 1), *zero = size_constant(sizes, 0);
    const struct size *inputs =
        size_lesser(sizes, graph_extent(graph, &x.shape, axis), t.from_one_side ? one_side : length);
    x = graph_slice(graph, graph_float(graph, x), axis, zero, inputs, 1);

    struct shape result = x.shape, both = {0};
    graph_set_extent(graph, &result, axis, one_sided && !inverse ? one_side : length, MAX_ELEMENTS);
    result.sizes[axis + 1] = t.output_parts;
    shape_append(&both, &x.shape, axis, axis + 2);
    shape_append(&both, &result, axis, axis + 2);
    t.inputs = x.shape.sizes[axis];
    t.outputs = result.sizes[axis];

    x = graph_merge_axes(graph, x, axis, axis + 2);
    struct view table = size_is_constant(length) ? table_of(graph, &t, view_dtype(&x))
                                                 : table_in_force(graph, &t, length, &both, view_dtype(&x));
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
