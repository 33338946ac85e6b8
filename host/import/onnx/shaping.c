/* Constants, and operators that rearrange a tensor or tell its shape. */

#include "host/import/onnx/operator.h"

#include <math.h>

static struct view integer_vector(struct graph *graph, const int64_t values[], int64_t count)
{
    return graph_constant(graph, DTYPE_I64, &(struct shape){1, {count}},
                          arena_copy(graph->arena, values, (size_t)count * sizeof *values));
}

static struct view integer_scalar(struct graph *graph, int64_t value)
{
    return graph_reshape(graph, integer_vector(graph, &value, 1), (struct shape){0});
}

static struct view constant(struct operation *op)
{
    REQUIRE(op, op->node->attributes.count == 1, "it needs exactly one value");
    const struct onnx_attribute *value = op->node->attributes.items;
    if (find_attribute(op, "value"))
        return onnx_tensor(op->graph, op->file, value->tensor);
    if (find_attribute(op, "value_float"))
        return graph_scalar(op->graph, DTYPE_F32, value->real);
    if (find_attribute(op, "value_floats"))
        return graph_constant(op->graph, DTYPE_F32, &(struct shape){1, {value->reals.count}}, value->reals.items);
    return find_attribute(op, "value_int") ? integer_scalar(op->graph, value->integer)
                                           : integer_vector(op->graph, value->integers.items, value->integers.count);
}

static struct view constant_of_shape(struct operation *op)
{
    const struct onnx_attribute *value = find_attribute(op, "value");
    struct view element =
        value ? onnx_tensor(op->graph, op->file, value->tensor) : graph_scalar(op->graph, DTYPE_F32, 0);
    struct shape shape = shape_of(op, input_integers(op, 0));
    return graph_broadcast(op->graph, graph_reshape(op->graph, element, (struct shape){0}), &shape);
}

static struct view range(struct operation *op)
{
    double start = input_number(op, 0), step = input_number(op, 2), steps = ceil((input_number(op, 1) - start) / step);
    REQUIRE(op, steps < MAX_ELEMENTS, "the range is endless or too long");
    enum dtype dtype = view_dtype(&op->inputs[0]);
    int64_t count = (int64_t)fmax(steps, 0);
    void *data = graph_allocate(op->graph, dtype, count);
    for (int64_t i = 0; i < count; i++)
        dtype_store(dtype, data, i, scalar_of(dtype, start + (double)i * step));
    return graph_constant(op->graph, dtype, &(struct shape){1, {count}}, data);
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
    return integer_vector(op->graph, whole.sizes + start, MAX(end - start, 0));
}

static struct view size(struct operation *op)
{
    struct shape whole = input_of(op, 0).shape;
    return integer_scalar(op->graph, shape_elements(&whole));
}

static struct view identity(struct operation *op)
{
    return input_of(op, 0);
}

static struct view dropout(struct operation *op)
{
    REQUIRE(op, !has_input(op, 2) || input_number(op, 2) == 0,
            "it is in training mode; export the model after calling eval()");
    struct view x = input_of(op, 0);
    op->outputs[1] =
        graph_broadcast(op->graph, graph_scalar(op->graph, op->opset < 10 ? view_dtype(&x) : DTYPE_BOOL, 1), &x.shape);
    return x;
}

static struct view reshape(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct shape wanted = shape_of(op, input_integers(op, 1));
    int open_axis = -1;
    for (int axis = 0; axis < wanted.rank; axis++) {
        if (wanted.sizes[axis] == 0 && !attribute_integer(op, "allowzero", 0) && axis < x.shape.rank)
            wanted.sizes[axis] = x.shape.sizes[axis];
        if (wanted.sizes[axis] == -1 && open_axis < 0)
            wanted.sizes[open_axis = axis] = 1;
    }
    graph_check_shape(op->graph, &wanted);
    if (open_axis >= 0)
        wanted.sizes[open_axis] = shape_elements(&x.shape) / MAX(shape_elements(&wanted), 1);
    return graph_reshape(op->graph, x, wanted);
}

static struct view flatten(struct operation *op)
{
    struct view x = input_of(op, 0);
    int64_t given = attribute_integer(op, "axis", 1);
    int axis = given == x.shape.rank ? x.shape.rank : axis_of(op, given, x.shape.rank);
    return graph_reshape(
        op->graph, x,
        (struct shape){2, {shape_product(&x.shape, 0, axis), shape_product(&x.shape, axis, x.shape.rank)}});
}

static struct view squeeze(struct operation *op)
{
    struct view x = input_of(op, 0);
    unsigned axes = axes_of(op, attribute_or_input(op, "axes", 1), x.shape.rank);
    struct shape kept = {0};
    for (int axis = 0; axis < x.shape.rank; axis++)
        if (axes ? !(axes >> axis & 1) : x.shape.sizes[axis] != 1)
            kept.sizes[kept.rank++] = x.shape.sizes[axis];
    return graph_reshape(op->graph, x, kept);
}

static struct view unsqueeze(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers given = attribute_or_input(op, "axes", 1);
    int rank = x.shape.rank + given.count;
    REQUIRE(op, rank <= MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    unsigned axes = axes_of(op, given, rank);
    REQUIRE(op, __builtin_popcount(axes) == given.count, "it names an axis twice");
    for (int axis = 0; axis < rank; axis++)
        if (axes >> axis & 1)
            x = graph_unsqueeze(op->graph, x, axis);
    return x;
}

static struct view transpose(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct integers given = attribute_integers(op, "perm");
    int rank = x.shape.rank, order[MAX_RANK];
    REQUIRE(op, !given.count || (given.count == rank && axes_of(op, given, rank) == (1U << rank) - 1),
            "perm does not name each of the %d axes once", rank);
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given.count ? axis_of(op, given.items[axis], rank) : rank - 1 - axis;
    return view_permute(x, order);
}

static struct view expand(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct shape wanted = shape_of(op, input_integers(op, 1));
    wanted = graph_common_shape(op->graph, &x.shape, &wanted);
    return graph_broadcast(op->graph, x, &wanted);
}

static struct view tile(struct operation *op)
{
    struct view x = input_of(op, 0);
    struct shape repeats = shape_of(op, input_integers(op, 1));
    REQUIRE(op, repeats.rank == x.shape.rank, "it needs one count for each axis");
    for (int axis = 0; axis < repeats.rank; axis++) {
        struct shape joined = x.shape;
        struct view apart = graph_unsqueeze(op->graph, x, axis);
        struct shape repeated = apart.shape;
        repeated.sizes[axis] = repeats.sizes[axis];
        apart = graph_broadcast(op->graph, apart, &repeated);
        joined.sizes[axis] *= repeats.sizes[axis];
        x = graph_reshape(op->graph, apart, joined);
    }
    return x;
}

static struct view move_blocks(struct operation *op)
{
    struct view x = input_of(op, 0);
    int64_t block = attribute_integer(op, "blocksize", 0);
    REQUIRE(op, x.shape.rank == 4 && block > 0 && block < 1 << 14, "it needs an image and a positive blocksize");
    int64_t n = x.shape.sizes[0], c = x.shape.sizes[1], h = x.shape.sizes[2], w = x.shape.sizes[3],
            depth = c / (block * block);
    bool channels_first = ATTRIBUTE_CHOICE(op, "mode", "DCR", "CRD");
    if (!op->variant) {
        x = graph_reshape(op->graph, x, (struct shape){6, {n, c, h / block, block, w / block, block}});
        x = view_permute(x, channels_first ? (const int[]){0, 1, 3, 5, 2, 4} : (const int[]){0, 3, 5, 1, 2, 4});
        return graph_reshape(op->graph, x, (struct shape){4, {n, c * block * block, h / block, w / block}});
    }
    x = graph_reshape(op->graph, x,
                      channels_first ? (struct shape){6, {n, depth, block, block, h, w}}
                                     : (struct shape){6, {n, block, block, depth, h, w}});
    x = view_permute(x, channels_first ? (const int[]){0, 1, 4, 2, 5, 3} : (const int[]){0, 3, 4, 1, 5, 2});
    return graph_reshape(op->graph, x, (struct shape){4, {n, depth, h * block, w * block}});
}

const struct onnx_operator onnx_shaping[] = {
    {"Constant", constant, 0, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, 0, "value"},
    {"DepthToSpace", move_blocks, true, "blocksize mode"},
    {"Dropout", dropout, 0, "ratio is_test seed"},
    {"Expand", expand, 0, ""},
    {"Flatten", flatten, 0, "axis"},
    {"Identity", identity, 0, ""},
    {"Range", range, 0, ""},
    {"Reshape", reshape, 0, "allowzero"},
    {"Shape", shape, 0, "start end"},
    {"Size", size, 0, ""},
    {"SpaceToDepth", move_blocks, false, "blocksize mode"},
    {"Squeeze", squeeze, 0, "axes"},
    {"Tile", tile, 0, ""},
    {"Transpose", transpose, 0, "perm"},
    {"Unsqueeze", unsqueeze, 0, "axes"},
    {0},
};
