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

struct view graph_dft(struct graph *graph, struct view x, int64_t length, bool inverse, bool one_sided)
{
    int axis = x.shape.rank - 2;
    GRAPH_REQUIRE(graph,
                  axis >= 0 && x.shape.sizes[axis] && (x.shape.sizes[axis + 1] == 1 || x.shape.sizes[axis + 1] == 2),
                  "its input is %s, and needs a last axis of 1 or 2", shape_label(&x.shape).text);
    GRAPH_REQUIRE(graph, length > 0 && length <= LONGEST_TRANSFORM, "its length is %lld, and must be from 1 to %d",
                  (long long)length, LONGEST_TRANSFORM);
    graph_require_fixed(graph, &x.shape, axis);
    graph_require_fixed(graph, &x.shape, axis + 1);

    x = graph_float(graph, x);
    struct transform t = {length, .input_parts = x.shape.sizes[axis + 1], .inverse = inverse,
                          .from_one_side = inverse && one_sided};
    t.inputs = MIN(x.shape.sizes[axis], t.from_one_side ? length / 2 + 1 : length);
    t.outputs = one_sided && !inverse ? length / 2 + 1 : length;
    t.output_parts = t.from_one_side ? 1 : 2;

    struct shape shape = x.shape;
    shape.sizes[axis] = t.inputs * t.input_parts;
    shape.rank--;
    struct view y = graph_matmul(graph, graph_relabel(graph, view_slice(x, axis, 0, t.inputs, 1), shape),
                                 table_of(graph, &t, view_dtype(&x)));
    shape.sizes[axis] = t.outputs;
    shape.sizes[shape.rank++] = t.output_parts;
    return graph_relabel(graph, y, shape);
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
