/* From a GraphDef's nodes, among which are its inputs and weights, to a source. */

#include "common/base/text.h"
#include "host/import/core/fields.h"
#include "host/import/graphdef/graphdef.h"
#include "host/import/tensorflow/operators.h"

#include <string.h>

enum { VERSIONS_PRODUCER = 1, LIST_SHAPE = 7, TYPE_COMPLEX = 8, TYPE_RESOURCE = 20 };
enum { FIRST_WITH_SCALAR_INPUTS = 22 }; /* before this version of the format, a placeholder's empty shape meant any */

static const char not_frozen[] =
    "this graph is not frozen: its weights are variables, whose values are in a checkpoint\n"
    "freeze it with convert_variables_to_constants_v2 (TensorFlow 2) or freeze_graph (TensorFlow 1); "
    "docs/operators.md shows how";
static const char quantized[] = "this graph is fully quantized, which hone reads only from TFLite and ONNX\n"
                                "give the float graph, without the quantize_nodes transform, or convert that to TFLite";

void graphdef_add_node(struct graphdef *file, struct graphdef_node *node)
{
    GRAPH_REQUIRE_SUPPORTED(file->graph, file->nodes.count < MAX_FILE_NODES, "the model has more than %d nodes",
                            MAX_FILE_NODES);
    void **place = table_insert(&file->by_name, node->node.name, strlen(node->node.name));
    GRAPH_REQUIRE(file->graph, !*place, "two nodes are called '%s'", node->node.name);
    *place = node;
    LIST_PUSH(file->graph->arena, file->nodes, node);
}

static bool is_placeholder(const struct graphdef_node *node)
{
    return is_listed("Placeholder PlaceholderV2", node->node.op);
}

/* Where all the placeholders have defaults, those of images and matrices are the inputs. */
static void drop_input_defaults(struct graphdef *file)
{
    for (int i = 0; i < file->nodes.count; i++)
        if (is_placeholder(file->nodes.items[i]))
            return;
    for (int i = 0; i < file->nodes.count; i++) {
        struct source_node *node = &file->nodes.items[i]->node;
        const struct attribute *shape = node_attribute(node, "shape");
        if (!text_equal(node->op, "PlaceholderWithDefault") || !shape || node->inputs.count != 1)
            continue;
        struct declaration declared = {0};
        int output;
        const struct graphdef_node *fallback = graphdef_maker(file, node->inputs.items[0], &output);
        graphdef_decode_shape(file->graph, shape->message, &declared);
        if (declared.shape.rank >= 2 && fallback && is_listed("Const Fill", fallback->node.op)) {
            node->op = "Placeholder";
            node->inputs.count = 0;
        }
    }
}

/* Freezing leaves these where a loop carried a variable, which nothing reads any more. */
static void fill_unused_inputs(struct graphdef *file)
{
    static const uint8_t zero[] = {0x08, 0x01}; /* a TensorProto that has only its type, float */
    for (int i = 0; i < file->nodes.count; i++) {
        struct source_node *node = &file->nodes.items[i]->node;
        if (!is_placeholder(file->nodes.items[i]) || !text_starts(node->name, "unused_control_flow_input"))
            continue;
        node->op = "Const";
        node->attributes.count = 0;
        LIST_PUSH(file->graph->arena, node->attributes,
                  (struct attribute){"value", "", .message = {zero, sizeof zero}});
    }
}

static const char *refusal_of(const struct source_node *node)
{
    const struct attribute *type = node_attribute(node, "dtype");
    if (is_listed("Variable VariableV2 VarHandleOp ReadVariableOp ResourceGather", node->op) ||
        (type && type->integer == TYPE_RESOURCE))
        return not_frozen;
    return text_starts(node->op, "Quantized") ? quantized : NULL;
}

/* What the file says of a node's first output. */
static struct declaration declaration_of(struct graphdef *file, const struct graphdef_node *node, int64_t version)
{
    const struct attribute *type = node_attribute(&node->node, is_placeholder(node) ? "dtype" : "DstT");
    const struct attribute *shape = is_placeholder(node) ? node_attribute(&node->node, "shape") : NULL;
    struct declaration declared = {.name = node->node.name};
    declared.element_type = type ? type->integer : text_equal(node->node.op, "Identity") ? node->element_type : 0;
    if (text_equal(node->node.op, "RFFT") ||
        (node->element_type == TYPE_COMPLEX && !is_listed("Real Imag ComplexAbs Shape", node->node.op)))
        declared.element_type = TYPE_COMPLEX; /* so that it cannot become a port */
    declared.has_type = declared.element_type != 0;
    if (shape)
        graphdef_decode_shape(file->graph, shape->message, &declared);
    declared.has_shape &= declared.shape.rank || version >= FIRST_WITH_SCALAR_INPUTS;
    struct protobuf noted = protobuf_open(node->output_shapes);
    if (!declared.has_shape && next_field(file->graph, &noted) && noted.tag == LIST_SHAPE)
        graphdef_decode_shape(file->graph, noted.bytes, &declared);
    return declared;
}

static void name_outputs(struct graphdef *file, struct graphdef_node *node)
{
    struct arena *arena = file->graph->arena;
    const char *name = node->node.name;
    source_spend(file->graph, file->source, (size_t)(node->output_count - 1) * (strlen(name) + sizeof(struct view)));
    for (int i = 0; i < node->output_count; i++)
        LIST_PUSH(arena, node->node.outputs, i ? arena_printf(arena, "%s:%d", name, i) : name);
}

/* Inputs and weights never reach an operator, which would refuse an attribute that it does not read. */
static const char *refusal_of_attributes(struct arena *arena, const struct source_node *node, const char *read)
{
    for (int i = 0; i < node->attributes.count; i++)
        if (!is_listed(read, node->attributes.items[i].name))
            return arena_printf(arena, "the attribute %.200s is not supported", node->attributes.items[i].name);
    return NULL;
}

static void complete_node(struct graphdef *file, struct graphdef_node *node)
{
    struct arena *arena = file->graph->arena;
    bool is_constant = text_equal(node->node.op, "Const") && node_attribute(&node->node, "value");
    node->node.refusal = refusal_of(&node->node);
    node->node.refuses_model = node->node.refusal != NULL;
    if (!node->node.refusal && node->element_type == TYPE_COMPLEX && !takes_complex(node->node.op))
        node->node.refusal = COMPLEX_REFUSAL;
    if (!node->node.refusal && (is_placeholder(node) || is_constant))
        node->node.refusal = refusal_of_attributes(arena, &node->node, is_constant ? "dtype value" : "dtype shape");
    name_outputs(file, node);
}

static void add_to_source(struct graphdef *file, struct graphdef_node *node, int64_t version)
{
    struct arena *arena = file->graph->arena;
    struct source *source = file->source;
    const struct attribute *value = node_attribute(&node->node, "value");
    bool is_constant = text_equal(node->node.op, "Const") && value;
    struct declaration declared = declaration_of(file, node, version);
    if (is_placeholder(node) && !node->node.refusal) {
        LIST_PUSH(arena, source->inputs, declared);
        return;
    }
    LIST_PUSH(arena, source->others, declared);
    if (is_constant && !node->node.refusal)
        *table_insert(&source->constants, node->node.name, strlen(node->node.name)) = (void *)&value->message;
    else if (!node->loop)
        LIST_PUSH(arena, source->nodes, node->node);
}

static void decode(struct graph *graph, struct source *source)
{
    struct graphdef file = {graph, source, .by_name.arena = graph->arena};
    struct protobuf p = protobuf_open(source->bytes);
    while (protobuf_next(&p))
        continue;
    GRAPH_REQUIRE(graph, !p.broken,
                  "the file is truncated or damaged: it begins as a TensorFlow graph, but is incomplete at %zu bytes",
                  source->bytes.size);
    for (p = protobuf_open(source->bytes); protobuf_next(&p);)
        if (p.tag == GRAPHDEF_NODE)
            graphdef_add_node(&file, graphdef_decode_node(graph, p.bytes));
    uint64_t version = 0;
    find_field(graph, find_field(graph, source->bytes, GRAPHDEF_VERSIONS, NULL), VERSIONS_PRODUCER, &version);

    fill_unused_inputs(&file);
    drop_input_defaults(&file);
    graphdef_inline_calls(&file, find_field(graph, source->bytes, GRAPHDEF_LIBRARY, NULL));
    graphdef_connect(&file);
    graphdef_settle_branches(&file);
    graphdef_open_loops(&file);
    struct frames *frames = graphdef_find_frames(&file);
    for (int i = 0; i < file.nodes.count; i++)
        complete_node(&file, file.nodes.items[i]);
    graphdef_fill_loops(frames);
    for (int i = 0; i < file.nodes.count; i++)
        add_to_source(&file, file.nodes.items[i], (int64_t)version);
    graphdef_nodes ends = graphdef_find_ends(&file);
    for (int i = 0; i < ends.count; i++) {
        const string_list *outputs = &ends.items[i]->node.outputs;
        LIST_PUSH(graph->arena, source->outputs, declaration_of(&file, ends.items[i], (int64_t)version));
        for (int j = 1; j < outputs->count && !ends.items[i]->readers.count; j++)
            LIST_PUSH(graph->arena, source->outputs, (struct declaration){.name = outputs->items[j]});
    }
}

static struct view constant(struct graph *graph, struct source *source, const void *stored)
{
    (void)source;
    return graphdef_tensor(graph, *(const struct bytes *)stored);
}

static const struct known_operator *const operators[] = {graphdef_arithmetic,  graphdef_layers,
                                                         graphdef_products,    graphdef_quantization,
                                                         graphdef_reductions,  graphdef_resizing,
                                                         graphdef_shaping,     graphdef_slicing,
                                                         graphdef_indexing,    graphdef_signals,
                                                         graphdef_suppression, graphdef_arrays,
                                                         graphdef_control,     NULL};

const struct format graphdef_format = {
    .decode = decode,
    .constant = constant,
    .dtype = graphdef_dtype,
    .operators = operators,
    .front_ends = graphdef_front_ends,
    .layers =
        "Conv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 Einsum "
        "_FusedConv2D _FusedDepthwiseConv2dNative _FusedMatMul FusedPadConv2D FusedResizeAndPadConv2D",
    .selections = "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 "
                  "CombinedNonMaxSuppression TopK TopKV2 TFLite_Detection_PostProcess",
    .shape_readers = "Shape ShapeN Size Rank",
    .example_shape = "1x224x224x3",
};
