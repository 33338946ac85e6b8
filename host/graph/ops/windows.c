/* Convolutions and pools. */

#include "host/graph/composite/composite.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/ops/product.h"
#include "host/graph/strides.h"

#include <math.h>

static const int channels_last[] = {0, 2, 3, 1};

/* An image, and the padding that windows see around it. */
struct framed {
    struct view x;
    struct conv2d *conv;
    const struct size *pads[2][2]; /* [down, across][before, after] */
};

static struct window *window_along(const struct framed *f, int direction)
{
    return direction ? &f->conv->horizontal : &f->conv->vertical;
}

static struct framed frame(struct graph *graph, struct view x, struct conv2d *conv)
{
    struct framed f = {x, conv};
    graph_require_fixed(graph, &x.shape, 1);
    for (int i = 0; i < 2; i++) {
        struct window *window = window_along(&f, i);
        window->input = x.shape.sizes[2 + i];
        f.pads[i][0] = size_constant(graph->sizes, window->pad_before);
        f.pads[i][1] = size_constant(graph->sizes, window->pad_after);
    }
    return f;
}

/* With channels last. */
static struct shape output_shape(struct graph *graph, const struct framed *f)
{
    struct sizes *sizes = graph->sizes;
    struct shape shape = {4, {f->conv->batch, [3] = f->conv->filters}, {f->x.shape.varying[0]}};
    for (int i = 0; i < 2; i++) {
        const struct window *window = window_along(f, i);
        const struct size *input = graph_extent(graph, &f->x.shape, 2 + i);
        const struct size *padded = size_step(sizes, size_step(sizes, input, f->pads[i][0], 1), f->pads[i][1], 1);
        const struct size *reach = size_constant(sizes, window_reach(window));
        if (!size_is_constant(padded))
            graph_require_at_most(graph, reach, padded,
                                  arena_printf(graph->arena, "a window spans %lld, more than %s",
                                               (long long)reach->constant, size_text(graph->arena, padded)));
        if (f->pads[i][0]->most + f->pads[i][1]->most >= reach->constant)
            graph_require_at_most(graph, size_constant(sizes, 1), input, "a window moves over an empty image");

        const struct size *steps = size_divide(sizes, size_step(sizes, padded, reach, -1), window->stride);
        shape.sizes[1 + i] = window_outputs(window);
        shape.varying[1 + i] = size_is(steps, shape.sizes[1 + i] - 1) ? NULL : size_offset(sizes, steps, 1);
    }
    return shape;
}

static void set_box(struct graph *graph, struct task *task, const struct framed *f)
{
    const struct size *const *varying = f->x.shape.varying;
    const struct size *sizes[WINDOW_NUMBERS] = {varying[0],    varying[2],    varying[3],   f->pads[0][0],
                                                f->pads[0][1], f->pads[1][0], f->pads[1][1]};
    task_set_box(graph->arena, task, sizes);
    if (!task->box)
        return;
    struct box *box = arena_copy(graph->arena, task->box, sizeof *box);
    for (int i = WINDOW_PADS; i < WINDOW_NUMBERS; i++) /* a smaller image may have more padding */
        box->numbers[i].most = MAX(box->numbers[i].most, sizes[i]->most);
    task->box = box;
}

/* The padding by the axes of `x`, if that is all of the padded tensor with its axes in some order. Else NULL. */
static const struct zero_padding *padding_of(const struct view *x, struct zero_padding *out)
{
    const struct zero_padding *made = x->tensor->padding;
    if (!made || !view_is_as_large_as_tensor(x) || !shape_elements(&made->source.shape))
        return NULL;
    *out = (struct zero_padding){.source = {made->source.tensor, x->shape, .offset = made->source.offset},
                                 .fill = made->fill};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int own = made->padded.shape.rank - 1;
        while (own >= 0 &&
               (made->padded.shape.sizes[own] != x->shape.sizes[axis] || made->padded.strides[own] != x->strides[axis]))
            own--;
        if (x->shape.sizes[axis] == 1 && !x->shape.varying[axis])
            continue;
        if (own < 0 || x->shape.sizes[axis] == 1)
            return NULL;
        shape_copy_axis(&out->source.shape, axis, &made->source.shape, own);
        out->source.strides[axis] = made->source.strides[own];
        out->amounts[axis][0] = made->amounts[own][0];
        out->amounts[axis][1] = made->amounts[own][1];
    }
    return out;
}

static bool is_padded_along(const struct zero_padding *padding, int axis)
{
    const struct size *const *amounts = padding->amounts[axis];
    return amounts[0] && !(size_is(amounts[0], 0) && size_is(amounts[1], 0));
}

/* A window's own numbers are those of the greatest padded image, so amounts that vary share out what it has. */
static void widen_frame(struct graph *graph, struct framed *f, int direction, const struct size *const amounts[2],
                        int64_t input)
{
    struct window *window = window_along(f, direction);
    int64_t total = window->input - input;
    int64_t after = size_is_constant(amounts[1]) ? amounts[1]->constant : MAX(total - amounts[0]->most, 0);
    window->pad_before += size_is_constant(amounts[0]) ? amounts[0]->constant : MAX(total - after, 0);
    window->pad_after += after;
    window->input = input;
    for (int side = 0; side < 2; side++)
        f->pads[direction][side] = size_step(graph->sizes, f->pads[direction][side], amounts[side], 1);
}

/* What the model put around the image becomes the windows' own padding, which costs no copy. */
static bool absorb_padding(struct graph *graph, struct framed *f, double fill)
{
    struct quantized q;
    bool has_levels = fill == 0 && graph_uniform_levels(graph, f->x, &q) && view_is_constant(&q.zero);
    const struct zero_padding *padding = padding_of(has_levels ? &q.levels : &f->x, &(struct zero_padding){0});
    if (!padding || padding->fill != (has_levels ? view_number(&q.zero, 0) : fill) || is_padded_along(padding, 0) ||
        is_padded_along(padding, 1))
        return false;
    for (int i = 0; i < 2; i++)
        if (is_padded_along(padding, 2 + i))
            widen_frame(graph, f, i, padding->amounts[2 + i], padding->source.shape.sizes[2 + i]);
    f->x = has_levels ? graph_expand_like(graph, &q, padding->source) : padding->source;
    return true;
}

/* With several filters a channel, repeating each channel makes it depthwise, which vectorizes far better. */
static void repeat_channels(struct graph *graph, struct framed *f)
{
    struct conv2d *conv = f->conv;
    if (conv->groups == 1 || conv->groups != conv->channels || conv->filters == conv->groups)
        return;
    struct shape joined = f->x.shape;
    struct view x = graph_unsqueeze(graph, f->x, 2);
    x.shape.sizes[2] = conv->filters / conv->groups;
    joined.sizes[1] = conv->filters;
    f->x = graph_reshape(graph, x, joined);
    conv->channels = conv->groups = conv->filters;
}

enum { SEGMENTS = 16 };

/* Whether a filter for each of a few channels would leave most lanes idle, for long enough to pay for two copies. */
static bool suits_segments(const struct framed *f, const struct view *w)
{
    enum { MOST_CHANNELS = 3, LEAST_TAPS = 9, LEAST_OUTPUTS = 1024 };
    const struct conv2d *conv = f->conv;
    int64_t each = window_outputs(&conv->horizontal) / SEGMENTS;
    bool is_plain = !shape_varies(&f->x.shape) && !f->x.tensor->origin && !w->tensor->origin;
    return is_plain && conv->channels <= MOST_CHANNELS && conv->groups == conv->channels &&
           conv->filters <= MOST_CHANNELS && conv->vertical.size * conv->horizontal.size >= LEAST_TAPS &&
           each * conv->horizontal.stride >= window_reach(&conv->horizontal) / 2 && each >= 2 &&
           conv_pixels(conv) >= LEAST_OUTPUTS && shape_elements(&f->x.shape) < MAX_ELEMENTS / SEGMENTS;
}

/* Cuts the rows into overlapping segments, which become further channels. */
static struct view convolve_segments(struct graph *graph, const struct framed *f, struct view w)
{
    const struct conv2d *conv = f->conv;
    struct window across = conv->horizontal;
    int64_t outputs = window_outputs(&across), each = divide_up(outputs, SEGMENTS), step = each * across.stride;
    int64_t width = step - across.stride + window_reach(&across), channels = conv->filters * SEGMENTS;
    int64_t before[MAX_RANK] = {[3] = across.pad_before};
    int64_t after[MAX_RANK] = {[3] = (SEGMENTS - 1) * step + width - across.pad_before - across.input};
    struct view x = graph_pad(graph, f->x, before, after, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));

    x = graph_unsqueeze(graph, view_permute(x, channels_last), 4);
    x.strides[3] = conv->channels > 1 ? x.strides[3] : 0;
    x.shape.sizes[3] = conv->filters;
    x.shape.sizes[2] = width;
    x.shape.sizes[4] = SEGMENTS;
    x.strides[4] = step * x.strides[2];
    x = graph_reshape(graph, graph_copy(graph, x), (struct shape){4, {conv->batch, x.shape.sizes[1], width, channels}});

    w = graph_unsqueeze(graph, w, 1);
    w.shape.sizes[1] = SEGMENTS;
    w = graph_reshape(graph, w, (struct shape){4, {channels, 1, conv->vertical.size, across.size}});
    across.pad_before = across.pad_after = 0;
    struct view y =
        graph_conv(graph, view_unpermute(x, channels_last), w, channels, (struct window[]){conv->vertical, across});

    int64_t height = y.shape.sizes[2];
    y = graph_reshape(graph, y, (struct shape){5, {conv->batch, conv->filters, SEGMENTS, height, each}});
    y = graph_copy(graph, view_permute(y, (const int[]){0, 1, 3, 2, 4}));
    y = graph_reshape(graph, y, (struct shape){4, {conv->batch, conv->filters, height, SEGMENTS * each}});
    return view_slice(y, 3, 0, outputs, 1);
}

/* Whether one or two filters would leave most lanes idle, and their taps would fill them. */
static bool suits_shifted_sums(const struct framed *f, const struct view *w)
{
    enum { MOST_FILTERS = 2, LEAST_CHANNELS = 16, LEAST_TAPS = 3, MOST_TAPS = 16, LEAST_OUTPUTS = 1024 };
    const struct conv2d *conv = f->conv;
    int64_t taps = conv->vertical.size * conv->horizontal.size;
    for (int i = 0; i < 4; i++)
        if (!size_is_constant(f->pads[i / 2][i % 2]))
            return false;
    return !f->x.tensor->origin && !w->tensor->origin && view_dtype(&f->x) == DTYPE_F32 && conv->groups == 1 &&
           conv->filters <= MOST_FILTERS && conv->channels >= LEAST_CHANNELS && taps >= LEAST_TAPS &&
           taps <= MOST_TAPS && taps * conv->filters <= conv->channels && conv->vertical.stride == 1 &&
           conv->horizontal.stride == 1 && conv_pixels(conv) >= LEAST_OUTPUTS;
}

/* Each tap is a 1x1 filter of its own. Their results are moved into line, and added. */
static struct view convolve_by_shifted_sums(struct graph *graph, const struct framed *f, struct view w)
{
    const struct conv2d *conv = f->conv;
    const struct window *down = &conv->vertical, *across = &conv->horizontal;
    int64_t taps = down->size * across->size;
    struct window point = {.stride = 1, .dilation = 1};
    w = view_permute(w, (const int[]){2, 3, 0, 1});
    w = graph_reshape(graph, w, (struct shape){4, {taps * conv->filters, conv->channels, 1, 1}});
    struct view parts = graph_conv(graph, f->x, w, 1, (struct window[]){point, point});

    int64_t before[MAX_RANK] = {0, 0, down->pad_before, across->pad_before};
    int64_t after[MAX_RANK] = {0, 0, down->pad_after, across->pad_after};
    parts = graph_pad(graph, parts, before, after, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
    struct shape shape = output_shape(graph, f);
    struct view sum = {0};
    for (int64_t tap = 0; tap < taps; tap++) {
        struct view part = view_slice(parts, 1, tap * conv->filters, conv->filters, 1);
        const int64_t starts[] = {tap / across->size * down->dilation, tap % across->size * across->dilation};
        for (int i = 0; i < 2; i++)
            part = graph_slice(graph, part, 2 + i, size_constant(graph->sizes, starts[i]),
                               graph_extent(graph, &shape, 1 + i), 1);
        sum = tap ? graph_binary(graph, OP_ADD, sum, part) : part;
    }
    return sum;
}

struct view graph_conv(struct graph *graph, struct view x, struct view w, int64_t groups,
                       const struct window windows[2])
{
    GRAPH_REQUIRE_SUPPORTED(graph, !shape_varies(&w.shape), "its weights must have fixed sizes");
    struct task task = {&conv2d_kind, .conv = {x.shape.sizes[0], x.shape.sizes[1], w.shape.sizes[0], groups,
                                               .vertical = windows[0], windows[1]}};
    struct conv2d *conv = &task.conv;
    struct framed f = frame(graph, graph_factor(graph, x), conv);
    conv->vertical.size = w.shape.sizes[2];
    conv->horizontal.size = w.shape.sizes[3];
    GRAPH_REQUIRE(graph, checked_product(w.shape.sizes[1], groups) == conv->channels,
                  "its input has %lld channels, but its weights are %s in %lld groups", (long long)conv->channels,
                  shape_label(&w.shape).text, (long long)groups);
    graph_check_task(graph, &task);
    if (either_is_double(&f.x, &w)) {
        struct shape result = view_unpermute((struct view){.shape = output_shape(graph, &f)}, channels_last).shape;
        return graph_conv_doubles(graph, f.x, graph_factor(graph, w), conv, &result);
    }

    while (absorb_padding(graph, &f, 0))
        continue;
    if (suits_segments(&f, &w))
        return convolve_segments(graph, &f, w);
    if (suits_shifted_sums(&f, &w))
        return convolve_by_shifted_sums(graph, &f, w);
    repeat_channels(graph, &f);
    set_box(graph, &task, &f);
    graph_check_task(graph, &task);
    w = view_permute(graph_factor(graph, w), channels_last);
    struct shape shape = output_shape(graph, &f);
    return view_unpermute(graph_add_product(graph, &task, view_permute(f.x, channels_last), w, &shape), channels_last);
}

/* How many taps, from the first on, lie within that distance. */
static struct view taps_within(struct graph *graph, struct view distance, const struct window *window)
{
    distance = graph_with(graph, OP_ADD, graph_with(graph, OP_MAX, distance, 0), (double)window->dilation - 1);
    return graph_with(graph, OP_MIN, graph_with(graph, OP_DIVIDE, distance, (double)window->dilation),
                      (double)window->size);
}

/* For each output in that direction: how many of its taps a mean counts. */
static struct view counted_taps(struct graph *graph, const struct framed *f, const struct pooling *pooling,
                                int direction)
{
    const struct window *window = window_along(f, direction);
    struct shape outputs = output_shape(graph, f), line = {.rank = 1};
    shape_copy_axis(&line, 0, &outputs, 1 + direction);
    struct sizes *sizes = graph->sizes;
    const struct size *zero = size_constant(sizes, 0), *const *written = pooling->written[direction];
    int64_t before = pooling->counted_before[direction], after = pooling->counted_after[direction];
    if (!written[0] && before >= window->pad_before && after >= window->pad_after)
        return graph_broadcast(graph, graph_scalar(graph, view_dtype(&f->x), (double)window->size), &line);

    /* The part that counts, from where the windows begin. */
    const struct size *first = size_offset(sizes, written[0] ? written[0] : zero, window->pad_before - before);
    const struct size *end =
        size_offset(sizes, graph_extent(graph, &f->x.shape, 2 + direction), window->pad_before + after);
    end = written[1] ? size_step(sizes, end, written[1], -1) : end;

    struct view origins =
        graph_with(graph, OP_MULTIPLY, graph_positions(graph, DTYPE_I32, &line, 0), (double)window->stride);
    struct view to_first = graph_binary(graph, OP_SUBTRACT, graph_size_scalar(graph, first, DTYPE_I32), origins);
    struct view to_end = graph_binary(graph, OP_SUBTRACT, graph_size_scalar(graph, end, DTYPE_I32), origins);
    struct view taps =
        graph_binary(graph, OP_SUBTRACT, taps_within(graph, to_end, window), taps_within(graph, to_first, window));
    return graph_cast(graph, graph_with(graph, OP_MAX, taps, 1), view_dtype(&f->x));
}

static double lowest_of(enum dtype dtype)
{
    return dtype_is_float(dtype) ? -INFINITY : (double)reduction_identity(REDUCE_MAX, dtype).integer;
}

/* Whether each channel lies apart from the others, in rows that are long enough for vectors to run along them. Where
 * windows are far apart, only those of x need be. */
static bool suits_planes(const struct view *x, const struct pooling *pooling)
{
    enum { LEAST_OUTPUTS = 8, LEAST_INPUTS = 32 };
    struct window across = pooling->windows[1];
    across.input = x->shape.sizes[3];
    return x->shape.sizes[1] > 1 && !x->shape.varying[0] && !x->shape.varying[1] && view_is_contiguous(x) &&
           across.stride > 0 && (window_outputs(&across) >= LEAST_OUTPUTS || across.input >= LEAST_INPUTS);
}

/* Each channel is an image of its own, which spares turning the tensor. */
static struct view pool_planes(struct graph *graph, struct view x, const struct pooling *pooling)
{
    int64_t batch = x.shape.sizes[0], channels = x.shape.sizes[1];
    x.shape.sizes[0] = batch * channels;
    x.shape.sizes[1] = 1;
    x.strides[0] = x.strides[1];
    struct view y = graph_pool(graph, x, pooling);

    y.shape.sizes[0] = batch;
    y.shape.sizes[1] = channels;
    y.strides[1] = y.strides[0];
    y.strides[0] *= channels;
    return y;
}

struct view graph_pool(struct graph *graph, struct view x, const struct pooling *pooling)
{
    struct quantized q;
    if (!pooling->mean && graph_levels_across(graph, x, ~(1U << 1), &q) && levels_ascend(&q))
        return graph_expand_like(graph, &q, graph_pool(graph, q.levels, pooling));

    if (suits_planes(&x, pooling))
        return pool_planes(graph, x, pooling);

    enum dtype dtype = view_dtype(&x);
    bool picks_integers = !pooling->mean && (dtype_is_narrow(dtype) || dtype == DTYPE_BOOL);
    int64_t channels = x.shape.sizes[1];
    struct conv2d sizes = {x.shape.sizes[0],   channels, channels, channels, .vertical = pooling->windows[0],
                           pooling->windows[1]};
    struct framed f = frame(graph, picks_integers ? x : graph_float(graph, x), &sizes);
    graph_check_task(graph, &(struct task){&conv2d_kind, .conv = sizes}); /* the rules of a depthwise convolution */

    struct view inputs[3];
    for (int i = 0; i < 2 && pooling->mean; i++)
        inputs[1 + i] = graph_operand(graph, counted_taps(graph, &f, pooling, i));
    while (shape_varies(&f.x.shape) && absorb_padding(graph, &f, pooling->mean ? 0 : lowest_of(view_dtype(&f.x))))
        continue;
    inputs[0] = graph_contiguous(graph, view_permute(f.x, channels_last));

    struct shape shape = output_shape(graph, &f);
    struct node node = {NODE_POOL, .inputs = inputs, .input_count = pooling->mean ? 3 : 1,
                        .task = {&pool_kind, .pool = {sizes, pooling->mean}}};
    set_box(graph, &node.task, &f);
    return view_unpermute(graph_add_node(graph, &node, view_dtype(&f.x), &shape), channels_last);
}
