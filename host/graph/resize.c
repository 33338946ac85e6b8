#include "host/graph/flow/varying.h"
#include "host/graph/ops.h"

#include <math.h>

static double rounded(enum dtype dtype, double value)
{
    return dtype == DTYPE_F64 ? value : (float)value;
}

/* Each step is rounded to the type, as in other runtimes: which pixel is nearest can hang on the last bit. */
static double source_position(enum coordinates coordinates, enum dtype dtype, double output, double scale,
                              double inputs, double outputs)
{
    double centre = rounded(dtype, (output + 0.5) / scale);
    switch (coordinates) {
    case ALIGN_CORNERS:
        return outputs > 1 ? rounded(dtype, rounded(dtype, output * (inputs - 1)) / (outputs - 1)) : 0;
    case ASYMMETRIC:
        return rounded(dtype, output / scale);
    case PIXEL_CENTRE:
        return centre;
    case HALF_PIXEL_SYMMETRIC: {
        double covered = rounded(dtype, outputs / rounded(dtype, scale * inputs));
        double margin = rounded(dtype, inputs / 2 * rounded(dtype, 1 - covered));
        return rounded(dtype, rounded(dtype, margin + centre) - 0.5);
    }
    default:
        return coordinates == HALF_PIXEL_UNLESS_ONE && outputs <= 1 ? 0 : rounded(dtype, centre - 0.5);
    }
}

static double nearest(enum rounding rounding, double position)
{
    return rounding == ROUND_DOWN      ? floor(position)
           : rounding == ROUND_UP      ? ceil(position)
           : rounding == ROUND_HALF_UP ? floor(position + 0.5)
                                       : ceil(position - 0.5);
}

/* Keys's cubic kernel, or a triangle. */
static double weight_at(const struct resizing *how, double distance)
{
    double a = how->cubic_coefficient, d = fabs(distance);
    if (how->mode == RESIZE_LINEAR)
        return 1 - d;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

struct view graph_resize_by_table(struct graph *graph, struct view x, int axis, int64_t size, int64_t taps,
                                  const int32_t indices[], const double weights[])
{
    int64_t length = x.shape.sizes[axis];
    struct shape table = {taps == 1 ? 1 : 2, {size, taps}};
    struct view picks = graph_constant(graph, DTYPE_I32, &table, indices);
    const struct size *in_force = x.shape.varying[axis];
    if (in_force) {
        picks = graph_binary(graph, OP_MIN, picks,
                             graph_size_scalar(graph, size_offset(graph->sizes, in_force, -1), DTYPE_I32));
        x.shape.varying[axis] = NULL;
    }
    x = taps == 1 ? graph_gather(graph, x, picks, axis)
                  : graph_resample(graph, x, picks, graph_constant(graph, DTYPE_F64, &table, weights), axis);
    if (in_force)
        graph_set_extent(graph, &x.shape, axis, size_scale(graph->sizes, in_force, size / length), size);
    return x;
}

/* A whole factor places each pixel the same at every length, but for the clamp at the end. */
static void require_whole_factor(struct graph *graph, const struct shape *shape, int axis, double scale,
                                 const struct resizing *how)
{
    bool depends_on_length = how->coordinates == ALIGN_CORNERS || how->exclude_outside;
    if (depends_on_length || scale != floor(scale))
        graph_require_fixed(graph, shape, axis);
}

struct view graph_resize(struct graph *graph, struct view x, int axis, int64_t size, double scale,
                         const struct resizing *how)
{
    int64_t length = x.shape.sizes[axis], taps = how->mode == RESIZE_NEAREST ? 1 : how->mode == RESIZE_LINEAR ? 2 : 4;
    enum dtype precision = taps > 1 && view_dtype(&x) == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    scale = rounded(precision, scale);
    if (size == length && scale == 1)
        return x;
    require_whole_factor(graph, &x.shape, axis, scale, how);
    GRAPH_REQUIRE(graph, length > 0 && size > 0 && size < MAX_ELEMENTS && scale > 0 && isfinite(scale),
                  "axis %d cannot be resized from %lld to %lld", axis, (long long)length, (long long)size);
    int32_t *indices = graph_allocate(graph, DTYPE_I32, size * taps);
    double *weights = graph_allocate(graph, DTYPE_F64, size * taps);
    for (int64_t i = 0; i < size; i++) {
        double position = source_position(how->coordinates, precision, (double)i, scale, (double)length, (double)size);
        double total = 0;
        double first = taps == 1 ? nearest(how->rounding, position) : floor(position) - (taps == 4);
        for (int64_t tap = 0; tap < taps; tap++) {
            double wanted = first + (double)tap, clamped = fmin(fmax(wanted, 0), (double)length - 1);
            indices[i * taps + tap] = (int32_t)clamped;
            weights[i * taps + tap] = how->exclude_outside && wanted != clamped ? 0 : weight_at(how, position - wanted);
            total += weights[i * taps + tap];
        }
        for (int64_t tap = 0; tap < taps && how->exclude_outside && total != 0; tap++)
            weights[i * taps + tap] /= total;
    }
    return graph_resize_by_table(graph, x, axis, size, taps, indices, weights);
}
