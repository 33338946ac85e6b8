/* Outputs whose positions agree modulo the stride, a phase, form an ordinary convolution. Computing the phases and
 * interleaving them multiplies none of the zeros that a spread-out input would hold. */
#include "host/graph/composite/composite.h"

/* Along each axis. */
struct phasing {
    struct window windows[2];
    int64_t taps[2];         /* of the longest phase */
    int64_t groups, filters; /* the filters of one group */
};

/* Along one axis of a transposed convolution's weights: [phase][tap], with zeros where a phase lacks a tap. */
static struct view split_phases(struct graph *graph, struct view w, int axis, const struct window *window, int64_t taps)
{
    int64_t after[MAX_RANK] = {0}, count = window->stride * taps;
    after[axis] = 1;
    w = graph_pad(graph, w, (const int64_t[MAX_RANK]){0}, after, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
    int32_t *indices = graph_allocate(graph, DTYPE_I32, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t distance = i / taps + (taps - 1 - i % taps) * window->stride;
        indices[i] =
            (int32_t)(distance % window->dilation ? window->size : MIN(distance / window->dilation, window->size));
    }
    return graph_gather(graph, w, graph_constant(graph, DTYPE_I32, &(struct shape){1, {count}}, indices), axis);
}

/* From [channels][filters / groups][kh][kw] to a convolution's weights, with `phases` filters in place of each. */
static struct view as_filters(struct graph *graph, struct view w, int64_t groups, int64_t down, int64_t across)
{
    int64_t channels = w.shape.sizes[0] / groups, filters = w.shape.sizes[1];
    int64_t height = w.shape.sizes[2] / down, width = w.shape.sizes[3] / across;
    w = graph_reshape(graph, w, (struct shape){7, {groups, channels, filters, down, height, across, width}});
    w = view_permute(w, (const int[]){0, 3, 5, 2, 1, 4, 6});
    return graph_reshape(graph, w, (struct shape){4, {groups * down * across * filters, channels, height, width}});
}

/* One convolution, with a filter for each phase. */
static struct view phases_together(struct graph *graph, struct view x, struct view w, const struct phasing *phasing)
{
    struct window plain[2];
    for (int i = 0; i < 2; i++) {
        int64_t taps = phasing->taps[i];
        plain[i] = (struct window){.stride = 1, .dilation = 1, .pad_before = taps - 1, .pad_after = taps - 1};
        w = split_phases(graph, w, 2 + i, &phasing->windows[i], taps);
    }
    w = as_filters(graph, w, phasing->groups, phasing->windows[0].stride, phasing->windows[1].stride);
    return graph_conv(graph, x, w, phasing->groups, plain);
}

/* Cuts the weights down to the taps of one phase, last first. False if it has none. */
static bool take_phase(struct view *w, int axis, const struct phasing *phasing, int64_t phase, struct window *out)
{
    const struct window *window = &phasing->windows[axis];
    int64_t last = window->size - 1, step = 1;
    while (last >= 0 && last * window->dilation % window->stride != phase)
        last--;
    while (step * window->dilation % window->stride)
        step++;
    if (last < 0)
        return false;

    *w = view_slice(*w, 2 + axis, last, last / step + 1, -step);
    *out = (struct window){.stride = 1,
                           .dilation = step * window->dilation / window->stride,
                           .pad_before = last * window->dilation / window->stride,
                           .pad_after = phasing->taps[axis] - 1 - last % step * window->dilation / window->stride};
    return true;
}

/* A convolution for each phase. Zeros in place of the taps that a phase lacks would spread a neighbour's infinity. */
static struct view phases_apart(struct graph *graph, struct view x, struct view w, const struct phasing *phasing)
{
    int64_t across = phasing->windows[1].stride, count = phasing->windows[0].stride * across;
    GRAPH_REQUIRE_SUPPORTED(graph, count <= MAX_NODES, "its strides multiply to more than %d", MAX_NODES);
    struct shape shape = {5, {0, phasing->groups, w.shape.sizes[1]}};
    shape_copy_axis(&shape, 0, &x.shape, 0);
    for (int i = 0; i < 2; i++) {
        int64_t added = phasing->taps[i] - 1;
        graph_set_extent(graph, &shape, 3 + i, size_offset(graph->sizes, graph_extent(graph, &x.shape, 2 + i), added),
                         x.shape.sizes[2 + i] + added);
    }
    struct view *phases = ARENA_ARRAY(graph->arena, struct view, count);
    for (int64_t i = 0; i < count; i++) {
        struct view own = w;
        struct window windows[2];
        if (take_phase(&own, 0, phasing, i / across, &windows[0]) &&
            take_phase(&own, 1, phasing, i % across, &windows[1])) {
            own = as_filters(graph, own, phasing->groups, 1, 1);
            phases[i] = graph_reshape(graph, graph_conv(graph, x, own, phasing->groups, windows), shape);
        } else {
            phases[i] = graph_broadcast(graph, graph_scalar(graph, view_dtype(&w), 0), &shape);
        }
    }
    return graph_concat(graph, phases, (int)count, 2);
}

static struct view interleave_phases(struct graph *graph, struct view y, const struct phasing *phasing)
{
    int64_t down = phasing->windows[0].stride, across = phasing->windows[1].stride;
    struct shape apart = {5, {0, phasing->groups, down, across, phasing->filters}};
    struct shape joined = {2, {0, phasing->groups * phasing->filters}};
    shape_copy_axis(&apart, 0, &y.shape, 0);
    shape_copy_axis(&joined, 0, &y.shape, 0);
    shape_append(&apart, &y.shape, y.shape.rank - 2, y.shape.rank);
    shape_append(&joined, &y.shape, y.shape.rank - 2, y.shape.rank);
    graph_multiply_axis(graph, &joined, 2, down);
    graph_multiply_axis(graph, &joined, 3, across);

    y = view_permute(graph_reshape(graph, y, apart), (const int[]){0, 1, 4, 5, 2, 6, 3});
    return graph_reshape(graph, y, joined);
}

/* Takes the scale of each filter out of quantized weights, whose levels then move as those of one scale do. */
static bool take_out_scales(struct graph *graph, struct view *w, struct view *scales)
{
    struct quantized q;
    if (!graph_levels(graph, *w, &q) || !q.scale.tensor || !view_is_uniform(&q.zero))
        return false;
    *scales = view_without_repeats(q.scale);
    if (shape_elements(&scales->shape) != scales->shape.sizes[1])
        return false;
    q.scale = graph_scalar(graph, DTYPE_F32, 1);
    *w = graph_expand(graph, q);
    return true;
}

/* Applies a value for each filter, given by group, to the result of phases_together. */
static struct view with_each_phase(struct graph *graph, enum op op, struct view y, struct view values,
                                   const struct phasing *phasing)
{
    int64_t phases = phasing->windows[0].stride * phasing->windows[1].stride, channels = y.shape.sizes[1];
    struct shape by_phase = {3, {phasing->groups, phases, phasing->filters}};
    values = graph_broadcast(graph, values, &by_phase);
    return graph_binary(graph, op, y, graph_reshape(graph, values, (struct shape){3, {channels, 1, 1}}));
}

struct view graph_conv_transposed(struct graph *graph, struct view x, struct view w, struct view bias, int64_t groups,
                                  const struct window windows[2])
{
    GRAPH_REQUIRE_SUPPORTED(graph, !shape_varies(&w.shape), "its weights must have fixed sizes");
    graph_require_fixed(graph, &x.shape, 1);
    int64_t channels = x.shape.sizes[1], per_group = w.shape.sizes[1];
    GRAPH_REQUIRE(graph,
                  groups > 0 && channels % groups == 0 && w.shape.sizes[0] == channels && shape_elements(&w.shape),
                  "its input has %lld channels, but its weights are %s in %lld groups", (long long)channels,
                  shape_label(&w.shape).text, (long long)groups);

    struct phasing phasing = {{windows[0], windows[1]}, .groups = groups, per_group};
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    bool lacks_taps = false;
    for (int i = 0; i < 2; i++) {
        struct window *window = &phasing.windows[i];
        window->size = w.shape.sizes[2 + i];
        phasing.taps[i] = divide_up(window_reach(window), window->stride);
        before[2 + i] = -window->pad_before;
        after[2 + i] = window_reach(window) - phasing.taps[i] * window->stride - window->pad_after;
        lacks_taps |= phasing.taps[i] * window->stride > window->size;
    }

    struct view scales;
    bool in_integers = x.tensor->origin && take_out_scales(graph, &w, &scales);
    bool apart = lacks_taps && !in_integers;
    struct view y = (apart ? phases_apart : phases_together)(graph, x, graph_float(graph, w), &phasing);
    if (in_integers) {
        scales = graph_reshape(graph, scales, (struct shape){1, {scales.shape.sizes[1]}});
        y = with_each_phase(graph, OP_MULTIPLY, y, scales, &phasing);
    }

    /* Added before the phases are interleaved, a bias lets the task requantize. Padding would miss it. */
    bias = bias.tensor ? graph_broadcast(graph, bias, &(struct shape){1, {groups * per_group}}) : bias;
    if (in_integers && bias.tensor && MAX(MAX(before[2], before[3]), MAX(after[2], after[3])) <= 0) {
        bias = graph_reshape(graph, bias, (struct shape){3, {groups, 1, per_group}});
        y = with_each_phase(graph, OP_ADD, y, bias, &phasing);
        bias.tensor = NULL;
    }
    y = graph_pad(graph, interleave_phases(graph, y, &phasing), before, after, PAD_CONSTANT,
                  graph_scalar(graph, DTYPE_F32, 0));
    return bias.tensor ? graph_binary(graph, OP_ADD, y, graph_unsqueeze(graph, graph_unsqueeze(graph, bias, 1), 1)) : y;
}
