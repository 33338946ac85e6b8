#include "host/rewrite/rewrites.h"

#include "host/graph/ops/ops.h"
#include "host/graph/strides.h"
#include "host/task/kinds/expression.h"

/* Whether its pixels and its channels each stay evenly spaced, and as far apart, in every run. */
static bool keeps_its_pitch(const struct view *view, int64_t channels)
{
    if (!shape_varies(&view->shape) && !shape_varies(&view->tensor->shape))
        return true;
    int rank = view->shape.rank, first = rank;
    while (first > 0 && shape_product(&view->shape, first, rank) < channels)
        first--;
    int last_of_pixels = first - 1;
    while (last_of_pixels > 0 && view->shape.sizes[last_of_pixels] == 1)
        last_of_pixels--;
    return shape_product(&view->shape, first, rank) == channels && view_is_even(view, 0, first) &&
           (last_of_pixels < 0 || size_is_constant(view_step(view, last_of_pixels)));
}

/* The step between pixels, if the view is an image of these sizes with adjacent channels and evenly spaced pixels. */
static int64_t pitch_of(const struct view *view, int64_t pixels, int64_t channels)
{
    struct view matrix;
    if (shape_elements(&view->shape) != pixels * channels || !keeps_its_pitch(view, channels) ||
        !view_reshape(view, &(struct shape){2, {pixels, channels}}, &matrix) ||
        (channels > 1 && matrix.strides[1] != 1))
        return 0;
    return pixels == 1 ? channels : matrix.strides[0] >= channels ? matrix.strides[0] : 0;
}

void read_slice_in_place(struct graph *graph, struct node *node)
{
    (void)graph;
    if (node->kind != NODE_TASK || node->task.kind != &conv2d_kind)
        return;
    struct conv2d *conv = &node->task.conv;
    struct view *x = &node->inputs[OPERAND_X];
    if (!node_is_copy(x->tensor->producer) || !view_is_whole(x))
        return;
    const struct view *slice = &x->tensor->producer->inputs[0];
    int64_t pitch = pitch_of(slice, conv->batch * conv->vertical.input * conv->horizontal.input, conv->channels);
    if (pitch > conv->channels && !view_is_constant(slice)) {
        conv->x_pitch = pitch;
        *x = *slice;
    }
}

/* The view as [rows][the axes that make up `channels`], if it has such axes. */
static bool split_off_channels(const struct view *view, int64_t channels, struct view *out)
{
    const struct shape *own = &view->shape;
    int first = own->rank;
    while (first > 0 && shape_product(own, first, own->rank) < channels)
        first--;
    struct shape shape = {1, {shape_product(own, 0, first)}};
    for (int axis = first; axis < own->rank && shape.rank < MAX_RANK - 1; axis++)
        shape.sizes[shape.rank++] = own->sizes[axis];
    return shape_product(&shape, 1, shape.rank) == channels && view_reshape(view, &shape, out);
}

void shuffle_weights_instead(struct graph *graph, struct node *node)
{
    if (!node_is_product(node) || node->task.kind != &conv2d_kind)
        return;
    const struct conv2d *conv = &node->task.conv;
    struct view *x = &node->inputs[OPERAND_X], *w = &node->inputs[OPERAND_W], shuffled, weights;
    if (conv->groups > 1 || conv->x_pitch || !node_is_copy(x->tensor->producer) || x->tensor->readers > 1 ||
        !view_is_whole(x) || !view_is_constant(w) ||
        !keeps_its_pitch(&x->tensor->producer->inputs[0], conv->channels) ||
        !split_off_channels(&x->tensor->producer->inputs[0], conv->channels, &shuffled))
        return;

    /* The weights as [filter][kh][kw][the channels' axes]. */
    int order[MAX_RANK], weights_order[MAX_RANK] = {0, 1, 2}, rank = shuffled.shape.rank;
    view_memory_order(&shuffled, order);
    struct view source = view_permute(shuffled, order);
    struct shape shape = w->shape;
    if (order[0] || !view_is_contiguous(&source) || view_is_constant(&source) || rank + 2 > MAX_RANK)
        return;
    shape.rank = rank + 2;
    for (int axis = 1; axis < rank; axis++) {
        shape.sizes[axis + 2] = shuffled.shape.sizes[axis];
        weights_order[axis + 2] = order[axis] + 2;
    }
    if (!view_reshape(w, &shape, &weights))
        return;
    weights = view_permute(weights, weights_order);
    if (shape_elements(&shape) > graph->constant_budget)
        return;
    *w = graph_reshape(graph, weights, w->shape);
    *x = source;
}

/* Element number `piece` of each run along the last axis. */
static struct view strand(struct view view, int piece)
{
    view = view_slice(view, view.shape.rank - 1, piece, 1, 1);
    view.shape.rank--;
    return view;
}

void interleave_directly(struct graph *graph, struct node *node)
{
    if (!node_is_copy(node))
        return;
    struct view mixed = node->inputs[0];
    const struct node *concat = mixed.tensor->producer;
    while (mixed.shape.rank > 2 && mixed.shape.sizes[mixed.shape.rank - 1] == 1)
        mixed.shape.rank--;
    if (!concat || concat->kind != NODE_CONCAT || mixed.tensor->readers != 1 || mixed.shape.rank < 2 ||
        mixed.shape.sizes[mixed.shape.rank - 1] != concat->input_count)
        return;
    struct view *inputs = ARENA_ARRAY(graph->arena, struct view, concat->input_count),
                *places = ARENA_ARRAY(graph->arena, struct view, concat->input_count);
    for (int i = 0; i < concat->input_count; i++) {
        struct view wanted = strand(mixed, i), place = concat->places[i];
        place.tensor = wanted.tensor;
        if (shape_elements(&place.shape) != shape_elements(&wanted.shape) ||
            !view_reshape(&place, &wanted.shape, &place) || !view_equal(&place, &wanted) ||
            !view_reshape(&concat->inputs[i], &wanted.shape, &inputs[i]))
            return;
        places[i] = strand(view_contiguous(NULL, &mixed.shape), i);
    }
    node->kind = NODE_CONCAT;
    node->inputs = inputs;
    node->places = places;
    node->input_count = concat->input_count;
    node->label = arena_printf(graph->arena, "%.40s+shuffle", concat->label);
}

/* Whether vectors can run along its last axis, or along the one before with the last as strands. */
static bool copies_well(const struct view *view)
{
    enum { LEAST_RUN = 8 };
    int last = view->shape.rank - 1;
    if (last < 1 || view->shape.sizes[last] >= LEAST_RUN)
        return true;
    return view->shape.sizes[last] <= MAX_STRANDS && view->strides[last - 1] == 1 &&
           view->shape.sizes[last - 1] >= LEAST_RUN;
}

void merge_copies(struct graph *graph, struct node *node)
{
    if (!node_is_copy(node))
        return;
    struct view *read = node->inputs, merged;
    const struct node *first = read->tensor->producer;
    if (!node_is_copy(first) || read->tensor->readers != 1 || !node->output->count || shape_varies(&read->shape))
        return;

    const struct view *source = first->inputs;
    bool may_change = source->tensor->producer && source->tensor->producer->kind == NODE_CONTROL;
    if (may_change || source->tensor->shares || shape_varies(&source->shape) || shape_varies(&source->tensor->shape) ||
        !view_compose_split(source, read, &merged) || !copies_well(&merged))
        return;
    *read = merged;
    node->label = joined_labels(graph, first, node);
}

/* The sizes of a node whose results can have gaps between their pixels, or NULL. */
static struct conv2d *pitched_writer(struct node *node)
{
    if (node && node->kind == NODE_POOL)
        return &node->task.pool.conv;
    bool fits = node && node->kind == NODE_TASK && node->task.kind == &conv2d_kind && !node->task.epilogue.residual;
    return fits ? &node->task.conv : NULL;
}

void write_pieces_in_place(struct graph *graph, struct node *node)
{
    (void)graph;
    for (int i = 0; node->kind == NODE_CONCAT && i < node->input_count; i++) {
        struct tensor *piece = node->inputs[i].tensor;
        struct conv2d *conv = pitched_writer(piece->producer);
        struct view place = node->places[i];
        place.tensor = node->output;
        bool may_move = conv && piece->readers == 1 && view_is_whole(&node->inputs[i]);
        int64_t pitch = may_move ? pitch_of(&place, conv_pixels(conv), conv->filters) : 0;
        if (!pitch)
            continue;
        conv->y_pitch = pitch > conv->filters ? pitch : 0;
        piece->whole = node->output;
        piece->offset_in_whole = node->places[i].offset;
    }
}
