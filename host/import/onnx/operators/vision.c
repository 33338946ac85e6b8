/* Sampling images at positions from data, and choosing among boxes. */

#include "host/import/onnx/onnx.h"

#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

#include <math.h>

static struct view grid_sample(struct operation *op)
{
    struct grid_sampling how = {
        .mode = ATTRIBUTE_CHOICE(op, "mode", "linear", "nearest", "cubic", "bilinear", "nearest", "bicubic") % 3,
        .outside = ATTRIBUTE_CHOICE(op, "padding_mode", "zeros", "border", "reflection"),
        .align_corners = attribute_integer(op, "align_corners", 0),
    };
    return graph_grid_sample(op->graph, input_of(op, 0), input_of(op, 1), &how);
}

/* Each pixel's place, from -1 to 1, times a matrix for each image. */
static struct view affine_grid(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view matrices = graph_float(graph, input_of(op, 0));
    struct shape image = shape_of_sizes(op, input_sizes(op, 1)), grid = {0};
    int axes = image.rank - 2;
    REQUIRE(op,
            (axes == 2 || axes == 3) && matrices.shape.rank == 3 && matrices.shape.sizes[1] == axes &&
                matrices.shape.sizes[2] == axes + 1,
            "its matrices are %s, which does not fit images of %s", shape_label(&matrices.shape).text,
            shape_label(&image).text);
    shape_append(&grid, &image, 2, image.rank);
    shape_fix_axis(&grid, grid.rank++, axes);
    for (int axis = 0; axis < axes; axis++)
        matrices = graph_unsqueeze(graph, matrices, 1);

    int last = matrices.shape.rank - 1, ends = attribute_integer(op, "align_corners", 0) != 0;
    enum dtype dtype = view_dtype(&matrices);
    struct view sum = without_axes(graph, view_slice(matrices, last, axes, 1, 1), 1U << last);
    for (int axis = 0; axis < axes; axis++) {
        const struct size *span = size_clamp(
            graph->sizes, size_offset(graph->sizes, graph_extent(graph, &grid, axis), -ends), 1, MAX_ELEMENTS);
        struct view twice = graph_with(
            graph, OP_ADD, graph_with(graph, OP_MULTIPLY, graph_positions(graph, dtype, &grid, axis), 2), !ends);
        struct view place = graph_with(graph, OP_SUBTRACT,
                                       graph_binary(graph, OP_DIVIDE, twice, graph_size_scalar(graph, span, dtype)), 1);
        struct view column = without_axes(graph, view_slice(matrices, last, axes - 1 - axis, 1, 1), 1U << last);
        sum = graph_binary(graph, OP_ADD, sum, graph_binary(graph, OP_MULTIPLY, column, place));
    }
    return sum;
}

static struct view roi_align(struct operation *op)
{
    struct region_pooling how = {
        .sizes = {attribute_integer(op, "output_height", 1), attribute_integer(op, "output_width", 1)},
        .samples = attribute_integer(op, "sampling_ratio", 0),
        .scale = attribute_real(op, "spatial_scale", 1),
        .half_pixel = op->opset >= 16 &&
                      !ATTRIBUTE_CHOICE(op, "coordinate_transformation_mode", "half_pixel", "output_half_pixel"),
        .takes_largest = ATTRIBUTE_CHOICE(op, "mode", "avg", "max"),
    };
    return graph_roi_align(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2), &how);
}

/* An optional input of one element, which may also be empty. */
static struct view optional_scalar(struct operation *op, int index, enum dtype dtype)
{
    bool is_given = has_input(op, index) && shape_elements(&op->inputs[index].shape);
    return is_given ? as_scalar(op->graph, op->inputs[index]) : graph_scalar(op->graph, dtype, 0);
}

/* Gives [kept][image, class, box]. */
static struct view suppress(struct operation *op)
{
    struct graph *graph = op->graph;
    bool has_threshold = has_input(op, 4);
    struct box_choice choice = {
        .boxes = input_of(op, 0),
        .form = attribute_integer(op, "center_point_box", 0) ? BOX_CENTRE_AND_SIZE : BOX_ANY_CORNERS,
        .scores = input_of(op, 1),
        .least = has_threshold ? optional_scalar(op, 4, DTYPE_F32) : graph_scalar(graph, DTYPE_F32, -INFINITY),
        .inclusive = !has_threshold,
        .overlap = optional_scalar(op, 3, DTYPE_F32),
        .most = optional_scalar(op, 2, DTYPE_I64),
    };
    return graph_cast(graph, graph_suppress(graph, choice), DTYPE_I64);
}

const struct known_operator onnx_vision[] = {
    {"AffineGrid", affine_grid, 0, "align_corners"},
    {"GridSample", grid_sample, 0, "align_corners mode padding_mode"},
    {"NonMaxSuppression", suppress, 0, "center_point_box"},
    {"RoiAlign", roi_align, 0,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {0},
};
