#include "host/import/tensorflow/operators.h"

/* With half-pixel centres TensorFlow uses another cubic, and leaves out the taps beyond the edge. */
static struct resizing method_of(int mode, bool align_corners, bool half_pixel)
{
    enum coordinates centred = mode == RESIZE_NEAREST ? PIXEL_CENTRE : HALF_PIXEL;
    enum coordinates uncentred = align_corners ? ALIGN_CORNERS : ASYMMETRIC;
    return (struct resizing){
        .mode = mode,
        .coordinates = half_pixel ? centred : uncentred,
        .rounding = align_corners ? ROUND_HALF_UP : ROUND_DOWN,
        .cubic_coefficient = half_pixel ? -0.5 : -0.75,
        .exclude_outside = half_pixel && mode == RESIZE_CUBIC,
        .as_tensorflow = true,
    };
}

static struct view resize_image(struct operation *op, struct view x, int mode, bool align_corners)
{
    struct size_list sizes = input_sizes(op, 1);
    bool half_pixel = attribute_integer(op, "half_pixel_centers", 0);
    REQUIRE(op, x.shape.rank == 4 && sizes.count == 2, "it needs a batch of images, a height and a width");
    REQUIRE(op, !align_corners || !half_pixel, "it has both align_corners and half_pixel_centers");

    struct resizing how = method_of(mode, align_corners, half_pixel);
    x = mode == RESIZE_NEAREST ? x : graph_cast(op->graph, x, DTYPE_F32);
    const struct size *by_axis[MAX_RANK] = {NULL, sizes.items[0], sizes.items[1]};
    x = graph_resize(op->graph, x, by_axis, (struct view[MAX_RANK]){0}, &how);
    op->guessed &= ~1U;
    return x;
}

struct view resize_bilinear(struct operation *op, struct view x, bool align_corners)
{
    return resize_image(op, x, RESIZE_LINEAR, align_corners);
}

static struct view resize(struct operation *op)
{
    return resize_image(op, input_of(op, 0), op->variant, attribute_integer(op, "align_corners", 0));
}

/* TFLite would interpolate integers in integer arithmetic. */
static struct view resize_floats(struct operation *op)
{
    graph_f32(op->graph, input_of(op, 0));
    return resize(op);
}

#define PLACEMENT "align_corners half_pixel_centers"

const struct known_operator graphdef_resizing[] = {
    {"ResizeBicubic", resize, RESIZE_CUBIC, PLACEMENT},
    {"ResizeBilinear", resize, RESIZE_LINEAR, PLACEMENT},
    {"ResizeNearestNeighbor", resize, RESIZE_NEAREST, PLACEMENT},
    {0},
};

const struct known_operator tflite_resizing[] = {
    {"RESIZE_BILINEAR", resize_floats, RESIZE_LINEAR, PLACEMENT},
    {"RESIZE_NEAREST_NEIGHBOR", resize, RESIZE_NEAREST, PLACEMENT},
    {0},
};
