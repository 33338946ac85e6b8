/* TensorFlow's TensorArrays and TensorLists, through which a loop reads and collects a sequence. Either is one tensor,
 * whose first axis counts its entries. An array's "flow", which orders its uses, is that tensor, and its handle means
 * nothing. Until the shape of an entry is known, the tensor is [count][0]. */

#include "host/import/tensorflow/operators.h"

#include "host/import/graphdef/graphdef.h"
#include "host/import/operators/indexing.h"

bool is_unwritten_array(const struct view *array)
{
    return array->shape.rank == 2 && !array->shape.sizes[1];
}

static struct view zeros_of(struct operation *op, enum dtype dtype, const struct size *count, const struct shape *entry)
{
    struct shape shape = {.rank = 1};
    REQUIRE_SUPPORTED(op, entry->rank < MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    graph_require_at_most(op->graph, size_constant(op->graph->sizes, 0), count, "an array's size is negative");
    graph_set_extent(op->graph, &shape, 0, count, MAX_ELEMENTS);
    shape_append(&shape, entry, 0, entry->rank);
    return graph_broadcast(op->graph, graph_scalar(op->graph, dtype == DTYPE_F16 ? DTYPE_F32 : dtype, 0), &shape);
}

static struct view new_array(struct operation *op, const char *type, const struct size *count,
                             const struct shape *entry)
{
    static const struct shape unknown = {1, {0}};
    bool is_known = entry != NULL;
    for (int axis = 0; is_known && axis < entry->rank; axis++)
        is_known = entry->sizes[axis] >= 0;
    return zeros_of(op, graphdef_dtype(op->graph, attribute_integer(op, type, 0)), count, is_known ? entry : &unknown);
}

/* Types and shapes that the tensor itself tells, and hints on when to free it. */
#define NOTES                                                                                                          \
    "clear_after_read dtype element_dtype element_shape identical_element_shapes shape_type tensor_array_name "

static struct view tensor_array(struct operation *op)
{
    struct declaration entry = {0};
    const struct attribute *shape = find_attribute(op, "element_shape");
    if (shape)
        graphdef_decode_shape(op->graph, shape->message, &entry);
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "dynamic_size", 0),
                      "the attribute dynamic_size=true is not supported");
    op->outputs[1] = new_array(op, "dtype", input_size(op, 0), entry.has_shape ? &entry.shape : NULL);
    dismiss_attributes(op, NOTES);
    return graph_scalar(op->graph, DTYPE_I32, 0);
}

static struct view reserve_list(struct operation *op)
{
    bool has_rank = input_of(op, 0).shape.rank; /* or else it is -1 */
    struct shape entry = has_rank ? shape_of_sizes(op, input_sizes(op, 0)) : (struct shape){0};
    dismiss_attributes(op, NOTES);
    return new_array(op, "element_dtype", input_size(op, 1), has_rank ? &entry : NULL);
}

/* A list is an operator's first input, and an array its last. The variant says which it takes. */
enum { OF_LIST, OF_ARRAY };

static struct view array_of(struct operation *op)
{
    dismiss_attributes(op, NOTES);
    struct view array = input_of(op, op->variant == OF_ARRAY ? MAX(op->node->inputs.count - 1, 0) : 0);
    REQUIRE(op, array.shape.rank, "its input is no array");
    return array;
}

static struct view written_array(struct operation *op)
{
    struct view array = array_of(op);
    REQUIRE_SUPPORTED(op, !is_unwritten_array(&array),
                      "it reads an array that nothing has written, and whose shape is unknown");
    return array;
}

/* `entries` has that many axes before those of one entry. */
static struct view array_for(struct operation *op, const struct view *entries, int leading_axes)
{
    struct view array = array_of(op);
    struct shape entry = {0};
    REQUIRE(op, entries->shape.rank >= leading_axes, "its values are %s", shape_label(&entries->shape).text);
    shape_append(&entry, &entries->shape, leading_axes, entries->shape.rank);
    if (!is_unwritten_array(&array))
        return array;
    return zeros_of(op, view_dtype(entries), graph_extent(op->graph, &array.shape, 0), &entry);
}

static struct view count_entries(struct operation *op)
{
    struct view array = array_of(op);
    return graph_length(op->graph, DTYPE_I32, &array.shape, 0);
}

/* Whether the indices are 0, 1 and so on through the whole array, as those of stack() and unstack() are. */
static bool takes_all(struct graph *graph, const struct view *indices, const struct view *array)
{
    bool is_all = view_is_constant(indices) && indices->shape.rank == 1 &&
                  graph_extent(graph, &indices->shape, 0) == graph_extent(graph, &array->shape, 0);
    for (int64_t i = 0; is_all && i < indices->shape.sizes[0]; i++)
        is_all = view_number(indices, i) == (double)i;
    return is_all;
}

static struct view read_entries(struct operation *op)
{
    struct view array = written_array(op), indices = input_of(op, 1);
    return takes_all(op->graph, &indices, &array) ? array
                                                  : graph_take(op->graph, array, indices, 0, INDICES_FROM_START);
}

static struct view stack_list(struct operation *op)
{
    dismiss_attributes(op, "num_elements"); /* it only repeats the list's length */
    return written_array(op);
}

/* Each entry of an array is written once, so one that a loop carries can be written where it lies. */
static struct view write_entries(struct operation *op)
{
    struct graph *graph = op->graph;
    REQUIRE_SUPPORTED(op, !attribute_integer(op, "resize_if_index_out_of_bounds", 0),
                      "the attribute resize_if_index_out_of_bounds=true is not supported");
    struct view indices = input_of(op, 1), entries = input_of(op, 2);
    struct view array = array_for(op, &entries, indices.shape.rank);
    if (takes_all(graph, &indices, &array))
        return graph_broadcast(graph, entries, &array.shape);

    const struct tensor *tensor = array.tensor;
    bool is_carried = tensor->shares && tensor->scope == graph->scope && view_is_whole(&array);
    if (op->variant == OF_LIST || !is_carried || indices.shape.rank) {
        indices = graph_unsqueeze(graph, indices, indices.shape.rank);
        return graph_scatter_nd(graph, array, indices, entries, OP_SELECT, INDICES_FROM_START);
    }
    graph_require_indices(graph, indices, &array.shape, 0, INDICES_FROM_START);
    return graph_store_entry(graph, array, graph_size_at(graph, &indices, 0, 0, array.shape.sizes[0] - 1), entries);
}

const struct known_operator graphdef_arrays[] = {
    {"TensorArrayGatherV3", read_entries, OF_ARRAY, NOTES},
    {"TensorArrayReadV3", read_entries, OF_ARRAY, NOTES},
    {"TensorArrayScatterV3", write_entries, OF_ARRAY, ""},
    {"TensorArraySizeV3", count_entries, OF_ARRAY, ""},
    {"TensorArrayV3", tensor_array, OF_ARRAY, NOTES "dynamic_size"},
    {"TensorArrayWriteV3", write_entries, OF_ARRAY, ""},
    {"TensorListFromTensor", array_of, OF_LIST, NOTES},
    {"TensorListGetItem", read_entries, OF_LIST, NOTES},
    {"TensorListLength", count_entries, OF_LIST, ""},
    {"TensorListReserve", reserve_list, OF_LIST, NOTES},
    {"TensorListSetItem", write_entries, OF_LIST, NOTES "resize_if_index_out_of_bounds"},
    {"TensorListStack", stack_list, OF_LIST, NOTES "num_elements"},
    {0},
};
