/* Telling from its content what a file is. */

#include "host/import/model.h"

#include "common/base/file.h"
#include "host/import/core/protobuf.h"
#include "host/import/graphdef/graphdef.h"
#include "host/import/hone/container.h"
#include "host/import/hone/quantized_file.h"
#include "host/import/mapping.h"
#include "host/import/onnx/onnx.h"
#include "host/import/tflite/tflite.h"

#include <ctype.h>
#include <string.h>

#define EXPORT_FROM_TORCH "export it with torch.onnx.export"
#define CONVERT_KERAS                                                                                                  \
    "\nconvert it to TFLite: tf.lite.TFLiteConverter.from_keras_model(keras.models.load_model(PATH)).convert()"
#define SAVED_MODEL                                                                                                    \
    "a TensorFlow SavedModel, which keeps its weights apart as variables\n"                                            \
    "convert it to TFLite: tf.lite.TFLiteConverter.from_saved_model(FOLDER).convert()\n"                               \
    "or freeze it with convert_variables_to_constants_v2; docs/operators.md shows how"
#define TEXT_GRAPH                                                                                                     \
    "a TensorFlow graph as text (.pbtxt); freeze it, and write it with tf.io.write_graph(..., as_text=False)"
#define SIGNATURE(offset, text) offset, text, sizeof(text) - 1

enum { ZIP_FIRST_NAME = 30 };

struct signature {
    size_t offset;
    const char *magic;
    size_t size;
    const char *what;
};

/* Files that people mistake for a model. */
static const struct signature impostors[] = {
    {SIGNATURE(0, "version https://git-lfs"),
     "a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'"},
    {SIGNATURE(0, "\x80\x02"), "a PyTorch checkpoint (a Python pickle); " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "\x80\x04"), "a Python pickle, such as a PyTorch checkpoint; " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "\x80\x05"), "a Python pickle, such as a PyTorch checkpoint; " EXPORT_FROM_TORCH},
    {SIGNATURE(ZIP_FIRST_NAME, "metadata.json"), "a Keras file (.keras)" CONVERT_KERAS},
    {SIGNATURE(ZIP_FIRST_NAME, "config.json"), "a Keras file (.keras)" CONVERT_KERAS},
    {SIGNATURE(ZIP_FIRST_NAME, "model.weights.h5"), "a Keras file (.keras)" CONVERT_KERAS},
    {SIGNATURE(0, "PK\x03\x04"), "a ZIP archive, such as a PyTorch checkpoint; unpack it, or " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "\x1F\x8B"), "compressed with gzip; unpack it first"},
    {SIGNATURE(0, "\x89HDF"), "an HDF5 file, such as a Keras model (.h5)" CONVERT_KERAS},
    {SIGNATURE(0, "GGUF"), "a GGUF file, as llama.cpp runs, which holds weights but no network\n"
                           "export the model that it was made from with 'optimum-cli export onnx', and quantize that"},
    {SIGNATURE(0, "\x93NUMPY"), "a NumPy array, not a model"},
    {SIGNATURE(0, "<!DOCTYPE"), "a web page, not a model; download the raw file"},
    {SIGNATURE(0, "<!doctype"), "a web page, not a model; download the raw file"},
    {SIGNATURE(0, "<html"), "a web page, not a model; download the raw file"},
    {SIGNATURE(0, "{\""), "JSON text, such as a tuning log, not a model"},
    {SIGNATURE(0, "node {"), TEXT_GRAPH},
    {SIGNATURE(0, "saved_model_schema_version"), SAVED_MODEL},
    {SIGNATURE(4, "ORTM"), "an ONNX Runtime (.ort) model; give the .onnx file that it was made from"},
    {SIGNATURE(4, "\0\0\0\0{\""), "a safetensors file, which holds weights but no network; " EXPORT_FROM_TORCH},
};

static bool matches(struct bytes file, const struct signature *signature)
{
    return range_fits(signature->offset, signature->size, file.size) &&
           memcmp(file.data + signature->offset, signature->magic, signature->size) == 0;
}

/* The first string or message with that tag, even if it is cut short. Its data is NULL if there is none. */
static struct bytes first_field(struct bytes message, uint32_t tag)
{
    struct protobuf p = protobuf_open(message);
    while (protobuf_next(&p) && p.tag != tag)
        continue;
    return p.tag == tag ? p.bytes : (struct bytes){0};
}

/* A node has a name in its first field and an operator in its second. A MetaGraph's header has a message there. */
static bool begins_with_node(struct bytes graph)
{
    struct bytes node = first_field(graph, GRAPHDEF_NODE), name = first_field(node, 1), op = first_field(node, 2);
    bool is_text = name.size > 0;
    for (size_t i = 0; i < MIN(name.size, 8); i++)
        is_text &= isgraph(name.data[i]) != 0;
    for (size_t i = 0; i < MIN(op.size, 8); i++)
        is_text &= isgraph(op.data[i]) != 0;
    return is_text;
}

/* A MetaGraph, which a checkpoint and a SavedModel both have, holds a GraphDef in its second field. */
static bool is_meta_graph(struct bytes message)
{
    return !begins_with_node(message) && begins_with_node(first_field(message, 2));
}

static const char *impostor_of(struct bytes file)
{
    if (!file.size)
        return "an empty file";
    for (int i = 0; i < COUNT_OF(impostors); i++)
        if (matches(file, &impostors[i]))
            return impostors[i].what;
    if (matches(file, &(struct signature){SIGNATURE(0, "\x08\x01\x12"), NULL}) && is_meta_graph(first_field(file, 2)))
        return SAVED_MODEL;
    return is_meta_graph(file) ? "the graph of a TensorFlow checkpoint (.meta), whose weights are variables in other "
                                 "files; freeze them into it with freeze_graph"
                               : NULL;
}

struct graph *model_import_plain(struct arena *arena, struct bytes file, const char *path,
                                 struct import_options *options, struct error *err)
{
    if (matches(file, &(struct signature){SIGNATURE(4, "TFL3"), NULL}))
        return import_source(arena, &tflite_format, file, path, options, err);

    bool is_frozen_graph = begins_with_node(file);
    const char *what = is_frozen_graph ? NULL : impostor_of(file);
    if (what)
        (void)error_input(err, "this is %s", what);
    else if (options->signature)
        (void)error_input(err, "--signature %s: only a TFLite model has signatures, and this is not one",
                          options->signature);
    else
        return import_source(arena, is_frozen_graph ? &graphdef_format : &onnx_format, file, path, options, err);
    return NULL;
}

struct graph *model_import_bytes(struct arena *arena, struct bytes file, const char *path,
                                 struct import_options *options, struct error *err)
{
    options->intended = (struct intended_machine){0};
    return begins_as_container(file) ? quantized_file_import(arena, file, options, err)
                                     : model_import_plain(arena, file, path, options, err);
}

static bool check_not_folder(struct arena *arena, const char *path, struct error *err)
{
    if (file_exists(arena_printf(arena, "%s/saved_model.pb", path)) ||
        file_exists(arena_printf(arena, "%s/saved_model.pbtxt", path)))
        return error_input(err, "%s: this folder is " SAVED_MODEL, path);
    return !file_exists(arena_printf(arena, "%s/model.weights.h5", path)) ||
           error_input(err, "%s: this folder is a Keras model" CONVERT_KERAS, path);
}

struct graph *model_import(struct arena *arena, const char *path, struct import_options *options, struct error *err)
{
    struct bytes file;
    int64_t limit = is_quantized_file(path) ? MAX_CONTAINER_SIZE : MAX_MODEL_SIZE;
    if (!check_not_folder(arena, path, err) || !file_map(arena, path, limit, &file, err))
        return NULL;
    struct graph *graph = model_import_bytes(arena, file, path, options, err);
    if (!graph)
        (void)error_wrap(err, "%s", path);
    return graph;
}
