/* From a subgraph's operators to nodes. */

#include "host/import/tflite/subgraph.h"

#include "common/base/text.h"
#include "host/import/tensorflow/operators.h"

enum { CODE_NARROW, CODE_CUSTOM, CODE_VERSION, CODE_WIDE };

static void mark_computed(struct tflite *file, struct flat_vector list)
{
    for (int64_t i = 0; i < list.count; i++)
        tflite_tensor_at(file, &list, i)->is_computed = true;
}

static void name_operator(struct tflite *file, const struct flat_table *table, struct source_node *node)
{
    struct flat_table code = flat_table_at(&file->model->codes, (uint32_t)flat_integer(table, OPERATOR_CODE, WORD, 0));
    node->op = tflite_operator_name(
        file->graph->arena, MAX(flat_integer(&code, CODE_NARROW, 1, 0), flat_integer(&code, CODE_WIDE, WORD, 0)));
    node->domain = "";
    if (text_equal(node->op, "CUSTOM")) {
        node->op = tflite_text(file, &code, CODE_CUSTOM);
        node->domain = "custom";
    }
}

static void add_number(struct tflite *file, struct source_node *node, const char *name, int64_t integer, double real)
{
    LIST_PUSH(file->graph->arena, node->attributes, (struct attribute){name, "", integer, .real = real});
}

/* Some operators take from their tensors what TensorFlow's take from attributes. */
static void describe_tensors(struct tflite *file, struct source_node *node, const struct flat_vector *outputs)
{
    static const char *const ops[] = {"CAST", "BITCAST", "ARG_MAX", "ARG_MIN", "TOPK_V2", "SHAPE"};
    static const char *const names[] = {"DstT", "type", "output_type", "output_type", "output_type", "out_type"};
    int found = text_index(ops, COUNT_OF(ops), node->op);
    if (found >= 0)
        add_number(file, node, names[found],
                   flat_integer(&tflite_tensor_at(file, outputs, outputs->count - 1)->table, TENSOR_TYPE, 1, 0), 0);
}

static string_list tensor_names(struct tflite *file, const struct flat_vector *list)
{
    string_list names = {0};
    GRAPH_REQUIRE_SUPPORTED(file->graph, list->count <= MAX_NODES, "a node has more than %d inputs or outputs",
                            MAX_NODES);
    for (int64_t i = 0; i < list->count; i++) {
        source_spend(file->graph, file->source, sizeof(struct view));
        const struct tflite_tensor *tensor =
            flat_integer_at(list, i) == LEFT_OUT ? NULL : tflite_tensor_at(file, list, i);
        LIST_PUSH(file->graph->arena, names, tensor ? tensor->name : "");
    }
    return names;
}

static int64_t type_of(const struct tflite_tensor *tensor)
{
    return flat_integer(&tensor->table, TENSOR_TYPE, 1, TFLITE_F32);
}

/* A depthwise layer does too little with each input for rounding it to pay, and narrower weights stay narrow. */
static void mark_dynamic_range(struct tflite *file, struct source_node *node, const struct flat_vector *inputs)
{
    bool is_lstm = text_ends(node->op, "LSTM"),
         is_recurrent = is_lstm || text_ends(node->op, "RNN") || text_equal(node->op, "SVDF");
    if (!is_recurrent && !is_listed("CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL", node->op))
        return;
    const struct tflite_tensor *x = tflite_operand_at(file, inputs, text_equal(node->op, "TRANSPOSE_CONV") ? 2 : 0);
    struct tflite_tensor *w = tflite_operand_at(file, inputs, is_lstm ? 2 : 1); /* an LSTM may lack its first gate */
    if (!x || !w || type_of(x) != TFLITE_F32)
        return;
    w->is_weights |= is_listed("CONV_2D FULLY_CONNECTED", node->op);
    for (int64_t i = 1; is_recurrent && i < inputs->count; i++)
        if (tflite_operand_at(file, inputs, i))
            tflite_operand_at(file, inputs, i)->is_weights = true;
    bool has_bytes = type_of(w) == TFLITE_I8 || type_of(w) == TFLITE_U8;
    if (has_bytes && tflite_is_quantized(w) && tflite_quantization_of(w).kind == PLAIN_QUANTIZATION)
        add_number(file, node, "dynamic_range", 1, 0);
}

static bool has_zero_points(const struct tflite_tensor *tensor)
{
    struct quantization how = tflite_quantization_of(tensor);
    for (int64_t i = 0; i < how.zero_points.count; i++)
        if (flat_integer_at(&how.zero_points, i))
            return true;
    return false;
}

/* Where LiteRT makes floats of 8-bit weights, it takes them to be signed and centred on 0, whatever their label says.
 * It refuses a table that has zero points, so that one is read as it is labelled. */
static void mark_symmetric(struct tflite *file, const struct source_node *node, const struct flat_vector *inputs,
                           const struct flat_vector *outputs)
{
    struct tflite_tensor *weights = tflite_operand_at(file, inputs, 1);
    const struct tflite_tensor *result = tflite_operand_at(file, outputs, 0);
    if (!weights || !result || type_of(result) != TFLITE_F32)
        return;
    if (is_listed("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV", node->op))
        weights->ignores_zero_points = true;
    if (text_equal(node->op, "EMBEDDING_LOOKUP") && type_of(weights) == TFLITE_U8 && !weights->is_weights) {
        struct quantization how = tflite_quantization_of(weights);
        source_spend(file->graph, file->source, (size_t)how.zero_points.count);
        weights->is_weights = how.kind == PLAIN_QUANTIZATION && !has_zero_points(weights);
    }
}

static bool lacks_scale(const struct tflite_tensor *tensor)
{
    int64_t type = type_of(tensor);
    return (type == TFLITE_I8 || type == TFLITE_U8 || type == TFLITE_I16) && !tflite_is_quantized(tensor);
}

/* Beside a quantized tensor, and in a layer, small integers that are not indices must be quantized too. */
static void require_scales(struct tflite *file, struct source_node *node, const struct flat_vector *inputs,
                           const struct flat_vector *outputs)
{
    bool needs_scales = is_listed(tflite_format.layers, node->op) || is_listed("QUANTIZE DEQUANTIZE", node->op);
    const struct tflite_tensor *lacking = NULL;
    for (int64_t i = 0; i < inputs->count + outputs->count && !node->takes_levels; i++) {
        const struct tflite_tensor *tensor = i < inputs->count ? tflite_operand_at(file, inputs, i)
                                                               : tflite_operand_at(file, outputs, i - inputs->count);
        if (!tensor || (i == 1 && is_listed("GATHER GATHER_ND TOPK_V2", node->op)))
            continue;
        needs_scales |= tflite_is_quantized(tensor);
        lacking = !lacking && lacks_scale(tensor) ? tensor : lacking;
        if (tensor->is_computed && tflite_is_quantized(tensor) && tflite_quantization_of(tensor).scales.count != 1)
            node->refusal = arena_printf(file->graph->arena, "the tensor '%s' is not a constant, and needs one scale",
                                         tensor->name);
    }
    if (needs_scales && lacking && !text_equal(node->op, "DENSIFY"))
        node->refusal = arena_printf(file->graph->arena, "the tensor '%s' has no scale, or the scale 0", lacking->name);
}

static void refuse_complex(struct tflite *file, struct source_node *node, const struct flat_vector *tensors)
{
    for (int64_t i = 0; i < tensors->count; i++) {
        const struct tflite_tensor *tensor = tflite_operand_at(file, tensors, i);
        if (tensor && type_of(tensor) == TFLITE_COMPLEX && !takes_complex(node->op) &&
            find_operator(&tflite_format, node))
            node->refusal = COMPLEX_REFUSAL;
    }
}

/* The options of a loop or a branch are numbers of subgraphs. */
static void attach_bodies(struct tflite *file, struct source_node *node)
{
    for (int i = 0; i < node->attributes.count; i++) {
        struct attribute *option = &node->attributes.items[i];
        if (is_listed("cond body then_branch else_branch", option->name))
            option->body = tflite_body(file, option->integer, false);
    }
}

/* A composite names an operator for runtimes that have a kernel for it. Its decomposition, a subgraph, computes the
 * same. */
static void attach_decomposition(struct tflite *file, const struct flat_table *table, struct source_node *node)
{
    enum { COMPOSITE_OPTIONS = 21, COMPOSITE_DECOMPOSITION = 1 };
    if (!text_equal(node->op, "STABLEHLO_COMPOSITE"))
        return;
    struct flat_table options = flat_table(table, OPERATOR_LATER_OPTIONS);
    GRAPH_REQUIRE(file->graph, flat_integer(table, OPERATOR_LATER_OPTIONS_KIND, 1, 0) == COMPOSITE_OPTIONS,
                  "the file is damaged: the composite '%.100s' has no decomposition", node->name);
    node->function = tflite_body(file, flat_integer(&options, COMPOSITE_DECOMPOSITION, WORD, 0), false);
}

/* A fused activation becomes a node of its own, which the graph's passes fuse again. */
static void add_operator(struct tflite *file, const struct flat_table *table)
{
    struct arena *arena = file->graph->arena;
    struct flat_vector inputs = flat_vector(table, OPERATOR_INPUTS, WORD),
                       outputs = flat_vector(table, OPERATOR_OUTPUTS, WORD);
    struct flat_table options = flat_table(table, OPERATOR_OPTIONS);
    struct source_node node = {0};
    name_operator(file, table, &node);
    node.inputs = tensor_names(file, &inputs);
    node.outputs = tensor_names(file, &outputs);
    node.name = node.outputs.count ? node.outputs.items[0] : "";
    if (!tflite_follow_variables(file, table, &node) || !outputs.count)
        return;

    node.takes_levels = is_listed("CAST IF WHILE STABLEHLO_COMPOSITE", node.op);
    describe_tensors(file, &node, &outputs);
    refuse_complex(file, &node, &inputs);
    refuse_complex(file, &node, &outputs);
    mark_dynamic_range(file, &node, &inputs);
    mark_symmetric(file, &node, &inputs, &outputs);
    require_scales(file, &node, &inputs, &outputs);
    tflite_relabel(file, &inputs, &outputs, &node);
    const char *activation =
        tflite_add_options(file->source, (uint8_t)flat_integer(table, OPERATOR_OPTIONS_KIND, 1, 0), &options, &node);
    struct flat_vector custom = flat_vector(table, OPERATOR_CUSTOM, 1);
    tflite_add_custom_options(file->graph, file->source, flat_bytes(&custom), &node);
    attach_bodies(file, &node);
    attach_decomposition(file, table, &node);
    if (activation) {
        struct source_node last = {node.name, activation, ""};
        LIST_PUSH(arena, last.outputs, node.outputs.items[0]);
        node.outputs.items[0] = tflite_unique_name(file, arena_printf(arena, "%s/before_activation", node.name), 0);
        LIST_PUSH(arena, last.inputs, node.outputs.items[0]);
        LIST_PUSH(arena, file->body->nodes, last);
    }
    LIST_PUSH(arena, file->body->nodes, node);
}

void tflite_add_nodes(struct tflite *file)
{
    struct flat_vector operators = flat_vector(&file->table, SUBGRAPH_OPERATORS, WORD);
    mark_computed(file, flat_vector(&file->table, SUBGRAPH_INPUTS, WORD));
    source_spend(file->graph, file->source,
                 file->body == file->source ? 0 : (size_t)operators.count * sizeof(struct source_node));
    GRAPH_REQUIRE_SUPPORTED(file->graph, operators.count <= MAX_FILE_NODES, "the model has more than %d nodes",
                            MAX_FILE_NODES);
    for (int64_t i = 0; i < operators.count; i++) {
        struct flat_table table = flat_table_at(&operators, i);
        struct source_node node = {0};
        name_operator(file, &table, &node);
        if (!text_equal(node.op, "DENSIFY")) /* its output is weights still, and may be quantized ones */
            mark_computed(file, flat_vector(&table, OPERATOR_OUTPUTS, WORD));
    }
    for (int64_t i = 0; i < operators.count; i++) {
        struct flat_table table = flat_table_at(&operators, i);
        add_operator(file, &table);
    }
}
