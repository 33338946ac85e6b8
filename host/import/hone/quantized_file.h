/* The file that `hone quantize` writes: a float model, with what was decided for it. docs/hone-file.md has the format.
 */
#pragma once

#include "common/base/own_file.h"
#include "host/import/model.h"
#include "host/precision/recipe.h"

#include <jansson.h>

struct quantized_model {
    const char *model_path;
    const struct import_options *options; /* that it was imported with; their reviser is ignored */
    string_list shapes;                   /* values of --shape */
    const char *target;                   /* as target_load() takes it. A profile of the user's own is copied */
    int threads;
    const struct recipe *recipe;
    json_t *summary;
};

extern const struct mark quantized_file_mark;

/* Leaves `path` whole or as it was. */
MUST_USE bool quantized_file_write(const char *path, const struct quantized_model *, struct error *);

/* The embedded model, with the file's recipe. What the options leave unsaid is as the file has it. NULL on failure. */
struct graph *quantized_file_import(struct arena *, struct bytes file, struct import_options *, struct error *);
/* The summary's JSON, once the whole file has been checked. NULL on failure. */
const char *quantized_file_summary(struct arena *, const char *path, struct error *);

/* By its content. */
bool is_quantized_file(const char *path);
/* For `hone quantize`, which cannot start from its own result. */
MUST_USE bool check_not_quantized_file(const char *path, struct error *);
