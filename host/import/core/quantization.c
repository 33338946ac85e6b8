#include "host/import/core/quantization.h"

#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"

#include <math.h>

/* A tensor with its scales and zero points, all in one shape. */
struct lined_up {
    struct view x, scale, zero;
};

static int axis_of_scales(struct graph *graph, const struct quantizer *how, const struct shape *shape)
{
    GRAPH_REQUIRE(graph, how->axis >= -shape->rank && how->axis < shape->rank,
                  "the tensor '%s' is %s, and cannot have scales along axis %lld", how->tensor, shape_label(shape).text,
                  (long long)how->axis);
    return (int)(how->axis < 0 ? how->axis + shape->rank : how->axis);
}

static struct view along_axis(struct graph *graph, const struct quantizer *how, const struct shape *shape,
                              struct view values, const char *what)
{
    int64_t count = shape_elements(&values.shape);
    if (count == 1)
        return graph_reshape(graph, values, (struct shape){0});
    int axis = axis_of_scales(graph, how, shape);
    GRAPH_REQUIRE(graph, count == shape->sizes[axis], "the tensor '%s' is %s, but has %lld %s along axis %d",
                  how->tensor, shape_label(shape).text, (long long)count, what, axis);
    values = graph_reshape(graph, values, (struct shape){1, {count}});
    while (axis + values.shape.rank < shape->rank)
        values = graph_unsqueeze(graph, values, 1);
    return values;
}

/* One value for each run, with an axis of 1 after it. Both a block and the axis, whose last block may be short, are
 * made of whole runs. */
static struct view along_runs(struct graph *graph, const struct quantizer *how, const struct shape *shape,
                              struct view values, const char *what)
{
    int axis = axis_of_scales(graph, how, shape);
    int64_t length = shape->sizes[axis], block = MIN(how->block, MAX(length, 1)), run = common_divisor(block, length);
    struct shape wanted = *shape;
    wanted.sizes[axis] = divide_up(length, block);
    GRAPH_REQUIRE(graph, shape_equal(&values.shape, &wanted),
                  "the tensor '%s' is %s with a block size of %lld along axis %d, so its %s must be %s, not %s",
                  how->tensor, shape_label(shape).text, (long long)how->block, axis, what, shape_label(&wanted).text,
                  shape_label(&values.shape).text);
    if (run != block) {
        int32_t *blocks = graph_allocate(graph, DTYPE_I32, length / run);
        for (int64_t i = 0; i < length / run; i++)
            blocks[i] = (int32_t)(i * run / block);
        struct view picks = graph_constant(graph, DTYPE_I32, &(struct shape){1, {length / run}}, blocks);
        values = graph_gather(graph, values, picks, axis);
    }
    return graph_unsqueeze(graph, values, axis + 1);
}

/* Levels of u16 are held as i32. */
static struct view widened(struct graph *graph, struct view x)
{
    return x.tensor && view_dtype(&x) == DTYPE_U16 ? graph_cast(graph, x, DTYPE_I32) : x;
}

static struct lined_up line_up(struct graph *graph, struct view x, const struct quantizer *how, enum dtype levels)
{
    GRAPH_REQUIRE(graph, dtype_is_float(view_dtype(&how->scale)), "the scale of the tensor '%s' is %s, not a float",
                  how->tensor, dtype_names[view_dtype(&how->scale)]);
    struct view zero = widened(graph, how->zero);
    GRAPH_REQUIRE(graph, !zero.tensor || view_dtype(&zero) == levels, "the tensor '%s' is %s, but its zero point is %s",
                  how->tensor, dtype_names[levels], dtype_names[view_dtype(&how->zero)]);
    GRAPH_REQUIRE(graph, how->block >= 0, "the tensor '%s' has the block size %lld", how->tensor,
                  (long long)how->block);

    struct view (*spread)(struct graph *, const struct quantizer *, const struct shape *, struct view, const char *) =
        how->block ? along_runs : along_axis;
    struct lined_up out = {x, spread(graph, how, &x.shape, how->scale, "scales"), graph_scalar(graph, levels, 0)};
    if (how->zero.tensor)
        out.zero = spread(graph, how, &x.shape, zero, "zero points");
    if (how->block) {
        int axis = axis_of_scales(graph, how, &x.shape);
        struct shape split = out.scale.shape;
        graph_require_fixed(graph, &x.shape, axis);
        for (int i = 0; i < x.shape.rank; i++)
            if (i != axis)
                shape_copy_axis(&split, i + (i > axis), &x.shape, i);
        split.sizes[axis + 1] = x.shape.sizes[axis] / MAX(split.sizes[axis], 1);
        out.x = graph_reshape(graph, x, split);
    }
    return out;
}

/* Returns the least of them; or 1, if only a run knows them. */
static double check_scales(struct graph *graph, const char *tensor, const struct lined_up *given)
{
    struct view scales = view_without_repeats(given->scale);
    double least = 1;
    for (int64_t i = 0; view_is_constant(&scales) && i < shape_elements(&scales.shape); i++) {
        float scale = (float)view_number(&scales, i);
        GRAPH_REQUIRE(graph, isfinite(scale), "the tensor '%s' has the scale %g, and a scale must be finite", tensor,
                      scale);
        least = fmin(least, scale);
    }
    return least;
}

/* Quantizers give a dead channel the scale 0, or one below it. Integer layers scale their sums, so weights may have any
 * scale. What takes other levels as they are counts on their order, so those become plain floats. */
struct view dequantize_by(struct graph *graph, struct view levels, const struct quantizer *how)
{
    levels = widened(graph, levels);
    enum dtype dtype = view_dtype(&levels);
    GRAPH_REQUIRE(graph, !dtype_is_float(dtype) && dtype != DTYPE_BOOL, "the tensor '%s' has a scale, but is %s",
                  how->tensor, dtype_names[dtype]);
    struct lined_up given = line_up(graph, levels, how, dtype);
    if (check_scales(graph, how->tensor, &given) > 0 || view_is_known(&levels))
        return graph_reshape(graph, graph_dequantize(graph, given.x, given.scale, given.zero), levels.shape);

    struct view steps = graph_binary(graph, OP_SUBTRACT, graph_cast(graph, given.x, DTYPE_F32),
                                     graph_cast(graph, given.zero, DTYPE_F32));
    return graph_reshape(graph, graph_binary(graph, OP_MULTIPLY, steps, graph_f32(graph, given.scale)), levels.shape);
}

struct view centre_by(struct graph *graph, struct view levels, const struct quantizer *how)
{
    enum dtype dtype = view_dtype(&levels);
    GRAPH_REQUIRE_SUPPORTED(graph, dtype == DTYPE_I8 || dtype == DTYPE_U8,
                            "the tensor '%s' is %s, and must have 8 bits", how->tensor, dtype_names[dtype]);
    struct quantizer unscaled = *how;
    unscaled.scale = graph_scalar(graph, DTYPE_F32, 1);
    return graph_centre(graph, levels, line_up(graph, levels, &unscaled, dtype).zero);
}

struct view quantize_by(struct graph *graph, struct view x, const struct quantizer *how, struct level_range range)
{
    struct lined_up given = line_up(graph, x, how, range.dtype);
    check_scales(graph, how->tensor, &given);
    return graph_reshape(graph, graph_quantize(graph, given.x, given.scale, given.zero, range), x.shape);
}

struct view narrow_zero_points(struct graph *graph, const char *tensor, struct view zero, enum dtype dtype)
{
    for (int64_t i = 0; i < shape_elements(&zero.shape); i++) {
        union scalar point = view_element(&zero, i);
        GRAPH_REQUIRE(graph, op_evaluate(OP_CAST, view_dtype(&zero), dtype, &point).integer == point.integer,
                      "the tensor '%s' is %s, and cannot have the zero point %lld", tensor, dtype_names[dtype],
                      (long long)point.integer);
    }
    return graph_cast(graph, zero, dtype);
}

static struct quantizer declared_quantizer(struct graph *graph, const struct declaration *type, enum dtype dtype)
{
    struct view zero = graph_constant(graph, DTYPE_I64, &(struct shape){0}, &type->zero_point);
    return (struct quantizer){type->name, graph_scalar(graph, DTYPE_F32, type->scale),
                              .zero = narrow_zero_points(graph, type->name, zero, dtype)};
}

struct view dequantize_declared(struct graph *graph, struct view x, const struct declaration *type)
{
    if (!type || !type->is_quantized)
        return x;
    struct quantizer how = declared_quantizer(graph, type, view_dtype(&x));
    return dequantize_by(graph, x, &how);
}

/* A float cannot tell all levels of 32 bits apart, so this rounds in double. */
static struct view quantize_widely(struct graph *graph, struct view x, const struct quantizer *how)
{
    struct lined_up given = line_up(graph, x, how, DTYPE_I32);
    check_scales(graph, how->tensor, &given);
    struct view steps = graph_binary(graph, OP_DIVIDE, graph_cast(graph, x, DTYPE_F64), given.scale);
    struct view levels =
        graph_binary(graph, OP_ADD, graph_unary(graph, OP_ROUND, steps), graph_cast(graph, given.zero, DTYPE_F64));
    levels = graph_with(graph, OP_MIN, graph_with(graph, OP_MAX, levels, INT32_MIN), INT32_MAX);
    levels = graph_cast(graph, levels, DTYPE_I32);
    levels.tensor->meaning = meaning_of(&given.scale, &given.zero);
    return levels;
}

struct view quantize_declared(struct graph *graph, const struct format *format, struct view x,
                              const struct declaration *type)
{
    if (!type || !type->is_quantized || !dtype_is_float(view_dtype(&x)))
        return x;
    enum dtype dtype = format->dtype(graph, type->element_type);
    GRAPH_REQUIRE_SUPPORTED(graph, dtype == DTYPE_I8 || dtype == DTYPE_U8 || dtype == DTYPE_I16 || dtype == DTYPE_I32,
                            "the tensor '%s' is %s, and quantized results have 8, 16 or 32 bits", type->name,
                            dtype_names[dtype]);
    struct quantizer how = declared_quantizer(graph, type, dtype);
    return dtype == DTYPE_I32 ? quantize_widely(graph, x, &how) : quantize_by(graph, x, &how, level_range_of(dtype));
}
