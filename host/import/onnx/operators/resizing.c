#include "host/import/onnx/onnx.h"

#include "host/graph/composite/composite.h"

/* What becomes of each axis. */
struct plan {
    const struct size *sizes[MAX_RANK]; /* NULL for one that stays */
    struct view scales[MAX_RANK];       /* absent where a size is given */
};

static struct resizing method_of(struct operation *op, bool is_old)
{
    int mode = ATTRIBUTE_CHOICE(op, "mode", "nearest", "linear", "cubic", "bilinear");
    struct resizing how = {
        .mode = mode > RESIZE_CUBIC ? RESIZE_LINEAR : mode,
        .coordinates = ASYMMETRIC,
        .rounding = ROUND_UP_IF_SHRINKING,
        .cubic_coefficient = attribute_real(op, "cubic_coeff_a", -0.75),
        .exclude_outside = attribute_integer(op, "exclude_outside", 0),
    };
    if (!is_old) {
        how.coordinates = (enum coordinates)ATTRIBUTE_CHOICE(op, "coordinate_transformation_mode", "half_pixel",
                                                             "half_pixel_symmetric", "pytorch_half_pixel",
                                                             "align_corners", "asymmetric", "tf_half_pixel_for_nn");
        how.rounding = (enum rounding)ATTRIBUTE_CHOICE(op, "nearest_mode", "round_prefer_floor", "round_prefer_ceil",
                                                       "floor", "ceil");
    }
    dismiss_attributes(op, "extrapolation_value"); /* of tf_crop_and_resize, which is refused */
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "antialias", 0), "the attribute antialias=1 is not supported");
    ATTRIBUTE_CHOICE(op, "keep_aspect_ratio_policy", "stretch");
    return how;
}

static struct view scales_of(struct operation *op, bool is_old)
{
    const struct attribute *listed = find_attribute(op, "scales");
    if (listed)
        return graph_constant(op->graph, DTYPE_F32, &(struct shape){1, {listed->reals.count}}, listed->reals.items);
    if (!find_attribute(op, "height_scale"))
        return graph_f32(op->graph, graph_settle(op->graph, input_of(op, is_old ? 1 : 2)));
    const float scales[] = {1, 1, (float)attribute_real(op, "height_scale", 1),
                            (float)attribute_real(op, "width_scale", 1)};
    return graph_constant(op->graph, DTYPE_F32, &(struct shape){1, {4}},
                          arena_copy(op->graph->arena, scales, sizeof scales));
}

/* The product is rounded to f32, and then down. */
static const struct size *scaled_length(struct operation *op, const struct shape *shape, int axis, struct view scale)
{
    struct graph *graph = op->graph;
    struct view product = graph_binary(graph, OP_MULTIPLY, graph_length(graph, DTYPE_F32, shape, axis), scale);
    struct view length = graph_cast(graph, graph_unary(graph, OP_FLOOR, product), DTYPE_I64);
    const struct size *size = graph_derived_size(graph, &length, 0);
    REQUIRE_SUPPORTED(op, size, "its scales must be known when the library is built, but depend on the data");
    return size;
}

static struct plan plan_of(struct operation *op, const struct shape *shape, bool is_old)
{
    struct integers axes = attribute_integers(op, "axes");
    struct size_list sizes = has_input(op, 3) ? input_sizes(op, 3) : (struct size_list){0};
    struct view scales = sizes.count ? (struct view){0} : scales_of(op, is_old);
    int count = axes.count ? axes.count : shape->rank;
    REQUIRE(op,
            sizes.count ? sizes.count == count : !shape_varies(&scales.shape) && shape_elements(&scales.shape) == count,
            "it needs a size or a scale for each of %d axes", count);

    struct plan plan = {0};
    for (int i = 0; i < count; i++) {
        int axis = axes.count ? axis_of(op, axes.items[i], shape->rank) : i;
        if (!sizes.count)
            plan.scales[axis] = graph_element(op->graph, &scales, i);
        plan.sizes[axis] = sizes.count ? sizes.items[i] : scaled_length(op, shape, axis, plan.scales[axis]);
    }
    return plan;
}

/* Upsample, and Resize before opset 11, know only one way to place pixels. */
static struct view resize(struct operation *op)
{
    bool is_old = op->variant || op->opset < 11;
    struct view x = input_of(op, 0);
    enum dtype dtype = view_dtype(&x);
    struct resizing how = method_of(op, is_old);
    struct plan plan = plan_of(op, &x.shape, is_old);
    /* Quantizers leave a linear Resize on the levels. ONNX Runtime rounds its results toward zero. */
    if (how.mode == RESIZE_LINEAR && (dtype == DTYPE_I8 || dtype == DTYPE_U8))
        x = graph_cast(op->graph, x, DTYPE_F32);
    x = graph_resize(op->graph, x, plan.sizes, plan.scales, &how);
    return dtype_is_float(dtype) ? x : graph_cast(op->graph, x, dtype);
}

const struct known_operator onnx_resizing[] = {
    {"Resize", resize, false,
     "mode coordinate_transformation_mode nearest_mode cubic_coeff_a exclude_outside extrapolation_value antialias "
     "axes keep_aspect_ratio_policy"},
    {"Upsample", resize, true, "mode scales height_scale width_scale"},
    {0},
};
