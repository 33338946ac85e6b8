/* The field numbers are those of TensorFlow's node_def, attr_value, tensor, tensor_shape and types protos. */

#include "common/base/text.h"
#include "host/graph/ops/ops.h"
#include "host/import/core/fields.h"
#include "host/import/graphdef/graphdef.h"

#include <string.h>

enum { NODE_NAME = 1, NODE_OP = 2, NODE_INPUT = 3, NODE_ATTRIBUTE = 5, ENTRY_KEY = 1, ENTRY_VALUE = 2 };
/* A list holds each kind of value under the same number. */
enum {
    VALUE_LIST = 1,
    VALUE_TEXT,
    VALUE_INT,
    VALUE_FLOAT,
    VALUE_BOOL,
    VALUE_TYPE,
    VALUE_SHAPE,
    VALUE_TENSOR,
    VALUE_PARAMETER,
    VALUE_FUNCTION
};
enum { FUNCTION_NAME = 1, SHAPE_AXIS = 2, SHAPE_UNKNOWN = 3, AXIS_SIZE = 1 };
enum {
    TENSOR_TYPE = 1,
    TENSOR_SHAPE = 2,
    TENSOR_CONTENT = 4,
    TENSOR_FLOATS = 5,
    TENSOR_DOUBLES = 6,
    TENSOR_INTS = 7,
    TENSOR_INT64S = 10,
    TENSOR_BOOLS = 11,
    TENSOR_HALVES = 13,
    TENSOR_UINT32S = 16,
    TENSOR_UINT64S = 17
};
enum { TYPE_BFLOAT16 = 14 };

/* These repeat what the operands show, or bear only on gradients and devices. So do all that begin with '_'. */
static const char redundant[] = "T U N Index TArgs Ta Taxis Tb Tblock_shape Tcrops Tdim Tidx Tin Tindices Tlen "
                                "Tmultiples Tout Tpaddings Tperm Tshape index_type num_args num_host_args "
                                "TI Tcomplex Tindex Tk Treal T_threshold grad_a grad_b grad_x grad_y use_cudnn_on_gpu";

static void decode_list(struct graph *graph, struct bytes message, struct attribute *attribute)
{
    struct text words = {.arena = graph->arena};
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (p.tag == VALUE_INT)
            add_integers(graph, &p, attribute);
        else if (p.tag == VALUE_TEXT)
            text_join(&words, " ", field_text(graph, &p));
        else if (p.bytes.size || p.number) /* no operator takes such a list, so it only needs to be noticed */
            attribute->message = message;
    }
    attribute->text = text_string(&words);
}

static struct attribute decode_attribute(struct graph *graph, const char *name, struct bytes message)
{
    struct attribute attribute = {.name = name, .text = ""};
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (p.tag == VALUE_LIST)
            decode_list(graph, p.bytes, &attribute);
        else if (p.tag == VALUE_TEXT)
            attribute.text = field_text(graph, &p);
        else if (p.tag == VALUE_FUNCTION)
            attribute.text = find_text(graph, p.bytes, FUNCTION_NAME);
        else if (p.tag == VALUE_FLOAT)
            attribute.real = float_of(p.number);
        else if (p.tag == VALUE_INT || p.tag == VALUE_BOOL || p.tag == VALUE_TYPE)
            attribute.integer = (int64_t)p.number;
        else if (p.tag == VALUE_SHAPE || p.tag == VALUE_TENSOR)
            attribute.message = p.bytes;
        else if (p.tag == VALUE_PARAMETER) /* no operator understands this name */
            attribute.name = arena_printf(graph->arena, "%s, as a function's parameter,", name);
    }
    return attribute;
}

static void add_attribute(struct graph *graph, struct bytes entry, struct graphdef_node *out)
{
    const char *name = find_text(graph, entry, ENTRY_KEY);
    struct bytes value = find_field(graph, entry, ENTRY_VALUE, NULL);
    if (text_equal(name, "index_type") && text_equal(out->node.op, "TopKV2"))
        name = "output_type";
    if (text_equal(name, "T") || text_equal(name, "SrcT") || text_equal(name, "Tparams"))
        out->element_type = decode_attribute(graph, name, value).integer;
    else if (text_equal(name, "_output_shapes"))
        out->output_shapes = find_field(graph, value, VALUE_LIST, NULL);
    else if (*name != '_' && !is_listed(redundant, name))
        LIST_PUSH(graph->arena, out->node.attributes, decode_attribute(graph, name, value));
}

struct graphdef_node *graphdef_decode_node(struct graph *graph, struct bytes message)
{
    struct graphdef_node *out = ARENA_NEW(graph->arena, struct graphdef_node);
    struct source_node *node = &out->node;
    *node =
        (struct source_node){find_text(graph, message, NODE_NAME), find_text(graph, message, NODE_OP), .domain = ""};
    GRAPH_REQUIRE(graph, *node->name && *node->op, "the file is damaged: a node has no name or no operator");
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        const char *input = p.tag == NODE_INPUT ? field_text(graph, &p) : NULL;
        if (input && *input == '^')
            LIST_PUSH(graph->arena, out->controls, input + 1);
        else if (input)
            LIST_PUSH(graph->arena, node->inputs, input);
        else if (p.tag == NODE_ATTRIBUTE)
            add_attribute(graph, p.bytes, out);
        GRAPH_REQUIRE_SUPPORTED(graph, node->inputs.count + node->attributes.count <= MAX_NODES,
                                "a node has more than %d inputs and attributes", MAX_NODES);
    }
    return out;
}

void graphdef_decode_shape(struct graph *graph, struct bytes message, struct declaration *out)
{
    uint64_t unknown = 0;
    find_field(graph, message, SHAPE_UNKNOWN, &unknown);
    out->has_shape = !unknown;
    out->shape.rank = 0;
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (p.tag != SHAPE_AXIS)
            continue;
        GRAPH_REQUIRE_SUPPORTED(graph, out->shape.rank < MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
        uint64_t size = 0;
        find_field(graph, p.bytes, AXIS_SIZE, &size);
        out->shape.sizes[out->shape.rank++] = MAX((int64_t)size, -1);
    }
}

enum dtype graphdef_dtype(struct graph *graph, int64_t element_type)
{
    static const struct element_type types[] = {
        {"undefined", -1},    {"float", DTYPE_F32}, {"double", DTYPE_F64}, {"int32", DTYPE_I32},  {"uint8", DTYPE_U8},
        {"int16", DTYPE_I16}, {"int8", DTYPE_I8},   {"string", -1},        {"complex64", -1},     {"int64", DTYPE_I64},
        {"bool", DTYPE_BOOL}, {"qint8", -1},        {"quint8", DTYPE_U8},  {"qint32", -1},        {"bfloat16", -1},
        {"qint16", -1},       {"quint16", -1},      {"uint16", DTYPE_U16}, {"complex128", -1},    {"half", DTYPE_F16},
        {"resource", -1},     {"variant", -1},      {"uint32", DTYPE_U32}, {"uint64", DTYPE_U64},
    };
    return dtype_from_table(graph, types, COUNT_OF(types), element_type);
}

/* A list may stop early: its last value goes on to the end, and with no values all are zero. */
static struct bytes listed_data(struct graph *graph, struct bytes message, enum dtype dtype, struct shape *shape)
{
    uint32_t tag = dtype == DTYPE_F32    ? TENSOR_FLOATS
                   : dtype == DTYPE_F64  ? TENSOR_DOUBLES
                   : dtype == DTYPE_I64  ? TENSOR_INT64S
                   : dtype == DTYPE_BOOL ? TENSOR_BOOLS
                   : dtype == DTYPE_F16  ? TENSOR_HALVES
                   : dtype == DTYPE_U32  ? TENSOR_UINT32S
                   : dtype == DTYPE_U64  ? TENSOR_UINT64S
                                         : TENSOR_INTS;
    size_t found = read_elements(graph, message, tag, dtype, NULL, 0), width = (size_t)dtype_size(dtype);
    GRAPH_REQUIRE(graph, found <= (size_t)MAX(shape_elements(shape), 1), "a tensor of %s has %zu values",
                  shape_label(shape).text, found);
    if (found <= 1)
        shape->rank = 0; /* one value is enough to repeat */
    size_t count = (size_t)shape_elements(shape);
    uint8_t *data = graph_allocate(graph, dtype, (int64_t)count);
    read_elements(graph, message, tag, dtype, data, count);
    for (size_t i = MAX(found, 1); i < count; i++)
        memcpy(data + i * width, data + (i - 1) * width, width);
    return (struct bytes){data, count * width};
}

struct view graphdef_tensor(struct graph *graph, struct bytes message)
{
    struct declaration declared = {0};
    uint64_t element_type = 0;
    find_field(graph, message, TENSOR_TYPE, &element_type);
    enum dtype dtype = element_type == TYPE_BFLOAT16 ? DTYPE_F16 : graphdef_dtype(graph, (int64_t)element_type);
    graphdef_decode_shape(graph, find_field(graph, message, TENSOR_SHAPE, NULL), &declared);
    graph_check_shape(graph, &declared.shape);

    struct shape stored = declared.shape;
    struct bytes data = find_field(graph, message, TENSOR_CONTENT, NULL);
    if (!data.size)
        data = listed_data(graph, message, dtype, &stored);
    struct view view = element_type == TYPE_BFLOAT16 ? constant_from_bfloat16(graph, &stored, data)
                                                     : constant_from_bytes(graph, dtype, &stored, data);
    return graph_broadcast(graph, view, &declared.shape);
}
