/* From a TFLite model to a source. One subgraph is the model, and those that it calls are bodies. */

#include "host/import/tflite/subgraph.h"

#include "common/base/text.h"
#include "host/import/core/fields.h"
#include "host/import/tensorflow/operators.h"

#include <string.h>

enum {
    MODEL_VERSION,
    MODEL_CODES,
    MODEL_SUBGRAPHS,
    MODEL_DESCRIPTION,
    MODEL_BUFFERS,
    MODEL_METADATA = 6,
    MODEL_SIGNATURES
};
enum { BUFFER_DATA, BUFFER_POSITION, BUFFER_SIZE };
enum { SCHEMA_VERSION = 3 };
enum { SPARSE_SAVING = 64 }; /* the budget for constants grows by this for each byte of a model with pruned weights */

const char *tflite_text(struct tflite *file, const struct flat_table *table, int field)
{
    struct flat_vector characters = flat_vector(table, field, 1);
    struct bytes text = flat_bytes(&characters);
    source_spend(file->graph, file->source, text.size);
    return arena_string(file->graph->arena, (const char *)text.data, text.size);
}

const char *tflite_unique_name(struct tflite *file, const char *name, int64_t index)
{
    while (!*name || table_find(&file->names, name, strlen(name))) {
        name = arena_printf(file->graph->arena, "%s#%lld", name, (long long)index);
        source_spend(file->graph, file->source, strlen(name));
    }
    *table_insert(&file->names, name, strlen(name)) = file;
    return name;
}

/* A large model keeps its weights after the FlatBuffer. Positions of 0 and 1 mean that this one is not there. */
static struct bytes buffer_of(const struct flat_vector *buffers, const struct flat_table *tensor)
{
    uint32_t index = (uint32_t)flat_integer(tensor, TENSOR_BUFFER, WORD, 0);
    if (!index)
        return (struct bytes){0};
    struct flat_table buffer = flat_table_at(buffers, index);
    struct flat_vector data = flat_vector(&buffer, BUFFER_DATA, 1);
    uint64_t position = (uint64_t)flat_integer(&buffer, BUFFER_POSITION, sizeof position, 0);
    return position > 1
               ? flat_range(&buffer, position, (uint64_t)flat_integer(&buffer, BUFFER_SIZE, sizeof position, 0))
               : flat_bytes(&data);
}

/* NULL if the tensor has no such other. */
static const struct tflite_tensor *block_tensor(const struct tflite *file, const struct tflite_tensor *tensor,
                                                int field)
{
    struct quantization how = tflite_quantization_of(tensor);
    int64_t index = how.kind == BLOCK_QUANTIZATION ? flat_integer(&how.details, field, WORD, 0) : LEFT_OUT;
    return index >= 0 && index < file->tensor_count && file->tensors[index].data.size ? &file->tensors[index] : NULL;
}

static void decode_tensors(struct tflite *file, struct flat_vector tensors, struct flat_vector buffers)
{
    GRAPH_REQUIRE_SUPPORTED(file->graph, tensors.count <= MAX_FILE_NODES, "the model has more than %d tensors",
                            MAX_FILE_NODES);
    file->tensors = ARENA_ARRAY(file->graph->arena, struct tflite_tensor, tensors.count + 1);
    file->tensor_count = tensors.count;
    source_spend(file->graph, file->source,
                 file->body == file->source ? 0 : (size_t)tensors.count * sizeof *file->tensors);
    bool any_sparse = false;
    for (int64_t i = 0; i < tensors.count; i++) {
        struct flat_table table = flat_table_at(&tensors, i);
        file->tensors[i] = (struct tflite_tensor){tflite_unique_name(file, tflite_text(file, &table, TENSOR_LABEL), i),
                                                  table, .data = buffer_of(&buffers, &table)};
        any_sparse |= flat_has(&table, TENSOR_SPARSITY);
    }
    for (struct tflite_tensor *tensor = file->tensors; tensor < file->tensors + tensors.count; tensor++) {
        tensor->block_scales = block_tensor(file, tensor, BLOCK_SCALES);
        tensor->block_zero_points = block_tensor(file, tensor, BLOCK_ZERO_POINTS);
    }
    file->graph->constant_budget +=
        any_sparse && file->body == file->source ? SPARSE_SAVING * (int64_t)file->source->bytes.size : 0;
}

struct tflite_tensor *tflite_tensor_at(struct tflite *file, const struct flat_vector *list, int64_t position)
{
    int64_t index = flat_integer_at(list, position);
    GRAPH_REQUIRE(file->graph, index >= 0 && index < file->tensor_count,
                  "the file is damaged: it refers to tensor %lld of %lld", (long long)index,
                  (long long)file->tensor_count);
    source_spend(file->graph, file->source, sizeof(struct view) + strlen(file->tensors[index].name));
    return &file->tensors[index];
}

struct tflite_tensor *tflite_operand_at(struct tflite *file, const struct flat_vector *list, int64_t position)
{
    return position < list->count && flat_integer_at(list, position) != LEFT_OUT
               ? tflite_tensor_at(file, list, position)
               : NULL;
}

/* The signature has -1 where the plain shape has a 1 that only holds the place. */
struct declaration tflite_declaration(const struct tflite_tensor *tensor)
{
    const struct flat_table *table = &tensor->table;
    struct shape signature = tflite_shape(table, TENSOR_SIGNATURE);
    struct declaration declared = {tensor->name, .has_type = tensor->is_computed,
                                   .element_type = flat_integer(table, TENSOR_TYPE, 1, 0),
                                   .shape = signature.rank ? signature : tflite_shape(table, TENSOR_SHAPE)};
    declared.has_shape = declared.shape.rank || flat_integer(table, TENSOR_HAS_RANK, 1, 0);
    struct quantization how = tflite_quantization_of(tensor);
    declared.is_quantized = tensor->is_computed && tflite_is_quantized(tensor) && how.scales.count == 1;
    if (declared.is_quantized) {
        declared.scale = float_of((uint64_t)flat_integer_at(&how.scales, 0));
        declared.zero_point = how.zero_points.count ? flat_integer_at(&how.zero_points, 0) : 0;
    }
    return declared;
}

static void add_ports(struct tflite *file, struct flat_vector list, declaration_list *ports)
{
    for (int64_t i = 0; i < list.count; i++) {
        struct tflite_tensor *tensor = tflite_tensor_at(file, &list, i);
        struct declaration declared = tflite_declaration(tensor);
        declared.has_shape |= ports == &file->body->inputs;
        LIST_PUSH(file->graph->arena, *ports, declared);
    }
}

static void decode_subgraph(struct tflite *file, int64_t index)
{
    struct arena *arena = file->graph->arena;
    struct source *body = file->body;
    file->table = flat_table_at(&file->model->subgraphs, index);
    file->names.arena = body->constants.arena = arena;
    decode_tensors(file, flat_vector(&file->table, SUBGRAPH_TENSORS, WORD), file->model->buffers);
    tflite_add_nodes(file);
    add_ports(file, flat_vector(&file->table, SUBGRAPH_INPUTS, WORD), &body->inputs);
    add_ports(file, flat_vector(&file->table, SUBGRAPH_OUTPUTS, WORD), &body->outputs);

    for (struct tflite_tensor *tensor = file->tensors; tensor < file->tensors + file->tensor_count; tensor++) {
        if (tensor->is_computed)
            LIST_PUSH(arena, body->others, tflite_declaration(tensor));
        else
            *table_insert(&body->constants, tensor->name, strlen(tensor->name)) = tensor;
    }
}

const struct source *tflite_body(struct tflite *outer, int64_t subgraph, bool sets_up)
{
    struct graph *graph = outer->graph;
    struct tflite_model *model = outer->model;
    GRAPH_REQUIRE(graph, subgraph >= 0 && subgraph < model->subgraphs.count && subgraph != model->entry,
                  "the file is damaged: it refers to subgraph %lld of %lld", (long long)subgraph,
                  (long long)model->subgraphs.count);
    if (model->bodies[subgraph])
        return model->bodies[subgraph];

    GRAPH_REQUIRE(graph, ++model->depth <= MAX_BODY_DEPTH, "its subgraphs call each other more than %d deep",
                  MAX_BODY_DEPTH);
    source_spend(graph, outer->source, sizeof(struct source));
    struct tflite inner = {graph, outer->source, model, ARENA_NEW(graph->arena, struct source), .sets_up = sets_up};
    decode_subgraph(&inner, subgraph);
    model->depth--;
    return model->bodies[subgraph] = inner.body;
}

static void decode(struct graph *graph, struct source *source)
{
    struct flat_table root = flat_root(graph, source->bytes);
    int64_t version = flat_integer(&root, MODEL_VERSION, WORD, 0);
    GRAPH_REQUIRE(graph, version == SCHEMA_VERSION, "it has version %lld of TFLite's schema, and hone reads %d",
                  (long long)version, SCHEMA_VERSION);
    struct tflite_model model = {flat_vector(&root, MODEL_CODES, WORD), flat_vector(&root, MODEL_SUBGRAPHS, WORD),
                                 flat_vector(&root, MODEL_BUFFERS, WORD), .variables_by_name.arena = graph->arena};
    GRAPH_REQUIRE(graph, model.subgraphs.count, "the model has no graph");
    model.bodies = ARENA_ARRAY(graph->arena, const struct source *, model.subgraphs.count);

    struct tflite file = {graph, source, &model, .body = source};
    struct flat_vector signatures = flat_vector(&root, MODEL_SIGNATURES, WORD);
    model.entry = tflite_choose_subgraph(&file, &signatures);
    decode_subgraph(&file, model.entry);
    struct flat_vector metadata = flat_vector(&root, MODEL_METADATA, WORD);
    tflite_add_metadata(&file, &metadata);
    for (int i = 0; i < model.variables.count; i++)
        if (model.variables.items[i]->first.name)
            LIST_PUSH(graph->arena, source->variables, *model.variables.items[i]);
}

static struct view constant(struct graph *graph, struct source *source, const void *stored)
{
    (void)graph;
    return tflite_constant(source, stored);
}

static const struct known_operator *const operators[] = {
    tflite_arithmetic, tflite_layers,  tflite_products,    tflite_quantization, tflite_reductions,
    tflite_resizing,   tflite_shaping, tflite_slicing,     tflite_control,      tflite_indexing,
    tflite_recurrence, tflite_signals, tflite_suppression, relabelling,         NULL};

const struct format tflite_format = {
    .decode = decode,
    .constant = constant,
    .dtype = tflite_dtype,
    .operators = operators,
    .layers = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL CONV_3D SVDF "
              "UNIDIRECTIONAL_SEQUENCE_LSTM",
    .selections = "TFLite_Detection_PostProcess NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 TOPK_V2 "
                  "FlexCombinedNonMaxSuppression",
    .shape_readers = "SHAPE RANK",
    .example_shape = "1x224x224x3",
};
