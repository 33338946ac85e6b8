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
        .antialias = attribute_integer(op, "antialias", 0),
        .outside = attribute_real(op, "extrapolation_value", 0),
    };
    if (!is_old) {
        how.coordinates = (enum coordinates)ATTRIBUTE_CHOICE(
            op, "coordinate_transformation_mode", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
            "align_corners", "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize");
        how.rounding = (enum rounding)ATTRIBUTE_CHOICE(op, "nearest_mode", "round_prefer_floor", "round_prefer_ceil",
                                                       "floor", "ceil");
    }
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

/* The product is rounded to f32, and then with `extra` added, down. */
static const struct size *scaled_length(struct operation *op, const struct shape *shape, int axis, struct view scale,
                                        double extra)
{
    struct graph *graph = op->graph;
    struct view product = graph_binary(graph, OP_MULTIPLY, graph_length(graph, DTYPE_F32, shape, axis), scale);
    product = extra != 0 ? graph_with(graph, OP_ADD, product, extra) : product;
    struct view length = graph_cast(graph, graph_unary(graph, OP_FLOOR, product), DTYPE_I64);
    const struct size *size = graph_derived_size(graph, &length, 0);
    return size ? size : size_from_data(op, &length, 0);
}

/* All axes get one scale: the least or the greatest of those that their sizes ask for, as `pick` says. */
static void keep_aspect_ratio(struct operation *op, const struct shape *shape, enum op pick, struct plan *plan)
{
    struct graph *graph = op->graph;
    struct view scale = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!plan->sizes[axis])
            continue;
        struct view wanted = graph_size_scalar(graph, plan->sizes[axis], DTYPE_F32);
        struct view own = graph_binary(graph, OP_DIVIDE, wanted, graph_length(graph, DTYPE_F32, shape, axis));
        scale = scale.tensor ? graph_binary(graph, pick, scale, own) : own;
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!plan->sizes[axis])
            continue;
        plan->scales[axis] = scale;
        plan->sizes[axis] = scaled_length(op, shape, axis, scale, 0.5);
    }
}

/* The starts of all `count` axes come before their ends. */
static void read_region(struct operation *op, int index, int count, struct view out[2])
{
    struct view region = graph_float(op->graph, input_of(op, 1));
    REQUIRE(op, !shape_varies(&region.shape) && shape_elements(&region.shape) == 2 * (int64_t)count,
            "its roi needs a start and an end for each of %d axes", count);
    for (int side = 0; side < 2; side++)
        out[side] = graph_element(op->graph, &region, side * count + index);
}

static struct plan plan_of(struct operation *op, const struct shape *shape, bool is_old, struct resizing *how)
{
    bool crops = how->coordinates == WITHIN_REGION;
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = ATTRIBUTE_CHOICE(op, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
    struct integers axes = attribute_integers(op, "axes");
    struct size_list sizes = has_input(op, 3) ? input_sizes(op, 3) : (struct size_list){0};
    struct view scales = sizes.count ? (struct view){0} : scales_of(op, is_old);
    int count = axes.count ? axes.count : shape->rank;
    REQUIRE(op,
            sizes.count ? sizes.count == count : !shape_varies(&scales.shape) && shape_elements(&scales.shape) == count,
            "it needs a size or a scale for each of %d axes", count);

    REQUIRE_SUPPORTED(op, sizes.count || !crops, "tf_crop_and_resize with scales in place of sizes is not supported");

    struct plan plan = {0};
    for (int i = 0; i < count; i++) {
        int axis = axes.count ? axis_of(op, axes.items[i], shape->rank) : i;
        if (!sizes.count)
            plan.scales[axis] = graph_element(op->graph, &scales, i);
        plan.sizes[axis] = sizes.count ? sizes.items[i] : scaled_length(op, shape, axis, plan.scales[axis], 0);
        if (crops)
            read_region(op, i, count, how->regions[axis]);
    }
    if (sizes.count && policy != STRETCH)
        keep_aspect_ratio(op, shape, policy == NOT_LARGER ? OP_MIN : OP_MAX, &plan);
    return plan;
}

/* As Pillow and ONNX Runtime do it: from the last axis, with the nearest level after each. */
static struct view antialias_levels(struct graph *graph, struct view x, const struct plan *plan,
                                    const struct resizing *how)
{
    struct level_range range = level_range_of(view_dtype(&x));
    x = graph_cast(graph, x, DTYPE_F32);
    for (int axis = x.shape.rank - 1; axis >= 0; axis--) {
        const struct size *sizes[MAX_RANK] = {0};
        sizes[axis] = plan->sizes[axis];
        struct view y = graph_resize(graph, x, sizes, plan->scales, how);
        if (y.tensor == x.tensor)
            continue;
        y = graph_activate(graph, y, activation_clip((float)range.low, (float)range.high));
        x = graph_unary(graph, OP_FLOOR, graph_with(graph, OP_ADD, y, 0.5));
    }
    return graph_cast(graph, x, range.dtype);
}

/* Upsample, and Resize before opset 11, know only one way to place pixels. */
static struct view resize(struct operation *op)
{
    bool is_old = op->variant || op->opset < 11;
    struct view x = input_of(op, 0);
    enum dtype dtype = view_dtype(&x);
    struct resizing how = method_of(op, is_old);
    struct plan plan = plan_of(op, &x.shape, is_old, &how);
    bool has_levels = dtype == DTYPE_I8 || dtype == DTYPE_U8;
    if (has_levels && how.antialias && how.mode != RESIZE_NEAREST)
        return antialias_levels(op->graph, x, &plan, &how);

    /* Quantizers leave a linear Resize on the levels. ONNX Runtime rounds its results toward zero. */
    if (how.mode == RESIZE_LINEAR && has_levels)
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
