#include "host/precision/roundings.h"

#include "common/base/text.h"
#include "host/graph/ops/ops.h"

const char *const layer_precision_names[LAYER_PRECISIONS] = {
    [LAYER_F32] = "f32",      [LAYER_HALF] = "half", [LAYER_W8] = "w8",           [LAYER_I16] = "i16",
    [LAYER_ROWS] = "i8_rows", [LAYER_I8] = "i8",     [LAYER_BLOCKS8] = "blocks8", [LAYER_BLOCKS4] = "blocks4",
};

static struct view along_axis(struct graph *graph, enum dtype dtype, const void *values, const struct shape *whole,
                              int axis)
{
    struct shape shape = {.rank = whole->rank};
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = i == axis ? whole->sizes[axis] : 1;
    struct view view = graph_constant(graph, dtype, &shape, values);
    if (view_is_all(&view, view_number(&view, 0)))
        view.shape.rank = 0;
    return view;
}

struct quantized graph_round_to_grid(struct graph *graph, struct view x, int axis, const struct channel_grid *grid)
{
    struct quantized q = {.dtype = DTYPE_F32};
    q.scale = along_axis(graph, DTYPE_F32, grid->scales, &x.shape, axis);
    q.zero = graph_cast(graph, along_axis(graph, DTYPE_I8, grid->zeros, &x.shape, axis), grid->dtype);
    q.levels = graph_quantize_coarsely(graph, x, q.scale, q.zero);
    return q;
}

static bool suits(const struct rounded_value *rounding, const struct view *value)
{
    const struct shape *shape = &value->shape;
    return view_dtype(value) == DTYPE_F32 && !view_is_known(value) && rounding->axis < shape->rank &&
           !shape->varying[rounding->axis] && shape->sizes[rounding->axis] == rounding->grid.channels;
}

/* A value that other shapes have changed stays as it is. The layers that read it then round it themselves. */
struct view recipe_revise(void *context, struct graph *graph, const char *name, struct view value)
{
    const struct recipe *recipe = context;
    for (int i = 0; i < recipe->roundings.count; i++) {
        const struct rounded_value *rounding = &recipe->roundings.items[i];
        if (text_equal(rounding->value, name) && suits(rounding, &value))
            return graph_expand(graph, graph_round_to_grid(graph, value, rounding->axis, &rounding->grid));
    }
    return value;
}
