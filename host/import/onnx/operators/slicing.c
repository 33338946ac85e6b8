/* Operators that join tensors, or take parts of them. */

#include "host/graph/composite/composite.h"
#include "host/import/onnx/onnx.h"
#include "host/import/operators/shaping.h"

static struct view concat(struct operation *op)
{
    return join_inputs(op, 0, op->node->inputs.count, attribute_integer(op, "axis", 1));
}

/* Later opsets moved these attributes to inputs. */
static struct size_list sizes_from(struct operation *op, const char *name, int index,
                                   struct size_list (*read)(const struct operation *, int))
{
    return has_input(op, index) ? read(op, index) : as_sizes(op, attribute_integers(op, name));
}

static struct view split(struct operation *op)
{
    struct view x = input_of(op, 0);
    check_output_count(op, "num_outputs");
    return split_among_outputs(op, x, axis_of(op, attribute_integer(op, "axis", 0), x.shape.rank),
                               sizes_from(op, "split", 1, input_sizes));
}

static struct view slice(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers axes = attribute_or_input(op, "axes", 3), steps = attribute_or_input(op, "steps", 4);
    struct size_list starts = sizes_from(op, "starts", 1, input_positions),
                     ends = sizes_from(op, "ends", 2, input_positions);
    REQUIRE(op,
            (has_input(op, 1) || find_attribute(op, "starts")) && ends.count == starts.count &&
                (!axes.given || axes.count == starts.count) && (!steps.given || steps.count == starts.count),
            "its starts, ends, axes and steps differ in length");
    for (int i = 0; i < starts.count; i++) {
        int axis = axis_of(op, axes.given ? axes.items[i] : i, x.shape.rank);
        x = slice_axis(op, x, axis, starts.items[i], ends.items[i], steps.given ? steps.items[i] : 1);
    }
    return x;
}

static struct view gather(struct operation *op)
{
    struct view data = input_of(op, 0);
    int axis = axis_of(op, attribute_integer(op, "axis", 0), data.shape.rank);
    return graph_take(op->graph, data, input_of(op, 1), axis, INDICES_FROM_EITHER_END);
}

static struct view pad(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct size_list amounts = sizes_from(op, "pads", 1, input_sizes);
    struct integers axes = attribute_or_input(op, "axes", 3);
    int count = axes.given ? axes.count : x.shape.rank;
    REQUIRE(op, amounts.count == 2 * count, "it has %d pads for %d axes", amounts.count, count);
    struct margins margins = {0};
    for (int i = 0; i < count; i++) {
        int axis = axes.given ? axis_of(op, axes.items[i], x.shape.rank) : i;
        margins.amounts[axis][0] = amounts.items[i];
        margins.amounts[axis][1] = amounts.items[count + i];
    }
    struct view fill = has_input(op, 2) && op->inputs[2].tensor->count
                           ? op->inputs[2]
                           : graph_scalar(op->graph, DTYPE_F32, attribute_real(op, "value", 0));
    return pad_by(op->graph, x, &margins,
                  (enum pad_mode)ATTRIBUTE_CHOICE(op, "mode", "constant", "reflect", "edge", "wrap"), fill);
}

static struct view crop_or_pad_around_centre(struct operation *op)
{
    struct sizes *sizes = op->graph->sizes;
    struct view x = input_of(op, 0);
    struct size_list wanted = input_sizes(op, 1);
    struct integers axes = attribute_integers(op, "axes");
    REQUIRE(op, wanted.count == (axes.given ? axes.count : x.shape.rank), "it needs one size for each axis");

    struct margins margins = {0};
    for (int i = 0; i < wanted.count; i++) {
        int axis = axes.given ? axis_of(op, axes.items[i], x.shape.rank) : i;
        const struct size *growth = size_step(sizes, wanted.items[i], graph_extent(op->graph, &x.shape, axis), -1);
        const struct size *shrinks = size_clamp(sizes, size_scale(sizes, growth, -1), 0, 1);
        margins.amounts[axis][0] = size_divide(sizes, size_step(sizes, growth, shrinks, 1), 2); /* toward zero */
        margins.amounts[axis][1] = size_step(sizes, growth, margins.amounts[axis][0], -1);
    }
    return pad_by(op->graph, x, &margins, PAD_CONSTANT, graph_scalar(op->graph, DTYPE_F32, 0));
}

const struct known_operator onnx_slicing[] = {
    {"CenterCropPad", crop_or_pad_around_centre, 0, "axes"},
    {"Concat", concat, 0, "axis"},
    {"Gather", gather, 0, "axis"},
    {"Pad", pad, 0, "mode pads value"},
    {"Slice", slice, 0, "axes starts ends"},
    {"Split", split, 0, "axis split num_outputs"},
    {0},
};
