/* What TensorFlow's operators share in reading their inputs. */

#include "host/import/tensorflow/operators.h"

static const int planes_first[] = {0, 3, 1, 2};

int64_t input_integer(const struct operation *op, int index)
{
    struct integers values = input_integers(op, index);
    REQUIRE(op, values.count == 1, "its input '%s' must be one number", op->node->inputs.items[index]);
    return values.items[0];
}

struct view in_named_type(struct operation *op, struct view x, const char *attribute, enum dtype otherwise)
{
    if (!find_attribute(op, attribute))
        return graph_cast(op->graph, x, otherwise);
    return graph_cast(op->graph, x, op->source->format->dtype(op->graph, attribute_integer(op, attribute, 0)));
}

bool channels_come_first(const struct operation *op)
{
    return ATTRIBUTE_CHOICE(op, "data_format", "NHWC", "NCHW", "NDHWC", "NCDHW") % 2;
}

int channel_axis(const struct operation *op, const struct view *x)
{
    REQUIRE(op, x->shape.rank > channels_come_first(op), "its input has no channel axis");
    return channels_come_first(op) ? 1 : x->shape.rank - 1;
}

struct view along_channels(const struct operation *op, struct view vector, const struct view *x)
{
    int axis = channel_axis(op, x);
    return channels_come_first(op)
               ? per_channel(op, vector, x)
               : graph_broadcast(op->graph, vector,
                                 &(struct shape){1, {x->shape.sizes[axis]}, {x->shape.varying[axis]}});
}

struct view to_image(const struct operation *op, struct view x)
{
    REQUIRE(op, x.shape.rank == 4, "it needs a batch of images, with 4 dimensions, but has %s",
            shape_label(&x.shape).text);
    return channels_come_first(op) ? x : view_permute(x, planes_first);
}

struct view from_image(const struct operation *op, struct view y)
{
    return channels_come_first(op) ? y : view_unpermute(y, planes_first);
}

struct view add_bias(struct operation *op, struct view y, int index)
{
    return has_input(op, index) ? graph_binary(op->graph, OP_ADD, y, along_channels(op, input_of(op, index), &y)) : y;
}

void note_dilated(struct operation *op, const struct dilated *dilated)
{
    *table_insert(&op->source->memo, &dilated->result.tensor->id, sizeof(int)) =
        arena_copy(op->graph->arena, dilated, sizeof *dilated);
}

const struct dilated *find_dilated(const struct operation *op, const struct view *x)
{
    const struct dilated *dilated = table_find(&op->source->memo, &x->tensor->id, sizeof(int));
    return dilated && view_equal(&dilated->result, x) ? dilated : NULL;
}
