#include "host/graph/composite/composite.h"
#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/fold.h"
#include "host/graph/levels.h"
#include "host/graph/ops.h"
#include "host/graph/product.h"

#include <string.h>

#include <math.h>

static const int channels_last[] = {0, 2, 3, 1};

static void check_task(struct graph *graph, const struct task *task)
{
    struct error why;
    GRAPH_REQUIRE(graph, task_check(task, &why), "%s", why.text);
}

static bool either_is_double(const struct view *a, const struct view *b)
{
    return view_dtype(a) == DTYPE_F64 || view_dtype(b) == DTYPE_F64;
}

/* Channels last, for the input `x`. */
static struct shape output_shape(struct graph *graph, const struct conv2d *conv, const struct shape *x)
{
    struct shape shape = {
        4,
        {conv->batch, window_outputs(&conv->vertical), window_outputs(&conv->horizontal), conv->filters},
        {x->varying[0]}};
    for (int i = 0; i < 2; i++) {
        const struct window *window = i ? &conv->horizontal : &conv->vertical;
        if (!x->varying[2 + i])
            continue;
        const struct size *reach = size_constant(graph->sizes, window_reach(window));
        graph_require_at_most(graph, reach, x->varying[2 + i],
                              arena_printf(graph->arena, "a window spans %lld, more than %s",
                                           (long long)reach->constant, size_text(graph->arena, x->varying[2 + i])));
        const struct size *steps =
            size_divide(graph->sizes, size_step(graph->sizes, x->varying[2 + i], reach, -1), window->stride);
        graph_set_extent(graph, &shape, 1 + i, size_offset(graph->sizes, steps, 1), shape.sizes[1 + i]);
    }
    return shape;
}

/* Where a size varies, so does the place of the padding after it. It is therefore written out. */
static struct view pad_varying_axes(struct graph *graph, struct view x, struct window windows[2], double fill)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    graph_require_fixed(graph, &x.shape, 1);
    if (!x.shape.varying[2] && !x.shape.varying[3])
        return x;
    for (int i = 0; i < 2; i++) {
        if (!x.shape.varying[2 + i])
            continue;
        before[2 + i] = windows[i].pad_before;
        after[2 + i] = windows[i].pad_after;
        windows[i].pad_before = windows[i].pad_after = 0;
    }
    x = view_unpermute(graph_contiguous(graph, view_permute(x, channels_last)), channels_last);
    return graph_pad(graph, x, before, after, PAD_CONSTANT, graph_scalar(graph, view_dtype(&x), fill));
}

/* The padding by the axes of `x`, if that is all of the padded tensor with its axes in some order. Else NULL. */
static const struct zero_padding *padding_of(const struct view *x, struct zero_padding *out)
{
    const struct zero_padding *made = x->tensor->padding;
    if (!made || shape_elements(&x->shape) != x->tensor->count || !shape_elements(&made->source.shape))
        return NULL;
    *out = (struct zero_padding){.source = {made->source.tensor, x->shape, .offset = made->source.offset},
                                 .fill = made->fill};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int own = made->padded.shape.rank - 1;
        while (own >= 0 &&
               (made->padded.shape.sizes[own] != x->shape.sizes[axis] || made->padded.strides[own] != x->strides[axis]))
            own--;
        if (x->shape.sizes[axis] == 1)
            continue;
        if (own < 0)
            return NULL;
        out->source.shape.sizes[axis] = made->source.shape.sizes[own];
        out->source.strides[axis] = made->source.strides[own];
        out->before[axis] = made->before[own];
        out->after[axis] = made->after[own];
    }
    return out;
}

/* Zeros that the model put around the image become the convolution's own padding, which costs no copy. */
static struct view absorb_padding(struct graph *graph, struct view x, struct window *v, struct window *h)
{
    struct quantized q;
    bool has_levels = graph_uniform_levels(graph, x, &q) && view_is_constant(&q.zero);
    const struct zero_padding *padding = padding_of(has_levels ? &q.levels : &x, &(struct zero_padding){0});
    if (!padding || padding->fill != (has_levels ? view_number(&q.zero, 0) : 0))
        return x;
    if (padding->before[0] || padding->after[0] || padding->before[1] || padding->after[1])
        return x;
    for (int axis = 2; axis < 4; axis++) {
        struct window *window = axis == 2 ? v : h;
        window->input = padding->source.shape.sizes[axis];
        window->pad_before += padding->before[axis];
        window->pad_after += padding->after[axis];
    }
    return has_levels ? graph_expand_like(graph, &q, padding->source) : padding->source;
}

struct view graph_conv(struct graph *graph, struct view x, struct view w, int64_t groups, const struct window given[2])
{
    struct window windows[] = {given[0], given[1]};
    GRAPH_REQUIRE(graph, !shape_varies(&w.shape), "its weights must have fixed sizes");
    x = pad_varying_axes(graph, graph_factor(graph, x), windows, 0);
    struct task task = {&conv2d_kind, .conv = {x.shape.sizes[0], x.shape.sizes[1], w.shape.sizes[0], groups,
                                               .vertical = windows[0], windows[1]}};
    struct conv2d *conv = &task.conv;
    conv->vertical.input = x.shape.sizes[2];
    conv->horizontal.input = x.shape.sizes[3];
    conv->vertical.size = w.shape.sizes[2];
    conv->horizontal.size = w.shape.sizes[3];
    GRAPH_REQUIRE(graph, checked_product(w.shape.sizes[1], groups) == conv->channels,
                  "its input has %lld channels, but its weights are %s in %lld groups", (long long)conv->channels,
                  shape_label(&w.shape).text, (long long)groups);
    check_task(graph, &task);
    if (either_is_double(&x, &w)) {
        struct shape result = output_shape(graph, conv, &x.shape);
        result = view_unpermute((struct view){.shape = result}, channels_last).shape;
        return graph_conv_doubles(graph, x, graph_factor(graph, w), conv, &result);
    }
    x = absorb_padding(graph, x, &conv->vertical, &conv->horizontal);

    /* With several filters a channel, repeating each channel makes it depthwise, which vectorizes far better. */
    if (groups > 1 && groups == conv->channels && conv->filters > groups) {
        struct shape joined = x.shape;
        x = graph_unsqueeze(graph, x, 2);
        x.shape.sizes[2] = conv->filters / groups;
        joined.sizes[1] = conv->filters;
        x = graph_reshape(graph, x, joined);
        conv->channels = conv->groups = conv->filters;
    }
    check_task(graph, &task);
    w = view_permute(graph_factor(graph, w), channels_last);
    struct shape shape = output_shape(graph, conv, &x.shape);
    return view_unpermute(graph_add_product(graph, &task, view_permute(x, channels_last), w, &shape), channels_last);
}

static struct shape with_matrix(struct shape batch, const struct shape *matrices)
{
    shape_append(&batch, matrices, matrices->rank - 2, matrices->rank);
    return batch;
}

/* A product of the trip's part of a tensor from outside the loop is that part of one product, made before the loop.
 * The result has no tensor unless `a` is such a part. */
static struct view multiply_before_loop(struct graph *graph, const struct view *a, struct view b,
                                        const struct shape *result)
{
    const struct node *pick = a->tensor->producer;
    const struct scope *loop = graph->scope;
    if (!loop || loop->is_branch || !pick || pick->kind != NODE_GATHER || pick->input_count != 2 ||
        pick->gather.count != 1 || a->tensor->scope != loop || !view_is_whole(a) || b.shape.rank != 2 ||
        !view_is_known(&b))
        return (struct view){0};
    const struct view *all = &pick->inputs[0];
    int last = all->shape.rank - 1;
    if (view_is_constant(all) || all->tensor->scope == loop || pick->gather.split.length > loop->trips->most ||
        pick->gather.axis == last || all->shape.sizes[last] != b.shape.sizes[0])
        return (struct view){0};
    return graph_relabel(graph, graph_gather(graph, graph_matmul(graph, *all, b), pick->inputs[1], pick->gather.axis),
                         *result);
}

/* Both have their batch axes in full, unless the weights are shared. */
static struct view multiply(struct graph *graph, struct view a, struct view b, const struct shape *result)
{
    int a_last = a.shape.rank - 1, b_last = b.shape.rank - 1;
    if (a.shape.varying[a_last]) {
        a = graph_mask(graph, a, 1U << a_last, graph_scalar(graph, view_dtype(&a), 0));
        b = graph_mask(graph, b, 1U << (b_last - 1), graph_scalar(graph, view_dtype(&b), 0));
    }
    int64_t k = a.shape.sizes[a_last], n = b.shape.sizes[b_last], batch = shape_product(&b.shape, 0, b_last - 1);
    struct task task = {&dense_kind, .dense = {batch, shape_product(&a.shape, 0, a_last) / batch, n, k}};
    graph_check_shape(graph, &b.shape);
    if (shape_fits(&a.shape) && shape_fits(result)) /* or else it is refused later, unless it is part of attention */
        check_task(graph, &task);
    int order[MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    order[b_last - 1] = b_last;
    order[b_last] = b_last - 1;
    if (shape_varies(&b.shape)) /* so that the copy still knows what is in force */
        b = view_permute(graph_contiguous(graph, view_permute(b, order)), order);
    b = view_permute(graph_relabel(graph, b, (struct shape){3, {batch, k, n}}), (const int[]){0, 2, 1});
    return graph_add_product(graph, &task, a, b, result);
}

static const char batch_letters[MAX_RANK] = "abcdef";

/* Drops the batch axes along which the operand broadcasts. Returns Einsum's letters for those that are left. */
static const char *own_batch_letters(struct graph *graph, struct view *x, int batch_rank)
{
    char *own = arena_alloc(graph->arena, MAX_RANK, 1);
    int rank = x->shape.rank - 2;
    struct shape kept = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (x->shape.sizes[axis] == 1 && !x->shape.varying[axis])
            continue;
        own[kept.rank] = batch_letters[batch_rank - rank + axis];
        shape_append(&kept, &x->shape, axis, axis + 1);
    }
    *x = graph_relabel(graph, *x, with_matrix(kept, &x->shape));
    return own;
}

/* Repeats neither operand: a batch axis that only one has joins its rows or columns. */
static struct view multiply_without_repeats(struct graph *graph, struct view a, struct view b,
                                            const struct shape *batch)
{
    struct view operands[] = {a, b};
    const char *of_a = own_batch_letters(graph, &operands[0], batch->rank);
    const char *of_b = own_batch_letters(graph, &operands[1], batch->rank);
    char of_result[MAX_RANK] = "", *end = of_result;
    for (const char *letter = batch_letters; *letter; letter++)
        if (strchr(of_a, *letter) || strchr(of_b, *letter))
            *end++ = *letter;
    return graph_einsum(graph, arena_printf(graph->arena, "%smk,%skn->%smn", of_a, of_b, of_result), operands, 2);
}

static bool repeats_past_limit(const struct shape *own, const struct shape *repeated)
{
    return !shape_fits(repeated) && shape_elements(repeated) > shape_elements(own);
}

struct view graph_matmul(struct graph *graph, struct view a, struct view b)
{
    GRAPH_REQUIRE(graph, a.shape.rank && b.shape.rank, "it cannot multiply scalars");
    bool a_is_vector = a.shape.rank == 1, b_is_vector = b.shape.rank == 1;
    a = graph_factor(graph, a_is_vector ? graph_unsqueeze(graph, a, 0) : a);
    b = graph_factor(graph, b_is_vector ? graph_unsqueeze(graph, b, 1) : b);
    int a_depth = a.shape.rank - 1, b_depth = b.shape.rank - 2;
    if (a.shape.varying[a_depth] || b.shape.varying[b_depth])
        graph_match_axes(graph, &a.shape, a_depth, &b.shape, b_depth);
    GRAPH_REQUIRE(graph, a.shape.sizes[a_depth] == b.shape.sizes[b_depth], "it cannot multiply %s by %s",
                  shape_label(&a.shape).text, shape_label(&b.shape).text);

    struct shape a_batch = a.shape, b_batch = b.shape;
    a_batch.rank -= 2;
    b_batch.rank -= 2;
    struct shape batch = graph_common_shape(graph, &a_batch, &b_batch), result = batch;
    shape_append(&result, &a.shape, a_depth - 1, a_depth - a_is_vector);
    shape_append(&result, &b.shape, b_depth + 1, b.shape.rank - b_is_vector);
    if (!shape_elements(&a.shape) || !shape_elements(&b.shape))
        return graph_broadcast(graph, graph_scalar(graph, view_dtype(&a), 0), &result);

    if (either_is_double(&a, &b))
        return graph_relabel(graph, graph_matmul_doubles(graph, a, b), result);

    struct shape a_shape = with_matrix(batch, &a.shape), b_shape = with_matrix(batch, &b.shape);
    bool is_shared = shape_elements(&b_batch) == 1;
    if (repeats_past_limit(&a.shape, &a_shape) || (!is_shared && repeats_past_limit(&b.shape, &b_shape)))
        return graph_relabel(graph, multiply_without_repeats(graph, a, b, &batch), result);

    a = graph_broadcast(graph, a, &a_shape);
    struct view y = multiply_before_loop(graph, &a, b, &result);
    return y.tensor ? y : multiply(graph, a, is_shared ? b : graph_broadcast(graph, b, &b_shape), &result);
}

/* For each output: how many of its taps a mean counts. */
static struct view counted_taps(struct graph *graph, enum dtype dtype, const struct window *window, int64_t before,
                                int64_t after)
{
    int64_t outputs = window_outputs(window);
    void *counts = graph_allocate(graph, dtype, outputs);
    for (int64_t i = 0; i < outputs; i++) {
        int64_t origin = i * window->stride - window->pad_before;
        int64_t first = divide_up(MAX(-before - origin, 0), window->dilation);
        int64_t end = MIN(divide_up(MAX(window->input + after - origin, 0), window->dilation), window->size);
        dtype_store(dtype, counts, i, scalar_of(dtype, (double)MAX(end - first, 1)));
    }
    return graph_constant(graph, dtype, &(struct shape){1, {outputs}}, counts);
}

static double lowest_of(enum dtype dtype)
{
    return dtype_is_float(dtype) ? -INFINITY : (double)reduction_identity(REDUCE_MAX, dtype).integer;
}

struct view graph_pool(struct graph *graph, struct view x, const struct pooling *given)
{
    struct pooling own = *given, *pooling = &own;
    struct quantized q;
    if (!pooling->mean && graph_uniform_levels(graph, x, &q) && levels_ascend(&q))
        return graph_expand_like(graph, &q, graph_pool(graph, q.levels, pooling));

    for (int i = 0; i < 2 && pooling->mean; i++) {
        const struct window *window = &pooling->windows[i];
        if (pooling->counted_before[i] < window->pad_before || pooling->counted_after[i] < window->pad_after)
            graph_require_fixed(graph, &x.shape, 2 + i);
    }
    x = pad_varying_axes(graph, x, pooling->windows, pooling->mean ? 0 : lowest_of(view_dtype(&x)));
    int64_t channels = x.shape.sizes[1];
    struct task task = {&conv2d_kind, .conv = {x.shape.sizes[0], channels, channels, channels,
                                               .vertical = pooling->windows[0], pooling->windows[1]}};
    struct conv2d *pool = &task.conv;
    pool->vertical.input = x.shape.sizes[2];
    pool->horizontal.input = x.shape.sizes[3];
    check_task(graph, &task); /* its sizes obey the rules of a depthwise convolution */

    enum dtype dtype = view_dtype(&x);
    bool picks_integers = !pooling->mean && (dtype_is_narrow(dtype) || dtype == DTYPE_BOOL);
    x = picks_integers ? x : graph_float(graph, x);
    struct view inputs[3] = {graph_contiguous(graph, view_permute(x, channels_last))};
    for (int i = 0; i < 2 && pooling->mean; i++)
        inputs[1 + i] = counted_taps(graph, view_dtype(&x), i ? &pool->horizontal : &pool->vertical,
                                     pooling->counted_before[i], pooling->counted_after[i]);
    struct shape shape = output_shape(graph, pool, &x.shape);
    struct node node = {NODE_POOL, .inputs = inputs, .input_count = pooling->mean ? 3 : 1, .pool = *pool};
    return view_unpermute(graph_add_node(graph, &node, view_dtype(&x), &shape), channels_last);
}
