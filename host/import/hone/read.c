/* Taking a .hone file as a model. */

#include "common/base/file.h"
#include "host/import/hone/manifest.h"
#include "host/import/hone/quantized_file.h"
#include "host/precision/roundings.h"

const struct mark quantized_file_mark = {"a quantized model", .start = CONTAINER_NAME};

bool is_quantized_file(const char *path)
{
    return file_has_mark(path, &quantized_file_mark);
}

bool check_not_quantized_file(const char *path, struct error *err)
{
    return !is_quantized_file(path) ||
           error_input(
               err, "%s is already quantized, and lacks its float weights\ngive the model that it was made from", path);
}

/* A shape without a name was meant for an input that another --from may have replaced. */
static bool add_stored_shapes(struct arena *arena, const struct stored_model *stored, struct import_options *options,
                              struct error *err)
{
    hint_list shapes = {0};
    if (!shape_hints_parse(arena, stored->shapes, &shapes, err))
        return error_wrap(err, "the file is damaged");
    for (int i = 0; i < shapes.count; i++) {
        shapes.items[i].source = arena_printf(arena, "its stored %s", shapes.items[i].source);
        if (shapes.items[i].name || !options->from.count)
            LIST_PUSH(arena, options->default_shapes, shapes.items[i]);
    }
    return true;
}

static string_list given_or(string_list given, string_list stored)
{
    return given.count ? given : stored;
}

struct graph *quantized_file_import(struct arena *arena, struct bytes file, struct import_options *given,
                                    struct error *err)
{
    struct stored_model *stored = ARENA_NEW(arena, struct stored_model);
    struct import_options options = *given;
    if (!stored_model_read(arena, file, stored, err) || !add_stored_shapes(arena, stored, &options, err))
        return NULL;

    options.reviser = (struct reviser){recipe_revise, &stored->recipe};
    options.external = &stored->external;
    options.signature = given->signature ? given->signature : stored->signature;
    options.states = given_or(given->states, stored->states);
    options.bounds = given_or(given->bounds, stored->bounds);
    options.from = given_or(given->from, stored->from);
    options.to = given_or(given->to, stored->to);
    options.last = given_or(given->last, stored->last);
    struct graph *graph = model_import_plain(arena, stored->model.content, NULL, &options, err);
    if (!graph)
        return NULL;

    graph->recipe = &stored->recipe;
    graph->holes = stored->holes;
    given->intended = stored->machine;
    return graph;
}

const char *quantized_file_summary(struct arena *arena, const char *path, struct error *err)
{
    struct arena scratch = {0};
    struct bytes file;
    struct stored_model stored;
    bool ok = file_read(&scratch, path, MAX_CONTAINER_SIZE, &file, err) &&
              (stored_model_read(&scratch, file, &stored, err) || error_wrap(err, "%s", path));
    const char *summary = ok ? arena_printf(arena, "%s", stored.summary) : NULL;
    arena_free(&scratch);
    return summary;
}
