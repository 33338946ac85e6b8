/* Operators that rearrange a tensor, or tell its shape. */

#include "host/import/operators/shaping.h"
#include "host/graph/composite/composite.h"
#include "host/import/tensorflow/operators.h"

static struct view identities(struct operation *op)
{
    for (int i = 1; i < MIN(op->node->inputs.count, op->node->outputs.count); i++)
        op->outputs[i] = input_of(op, i);
    return input_of(op, 0);
}

/* A check, or a default. Its attributes say what to expect and how to complain, and change no value. */
static struct view passed_on(struct operation *op)
{
    dismiss_attributes(op, "dtype message shape");
    return input_of(op, 0);
}

enum measure { SIZES, ELEMENTS, RANK };

static struct view measure(struct operation *op)
{
    for (int i = 0; i < op->node->outputs.count; i++) {
        struct shape shape = input_of(op, i).shape;
        const struct size *count = op->variant == RANK ? size_constant(op->graph->sizes, shape.rank)
                                                       : graph_extents(op->graph, &shape, 0, shape.rank);
        struct view result = op->variant == SIZES ? shape_vector(op->graph, &shape, 0, shape.rank)
                                                  : graph_size_scalar(op->graph, count, DTYPE_I64);
        op->outputs[i] = in_named_type(op, result, "out_type", DTYPE_I32);
    }
    return op->outputs[0];
}

static struct view broadcast_shapes(struct operation *op)
{
    struct shape a = shape_of_sizes(op, input_sizes(op, 0)), b = shape_of_sizes(op, input_sizes(op, 1));
    struct shape common = graph_common_shape(op->graph, &a, &b);
    return graph_cast(op->graph, shape_vector(op->graph, &common, 0, common.rank), view_dtype(&op->inputs[0]));
}

/* The variant says which input is the shape. */
static struct view broadcast(struct operation *op)
{
    struct shape shape = shape_of_sizes(op, input_sizes(op, op->variant));
    return graph_broadcast(op->graph, input_of(op, 1 - op->variant), &shape);
}

static struct view fill_like(struct operation *op)
{
    struct view x = input_of(op, 0);
    return graph_broadcast(op->graph, graph_scalar(op->graph, view_dtype(&x), op->variant), &x.shape);
}

/* TFLite takes the shape from the second input only if that is a vector. In its option, [0] means a scalar. */
static struct view reshape(struct operation *op)
{
    struct integers option = attribute_integers(op, "new_shape");
    bool from_input = has_input(op, 1) && (op->inputs[1].shape.rank == 1 || !option.count);
    REQUIRE(op, from_input || option.given, "it has no shape to give");
    option.count -= option.count == 1 && option.items[0] == 0;
    return reshape_to(op, input_of(op, 0), shape_of_sizes(op, from_input ? input_sizes(op, 1) : as_sizes(op, option)));
}

static struct view squeeze(struct operation *op)
{
    return squeeze_axes(op, input_of(op, 0), attribute_integers(op, "squeeze_dims"));
}

static struct view expand_dims(struct operation *op)
{
    struct view x = input_of(op, 0);
    return graph_unsqueeze(op->graph, x, axis_of(op, input_integer(op, 1), x.shape.rank + 1));
}

static struct view transpose(struct operation *op)
{
    return permute_axes(op, input_of(op, 0), input_integers(op, 1));
}

static struct view blocks(struct operation *op)
{
    struct view x = to_image(op, input_of(op, 0));
    return from_image(op, move_blocks(op, x, attribute_integer(op, "block_size", 0), op->variant, false));
}

/* The operands of SpaceToBatchND and BatchToSpaceND. Margins are by the tensor's own axes. */
struct tiling {
    int axes;
    const int64_t *blocks;
    int64_t phases;
    struct margins margins;
};

static struct tiling tiling_of(struct operation *op)
{
    static const char refusal[] = "its blocks must be positive, and its margins not negative";
    struct integers blocks = input_integers(op, 1);
    struct size_list margins = input_sizes(op, 2);
    int rank = input_of(op, 0).shape.rank;
    REQUIRE(op, blocks.count < rank && margins.count == 2 * blocks.count,
            "its blocks and margins do not fit its input");
    REQUIRE_SUPPORTED(op, rank + blocks.count <= MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);

    struct tiling tiling = {blocks.count, blocks.items, .phases = 1};
    for (int i = 0; i < tiling.axes; i++) {
        tiling.phases = checked_product(tiling.phases, blocks.items[i]);
        REQUIRE(op, blocks.items[i] > 0 && tiling.phases < MAX_ELEMENTS, "%s", refusal);
        for (int side = 0; side < 2; side++) {
            const struct size *amount = margins.items[2 * i + side];
            graph_require_at_most(op->graph, size_constant(op->graph->sizes, 0), amount, refusal);
            tiling.margins.amounts[1 + i][side] = amount;
        }
    }
    return tiling;
}

/* [batch][rows / block][block]...[rest] goes to [block]...[batch][rows / block]...[rest] in this order. */
static void phases_first(const struct tiling *tiling, int order[MAX_RANK])
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        order[axis] = axis < tiling->axes        ? 2 + 2 * axis
                      : axis == tiling->axes     ? 0
                      : axis <= 2 * tiling->axes ? 2 * (axis - tiling->axes) - 1
                                                 : axis;
}

/* Each tiled axis of `coarse`, followed by its block. */
static struct shape with_blocks(const struct tiling *tiling, const struct shape *coarse)
{
    struct shape shape = {0};
    for (int axis = 0; axis < coarse->rank; axis++) {
        shape_append(&shape, coarse, axis, axis + 1);
        if (axis >= 1 && axis <= tiling->axes)
            shape.sizes[shape.rank++] = tiling->blocks[axis - 1];
    }
    return shape;
}

static struct view space_to_batch(struct operation *op)
{
    struct graph *graph = op->graph;
    struct tiling tiling = tiling_of(op);
    struct view x = input_of(op, 0);
    struct view padded = pad_by(graph, x, &tiling.margins, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
    struct shape coarse = padded.shape;
    for (int i = 0; i < tiling.axes; i++)
        graph_divide_axis(graph, &coarse, 1 + i, tiling.blocks[i]);
    int order[MAX_RANK];
    phases_first(&tiling, order);
    struct view y = view_permute(graph_reshape(graph, padded, with_blocks(&tiling, &coarse)), order);
    graph_multiply_axis(graph, &coarse, 0, tiling.phases);
    y = graph_reshape(graph, y, coarse);
    if (x.shape.rank == 4 && tiling.axes == 2) {
        struct dilated spread = {.result = y,
                                 .image = to_image(op, x),
                                 .margins = tiling.margins,
                                 .dilations = {tiling.blocks[0], tiling.blocks[1]}};
        note_dilated(op, &spread);
    }
    return y;
}

/* False unless the operator ends a dilated convolution, and crops only what padding gave. */
static bool ends_dilated(struct operation *op, const struct tiling *tiling, struct view *out)
{
    const struct dilated *layer = find_dilated(op, &op->inputs[0]);
    if (!layer || !layer->weights.tensor || tiling->axes != 2)
        return false;
    struct window windows[2];
    for (int i = 0; i < 2; i++) {
        int64_t pads[2];
        for (int side = 0; side < 2; side++) {
            const struct size *left = size_step(op->graph->sizes, layer->margins.amounts[1 + i][side],
                                                tiling->margins.amounts[1 + i][side], -1);
            if (!size_is_constant(left) || left->constant < 0 || layer->dilations[i] != tiling->blocks[i])
                return false;
            pads[side] = left->constant;
        }
        windows[i] =
            (struct window){.stride = 1, .dilation = tiling->blocks[i], .pad_before = pads[0], .pad_after = pads[1]};
    }
    *out = from_image(op, graph_conv(op->graph, layer->image, layer->weights, layer->groups, windows));
    return true;
}

static struct view batch_to_space(struct operation *op)
{
    struct graph *graph = op->graph;
    struct tiling tiling = tiling_of(op);
    struct view x = input_of(op, 0);
    if (ends_dilated(op, &tiling, &x))
        return x;
    struct shape shape = x.shape;
    graph_divide_axis(graph, &shape, 0, tiling.phases);
    int order[MAX_RANK];
    phases_first(&tiling, order);
    x = graph_reshape(graph, x, view_permute((struct view){.shape = with_blocks(&tiling, &shape)}, order).shape);
    for (int axis = 1; axis <= tiling.axes; axis++) {
        graph_multiply_axis(graph, &shape, axis, tiling.blocks[axis - 1]);
        for (int side = 0; side < 2; side++)
            tiling.margins.amounts[axis][side] = size_scale(graph->sizes, tiling.margins.amounts[axis][side], -1);
    }
    x = graph_reshape(graph, view_unpermute(x, order), shape);
    return pad_by(graph, x, &tiling.margins, PAD_CONSTANT, graph_scalar(graph, DTYPE_F32, 0));
}

const struct known_operator graphdef_shaping[] = {
    {"BatchToSpaceND", batch_to_space, 0, ""},
    {"BroadcastArgs", broadcast_shapes, 0, ""},
    {"BroadcastTo", broadcast, 1, ""},
    {"CheckNumerics", passed_on, 0, "message"},
    {"DepthToSpace", blocks, true, "block_size data_format"},
    {"EnsureShape", passed_on, 0, "shape"},
    {"ExpandDims", expand_dims, 0, ""},
    {"Fill", broadcast, 0, ""},
    {"Identity", import_identity, 0, ""},
    {"IdentityN", identities, 0, ""},
    {"OnesLike", fill_like, 1, ""},
    {"PlaceholderWithDefault", passed_on, 0, "dtype shape"},
    {"PreventGradient", passed_on, 0, "message"},
    {"Range", import_range, 0, ""},
    {"Rank", measure, RANK, ""},
    {"Reshape", reshape, 0, ""},
    {"Shape", measure, SIZES, "out_type"},
    {"ShapeN", measure, SIZES, "out_type"},
    {"Size", measure, ELEMENTS, "out_type"},
    {"Snapshot", import_identity, 0, ""},
    {"SpaceToBatchND", space_to_batch, 0, ""},
    {"SpaceToDepth", blocks, false, "block_size data_format"},
    {"Squeeze", squeeze, 0, "squeeze_dims"},
    {"StopGradient", import_identity, 0, ""},
    {"Tile", import_tile, 0, ""},
    {"Transpose", transpose, 0, ""},
    {"ZerosLike", fill_like, 0, ""},
    {0},
};

const struct known_operator tflite_shaping[] = {
    {"BATCH_TO_SPACE_ND", batch_to_space, 0, ""},
    {"BROADCAST_ARGS", broadcast_shapes, 0, ""},
    {"BROADCAST_TO", broadcast, 1, ""},
    {"DENSIFY", import_identity, 0, ""},
    {"DEPTH_TO_SPACE", blocks, true, "block_size"},
    {"EXPAND_DIMS", expand_dims, 0, ""},
    {"FILL", broadcast, 0, ""},
    {"RANGE", import_range, 0, ""},
    {"RANK", measure, RANK, ""},
    {"RESHAPE", reshape, 0, "new_shape"},
    {"SHAPE", measure, SIZES, "out_type"},
    {"SPACE_TO_BATCH_ND", space_to_batch, 0, ""},
    {"SPACE_TO_DEPTH", blocks, false, "block_size"},
    {"SQUEEZE", squeeze, 0, "squeeze_dims"},
    {"TILE", import_tile, 0, ""},
    {"TRANSPOSE", transpose, 0, ""},
    {"ZEROS_LIKE", fill_like, 0, ""},
    {0},
};
