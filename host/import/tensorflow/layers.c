/* Convolutions and pooling. */

#include "common/base/text.h"
#include "host/graph/composite/composite.h"
#include "host/import/operators/shaping.h"
#include "host/import/tensorflow/operators.h"

#include <math.h>
#include <string.h>

/* How a format orders its weights. */
enum filter_kind { GRAPHDEF_FILTER, GRAPHDEF_DEPTHWISE, TFLITE_FILTER, TFLITE_DEPTHWISE };
enum padding { PADDING_VALID, PADDING_SAME, PADDING_EXPLICIT };

/* Spatial axes count from the height: the width is 1, and a volume's depth is -1. */
static int first_axis(const struct operation *op)
{
    return strstr(op->node->op, "3D") ? -1 : 0;
}

/* The height's place in a list with `width` values for each of the input's axes. */
static const int64_t *spatial_values(struct operation *op, const char *name, struct integers list, int width,
                                     int64_t neutral)
{
    int axes = 2 - first_axis(op), first = channels_come_first(op) ? 2 : 1;
    REQUIRE(op, list.count == (2 + axes) * width, "its %s has %d values for %d axes", name, list.count, 2 + axes);
    for (int i = 0; i < list.count; i++) {
        bool is_spatial = i / width >= first && i / width < first + axes;
        REQUIRE(op, is_spatial || list.items[i] == neutral, "its %s reaches along the batch or the channels", name);
        REQUIRE(op, list.items[i] >= neutral && list.items[i] < MAX_ELEMENTS, "its %s has the value %lld", name,
                (long long)list.items[i]);
    }
    return list.items + (ptrdiff_t)(first - first_axis(op)) * width;
}

/* TensorFlow gives a list, as an attribute or an input. TFLite gives the height's and the width's apart. */
static int64_t window_value(struct operation *op, const char *name, struct integers list, int axis)
{
    if (list.given)
        return spatial_values(op, name, list, 1, 1)[axis];
    int64_t value = attribute_integer(op, arena_printf(op->graph->arena, "%s_%c", name, "dhw"[1 + axis]), 1);
    REQUIRE(op, value >= 1 && value < MAX_ELEMENTS, "its %s has the value %lld", name, (long long)value);
    return value;
}

/* SAME puts an odd row or column of padding at the end. */
static void pad_window(struct operation *op, struct window *window, int axis)
{
    enum padding padding = (enum padding)ATTRIBUTE_CHOICE(op, "padding", "VALID", "SAME", "EXPLICIT");
    struct integers given = attribute_integers(op, "explicit_paddings");
    REQUIRE(op, padding == PADDING_EXPLICIT || !given.count,
            "it has explicit_paddings, but its padding is not EXPLICIT");
    if (padding == PADDING_EXPLICIT) {
        const int64_t *amounts = spatial_values(op, "explicit_paddings", given, 2, 0);
        window->pad_before = amounts[2 * (ptrdiff_t)axis];
        window->pad_after = amounts[2 * (ptrdiff_t)axis + 1];
    } else if (padding == PADDING_SAME) {
        int64_t last_start = (divide_up(window->input, window->stride) - 1) * window->stride;
        int64_t total = MAX(last_start + window_reach(window) - window->input, 0);
        window->pad_before = total / 2;
        window->pad_after = total - total / 2;
    }
}

static struct window filter_window(struct operation *op, int64_t input, const struct view *w, int axis)
{
    struct window window = {.input = input,
                            .size = w->shape.sizes[w->shape.rank - 2 + axis],
                            .stride = window_value(op, "strides", attribute_integers(op, "strides"), axis),
                            .dilation = window_value(op, "dilations", attribute_integers(op, "dilations"), axis)};
    pad_window(op, &window, axis);
    return window;
}

static enum same_padding same_padding_of(struct operation *op)
{
    return text_equal(attribute_text(op, "padding"), "SAME") ? SAME_UPPER : NOT_SAME;
}

/* As [filters][channels / groups][height][width]. */
static struct view filter_of(struct operation *op, int index, enum filter_kind kind)
{
    static const int orders[][4] = {{3, 2, 0, 1}, {3, 2, 0, 1}, {0, 3, 1, 2}, {3, 0, 1, 2}};
    struct view w = input_of(op, index);
    const int64_t *sizes = w.shape.sizes;
    REQUIRE(op, w.shape.rank == 4 && shape_elements(&w.shape), "its weights need 4 dimensions, but are %s",
            shape_label(&w.shape).text);
    if (kind == GRAPHDEF_DEPTHWISE) {
        REQUIRE(op, sizes[2] == to_image(op, input_of(op, 0)).shape.sizes[1], "its input is %s, but its weights are %s",
                shape_label(&op->inputs[0].shape).text, shape_label(&w.shape).text);
        w = graph_reshape(op->graph, w, (struct shape){4, {sizes[0], sizes[1], 1, sizes[2] * sizes[3]}});
    }
    return view_permute(w, orders[kind]);
}

/* A task has one scale for its input, and the images of a batch would each need their own. */
static struct view round_image(struct operation *op, struct view x)
{
    dismiss_attributes(op, "dynamic_range");
    return x.shape.sizes[0] == 1 ? round_dynamically(op, x, ~0U, false) : x;
}

static struct view convolve(struct operation *op, struct view given, struct view w)
{
    struct view x = to_image(op, given);
    int64_t groups = MAX(x.shape.sizes[1] / w.shape.sizes[1], 1);
    struct window windows[2];
    bool plain = !channels_come_first(op);
    for (int axis = 0; axis < 2; axis++) {
        windows[axis] = filter_window(op, x.shape.sizes[2 + axis], &w, axis);
        plain &= windows[axis].stride == 1 && windows[axis].dilation == 1 && !windows[axis].pad_before &&
                 !windows[axis].pad_after;
    }
    struct view y =
        from_image(op, graph_convolve(op->graph, round_image(op, x), w, groups, windows, same_padding_of(op)));
    const struct dilated *spread = find_dilated(op, &given);
    if (plain && spread && !spread->weights.tensor) {
        struct dilated layer = *spread;
        layer.result = y;
        layer.weights = w;
        layer.groups = groups;
        note_dilated(op, &layer);
    }
    return y;
}

static struct view convolution(struct operation *op)
{
    return add_bias(op, convolve(op, input_of(op, 0), filter_of(op, 1, (enum filter_kind)op->variant)), 2);
}

static const int volume_planes_first[] = {0, 4, 1, 2, 3};

static struct view volume_of(struct operation *op)
{
    struct view x = input_of(op, 0);
    REQUIRE(op, x.shape.rank == 5, "it needs a batch of volumes, with 5 dimensions, but has %s",
            shape_label(&x.shape).text);
    return channels_come_first(op) ? x : view_permute(x, volume_planes_first);
}

static struct view from_volume(struct operation *op, struct view y)
{
    return channels_come_first(op) ? y : view_unpermute(y, volume_planes_first);
}

static struct view convolution_3d(struct operation *op)
{
    struct view x = volume_of(op), w = input_of(op, 1);
    REQUIRE(op, w.shape.rank == 5 && shape_elements(&w.shape), "its weights need 5 dimensions, but are %s",
            shape_label(&w.shape).text);
    w = view_permute(w, (const int[]){4, 3, 0, 1, 2});
    struct window windows[3];
    for (int axis = -1; axis < 2; axis++)
        windows[1 + axis] = filter_window(op, x.shape.sizes[3 + axis], &w, axis);
    int64_t groups = MAX(x.shape.sizes[1] / w.shape.sizes[1], 1);
    return add_bias(op, from_volume(op, graph_convolve(op->graph, x, w, groups, windows, same_padding_of(op))), 2);
}

struct view apply_fused_steps(struct operation *op, struct view y)
{
    static const char *const names[] = {"Relu", "Relu6",     "LeakyRelu",      "Sigmoid",
                                        "Tanh", "GeluExact", "_FusedHardSwish"};
    static const enum activation_kind kinds[] = {ACTIVATION_RELU,      ACTIVATION_RELU6, ACTIVATION_LEAKY_RELU,
                                                 ACTIVATION_SIGMOID,   ACTIVATION_TANH,  ACTIVATION_GELU,
                                                 ACTIVATION_HARD_SWISH};
    char *cursor = arena_printf(op->graph->arena, "%s", attribute_text(op, "fused_ops"));
    int next = 2;
    for (const char *step; (step = text_word(&cursor));) {
        int found = text_index(names, COUNT_OF(names), step);
        if (text_equal(step, "BiasAdd")) {
            y = graph_binary(op->graph, OP_ADD, y, along_channels(op, input_of(op, next++), &y));
        } else if (text_equal(step, "Add")) {
            y = graph_binary(op->graph, OP_ADD, y, input_of(op, next++));
        } else if (text_equal(step, "FusedBatchNorm")) {
            y = normalize_batch(op, y, next);
            next += 4;
        } else {
            float slope = (float)attribute_real(op, "leakyrelu_alpha", 0.2);
            REQUIRE_SUPPORTED(op, found >= 0 && !isnan(slope), "the fused step %s is not supported", step);
            y = graph_activate(op->graph, y,
                               (struct activation){kinds[found], kinds[found] == ACTIVATION_LEAKY_RELU ? slope : 0, 0});
        }
    }
    dismiss_attributes(op, "epsilon leakyrelu_alpha"); /* every node has them, whether it has their steps or not */
    return y;
}

static struct view fused_convolution(struct operation *op)
{
    ATTRIBUTE_CHOICE(op, "filter_format", "HWIO");
    return apply_fused_steps(op, convolve(op, input_of(op, 0), filter_of(op, 1, (enum filter_kind)op->variant)));
}

/* What optimize_for_inference makes of a mirrored padding, and perhaps a resize, before a convolution. */
static struct view padded_convolution(struct operation *op)
{
    bool resizes = op->variant;
    struct view x = input_of(op, 0);
    if (resizes)
        x = resize_bilinear(op, x, attribute_integer(op, "resize_align_corners", 0));
    return convolve(op, mirror_pad(op, x, 1 + resizes), filter_of(op, 2 + resizes, GRAPHDEF_FILTER));
}

/* How many outputs a convolution makes of an axis of this length. */
static const struct size *outputs_of(struct operation *op, const struct size *length, const struct window *window)
{
    struct sizes *sizes = op->graph->sizes;
    int64_t padding =
        same_padding_of(op) == NOT_SAME ? window->pad_before + window->pad_after : window_reach(window) - 1;
    return size_divide(sizes, size_offset(sizes, length, padding - window_reach(window) + window->stride),
                       window->stride);
}

/* The gradient of a convolution: its windows are those of the convolution that leads from the output to the input. */
static struct view transposed_convolution(struct operation *op)
{
    static const int swap_roles[] = {1, 0, 2, 3};
    struct graph *graph = op->graph;
    struct shape wanted = shape_of_sizes(op, input_sizes(op, 0));
    struct view given = input_of(op, 2), x = to_image(op, given), w = filter_of(op, 1, (enum filter_kind)op->variant);
    bool is_tflite = op->variant == TFLITE_FILTER;
    w = is_tflite ? view_permute(w, swap_roles) : w;
    REQUIRE(op, wanted.rank == 4 || wanted.rank == 2, "the shape of its output has %d sizes", wanted.rank);
    struct shape shape = {2, {x.shape.sizes[0], w.shape.sizes[1]}, {x.shape.varying[0]}};
    if (wanted.rank == 4)
        shape = to_image(op, (struct view){.shape = wanted}).shape;
    else
        shape_append(&shape, &wanted, 0, 2);
    graph_check_shape(op->graph, &shape);

    const char *misfit =
        arena_printf(graph->arena, "its input is %s, which does not fit the shape that it gives its output",
                     shape_label(&given.shape).text);
    struct window windows[2];
    struct span spans[2];
    for (int axis = 0; axis < 2; axis++) {
        const struct window *window = &windows[axis];
        windows[axis] = filter_window(op, shape.sizes[2 + axis], &w, axis);
        const struct size *length = graph_extent(graph, &shape, 2 + axis);
        spans[axis] = (struct span){size_constant(graph->sizes, window->pad_before), length};
        if (same_padding_of(op) != NOT_SAME)
            spans[axis].start = graph_padding_before(graph, graph_same_padding(graph, length, window), SAME_UPPER);
        if (!is_tflite) {
            const struct size *inputs = graph_extent(graph, &x.shape, 2 + axis);
            graph_require_at_most(graph, inputs, outputs_of(op, length, window), misfit);
            graph_require_at_most(graph, outputs_of(op, length, window), inputs, misfit);
        }
    }

    struct view bias = has_input(op, 3) ? op->inputs[3] : (struct view){0};
    int64_t groups = MAX(shape.sizes[1] / w.shape.sizes[1], 1);
    struct view y = graph_convolve_transposed(graph, round_image(op, x), w, bias, groups, windows, spans);
    for (int axis = 0; axis < 2; axis++) {
        bool varies = shape.varying[axis] || y.shape.varying[axis];
        REQUIRE(op, varies || y.shape.sizes[axis] == shape.sizes[axis], "%s", misfit);
        graph_match_axes(graph, &y.shape, axis, &shape, axis);
    }
    return from_image(op, y);
}

/* MediaPipe's. Its output's size follows from its input's, and its SAME takes less off than TFLite's does. */
static struct view transposed_convolution_with_bias(struct operation *op)
{
    struct view x = to_image(op, input_of(op, 0)),
                w = view_permute(filter_of(op, 1, TFLITE_FILTER), (const int[]){1, 0, 2, 3});
    struct graph *graph = op->graph;
    struct window windows[2];
    struct span spans[2];
    for (int axis = 0; axis < 2; axis++) {
        struct window *window = &windows[axis];
        *window = (struct window){.size = w.shape.sizes[2 + axis],
                                  .stride = window_value(op, "strides", (struct integers){0}, axis),
                                  .dilation = 1};
        const struct size *total = size_constant(graph->sizes, 0);
        if (ATTRIBUTE_CHOICE(op, "padding", "VALID", "SAME"))
            total = size_greater(graph->sizes, total,
                                 graph_same_padding(graph, graph_extent(graph, &x.shape, 2 + axis), window));
        const struct size *all = graph_transposed_length(graph, &x.shape, 2 + axis, window);
        spans[axis] =
            (struct span){graph_padding_before(graph, total, SAME_UPPER), size_step(graph->sizes, all, total, -1)};
    }
    return from_image(op, graph_convolve_transposed(graph, x, w, input_of(op, 2), 1, windows, spans));
}

enum pool_kind { POOL_MAX, POOL_MEAN, POOL_ROOT_MEAN_SQUARE };

static struct window pool_window(struct operation *op, const struct view *x, int axis)
{
    struct window window = {.input = x->shape.sizes[x->shape.rank - 2 + axis],
                            .size = window_value(op, "ksize", attribute_or_input(op, "ksize", 1), axis),
                            .stride = window_value(op, "strides", attribute_or_input(op, "strides", 2), axis),
                            .dilation = 1};
    pad_window(op, &window, axis);
    return window;
}

static struct view pool(struct operation *op)
{
    struct view x = first_axis(op) ? volume_of(op) : to_image(op, input_of(op, 0));
    struct pooling pooling = {{pool_window(op, &x, 0), pool_window(op, &x, 1)}, .mean = op->variant != POOL_MAX};
    struct pooling depth = {.mean = pooling.mean};
    if (first_axis(op))
        depth.windows[0] = pool_window(op, &x, -1);

    bool squares = op->variant == POOL_ROOT_MEAN_SQUARE;
    x = squares ? graph_binary(op->graph, OP_MULTIPLY, x, x) : x;
    x = graph_pool_windows(op->graph, x, depth, pooling, same_padding_of(op));
    x = squares ? graph_unary(op->graph, OP_SQRT, x) : x;
    return first_axis(op) ? from_volume(op, x) : from_image(op, x);
}

#define WINDOW "data_format explicit_paddings padding strides "
#define FUSED WINDOW "dilations epsilon filter_format fused_ops leakyrelu_alpha"

const struct known_operator graphdef_layers[] = {
    {"_FusedConv2D", fused_convolution, GRAPHDEF_FILTER, FUSED},
    {"_FusedDepthwiseConv2dNative", fused_convolution, GRAPHDEF_DEPTHWISE, FUSED},
    {"AvgPool", pool, POOL_MEAN, WINDOW "ksize"},
    {"AvgPool3D", pool, POOL_MEAN, WINDOW "ksize"},
    {"Conv2D", convolution, GRAPHDEF_FILTER, WINDOW "dilations"},
    {"Conv2DBackpropInput", transposed_convolution, GRAPHDEF_FILTER, WINDOW "dilations"},
    {"Conv3D", convolution_3d, 0, WINDOW "dilations"},
    {"DepthwiseConv2dNative", convolution, GRAPHDEF_DEPTHWISE, WINDOW "dilations"},
    {"FusedPadConv2D", padded_convolution, false, "mode padding strides"},
    {"FusedResizeAndPadConv2D", padded_convolution, true, "mode padding strides resize_align_corners"},
    {"MaxPool", pool, POOL_MAX, WINDOW "ksize"},
    {"MaxPool3D", pool, POOL_MAX, WINDOW "ksize"},
    {"MaxPoolV2", pool, POOL_MAX, "data_format padding"},
    {0},
};

#define TFLITE_WINDOW "padding strides_h strides_w "

const struct known_operator tflite_layers[] = {
    {"AVERAGE_POOL_2D", pool, POOL_MEAN, TFLITE_WINDOW "ksize_h ksize_w"},
    {"CONV_2D", convolution, TFLITE_FILTER, TFLITE_WINDOW "dilations_h dilations_w dynamic_range"},
    {"CONV_3D", convolution_3d, 0, TFLITE_WINDOW "strides_d dilations_d dilations_h dilations_w"},
    {"DEPTHWISE_CONV_2D", convolution, TFLITE_DEPTHWISE, TFLITE_WINDOW "dilations_h dilations_w"},
    {"L2_POOL_2D", pool, POOL_ROOT_MEAN_SQUARE, TFLITE_WINDOW "ksize_h ksize_w"},
    {"MAX_POOL_2D", pool, POOL_MAX, TFLITE_WINDOW "ksize_h ksize_w"},
    {"TRANSPOSE_CONV", transposed_convolution, TFLITE_FILTER, TFLITE_WINDOW "dynamic_range"},
    {"custom.Convolution2DTransposeBias", transposed_convolution_with_bias, 0, TFLITE_WINDOW},
    {0},
};
