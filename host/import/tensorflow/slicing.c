/* Operators that join tensors, pad them, or take parts of them. */

#include "host/graph/composite/composite.h"
#include "host/import/operators/shaping.h"
#include "host/import/tensorflow/operators.h"

enum axis_place { AXIS_FIRST, AXIS_LAST, AXIS_APART };

static struct view concat(struct operation *op)
{
    int count = op->node->inputs.count;
    if (op->variant == AXIS_APART)
        return join_inputs(op, 0, count, attribute_integer(op, "axis", 0));
    bool first = op->variant == AXIS_FIRST;
    return join_inputs(op, first, count - 1, input_integer(op, first ? 0 : MAX(count - 1, 0)));
}

static struct view pack(struct operation *op)
{
    int count = op->node->inputs.count, rank = input_of(op, 0).shape.rank;
    int axis = axis_of(op, attribute_integer(op, "axis", 0), rank + 1);
    struct view *pieces = ARENA_ARRAY(op->graph->arena, struct view, count);
    for (int i = 0; i < count; i++) {
        REQUIRE(op, input_of(op, i).shape.rank == rank, "its inputs differ in shape");
        pieces[i] = graph_unsqueeze(op->graph, op->inputs[i], axis);
    }
    return graph_concat(op->graph, pieces, count, axis);
}

static struct view unpack(struct operation *op)
{
    struct view x = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank), count = op->node->outputs.count;
    check_output_count(op, "num");
    if (x.shape.varying[axis])
        graph_match_axes(op->graph, &x.shape, axis, &(struct shape){1, {count}}, 0);
    REQUIRE(op, x.shape.sizes[axis] == count, "it has %d outputs for an axis of %lld", count,
            (long long)x.shape.sizes[axis]);
    for (int i = 0; i < count; i++)
        op->outputs[i] = without_axes(op->graph, view_slice(x, axis, i, 1, 1), 1U << axis);
    return op->outputs[0];
}

static struct view split_evenly(struct operation *op)
{
    struct view x = input_of(op, 1);
    int axis = axis_of(op, input_integer(op, 0), x.shape.rank), count = op->node->outputs.count;
    check_output_count(op, "num_split");
    REQUIRE(op, count && (x.shape.varying[axis] || x.shape.sizes[axis] % count == 0),
            "it cannot split an axis of %lld evenly among %d outputs", (long long)x.shape.sizes[axis], count);
    struct shape part = x.shape;
    graph_divide_axis(op->graph, &part, axis, count);
    return split_among_outputs(op, x, axis, (struct size_list){0});
}

/* One size may be -1, and then takes what is left. */
static struct view split_by_sizes(struct operation *op)
{
    struct view x = input_of(op, 0);
    int axis = axis_of(op, input_integer(op, 2), x.shape.rank), open = -1;
    struct size_list given = input_sizes(op, 1);
    const struct size *left = graph_extent(op->graph, &x.shape, axis);
    for (int i = 0; i < given.count; i++) {
        if (size_is(given.items[i], -1))
            open = i;
        else
            left = size_step(op->graph->sizes, left, given.items[i], -1);
    }
    if (open >= 0)
        given.items[open] = left;
    check_output_count(op, "num_split");
    return split_among_outputs(op, x, axis, given);
}

static struct view slice(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    struct size_list starts = input_positions(op, 1), counts = input_positions(op, 2);
    REQUIRE(op, starts.count == x.shape.rank && counts.count == x.shape.rank,
            "it needs a start and a size for each axis");
    for (int axis = 0; axis < x.shape.rank; axis++) {
        const struct size *start = starts.items[axis], *length = graph_extent(graph, &x.shape, axis),
                          *zero = size_constant(graph->sizes, 0);
        const struct size *left = size_step(graph->sizes, length, start, -1);
        const struct size *count = position_from_start(graph->sizes, counts.items[axis],
                                                       size_offset(graph->sizes, left, 1)); /* -1 is all that is left */
        const char *outside = arena_printf(graph->arena, "it reaches outside axis %d, which has %s", axis,
                                           size_text(graph->arena, length));
        graph_require_at_most(graph, size_constant(graph->sizes, -1), counts.items[axis], outside);
        graph_require_at_most(graph, zero, start, outside);
        graph_require_at_most(graph, zero, count, outside);
        graph_require_at_most(graph, count, left, outside);
        x = graph_slice(graph, x, axis, start, count, 1);
    }
    return x;
}

/* Each has a bit for each entry of a strided slice. */
struct masks {
    int64_t begin, end, ellipsis, new_axis, shrink;
};

static struct masks masks_of(struct operation *op)
{
    return (struct masks){attribute_integer(op, "begin_mask", 0), attribute_integer(op, "end_mask", 0),
                          attribute_integer(op, "ellipsis_mask", 0), attribute_integer(op, "new_axis_mask", 0),
                          attribute_integer(op, "shrink_axis_mask", 0)};
}

static bool mask_has(int64_t mask, int entry)
{
    return (uint64_t)mask >> entry & 1;
}

/* How many axes the entries after an ellipsis take. */
static int axes_after(struct operation *op, const struct masks *masks, int ellipsis, int count)
{
    int axes = 0;
    for (int entry = ellipsis + 1; entry < count; entry++) {
        REQUIRE(op, !mask_has(masks->ellipsis, entry), "it has two ellipses");
        axes += !mask_has(masks->new_axis, entry);
    }
    return axes;
}

/* Python's x[...]: each entry is a range, an index, a new axis or an ellipsis. */
static struct view strided_slice(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct sizes *sizes = op->graph->sizes;
    struct size_list begins = input_positions(op, 1), ends = input_positions(op, 2);
    struct integers steps = input_integers(op, 3);
    REQUIRE(op, ends.count == begins.count && steps.count == begins.count && begins.count <= 2 * MAX_RANK,
            "its begins, ends and strides differ in length, or are too many");
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "offset", 0), "the option offset=true is not supported");
    struct masks masks = masks_of(op);
    for (int entry = 0, axis = 0; entry < begins.count; entry++) {
        const struct size *begin = begins.items[entry], *end = ends.items[entry];
        int64_t step = steps.items[entry];
        if (mask_has(masks.ellipsis, entry)) {
            int next = x.shape.rank - axes_after(op, &masks, entry, begins.count);
            axis = MAX(axis, next);
            continue;
        }
        if (mask_has(masks.new_axis, entry)) {
            x = graph_unsqueeze(op->graph, x, axis++);
            continue;
        }
        REQUIRE(op, axis < x.shape.rank, "it has more indices than its input has axes");
        bool from_edge = mask_has(masks.begin, entry);
        if (mask_has(masks.shrink, entry)) {
            struct view index = graph_size_scalar(op->graph, from_edge ? size_constant(sizes, 0) : begin, DTYPE_I64);
            x = graph_take(op->graph, x, index, axis, INDICES_FROM_EITHER_END);
        } else {
            int64_t far = step > 0 ? MAX_ELEMENTS : -MAX_ELEMENTS;
            x = slice_axis(op, x, axis++, from_edge ? size_constant(sizes, -far) : begin,
                           mask_has(masks.end, entry) ? size_constant(sizes, far) : end, step);
        }
    }
    return x;
}

static struct view reverse(struct operation *op)
{
    struct view x = input_of(op, 0);
    unsigned axes = axes_of(op, input_integers(op, 1), x.shape.rank);
    for (int axis = 0; axis < x.shape.rank; axis++)
        if (axes >> axis & 1)
            x = graph_reverse(op->graph, x, axis);
    return x;
}

/* The axis moves to just after the batch, and the picks then move to where it was. */
static struct view gather_in_batches(struct graph *graph, struct view data, struct view indices, int axis, int batch)
{
    int order[MAX_RANK], picks = indices.shape.rank - batch, between = axis - batch;
    for (int i = 0; i < MAX_RANK; i++)
        order[i] = i < batch || i > axis ? i : i == batch ? axis : i - 1;
    struct view y = graph_gather_nd(graph, view_permute(data, order),
                                    graph_unsqueeze(graph, indices, indices.shape.rank), batch, INDICES_FROM_START);
    for (int i = 0; i < MAX_RANK; i++)
        order[i] = i < batch || i >= axis + picks ? i : i < axis ? i + picks : i - between;
    return view_permute(y, order);
}

/* The variant says which input is the data. */
static struct view gather(struct operation *op)
{
    struct view data = input_of(op, op->variant);

    dismiss_attributes(op, "validate_indices"); /* TensorFlow itself no longer reads it */
    int64_t axis = has_input(op, 2) ? input_integer(op, 2) : attribute_integer(op, "axis", 0);
    struct view indices = input_of(op, 1 - op->variant);
    int64_t batch = attribute_integer(op, "batch_dims", 0);
    int own_axis = axis_of(op, axis, data.shape.rank);
    batch += batch < 0 ? indices.shape.rank : 0;
    REQUIRE(op, batch >= 0 && batch <= MIN(own_axis, indices.shape.rank),
            "its batch_dims do not fit its axis and indices");
    return batch ? gather_in_batches(op->graph, data, indices, own_axis, (int)batch)
                 : graph_take(op->graph, data, indices, own_axis, INDICES_FROM_START);
}

static struct margins margins_of(struct operation *op, int index, int rank)
{
    struct size_list amounts = input_sizes(op, index);
    REQUIRE(op, amounts.count == 2 * rank, "it has %d pads for %d axes", amounts.count, rank);
    struct margins margins = {0};
    for (int i = 0; i < amounts.count; i++) {
        graph_require_at_most(op->graph, size_constant(op->graph->sizes, 0), amounts.items[i],
                              "its padding is negative");
        margins.amounts[i / 2][i % 2] = amounts.items[i];
    }
    return margins;
}

static struct view pad(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct margins margins = margins_of(op, 1, x.shape.rank);
    return pad_by(op->graph, x, &margins, PAD_CONSTANT,
                  has_input(op, 2) ? input_of(op, 2) : graph_scalar(op->graph, DTYPE_F32, 0));
}

struct view mirror_pad(struct operation *op, struct view x, int index)
{
    struct graph *graph = op->graph;
    struct margins margins = margins_of(op, index, x.shape.rank);
    bool repeats_edge = ATTRIBUTE_CHOICE(op, "mode", "REFLECT", "SYMMETRIC");
    for (int axis = 0; axis < x.shape.rank; axis++) {
        const struct size *before = margins.amounts[axis][0], *after = margins.amounts[axis][1],
                          *length = graph_extent(graph, &x.shape, axis);
        if (!before || !after || (size_is(before, 0) && size_is(after, 0)))
            continue;
        graph_require_at_most(graph, size_greater(graph->sizes, before, after),
                              size_offset(graph->sizes, length, repeats_edge - 1),
                              arena_printf(graph->arena, "its padding is wider than axis %d", axis));
        if (!repeats_edge)
            continue;
        struct view pieces[] = {graph_slice(graph, x, axis, size_offset(graph->sizes, before, -1), before, -1), x,
                                graph_slice(graph, x, axis, size_offset(graph->sizes, length, -1), after, -1)};
        x = graph_concat(graph, pieces, COUNT_OF(pieces), axis);
    }
    return repeats_edge ? x : pad_by(graph, x, &margins, PAD_REFLECT, (struct view){0});
}

static struct view mirror(struct operation *op)
{
    return mirror_pad(op, input_of(op, 0), 1);
}

#define MASKS "begin_mask ellipsis_mask end_mask new_axis_mask shrink_axis_mask "

const struct known_operator graphdef_slicing[] = {
    {"Concat", concat, AXIS_FIRST, ""},
    {"ConcatV2", concat, AXIS_LAST, ""},
    {"Gather", gather, 0, "validate_indices"},
    {"GatherV2", gather, 0, "batch_dims"},
    {"MirrorPad", mirror, 0, "mode"},
    {"Pack", pack, 0, "axis"},
    {"Pad", pad, 0, ""},
    {"PadV2", pad, 0, ""},
    {"ReverseV2", reverse, 0, ""},
    {"Slice", slice, 0, ""},
    {"Split", split_evenly, 0, "num_split"},
    {"SplitV", split_by_sizes, 0, "num_split"},
    {"StridedSlice", strided_slice, 0, MASKS},
    {"Unpack", unpack, 0, "axis num"},
    {0},
};

const struct known_operator tflite_slicing[] = {
    {"CONCATENATION", concat, AXIS_APART, "axis"},
    {"EMBEDDING_LOOKUP", gather, 1, ""},
    {"GATHER", gather, 0, "axis batch_dims"},
    {"MIRROR_PAD", mirror, 0, "mode"},
    {"PACK", pack, 0, "axis"},
    {"PAD", pad, 0, ""},
    {"PADV2", pad, 0, ""},
    {"REVERSE_V2", reverse, 0, ""},
    {"SLICE", slice, 0, ""},
    {"SPLIT", split_evenly, 0, "num_split"},
    {"SPLIT_V", split_by_sizes, 0, "num_split"},
    {"STRIDED_SLICE", strided_slice, 0, MASKS "offset"},
    {"UNPACK", unpack, 0, "axis num"},
    {0},
};
