/* Convolutions, pooling and matrix products. */

#include "host/graph/composite/patches.h"
#include "host/import/onnx/onnx.h"
#include "host/import/operators/indexing.h"
#include "host/import/operators/reductions.h"
#include "host/import/operators/shaping.h"

enum auto_pad { PAD_AS_GIVEN, PAD_NONE, PAD_SAME_UPPER, PAD_SAME_LOWER };

/* A 1-D layer is a 2-D one on an image of one row. */
static struct view as_image(struct operation *op, struct view x)
{
    REQUIRE_SUPPORTED(op, x.shape.rank >= 3 && x.shape.rank <= 5, "it is %d-D, and only 1-D to 3-D are supported",
                      x.shape.rank - 2);
    return x.shape.rank == 3 ? graph_unsqueeze(op->graph, x, 2) : x;
}

static struct view as_given(struct operation *op, struct view y)
{
    return op->inputs[0].shape.rank == 3 ? without_axes(op->graph, y, 1U << 2) : y;
}

/* Spatial axes count from the height: the width is 1, and a volume's depth is -1. */
static int first_axis(const struct view *x)
{
    return 4 - x->shape.rank;
}

static int place_of(const struct view *x, int axis)
{
    return x->shape.rank - 2 + axis;
}

/* Of a list with `sides` values for each spatial axis: the one for `axis`. */
static int64_t spatial_value(struct operation *op, const char *name, int axis, int side, int sides, int64_t otherwise)
{
    struct integers values = attribute_integers(op, name);
    int axes = op->inputs[0].shape.rank - 2, own_axis = axis - (2 - axes);
    if (!values.count || own_axis < 0)
        return otherwise;
    REQUIRE(op, values.count == sides * axes, "the attribute %s has %d values for %d axes", name, values.count, axes);
    int64_t value = values.items[side * axes + own_axis];
    REQUIRE(op, value >= MIN(otherwise, 1) && value < MAX_ELEMENTS, "the attribute %s has the value %lld", name,
            (long long)value);
    return value;
}

static void split_padding(struct window *window, int64_t total, bool extra_after)
{
    int64_t half = total >> 1; /* rounds down for a negative total too */
    window->pad_before = extra_after ? half : total - half;
    window->pad_after = total - window->pad_before;
}

static enum auto_pad auto_pad_of(struct operation *op)
{
    return (enum auto_pad)ATTRIBUTE_CHOICE(op, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
}

static enum same_padding same_padding_of(struct operation *op)
{
    enum auto_pad mode = auto_pad_of(op);
    return mode == PAD_SAME_UPPER ? SAME_UPPER : mode == PAD_SAME_LOWER ? SAME_LOWER : NOT_SAME;
}

/* Exporters often leave pads of zero beside auto_pad, or write out what it comes to. Any others contradict it. */
static void check_spare_pads(struct operation *op, const struct window *window, int axis)
{
    int64_t before = spatial_value(op, "pads", axis, 0, 2, 0), after = spatial_value(op, "pads", axis, 1, 2, 0);
    REQUIRE(op, (!before && !after) || (before == window->pad_before && after == window->pad_after),
            "its attributes pads and auto_pad disagree");
}

/* `w` is NULL for pooling. */
static struct window window_of(struct operation *op, const struct view *x, const struct view *w, int axis)
{
    struct window window = {
        .input = x->shape.sizes[place_of(x, axis)],
        .size = spatial_value(op, "kernel_shape", axis, 0, 1, w ? w->shape.sizes[place_of(w, axis)] : 1),
        .stride = spatial_value(op, "strides", axis, 0, 1, 1),
        .dilation = spatial_value(op, "dilations", axis, 0, 1, 1),
    };
    REQUIRE(op, w ? window.size == w->shape.sizes[place_of(w, axis)] : attribute_integers(op, "kernel_shape").count > 0,
            "its kernel_shape is missing, or is not that of its weights");
    enum auto_pad mode = auto_pad_of(op);
    if (mode == PAD_AS_GIVEN) {
        window.pad_before = spatial_value(op, "pads", axis, 0, 2, 0);
        window.pad_after = spatial_value(op, "pads", axis, 1, 2, 0);
    } else if (mode != PAD_NONE) {
        int64_t total =
            (divide_up(window.input, window.stride) - 1) * window.stride + window_reach(&window) - window.input;
        split_padding(&window, MAX(total, 0), mode == PAD_SAME_UPPER);
    }
    return window;
}

/* Here the padding is taken off the output, and follows from its size where that is given. */
static struct span transposed_span(struct operation *op, const struct view *x, struct window *window, int axis)
{
    struct graph *graph = op->graph;
    struct sizes *sizes = graph->sizes;
    enum same_padding same = same_padding_of(op);
    struct integers shape = attribute_integers(op, "output_shape");
    int64_t extra = spatial_value(op, "output_padding", axis, 0, 1, 0);
    const struct size *all =
        size_offset(sizes, graph_transposed_length(graph, &x->shape, place_of(x, axis), window), extra);

    if (shape.count && (axis == 1 || op->inputs[0].shape.rank > 3)) {
        REQUIRE(op, shape.count >= 2 - axis, "its output_shape is too short");
        int64_t size = shape.items[shape.count - 2 + axis];
        REQUIRE(op, size > 0 && size < MAX_ELEMENTS, "its output_shape has the size %lld", (long long)size);
        dismiss_attributes(op, "pads"); /* ONNX has output_shape override them */
        return (struct span){graph_padding_before(graph, size_offset(sizes, all, -size), same),
                             size_constant(sizes, size)};
    }

    if (same != NOT_SAME)
        split_padding(window, MAX(window_reach(window) + extra - window->stride, 0), same == SAME_UPPER);
    if (!shape.count)
        check_spare_pads(op, window, axis);
    return (struct span){size_constant(sizes, window->pad_before),
                         size_offset(sizes, all, -window->pad_before - window->pad_after)};
}

static struct view convolution(struct operation *op)
{
    bool transposed = op->variant;
    REQUIRE(op, input_of(op, 0).shape.rank == input_of(op, 1).shape.rank,
            "its input and its weights differ in their number of dimensions");
    struct view x = as_image(op, input_of(op, 0)), w = as_image(op, input_of(op, 1));
    struct window windows[3];
    struct span spans[3];
    for (int axis = first_axis(&x); axis < 2; axis++) {
        struct window *window = &windows[axis - first_axis(&x)];
        *window = window_of(op, &x, &w, axis);
        if (transposed)
            spans[axis - first_axis(&x)] = transposed_span(op, &x, window, axis);
        else
            check_spare_pads(op, window, axis);
    }

    int64_t groups = attribute_integer(op, "group", 1);
    struct view bias = has_input(op, 2) ? op->inputs[2] : (struct view){0};
    if (transposed)
        return as_given(op, graph_convolve_transposed(op->graph, x, w, bias, groups, windows, spans));
    struct view y = graph_convolve(op->graph, x, w, groups, windows, same_padding_of(op));
    return as_given(op, bias.tensor ? graph_binary(op->graph, OP_ADD, y, per_channel(op, bias, &y)) : y);
}

/* A depthwise convolution that looks only back, with the samples that its next call will need as a second output. */
static struct view causal_convolution(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), w = input_of(op, 1);
    struct window windows[2] = {
        {.stride = 1, .dilation = 1},
        {.size = w.shape.sizes[2], .stride = 1, .dilation = attribute_integer(op, "dilation", 1)}};
    REQUIRE(op,
            x.shape.rank == 3 && w.shape.rank == 3 && windows[1].size && windows[1].dilation > 0 &&
                windows[1].dilation < MAX_ELEMENTS,
            "it needs sequences, taps for each channel, and a positive dilation");

    struct shape kept = x.shape;
    shape_fix_axis(&kept, 2, window_reach(&windows[1]) - 1);
    struct view past =
        graph_broadcast(graph, has_input(op, 3) ? op->inputs[3] : graph_scalar(graph, view_dtype(&x), 0), &kept);
    struct view all = graph_concat(graph, (struct view[]){past, x}, 2, 2);
    op->outputs[1] = graph_slice(graph, all, 2, graph_extent(graph, &x.shape, 2), graph_extent(graph, &kept, 2), 1);

    struct view y = as_given(op, graph_conv(graph, as_image(op, all), as_image(op, w), x.shape.sizes[1], windows));
    y = has_input(op, 2) ? graph_binary(graph, OP_ADD, y, per_channel(op, op->inputs[2], &y)) : y;
    bool is_gated = ATTRIBUTE_CHOICE(op, "activation", "none", "silu", "swish");
    return is_gated ? graph_activate(graph, y, (struct activation){.kind = ACTIVATION_SILU}) : y;
}

/* Rounding up adds a last window, unless that would begin in the padding. */
static void round_outputs_up(struct window *window, bool varies)
{
    if (varies) { /* as much as any size needs */
        window->pad_after = MAX(window->pad_after, MIN(window->pad_after + window->stride, window_reach(window)) - 1);
        return;
    }

    int64_t slack = window->input + window->pad_before + window->pad_after - window_reach(window);
    int64_t last_start = (slack > 0 ? divide_up(slack, window->stride) : 0) * window->stride;
    if (slack > -window->stride && last_start < window->input + window->pad_before)
        window->pad_after += last_start - slack;
}

static void add_window(struct operation *op, const struct view *x, int axis, struct pooling *pooling)
{
    int place = MAX(axis, 0);
    struct window *window = &pooling->windows[place];
    *window = window_of(op, x, NULL, axis);
    check_spare_pads(op, window, axis);
    if (attribute_integer(op, "count_include_pad", 0)) {
        pooling->counted_before[place] = window->pad_before;
        pooling->counted_after[place] = window->pad_after;
    }
    bool is_same = same_padding_of(op) != NOT_SAME, varies = x->shape.varying[place_of(x, axis)];
    if (attribute_integer(op, "ceil_mode", 0) && !is_same)
        round_outputs_up(window, varies);
    bool overhangs = attribute_integer(op, "count_include_pad", 0) && window->pad_after > pooling->counted_after[place];
    REQUIRE_SUPPORTED(
        op, !overhangs || window->dilation == 1 || x->shape.rank < 5,
        "ceil_mode takes a dilated window past the padding, and ONNX's reference and ONNX Runtime count its taps "
        "differently");
    bool counts_all = attribute_integer(op, "count_include_pad", 0) && is_same;
    if (counts_all || op->variant == POOL_NORM || (op->variant == POOL_QUANTIZED_MEAN && overhangs))
        pooling->counted_before[place] = pooling->counted_after[place] = MAX_ELEMENTS;
}

static struct view pool(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = as_image(op, input_of(op, 0));
    struct pooling plane = {.mean = op->variant != POOL_MAX}, depth = {.windows = {{.size = 1}}, .mean = plane.mean};
    bool is_column_major = attribute_integer(op, "storage_order", 0);
    for (int axis = first_axis(&x); axis < 2; axis++)
        add_window(op, &x, axis, axis < 0 ? &depth : &plane);

    double p = op->variant == POOL_NORM ? onnx_norm_order(op) : 0;
    x = p > 0 ? magnitude_power(graph, x, p) : x;
    struct view y = graph_pool_windows(graph, x, depth, plane, same_padding_of(op));
    if (op->variant == POOL_MAX && op->node->outputs.count > 1 && *op->node->outputs.items[1]) {
        const struct window windows[] = {depth.windows[0], plane.windows[0], plane.windows[1]};
        op->outputs[1] = as_given(op, graph_pool_positions(graph, x, &y.shape, windows + first_axis(&x) + 1,
                                                           same_padding_of(op), is_column_major));
    }
    double taps = (double)depth.windows[0].size * (double)plane.windows[0].size * (double)plane.windows[1].size;
    return as_given(op, p > 0 ? magnitude_power(graph, graph_with(graph, OP_MULTIPLY, y, taps), 1 / p) : y);
}

/* Each element goes to its position among all those of the result. */
static struct view unpool(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0), image = as_image(op, x), positions = input_of(op, 1);
    struct shape shape = x.shape;
    for (int axis = MIN(first_axis(&x), 1); axis < 2; axis++) {
        struct window window = window_of(op, &image, NULL, axis);
        const struct size *all = graph_transposed_length(graph, &x.shape, place_of(&x, axis), &window);
        all = size_offset(graph->sizes, all, -window.pad_before - window.pad_after);
        graph_set_extent(graph, &shape, place_of(&x, axis), all, MAX_ELEMENTS);
    }
    shape = has_input(op, 2) ? shape_of_sizes(op, input_sizes(op, 2)) : shape;
    graph_check_shape(graph, &shape);

    struct shape line = {.rank = 1};
    graph_merge_extents(graph, &line, 0, &shape, 0, shape.rank);
    struct view zeros = graph_broadcast(graph, graph_scalar(graph, view_dtype(&x), 0), &line);
    positions = graph_unsqueeze(graph, graph_broadcast(graph, positions, &x.shape), x.shape.rank);
    return reshape_to(op, graph_scatter_nd(graph, zeros, positions, x, OP_SELECT, INDICES_FROM_START), shape);
}

static struct view deformed_convolution(struct operation *op)
{
    enum { OFFSETS = 2, BIAS, MASK };
    struct view x = input_of(op, 0), w = input_of(op, 1);
    REQUIRE_SUPPORTED(op, x.shape.rank == 4 && w.shape.rank == 4, "it is %d-D, and only 2-D is supported",
                      x.shape.rank - 2);
    const struct window windows[] = {window_of(op, &x, &w, 0), window_of(op, &x, &w, 1)};
    struct deformation how = {
        .offsets = input_of(op, OFFSETS),
        .mask = has_input(op, MASK) ? op->inputs[MASK] : (struct view){0},
        .groups = attribute_integer(op, "offset_group", 1),
    };
    struct view y = graph_conv_deformed(op->graph, x, w, attribute_integer(op, "group", 1), windows, &how);
    return has_input(op, BIAS) ? graph_binary(op->graph, OP_ADD, y, per_channel(op, op->inputs[BIAS], &y)) : y;
}

/* Of an attribute that has `count` values, or none. */
static int64_t listed_value(struct operation *op, const char *name, int index, int count, int64_t least)
{
    struct integers values = attribute_integers(op, name);
    REQUIRE(op, !values.count || values.count == count, "the attribute %s needs %d values", name, count);
    int64_t value = values.count ? values.items[index] : least;
    REQUIRE(op, value >= least && value < MAX_ELEMENTS, "the attribute %s has the value %lld", name, (long long)value);
    return value;
}

static struct view columns_to_image(struct operation *op)
{
    struct shape image = shape_of_sizes(op, input_sizes(op, 1)), block = shape_of(op, input_integers(op, 2));
    int axes = image.rank;
    REQUIRE_SUPPORTED(op, axes >= 1 && axes <= 3, "it is %d-D, and only 1-D to 3-D are supported", axes);
    REQUIRE(op, block.rank == axes && shape_fits(&block) && shape_fits(&image),
            "its block_shape does not fit its image_shape");

    struct window windows[3];
    for (int i = 0; i < axes; i++) {
        windows[i] = (struct window){
            .size = block.sizes[i],
            .stride = listed_value(op, "strides", i, axes, 1),
            .dilation = listed_value(op, "dilations", i, axes, 1),
            .pad_before = listed_value(op, "pads", i, 2 * axes, 0),
            .pad_after = listed_value(op, "pads", axes + i, 2 * axes, 0),
        };
    }
    return graph_fold_patches(op->graph, input_of(op, 0), &image, windows);
}

static struct view matmul(struct operation *op)
{
    return graph_matmul(op->graph, input_of(op, 0), input_of(op, 1));
}

static struct view scaled(struct operation *op, struct view x, const char *factor_name)
{
    double factor = attribute_real(op, factor_name, 1);
    return factor == 1 ? x : graph_with(op->graph, OP_MULTIPLY, x, factor);
}

static struct view gemm(struct operation *op)
{
    struct view operands[2];
    for (int i = 0; i < 2; i++) {
        operands[i] = input_of(op, i);
        int rank = operands[i].shape.rank;
        REQUIRE(op, rank == 2 || (!i && rank), "it needs matrices, but an operand is %s",
                shape_label(&operands[i].shape).text);
        if (attribute_integer(op, i ? "transB" : "transA", 0))
            operands[i] = transpose_matrices(operands[i]);
    }
    struct view y = scaled(op, graph_matmul(op->graph, operands[0], operands[1]), "alpha");
    dismiss_attributes(op, "broadcast"); /* it only permits what is always done */
    /* As in BLAS and ONNX's reference, a beta of 0 leaves C out, NaNs and all. */
    if (attribute_real(op, "beta", 1) == 0 || !has_input(op, 2))
        return y;
    return graph_binary(op->graph, OP_ADD, y,
                        graph_broadcast(op->graph, scaled(op, input_of(op, 2), "beta"), &y.shape));
}

const struct known_operator onnx_layers[] = {
    {"AveragePool", pool, POOL_MEAN, ONNX_WINDOW "ceil_mode count_include_pad"},
    {"CausalConvWithState", causal_convolution, 0, "activation dilation"},
    {"Col2Im", columns_to_image, 0, "dilations pads strides"},
    {"Conv", convolution, false, ONNX_WINDOW "group"},
    {"ConvTranspose", convolution, true, ONNX_WINDOW "group output_padding output_shape"},
    {"DeformConv", deformed_convolution, 0, "dilations group kernel_shape offset_group pads strides"},
    {"Einsum", import_einsum, 0, "equation"},
    {"Gemm", gemm, 0, "alpha beta transA transB broadcast"},
    {"LpPool", pool, POOL_NORM, ONNX_WINDOW "ceil_mode p"},
    {"MatMul", matmul, 0, ""},
    {"MaxPool", pool, POOL_MAX, ONNX_WINDOW "ceil_mode storage_order"},
    {"MaxUnpool", unpool, 0, "kernel_shape pads strides"},
    {0},
};
