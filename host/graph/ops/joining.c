/* Concatenation and padding. */

#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/graph/strides.h"

/* The result lies as the largest piece that is computed does. */
static const struct view *leading_piece(const struct view pieces[], int count)
{
    const struct view *leader = pieces;
    for (const struct view *piece = pieces; piece < pieces + count; piece++)
        if (!view_is_constant(piece) &&
            (view_is_constant(leader) || shape_elements(&piece->shape) > shape_elements(&leader->shape)))
            leader = piece;
    return leader;
}

/* Copies each piece to its place, which is a view of `layout`: a contiguous shape with its axes in `order`. */
static struct view assemble(struct graph *graph, const struct view pieces[], const struct view places[], int count,
                            const struct view *layout, const int order[])
{
    struct shape physical = view_permute(*layout, order).shape;
    struct view *inputs = ARENA_ARRAY(graph->arena, struct view, count),
                *kept_places = ARENA_ARRAY(graph->arena, struct view, count);
    struct node node = {NODE_CONCAT, .inputs = inputs, .places = kept_places};
    for (int i = 0; i < count; i++) {
        if (shape_elements(&pieces[i].shape)) {
            inputs[node.input_count] = view_permute(pieces[i], order);
            kept_places[node.input_count++] = view_permute(places[i], order);
        }
    }
    return view_unpermute(graph_add_node(graph, &node, view_dtype(&pieces[0]), &physical), order);
}

static struct view layout_like(struct graph *graph, const struct view *model, const struct shape *shape, int order[])
{
    graph_check_shape(graph, shape);
    view_memory_order(model, order);
    struct shape physical = view_permute((struct view){.shape = *shape}, order).shape;
    return view_unpermute(view_contiguous(NULL, &physical), order);
}

/* Replaces each piece by its levels, if they all have the same scale and zero point. */
static bool share_levels(struct graph *graph, const struct view pieces[], int count, struct view levels[],
                         struct quantized *common)
{
    for (int i = 0; i < count; i++) {
        struct quantized q;
        if (!graph_uniform_levels(graph, pieces[i], &q) || (i && !levels_agree(&q, common)))
            return false;
        *common = q;
        levels[i] = q.levels;
    }
    return count > 1;
}

/* The same where they have scales along the axis, which are then joined too. */
static bool join_levels(struct graph *graph, const struct view pieces[], int count, int axis, struct view levels[],
                        struct quantized *common)
{
    struct view *scales = ARENA_ARRAY(graph->arena, struct view, count);
    struct view *zeros = ARENA_ARRAY(graph->arena, struct view, count);
    bool has_many_scales = false;
    for (int i = 0; i < count; i++) {
        struct quantized q;
        if (pieces[i].shape.varying[axis] || !graph_levels_across(graph, pieces[i], ~(1U << axis), &q) ||
            !q.scale.tensor || !view_is_constant(&q.scale) || !view_is_constant(&q.zero) ||
            (i && view_dtype(&q.levels) != view_dtype(levels)))
            return false;

        struct shape line = {.rank = pieces[i].shape.rank};
        for (int own = 0; own < line.rank; own++)
            line.sizes[own] = own == axis ? pieces[i].shape.sizes[axis] : 1;
        scales[i] = graph_broadcast(graph, q.scale, &line);
        zeros[i] = graph_broadcast(graph, q.zero, &line);
        levels[i] = q.levels;
        has_many_scales |= !view_is_uniform(&q.scale);
    }
    if (!has_many_scales) /* the quantize after the concatenation moves before it instead */
        return false;
    *common = (struct quantized){.scale = graph_concat(graph, scales, count, axis),
                                 .zero = graph_concat(graph, zeros, count, axis),
                                 .dtype = DTYPE_F32};
    return true;
}

/* Gives the pieces the same sizes along all other axes. Returns the shape of the result. */
static struct shape match_pieces(struct graph *graph, struct view pieces[], int count, int axis, struct shape shape)
{
    const struct size *length = size_constant(graph->sizes, 0);
    int64_t greatest = 0;
    for (struct view *piece = pieces; piece < pieces + count; piece++) {
        bool fits = piece->shape.rank == shape.rank;
        for (int i = 0; fits && i < shape.rank; i++) {
            if (i != axis && (shape.varying[i] || piece->shape.varying[i]))
                graph_match_axes(graph, &shape, i, &piece->shape, i);
            fits = i == axis || shape.sizes[i] == piece->shape.sizes[i];
        }
        GRAPH_REQUIRE(graph, fits, "%s and %s cannot be joined along axis %d", shape_label(&shape).text,
                      shape_label(&piece->shape).text, axis);
        length = size_step(graph->sizes, length, graph_extent(graph, &piece->shape, axis), 1);
        greatest += piece->shape.sizes[axis];
    }
    for (int i = 0; i < count * shape.rank; i++)
        if (i % shape.rank != axis)
            shape_copy_axis(&pieces[i / shape.rank].shape, i % shape.rank, &shape, i % shape.rank);
    graph_set_extent(graph, &shape, axis, length, greatest);
    return shape;
}

/* Each piece begins where the sizes in force put it. Those before `first` are there already. */
static struct view store_in_turn(struct graph *graph, struct view cell, struct view pieces[], int first, int count,
                                 int axis)
{
    const struct size *start = size_constant(graph->sizes, 0);
    for (int i = 0; i < count; i++) {
        const struct size *length = graph_extent(graph, &pieces[i].shape, axis);
        pieces[i].shape.sizes[axis] = MIN(pieces[i].shape.sizes[axis], cell.shape.sizes[axis]);
        if (i >= first)
            graph_store(graph, cell, size_product(graph->sizes, start, view_step(&cell, axis)), pieces[i]);
        start = size_step(graph->sizes, start, length, 1);
    }
    return cell;
}

/* The first piece is a state, which is given the others where it lies. They count once the run has succeeded. */
static struct view append_to_state(struct graph *graph, struct view pieces[], int count, int axis, struct shape shape)
{
    struct view state = pieces[0];
    int64_t bound = state.tensor->shape.sizes[axis];
    const struct size *length = graph_extent(graph, &shape, axis);
    graph_require_at_most(graph, length, size_constant(graph->sizes, bound),
                          arena_printf(graph->arena, "%s would pass the state's bound of %lld",
                                       size_text(graph->arena, length), (long long)bound));
    size_narrow(length, bound);
    state.tensor->may_grow = false;
    state.shape = shape;
    graph_set_extent(graph, &state.shape, axis, length, bound);
    return store_in_turn(graph, state, pieces, 1, count, axis);
}

struct view graph_concat(struct graph *graph, const struct view given[], int count, int axis)
{
    struct quantized q;
    struct view *levels = ARENA_ARRAY(graph->arena, struct view, count);
    if (share_levels(graph, given, count, levels, &q) || join_levels(graph, given, count, axis, levels, &q))
        return graph_expand_like(graph, &q, graph_concat(graph, levels, count, axis));

    struct view *pieces = arena_copy(graph->arena, given, (size_t)count * sizeof *given),
                *places = ARENA_ARRAY(graph->arena, struct view, count);
    const struct view *leader = leading_piece(given, count);
    struct shape shape = match_pieces(graph, pieces, count, axis, leader->shape);
    bool starts_vary = false;
    for (int i = 0; i < count; i++) {
        pieces[i] = graph_cast(graph, pieces[i], view_dtype(leader));
        starts_vary |= pieces[i].shape.varying[axis] != NULL;
    }
    if (count > 1 && state_growth_axis(graph, &pieces[0]) == axis)
        return append_to_state(graph, pieces, count, axis, shape);

    int order[MAX_RANK];
    struct view layout = layout_like(graph, leader, &shape, order);
    if (count > 1 && starts_vary) {
        struct shape physical = view_permute(layout, order).shape;
        struct view cell = graph_dense_cell(graph, view_dtype(leader), &physical);
        return store_in_turn(graph, view_unpermute(cell, order), pieces, 0, count, axis);
    }
    int64_t start = 0;
    for (int i = 0; i < count; start += pieces[i++].shape.sizes[axis])
        places[i] = view_slice(layout, axis, start, pieces[i].shape.sizes[axis], 1);
    return count == 1 ? pieces[0] : assemble(graph, pieces, places, count, &layout, order);
}

static struct view pad_from_itself(struct graph *graph, struct view view, int axis, int64_t before, int64_t after,
                                   enum pad_mode mode)
{
    int64_t length = view.shape.sizes[axis], count = before + length + after;
    GRAPH_REQUIRE(graph, length > 0, "an empty axis has nothing to pad with");
    int64_t period = mode == PAD_WRAP ? length : MAX(2 * length - 2, 1);
    int32_t *indices = graph_allocate(graph, DTYPE_I32, count);
    for (int64_t i = 0; i < count; i++) {
        int64_t phase = ((i - before) % period + period) % period;
        indices[i] = (int32_t)(mode == PAD_EDGE ? MIN(MAX(i - before, 0), length - 1)
                               : phase < length ? phase
                                                : period - phase);
    }
    return graph_gather(graph, view, graph_constant(graph, DTYPE_I32, &(struct shape){1, {count}}, indices), axis);
}

/* What stands on one side of the view along the axis. It is no longer than the view. */
static struct view margin_of(struct view view, int axis, bool is_after, int64_t count, enum pad_mode mode)
{
    int64_t length = view.shape.sizes[axis];
    if (mode == PAD_WRAP)
        return view_slice(view, axis, is_after ? 0 : length - count, count, 1);
    if (mode == PAD_REFLECT)
        return view_slice(view, axis, is_after ? length - 2 : count, count, -1);
    return view_slice(view, axis, is_after ? length - 1 : 0, count, 0);
}

enum { MOST_MIRRORED_AXES = 2, MOST_MIRRORED_PIECES = 9 };

static bool has_few_margins(const struct view *view, const int64_t before[], const int64_t after[])
{
    int axes = 0;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (MAX(before[axis], after[axis]) >= view->shape.sizes[axis])
            return false;
        axes += before[axis] || after[axis];
    }
    return axes && axes <= MOST_MIRRORED_AXES && !shape_varies(&view->shape);
}

/* One pass: each margin and corner is a copy of a part of the view. */
static struct view pad_with_margins(struct graph *graph, struct view view, const int64_t before[],
                                    const int64_t after[], enum pad_mode mode)
{
    struct shape shape = view.shape;
    unsigned axes = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] += before[axis] + after[axis];
        axes |= before[axis] || after[axis] ? 1U << axis : 0;
    }
    struct quantized q;
    if (graph_levels_across(graph, view, axes, &q))
        return graph_expand_like(graph, &q, pad_with_margins(graph, q.levels, before, after, mode));

    int order[MAX_RANK], count = 1;
    struct view layout = layout_like(graph, &view, &shape, order);
    struct view pieces[MOST_MIRRORED_PIECES], places[MOST_MIRRORED_PIECES];
    pieces[0] = view;
    places[0] = layout;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t length = view.shape.sizes[axis];
        const int64_t starts[] = {0, before[axis] + length}, amounts[] = {before[axis], after[axis]};
        for (int i = count - 1; i >= 0; i--) {
            for (int side = 0; side < 2; side++) {
                if (!amounts[side])
                    continue;
                pieces[count] = margin_of(pieces[i], axis, side, amounts[side], mode);
                places[count++] = view_slice(places[i], axis, starts[side], amounts[side], 1);
            }
            places[i] = view_slice(places[i], axis, before[axis], length, 1);
        }
    }
    return assemble(graph, pieces, places, count, &layout, order);
}

static struct view pad_mirrored(struct graph *graph, struct view view, const int64_t before[], const int64_t after[],
                                enum pad_mode mode)
{
    if (has_few_margins(&view, before, after))
        return pad_with_margins(graph, view, before, after, mode);
    for (int axis = 0; axis < view.shape.rank; axis++)
        if (before[axis] || after[axis])
            view = pad_from_itself(graph, view, axis, before[axis], after[axis], mode);
    return view;
}

/* One pass: the view goes in the middle, and a slab of the fill on each side of each axis. */
static struct view pad_with(struct graph *graph, const struct view *source, const int64_t before[],
                            const int64_t after[], struct view fill)
{
    struct shape shape = source->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] += before[axis] + after[axis];
    int order[MAX_RANK], count = 0;
    struct view layout = layout_like(graph, source, &shape, order), middle = layout, pieces[2 * MAX_RANK + 1],
                places[2 * MAX_RANK + 1];
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t start = before[axis], length = source->shape.sizes[axis];
        places[count++] = view_slice(middle, axis, 0, start, 1);
        places[count++] = view_slice(middle, axis, start + length, after[axis], 1);
        middle = view_slice(middle, axis, start, length, 1);
    }
    for (int i = 0; i < count; i++)
        pieces[i] = graph_broadcast(graph, fill, &places[i].shape);
    pieces[count] = *source;
    places[count++] = middle;
    return shape_equal(&shape, &source->shape) ? *source : assemble(graph, pieces, places, count, &layout, order);
}

/* So that a window can read the source instead. */
static struct view note_padding(struct graph *graph, struct zero_padding padding, const struct view *fill)
{
    if (padding.padded.tensor != padding.source.tensor && view_is_constant(fill)) {
        padding.fill = view_number(fill, 0);
        padding.padded.tensor->padding = arena_copy(graph->arena, &padding, sizeof padding);
    }
    return padding.padded;
}

/* Where each position of the padded axis takes its element from. */
static struct view mirrored_positions(struct graph *graph, struct view positions, struct view length,
                                      enum pad_mode mode)
{
    struct view last = graph_with(graph, OP_SUBTRACT, length, 1);
    if (mode == PAD_EDGE)
        return graph_binary(graph, OP_MIN, graph_with(graph, OP_MAX, positions, 0), last);
    struct view period = mode == PAD_WRAP ? length : graph_with(graph, OP_MULTIPLY, last, 2);
    struct view phase = graph_binary(graph, OP_ADD, graph_binary(graph, OP_REMAINDER, positions, period), period);
    phase = graph_binary(graph, OP_REMAINDER, phase, period);
    return mode == PAD_WRAP ? phase
                            : graph_binary(graph, OP_MIN, phase, graph_binary(graph, OP_SUBTRACT, period, phase));
}

struct view graph_pad_axis(struct graph *graph, struct view view, int axis, const struct size *const amounts[2],
                           enum pad_mode mode, struct view fill)
{
    struct sizes *sizes = graph->sizes;
    const struct size *zero = size_constant(sizes, 0), *cuts[2], *pads[2],
                      *kept = graph_extent(graph, &view.shape, axis);
    for (int side = 0; side < 2; side++) {
        pads[side] = size_greater(sizes, amounts[side], zero);
        cuts[side] = size_greater(sizes, size_scale(sizes, amounts[side], -1), zero);
        kept = size_step(sizes, kept, cuts[side], -1);
    }
    graph_require_at_most(graph, zero, kept, "negative padding takes away more than an axis has");
    view = graph_slice(graph, view, axis, cuts[0], kept, 1);
    if (pads[0] == zero && pads[1] == zero)
        return view;
    if (mode != PAD_CONSTANT) {
        struct shape line = {.rank = 1};
        graph_set_extent(graph, &line, 0, size_step(sizes, size_step(sizes, kept, pads[0], 1), pads[1], 1),
                         MAX_ELEMENTS);
        struct view positions = graph_binary(graph, OP_SUBTRACT, graph_positions(graph, DTYPE_I32, &line, 0),
                                             graph_size_scalar(graph, pads[0], DTYPE_I32));
        return graph_gather(
            graph, view, mirrored_positions(graph, positions, graph_size_scalar(graph, kept, DTYPE_I32), mode), axis);
    }

    struct quantized q;
    fill = graph_cast(graph, graph_reshape(graph, fill, (struct shape){0}), view_dtype(&view));
    if (graph_uniform_levels(graph, view, &q) && graph_level_of(graph, &q, fill, &fill))
        return graph_expand_like(graph, &q, graph_pad_axis(graph, q.levels, axis, pads, mode, fill));
    struct view pieces[3] = {[1] = view};
    for (int side = 0; side < 2; side++) {
        struct shape slab = view.shape;
        graph_set_extent(graph, &slab, axis, pads[side], MAX_ELEMENTS);
        pieces[side ? 2 : 0] = graph_broadcast(graph, fill, &slab);
    }
    struct zero_padding padding = {view, graph_concat(graph, pieces, COUNT_OF(pieces), axis)};
    padding.amounts[axis][0] = pads[0];
    padding.amounts[axis][1] = pads[1];
    return note_padding(graph, padding, &fill);
}

struct view graph_pad(struct graph *graph, struct view view, const int64_t before[], const int64_t after[],
                      enum pad_mode mode, struct view fill)
{
    int64_t left_before[MAX_RANK] = {0}, left_after[MAX_RANK] = {0};
    for (int axis = 0; axis < view.shape.rank; axis++) {
        GRAPH_REQUIRE_SUPPORTED(
            graph, MAX(before[axis], after[axis]) < MAX_ELEMENTS && MIN(before[axis], after[axis]) > -MAX_ELEMENTS,
            "the padding is too large");
        if (view.shape.varying[axis] && (before[axis] || after[axis])) {
            const struct size *amounts[] = {size_constant(graph->sizes, before[axis]),
                                            size_constant(graph->sizes, after[axis])};
            view = graph_pad_axis(graph, view, axis, amounts, mode, fill);
            continue;
        }
        int64_t start = MAX(-before[axis], 0), kept = view.shape.sizes[axis] - start - MAX(-after[axis], 0);
        GRAPH_REQUIRE(graph, kept >= 0, "negative padding takes away more than axis %d has", axis);
        view = view_slice(view, axis, start, kept, 1);
        left_before[axis] = MAX(before[axis], 0);
        left_after[axis] = MAX(after[axis], 0);
    }
    if (mode != PAD_CONSTANT)
        return pad_mirrored(graph, view, left_before, left_after, mode);

    fill = graph_cast(graph, graph_reshape(graph, fill, (struct shape){0}), view_dtype(&view));
    struct quantized q;
    if (graph_uniform_levels(graph, view, &q) && graph_level_of(graph, &q, fill, &fill))
        return graph_expand_like(graph, &q, graph_pad(graph, q.levels, left_before, left_after, mode, fill));

    struct zero_padding padding = {view, pad_with(graph, &view, left_before, left_after, fill)};
    for (int axis = 0; axis < view.shape.rank; axis++) {
        padding.amounts[axis][0] = size_constant(graph->sizes, left_before[axis]);
        padding.amounts[axis][1] = size_constant(graph->sizes, left_after[axis]);
    }
    return note_padding(graph, padding, &fill);
}
