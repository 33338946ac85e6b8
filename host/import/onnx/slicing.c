/* Operators that join tensors, or take parts of them. */

#include "host/import/onnx/operator.h"

static struct view concat(struct operation *op)
{
    for (int i = 0; i < MAX(op->node->inputs.count, 1); i++)
        input_of(op, i);
    return graph_concat(op->graph, op->inputs, op->node->inputs.count,
                        axis_of(op, attribute_integer(op, "axis", 1), op->inputs[0].shape.rank));
}

static struct view split(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers sizes = attribute_or_input(op, "split", 1);
    int axis = axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank), count = op->node->outputs.count;
    int64_t length = x.shape.sizes[axis], start = 0;
    REQUIRE(op, !sizes.count || sizes.count == count, "it has %d outputs, but %d sizes", count, sizes.count);
    for (int i = 0; i < count; i++) {
        int64_t size = sizes.count ? sizes.items[i] : MIN(divide_up(length, count), length - start);
        REQUIRE(op, size >= 0 && size <= length - start, "its sizes add up to more than %lld", (long long)length);
        op->outputs[i] = view_slice(x, axis, start, size, 1);
        start += size;
    }
    REQUIRE(op, start == length, "its sizes add up to less than %lld", (long long)length);
    return op->outputs[0];
}

static int64_t clamp_position(int64_t position, int64_t length, int64_t least, int64_t most)
{
    return MAX(MIN(position < 0 ? position + length : position, most), least);
}

static struct view slice(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers starts = attribute_or_input(op, "starts", 1), ends = attribute_or_input(op, "ends", 2);
    struct integers axes = attribute_or_input(op, "axes", 3), steps = attribute_or_input(op, "steps", 4);
    REQUIRE(op,
            starts.given && ends.count == starts.count && (!axes.given || axes.count == starts.count) &&
                (!steps.given || steps.count == starts.count),
            "its starts, ends, axes and steps differ in length");
    for (int i = 0; i < starts.count; i++) {
        int axis = axis_of(op, axes.given ? axes.items[i] : i, x.shape.rank);
        int64_t length = x.shape.sizes[axis],
                step = steps.given ? MAX(MIN(steps.items[i], MAX_ELEMENTS), -MAX_ELEMENTS) : 1;
        REQUIRE(op, step != 0, "a step is 0");
        int64_t last = step > 0 ? length : length - 1;
        int64_t start = clamp_position(starts.items[i], length, 0, last),
                end = clamp_position(ends.items[i], length, step > 0 ? 0 : -1, last);
        int64_t count = step > 0 ? divide_up(MAX(end - start, 0), step) : divide_up(MAX(start - end, 0), -step);
        x = view_slice(x, axis, start, MIN(count, length), step);
    }
    return x;
}

static struct view gather(struct operation *op)
{
    struct view data = input_of(op, 0);
    return graph_gather(op->graph, data, input_of(op, 1),
                        axis_of(op, attribute_integer(op, "axis", 0), data.shape.rank));
}

static struct view pad(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers amounts = attribute_or_input(op, "pads", 1), axes = attribute_or_input(op, "axes", 3);
    int count = axes.given ? axes.count : x.shape.rank;
    REQUIRE(op, amounts.count == 2 * count, "it has %d pads for %d axes", amounts.count, count);
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        int axis = axes.given ? axis_of(op, axes.items[i], x.shape.rank) : i;
        before[axis] = amounts.items[i];
        after[axis] = amounts.items[count + i];
    }
    struct view fill = has_input(op, 2) && op->inputs[2].tensor->count
                           ? op->inputs[2]
                           : graph_scalar(op->graph, DTYPE_F32, attribute_real(op, "value", 0));
    return graph_pad(op->graph, x, before, after,
                     (enum pad_mode)ATTRIBUTE_CHOICE(op, "mode", "constant", "reflect", "edge", "wrap"), fill);
}

const struct onnx_operator onnx_slicing[] = {
    {"Concat", concat, 0, "axis"},
    {"Gather", gather, 0, "axis"},
    {"Pad", pad, 0, "mode pads value"},
    {"Slice", slice, 0, "axes starts ends"},
    {"Split", split, 0, "axis split num_outputs"},
    {0},
};
