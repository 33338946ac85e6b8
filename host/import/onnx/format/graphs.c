/* Decodes a model's graph, with the bodies and functions within it. The field numbers are those of onnx.proto. */

#include "host/import/onnx/onnx.h"

#include "common/base/text.h"
#include "host/import/core/fields.h"

#include <string.h>

enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE = 13,
    GRAPH_SPARSE = 15
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_STRINGS = 9,
    ATTRIBUTE_REFERENCE = 21
};
enum {
    VALUE_NAME = 1,
    VALUE_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_OPTIONAL = 9,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_SIZE = 1,
    SIZE_VALUE = 1,
    SIZE_SYMBOL = 2
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13
};
enum { MODEL_FUNCTION = 25, OPSET_DOMAIN = 1, OPSET_VERSION = 2 };

/* A function is decoded anew for each call, with that call's attributes in place. */
struct call {
    struct table attributes; /* by name */
    struct table left_out;   /* the names of parameters without an argument */
};

struct decoder {
    struct graph *graph;
    struct source *file;
    struct table *functions; /* from function_key() to the message */
    const struct call *call; /* or NULL */
    int64_t opset;
    int depth;
};

static void decode_graph(const struct decoder *, struct bytes message, struct source *out);

static bool has_name(const struct table *table, const char *name)
{
    return table_find(table, name, strlen(name)) != NULL;
}

static void add_name(struct table *table, const char *name, const void *value)
{
    *table_insert(table, name, strlen(name)) = (void *)value;
}

static const char *function_key(struct arena *arena, const char *domain, const char *name, const char *overload)
{
    return arena_printf(arena, "%s\n%s\n%s", domain, name, overload);
}

int64_t onnx_opset(struct graph *graph, struct bytes message, uint32_t tag, int64_t otherwise)
{
    uint64_t opset = (uint64_t)otherwise;
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        const char *domain = p.tag == tag ? find_text(graph, p.bytes, OPSET_DOMAIN) : NULL;
        if (domain && (!*domain || text_equal(domain, "ai.onnx")))
            find_field(graph, p.bytes, OPSET_VERSION, &opset);
    }
    return (int64_t)opset;
}

static struct source *new_body(struct decoder *inner)
{
    struct graph *graph = inner->graph;
    GRAPH_REQUIRE_SUPPORTED(graph, ++inner->depth <= MAX_BODY_DEPTH, "its bodies and functions nest more than %d deep",
                            MAX_BODY_DEPTH);
    source_spend(graph, inner->file, sizeof(struct source));
    struct source body = {.opset = inner->opset, .constants.arena = graph->arena};
    return arena_copy(graph->arena, &body, sizeof body);
}

static const struct source *decode_body(const struct decoder *outer, struct bytes message)
{
    struct decoder inner = *outer;
    struct source *body = new_body(&inner);
    decode_graph(&inner, message, body);
    add_captures(outer->graph->arena, body);
    return body;
}

static struct attribute decode_attribute(const struct decoder *decoder, struct bytes message)
{
    struct graph *graph = decoder->graph;
    struct attribute attribute = {.name = find_text(graph, message, ATTRIBUTE_NAME),
                                  .message = find_field(graph, message, ATTRIBUTE_TENSOR, NULL)};
    struct text words = {.arena = graph->arena};
    if (decoder->call)
        source_spend(graph, decoder->file, sizeof attribute + message.size - attribute.message.size);
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (p.tag == ATTRIBUTE_FLOAT) {
            attribute.real = float_of(p.number);
        } else if (p.tag == ATTRIBUTE_INT) {
            attribute.integer = (int64_t)p.number;
        } else if (p.tag == ATTRIBUTE_STRING || p.tag == ATTRIBUTE_STRINGS) {
            text_join(&words, " ", field_text(graph, &p));
        } else if (p.tag == ATTRIBUTE_FLOATS) {
            for (struct protobuf values = protobuf_open_values(&p, PB_WT_32BIT); next_value(graph, &values);)
                LIST_PUSH(graph->arena, attribute.reals, float_of(values.number));
        } else if (p.tag == ATTRIBUTE_INTS) {
            add_integers(graph, &p, &attribute);
        } else if (p.tag == ATTRIBUTE_GRAPH) {
            attribute.body = decode_body(decoder, p.bytes);
        }
    }
    attribute.text = text_string(&words);
    return attribute;
}

/* One that refers to an attribute which the call lacks is absent. */
static void add_attribute(const struct decoder *decoder, struct bytes message, struct source_node *node)
{
    struct graph *graph = decoder->graph;
    struct attribute attribute = decode_attribute(decoder, message);
    const char *reference = find_text(graph, message, ATTRIBUTE_REFERENCE), *name = attribute.name;
    if (*reference) {
        GRAPH_REQUIRE(graph, decoder->call, "the attribute %.100s refers to another, outside any function", name);
        const struct attribute *given = table_find(&decoder->call->attributes, reference, strlen(reference));
        if (!given)
            return;
        attribute = *given;
        attribute.name = name;
    }
    LIST_PUSH(graph->arena, node->attributes, attribute);

    if (attribute.body)
        pass_on_captures(graph, decoder->file, attribute.body, node);
}

static struct source_node decode_node(const struct decoder *, struct bytes message);

static void bind_call(const struct decoder *decoder, struct bytes function, const struct source_node *caller,
                      struct call *call, struct source *body)
{
    struct graph *graph = decoder->graph;
    for (struct protobuf p = protobuf_open(function); next_field(graph, &p);) {
        bool is_port = p.tag == FUNCTION_INPUT || p.tag == FUNCTION_OUTPUT;
        source_spend(graph, decoder->file, is_port ? sizeof(struct declaration) + p.bytes.size : sizeof p);
        if (p.tag == FUNCTION_INPUT) {
            const char *name = field_text(graph, &p);
            if (!caller->inputs.items || body->inputs.count >= caller->inputs.count ||
                !*caller->inputs.items[body->inputs.count])
                add_name(&call->left_out, name, name);
            LIST_PUSH(graph->arena, body->inputs, (struct declaration){.name = name});
        } else if (p.tag == FUNCTION_OUTPUT) {
            LIST_PUSH(graph->arena, body->outputs, (struct declaration){.name = field_text(graph, &p)});
        } else if (p.tag == FUNCTION_DEFAULT) {
            struct attribute usual = decode_attribute(decoder, p.bytes);
            add_name(&call->attributes, usual.name, arena_copy(graph->arena, &usual, sizeof usual));
        }
    }
    for (int i = 0; i < caller->attributes.count; i++)
        add_name(&call->attributes, caller->attributes.items[i].name, &caller->attributes.items[i]);
}

static const struct source *decode_function(const struct decoder *outer, struct bytes message,
                                            const struct source_node *caller)
{
    struct graph *graph = outer->graph;
    struct call call = {.attributes.arena = graph->arena, .left_out.arena = graph->arena};
    struct decoder inner = *outer;
    inner.call = &call;
    inner.opset = onnx_opset(graph, message, FUNCTION_OPSET, outer->opset);

    struct source *body = new_body(&inner);
    bind_call(&inner, message, caller, &call, body);
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);)
        if (p.tag == FUNCTION_NODE)
            LIST_PUSH(graph->arena, body->nodes, decode_node(&inner, p.bytes));
    return body;
}

static struct source_node decode_node(const struct decoder *decoder, struct bytes message)
{
    struct graph *graph = decoder->graph;
    struct source_node node = {.name = find_text(graph, message, NODE_NAME),
                               .op = find_text(graph, message, NODE_OP),
                               .domain = find_text(graph, message, NODE_DOMAIN)};
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (decoder->call)
            source_spend(graph, decoder->file, sizeof node + (p.tag == NODE_ATTRIBUTE ? 0 : p.bytes.size));
        if (p.tag == NODE_INPUT) {
            const char *name = field_text(graph, &p);
            LIST_PUSH(graph->arena, node.inputs, decoder->call && has_name(&decoder->call->left_out, name) ? "" : name);
        } else if (p.tag == NODE_OUTPUT) {
            LIST_PUSH(graph->arena, node.outputs, field_text(graph, &p));
        } else if (p.tag == NODE_ATTRIBUTE) {
            add_attribute(decoder, p.bytes, &node);
        }
        GRAPH_REQUIRE_SUPPORTED(graph, node.inputs.count + node.outputs.count + node.attributes.count <= MAX_NODES,
                                "a node has more than %d inputs, outputs and attributes", MAX_NODES);
    }
    if (!*node.name && node.outputs.count)
        node.name = node.outputs.items[0];

    const char *key = function_key(graph->arena, node.domain, node.op, find_text(graph, message, NODE_OVERLOAD));
    const struct bytes *function = table_find(decoder->functions, key, strlen(key));
    node.function = function ? decode_function(decoder, *function, &node) : NULL;
    if (text_equal(node.domain, "ai.onnx"))
        node.domain = "";
    return node;
}

/* An optional tensor counts as one that is there. */
static struct declaration decode_type(struct graph *graph, struct bytes message)
{
    struct bytes kind = find_field(graph, message, VALUE_TYPE, NULL),
                 optional = find_field(graph, kind, TYPE_OPTIONAL, NULL);
    struct bytes tensor =
        find_field(graph, optional.size ? find_field(graph, optional, TYPE_ELEMENT, NULL) : kind, TYPE_TENSOR, NULL);
    uint64_t element_type = 0;
    find_field(graph, tensor, TYPE_ELEMENT, &element_type);
    struct bytes shape = find_field(graph, tensor, TYPE_SHAPE, NULL);
    struct declaration type = {.name = find_text(graph, message, VALUE_NAME),
                               .has_type = element_type != 0,
                               .element_type = (int64_t)element_type,
                               .has_shape = shape.data != NULL};
    for (struct protobuf p = protobuf_open(shape); next_field(graph, &p);) {
        if (p.tag != SHAPE_SIZE)
            continue;
        GRAPH_REQUIRE_SUPPORTED(graph, type.shape.rank < MAX_RANK, "'%s' has more than %d dimensions", type.name,
                                MAX_RANK);
        uint64_t size = UINT64_MAX;
        find_field(graph, p.bytes, SIZE_VALUE, &size);
        type.symbols[type.shape.rank] = find_text(graph, p.bytes, SIZE_SYMBOL);
        type.shape.sizes[type.shape.rank++] = MAX((int64_t)size, -1);
    }
    return type;
}

static void decode_graph(const struct decoder *decoder, struct bytes message, struct source *out)
{
    struct graph *graph = decoder->graph;
    int parts = 0;
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        GRAPH_REQUIRE_SUPPORTED(graph, ++parts <= MAX_FILE_NODES, "the model has more than %d nodes and tensors",
                                MAX_FILE_NODES);
        GRAPH_REQUIRE_SUPPORTED(graph, p.tag != GRAPH_SPARSE, "it has sparse weights, which are not supported");
        if (decoder->depth)
            source_spend(graph, decoder->file, sizeof(struct declaration));
        if (p.tag == GRAPH_NODE) {
            LIST_PUSH(graph->arena, out->nodes, decode_node(decoder, p.bytes));
        } else if (p.tag == GRAPH_INITIALIZER) {
            add_name(&out->constants, find_text(graph, p.bytes, TENSOR_NAME),
                     arena_copy(graph->arena, &p.bytes, sizeof p.bytes));
        } else if (p.tag == GRAPH_INPUT || p.tag == GRAPH_OUTPUT || p.tag == GRAPH_VALUE) {
            declaration_list *list = p.tag == GRAPH_INPUT    ? &out->inputs
                                     : p.tag == GRAPH_OUTPUT ? &out->outputs
                                                             : &out->others;
            LIST_PUSH(graph->arena, *list, decode_type(graph, p.bytes));
        }
    }
}

void onnx_decode_graph(struct graph *graph, struct bytes message, struct source *file)
{
    struct table functions = {.arena = graph->arena};
    for (struct protobuf p = protobuf_open(file->bytes); next_field(graph, &p);) {
        if (p.tag != MODEL_FUNCTION)
            continue;
        const char *key =
            function_key(graph->arena, find_text(graph, p.bytes, FUNCTION_DOMAIN),
                         find_text(graph, p.bytes, FUNCTION_NAME), find_text(graph, p.bytes, FUNCTION_OVERLOAD));
        add_name(&functions, key, arena_copy(graph->arena, &p.bytes, sizeof p.bytes));
    }
    decode_graph(&(struct decoder){graph, file, &functions, .opset = file->opset}, message, file);
}
