#include "host/import/operators/shaping.h"
#include "host/import/tensorflow/operators.h"

#include <math.h>

enum method { NEAREST, BILINEAR, BICUBIC };

/* One axis. Positions are worked out in single precision and in TensorFlow's own order of steps,
 * since which pixel is nearest can hang on the last bit. */
struct sampling {
    int64_t inputs, outputs;
    bool align_corners, half_pixel;
};

static float scaled_position(const struct sampling *s, int64_t output)
{
    int ends = s->align_corners && s->outputs > 1;
    return ((float)output + (s->half_pixel ? 0.5F : 0)) * ((float)(s->inputs - ends) / (float)(s->outputs - ends));
}

static int32_t clamped(const struct sampling *s, double pixel)
{
    return (int32_t)fmin(fmax(pixel, 0), (double)s->inputs - 1);
}

/* TensorFlow reads cubic weights from a table of 1024 steps. With half-pixel centres it uses another cubic,
 * and leaves out the taps beyond the edge. */
static void cubic_weights(const struct sampling *s, float position, double weights[4])
{
    double a = s->half_pixel ? -0.5 : -0.75, first = floorf(position) - 1, total = 0;
    double fraction = rintf((position - floorf(position)) * 1024) / 1024;
    for (int tap = 0; tap < 4; tap++) {
        double d = fabs(fraction + 1 - tap);
        bool counts = !s->half_pixel || clamped(s, first + tap) == first + tap;
        weights[tap] =
            !counts ? 0 : (float)(d <= 1 ? 1 + d * d * (d * (a + 2) - a - 3) : a * (d - 1) * (d - 2) * (d - 2));
        total += weights[tap];
    }
    for (int tap = 0; tap < 4; tap++)
        weights[tap] /= total;
}

static struct view resize_axis(struct graph *graph, struct view x, int axis, const struct sampling *s,
                               enum method method)
{
    int64_t taps = 1 << method;
    int32_t *indices = graph_allocate(graph, DTYPE_I32, s->outputs * taps);
    double *weights = graph_allocate(graph, DTYPE_F64, s->outputs * taps);
    for (int64_t i = 0; i < s->outputs; i++) {
        float position = scaled_position(s, i) - (s->half_pixel && method != NEAREST ? 0.5F : 0);
        double first = method == NEAREST && s->align_corners ? roundf(position) : floorf(position);
        for (int tap = 0; tap < taps; tap++)
            indices[i * taps + tap] = clamped(s, first - (method == BICUBIC) + tap);
        if (method == BICUBIC) {
            cubic_weights(s, position, weights + i * taps);
        } else if (method == BILINEAR) {
            weights[i * taps + 1] = position - floorf(position);
            weights[i * taps] = 1 - weights[i * taps + 1];
        }
    }
    return graph_resize_by_table(graph, x, axis, s->outputs, taps, indices, weights);
}

static struct view resize_image(struct operation *op, struct view x, enum method method, bool align_corners)
{
    struct size_list sizes = input_sizes(op, 1);
    bool half_pixel = attribute_integer(op, "half_pixel_centers", 0);
    REQUIRE(op, x.shape.rank == 4 && sizes.count == 2, "it needs a batch of images, a height and a width");
    REQUIRE(op, !align_corners || !half_pixel, "it has both align_corners and half_pixel_centers");
    x = method == NEAREST ? x : graph_cast(op->graph, x, DTYPE_F32);
    for (int axis = 2; axis >= 1; axis--) {
        struct sampling s = {x.shape.sizes[axis], resized_length(op, &x.shape, axis, sizes.items[axis - 1]),
                             align_corners, half_pixel};
        REQUIRE(op, s.inputs > 0 && s.outputs > 0 && s.outputs < MAX_ELEMENTS,
                "axis %d cannot be resized from %lld to %lld", axis, (long long)s.inputs, (long long)s.outputs);
        if (s.inputs == s.outputs)
            continue;
        if (align_corners || method == BICUBIC)
            graph_require_fixed(op->graph, &x.shape, axis);
        x = resize_axis(op->graph, x, axis, &s, method);
    }
    op->guessed &= ~1U;
    return x;
}

struct view resize_bilinear(struct operation *op, struct view x, bool align_corners)
{
    return resize_image(op, x, BILINEAR, align_corners);
}

static struct view resize(struct operation *op)
{
    return resize_image(op, input_of(op, 0), (enum method)op->variant, attribute_integer(op, "align_corners", 0));
}

/* TFLite would interpolate integers in integer arithmetic. */
static struct view resize_floats(struct operation *op)
{
    graph_f32(op->graph, input_of(op, 0));
    return resize(op);
}

#define PLACEMENT "align_corners half_pixel_centers"

const struct known_operator graphdef_resizing[] = {
    {"ResizeBicubic", resize, BICUBIC, PLACEMENT},
    {"ResizeBilinear", resize, BILINEAR, PLACEMENT},
    {"ResizeNearestNeighbor", resize, NEAREST, PLACEMENT},
    {0},
};

const struct known_operator tflite_resizing[] = {
    {"RESIZE_BILINEAR", resize_floats, BILINEAR, PLACEMENT},
    {"RESIZE_NEAREST_NEIGHBOR", resize, NEAREST, PLACEMENT},
    {0},
};
