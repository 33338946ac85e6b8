#include "host/import/model.h"

#include "common/base/file.h"
#include "host/import/onnx/onnx.h"

#include <string.h>

#define MAX_MODEL_SIZE (2 * GIB)
#define EXPORT_FROM_TORCH "export it with torch.onnx.export"
#define SIGNATURE(offset, text) offset, text, sizeof(text) - 1

/* Files that people mistake for a model. */
static const struct impostor {
    size_t offset;
    const char *magic;
    size_t size;
    const char *what;
} impostors[] = {
    {SIGNATURE(0, "version https://git-lfs"),
     "a Git LFS pointer, not the model itself; fetch that with 'git lfs pull'"},
    {SIGNATURE(0, "\x80\x02"), "a PyTorch checkpoint (a Python pickle); " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "\x80\x04"), "a Python pickle, such as a PyTorch checkpoint; " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "\x80\x05"), "a Python pickle, such as a PyTorch checkpoint; " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "PK\x03\x04"), "a ZIP archive, such as a PyTorch checkpoint; unpack it, or " EXPORT_FROM_TORCH},
    {SIGNATURE(0, "\x1F\x8B"), "compressed with gzip; unpack it first"},
    {SIGNATURE(0, "\x89HDF"), "an HDF5 file, such as a Keras model; convert it to ONNX"},
    {SIGNATURE(0, "\x93NUMPY"), "a NumPy array, not a model"},
    {SIGNATURE(0, "<!DOCTYPE"), "a web page, not a model; download the raw file"},
    {SIGNATURE(0, "<!doctype"), "a web page, not a model; download the raw file"},
    {SIGNATURE(0, "<html"), "a web page, not a model; download the raw file"},
    {SIGNATURE(0, "{\""), "JSON text, such as a tuning log, not a model"},
    {SIGNATURE(4, "TFL3"), "a TFLite model, and hone reads ONNX; convert it with tf2onnx"},
    {SIGNATURE(4, "ORTM"), "an ONNX Runtime (.ort) model; give the .onnx file that it was made from"},
    {SIGNATURE(4, "\0\0\0\0{\""), "a safetensors file, which holds weights but no network; " EXPORT_FROM_TORCH},
};

struct graph *model_import_bytes(struct arena *arena, struct bytes file, const char *path,
                                 struct import_options *options, struct error *err)
{
    const char *what = file.size ? NULL : "an empty file";
    for (const struct impostor *impostor = impostors; !what && impostor < impostors + COUNT_OF(impostors); impostor++)
        if (range_fits(impostor->offset, impostor->size, file.size) &&
            memcmp(file.data + impostor->offset, impostor->magic, impostor->size) == 0)
            what = impostor->what;
    if (!what)
        return import_source(arena, &onnx_format, file, path, options, err);
    (void)error_input(err, "this is %s", what);
    return NULL;
}

struct graph *model_import(struct arena *arena, const char *path, struct import_options *options, struct error *err)
{
    struct bytes file;
    if (!file_read(arena, path, MAX_MODEL_SIZE, &file, err))
        return NULL;
    struct graph *graph = model_import_bytes(arena, file, path, options, err);
    if (!graph)
        (void)error_wrap(err, "%s", path);
    return graph;
}
