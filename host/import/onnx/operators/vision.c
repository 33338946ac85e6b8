/* Sampling images at positions from data, and choosing among boxes. */

#include "host/import/onnx/onnx.h"

#include "host/import/operators/indexing.h"
#include "host/import/operators/shaping.h"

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

static struct view corners_of(struct operation *op, struct view boxes)
{
    struct graph *graph = op->graph;
    if (!attribute_integer(op, "center_point_box", 0))
        return graph_order_corners(graph, boxes);
    struct view centres = graph_gate(graph, boxes, 0, 2),
                halves = graph_with(graph, OP_MULTIPLY, graph_gate(graph, boxes, 1, 2), 0.5);
    struct view corners[] = {graph_binary(graph, OP_SUBTRACT, centres, halves),
                             graph_binary(graph, OP_ADD, centres, halves)};
    return graph_concat(graph, corners, 2, boxes.shape.rank - 1);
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
    struct view scores = input_of(op, 1), most = optional_scalar(op, 2, DTYPE_I64);
    const struct size *bound = graph_known_size(graph, &most, 0);
    struct view counts = has_input(op, 4) ? graph_binary(graph, OP_LESS, optional_scalar(op, 4, DTYPE_F32), scores)
                                          : graph_binary(graph, OP_EQUAL, scores, scores);
    struct suppression how = {corners_of(op, input_of(op, 0)), scores, counts, optional_scalar(op, 3, DTYPE_F32),
                              bound ? bound->most : MAX_ELEMENTS};

    struct view kept = graph_suppress(graph, how);
    struct view is_wanted = graph_binary(graph, OP_LESS, graph_positions(graph, DTYPE_I64, &kept.shape, 2), most);
    struct view places = graph_nonzero(graph, keep_where(graph, is_wanted, graph_with(graph, OP_ADD, kept, 1)));
    if (!shape_elements(&places.shape))
        return places;
    struct view boxes = graph_unsqueeze(
        graph, graph_cast(graph, graph_gather_nd(graph, kept, places, 0, INDICES_TRUSTED), DTYPE_I64), 1);
    return graph_concat(graph, (struct view[]){view_slice(places, 1, 0, 2, 1), boxes}, 2, 1);
}

const struct known_operator onnx_vision[] = {
    {"AffineGrid", affine_grid, 0, "align_corners"},
    {"GridSample", grid_sample, 0, "align_corners mode padding_mode"},
    {"NonMaxSuppression", suppress, 0, "center_point_box"},
    {"RoiAlign", roi_align, 0,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {0},
};
