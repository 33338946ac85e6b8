/* Constants, and operators that rearrange a tensor or tell its shape. */

#include "host/import/operators/shaping.h"
#include "host/import/onnx/onnx.h"

static struct view constant(struct operation *op)
{
    REQUIRE(op, op->node->attributes.count == 1, "it needs exactly one value");
    const struct attribute *value = op->node->attributes.items;
    if (find_attribute(op, "value"))
        return onnx_tensor(op->graph, op->source, value->message);
    if (find_attribute(op, "value_float"))
        return graph_scalar(op->graph, DTYPE_F32, attribute_real(op, "value_float", 0));
    if (find_attribute(op, "value_floats"))
        return graph_constant(op->graph, DTYPE_F32, &(struct shape){1, {value->reals.count}}, value->reals.items);
    if (find_attribute(op, "value_int"))
        return integer_scalar(op->graph, attribute_integer(op, "value_int", 0));
    struct integers values = attribute_integers(op, "value_ints");
    return integer_vector(op->graph, values.items, values.count);
}

static struct view constant_of_shape(struct operation *op)
{
    const struct attribute *value = find_attribute(op, "value");
    struct view element =
        value ? onnx_tensor(op->graph, op->source, value->message) : graph_scalar(op->graph, DTYPE_F32, 0);
    struct shape shape = shape_of_sizes(op, input_sizes(op, 0));
    return graph_broadcast(op->graph, graph_reshape(op->graph, element, (struct shape){0}), &shape);
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return MIN(MAX(axis < 0 ? axis + rank : axis, 0), rank);
}

static struct view shape(struct operation *op)
{
    struct shape whole = input_of(op, 0).shape;
    int64_t start = clamp_axis(attribute_integer(op, "start", 0), whole.rank),
            end = clamp_axis(attribute_integer(op, "end", whole.rank), whole.rank);
    return shape_vector(op->graph, &whole, (int)start, (int)end);
}

static struct view size(struct operation *op)
{
    struct shape whole = input_of(op, 0).shape;
    return graph_size_scalar(op->graph, graph_extents(op->graph, &whole, 0, whole.rank), DTYPE_I64);
}

static struct view dropout(struct operation *op)
{
    if (attribute_real(op, "ratio", 0.5) != 0 || has_input(op, 1))
        onnx_refuse_training(op, has_input(op, 2) && input_number(op, 2) != 0);
    dismiss_attributes(op, "is_test seed"); /* by now, nothing is dropped */
    struct view x = input_of(op, 0);
    op->outputs[1] =
        graph_broadcast(op->graph, graph_scalar(op->graph, op->opset < 10 ? view_dtype(&x) : DTYPE_BOOL, 1), &x.shape);
    return x;
}

static struct view reshape(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct shape wanted = shape_of_sizes(op, input_sizes(op, 1));
    bool zero_copies = !attribute_integer(op, "allowzero", 0);
    for (int axis = 0; axis < MIN(wanted.rank, x.shape.rank); axis++)
        if (wanted.sizes[axis] == 0 && zero_copies)
            shape_copy_axis(&wanted, axis, &x.shape, axis);
    return reshape_to(op, x, wanted);
}

static struct view squeeze(struct operation *op)
{
    return squeeze_axes(op, input_of(op, 0), attribute_or_input(op, "axes", 1));
}

static struct view transpose(struct operation *op)
{
    return permute_axes(op, input_of(op, 0), attribute_integers(op, "perm"));
}

static struct view blocks(struct operation *op)
{
    return move_blocks(op, input_of(op, 0), attribute_integer(op, "blocksize", 0), op->variant,
                       ATTRIBUTE_CHOICE(op, "mode", "DCR", "CRD"));
}

static struct view flatten(struct operation *op)
{
    struct view x = input_of(op, 0);
    int64_t given = attribute_integer(op, "axis", 1);
    int axis = given == x.shape.rank ? x.shape.rank : axis_of(op, given, x.shape.rank);
    struct shape matrix = {.rank = 2};
    graph_merge_extents(op->graph, &matrix, 0, &x.shape, 0, axis);
    graph_merge_extents(op->graph, &matrix, 1, &x.shape, axis, x.shape.rank);
    return graph_reshape(op->graph, x, matrix);
}

static struct view unsqueeze(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers given = attribute_or_input(op, "axes", 1);
    int rank = x.shape.rank + given.count;
    REQUIRE_SUPPORTED(op, rank <= MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    unsigned axes = axes_of(op, given, rank);
    REQUIRE(op, __builtin_popcount(axes) == given.count, "it names an axis twice");
    for (int axis = 0; axis < rank; axis++)
        if (axes >> axis & 1)
            x = graph_unsqueeze(op->graph, x, axis);
    return x;
}

static struct view expand(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct shape wanted = shape_of_sizes(op, input_sizes(op, 1));
    wanted = graph_common_shape(op->graph, &x.shape, &wanted);
    return graph_broadcast(op->graph, x, &wanted);
}

const struct known_operator onnx_shaping[] = {
    {"Constant", constant, 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, 0, "value"},
    {"DepthToSpace", blocks, true, "blocksize mode"},
    {"Dropout", dropout, 0, "ratio is_test seed"},
    {"Expand", expand, 0, ""},
    {"Flatten", flatten, 0, "axis"},
    {"Identity", import_identity, 0, ""},
    {"Range", import_range, 0, ""},
    {"Reshape", reshape, 0, "allowzero"},
    {"Shape", shape, 0, "start end"},
    {"Size", size, 0, ""},
    {"SpaceToDepth", blocks, false, "blocksize mode"},
    {"Squeeze", squeeze, 0, "axes"},
    {"Tile", import_tile, 0, ""},
    {"Transpose", transpose, 0, "perm"},
    {"Unsqueeze", unsqueeze, 0, "axes"},
    {0},
};
