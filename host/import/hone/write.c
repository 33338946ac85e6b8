/* Making a .hone file: what to leave out of the float model, and a check that the rest will do. */

#include "common/base/clock.h"
#include "common/base/draft.h"
#include "common/base/file.h"
#include "host/graph/holes.h"
#include "host/import/hone/manifest.h"
#include "host/import/hone/quantized_file.h"
#include "host/import/mapping.h"
#include "host/precision/precision.h"
#include "host/precision/roundings.h"
#include "host/target/target.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A smaller one would take more room in the manifest than it saves. */
enum { SMALLEST_HOLE = 64 };

static bool describe_machine(struct arena *arena, const struct quantized_model *model, struct intended_machine *out,
                             struct error *err)
{
    const char *name = model->target ? model->target : "native";
    struct target target;
    if (!target_load(name, &target, err))
        return false;

    *out = (struct intended_machine){.target = name, .threads = model->threads ? model->threads : target.cores};
    if (text_equal(name, "native")) {
        out->target = arena_printf(arena, "%s", target.name);
    } else if (!target_is_shipped(name)) {
        out->target = path_name(name);
        out->profile = file_read_text(arena, name, MIB, err);
        return out->profile != NULL;
    }
    return true;
}

/* As a reader of the file will, but with all its weights. */
static struct graph *import_whole(struct arena *arena, const struct quantized_model *model, struct stored_model *stored,
                                  struct error *err)
{
    struct import_options options = {
        .reviser = {recipe_revise, &stored->recipe},
        .replacements = model->options->replacements,
        .signature = stored->signature,
        .from = stored->from,
        .to = stored->to,
        .last = stored->last,
        .states = stored->states,
        .bounds = stored->bounds,
        .external = &stored->external,
    };
    if (!shape_hints_parse(arena, stored->shapes, &options.hints, err) ||
        !file_map(arena, model->model_path, MAX_MODEL_SIZE, &stored->model.content, err))
        return NULL;
    struct graph *graph = model_import_plain(arena, stored->model.content, model->model_path, &options, err);
    if (graph)
        graph->recipe = &stored->recipe;
    return graph;
}

/* The constants that the weights of any product, or any table, come from. */
static dependence_list weights_of_products(struct arena *arena, const struct graph *graph)
{
    const char **readers = ARENA_ARRAY(arena, const char *, graph->tensor_count);
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node->kind == NODE_PRODUCT)
            readers[node->inputs[OPERAND_W].tensor->id] = node->name;
        if (node->kind == NODE_GATHER)
            readers[node->inputs[0].tensor->id] = node->name;
    }
    return graph_trace_constants(arena, graph, readers);
}

static bool lies_in_a_file(const struct stored_model *stored, struct bytes range)
{
    bool found = ranges_overlap(range, stored->model.content);
    for (int i = 0; !found && i < stored->external.count; i++)
        found = ranges_overlap(range, stored->external.items[i].content);
    return found;
}

static bool is_needed(const dependence_list *needed, struct bytes range)
{
    for (int i = 0; i < needed->count; i++)
        if (ranges_overlap(range, needed->items[i].bytes))
            return true;
    return false;
}

static int by_address(const void *first, const void *second)
{
    const struct dependence *a = first, *b = second;
    uintptr_t x = (uintptr_t)a->bytes.data, y = (uintptr_t)b->bytes.data;
    return (x > y) - (x < y);
}

/* The weights that nothing reads once the recipe has been applied. An embedding that is tied to a layer thus stays. */
static bool find_holes(struct arena *arena, struct graph *graph, struct stored_model *stored, struct error *err)
{
    dependence_list weights = weights_of_products(arena, graph);
    if (!graph_choose_precision(graph, PRECISION_USUAL, err))
        return false;
    dependence_list needed = graph_dependences(arena, graph);
    if (weights.count)
        qsort(weights.items, (size_t)weights.count, sizeof *weights.items, by_address);

    int64_t allowance = recipe_hole_allowance(&stored->recipe);
    range_list *holes = &stored->holes;
    for (int i = 0; i < weights.count && holes->count < MAX_HOLES; i++) {
        struct bytes range = weights.items[i].bytes;
        bool is_new = !holes->count || !ranges_overlap(range, holes->items[holes->count - 1]);
        bool has_fitting_size = range.size >= SMALLEST_HOLE && (int64_t)range.size <= allowance;
        if (is_new && has_fitting_size && lies_in_a_file(stored, range) && !is_needed(&needed, range)) {
            LIST_PUSH(arena, *holes, range);
            allowance -= (int64_t)range.size;
        }
    }
    return true;
}

static bool cannot_write(const char *path, struct error *err)
{
    return interrupted() ? error_set(err, ERROR_INTERRUPTED, "interrupted")
                         : error_errno(err, ERROR_WORK, "cannot write %s", path);
}

static bool write_draft(const char *path, int fd, const struct quantized_model *model, struct error *err)
{
    struct arena arena = {0};
    struct stored_model stored = {
        .model.name = path_name(model->model_path),
        .shapes = model->shapes,
        .states = model->options->states,
        .bounds = model->options->bounds,
        .from = model->options->from,
        .to = model->options->to,
        .last = model->options->last,
        .signature = model->options->signature,
        .recipe = *model->recipe,
        .summary = summary_to_text(&arena, model->summary),
    };
    struct graph *graph =
        describe_machine(&arena, model, &stored.machine, err) ? import_whole(&arena, model, &stored, err) : NULL;
    bool ok = graph && find_holes(&arena, graph, &stored, err) &&
              (stored_model_write(&stored, fd) || cannot_write(path, err));
    arena_free(&arena);
    return ok;
}

static void check_holes(struct graph *graph, void *context)
{
    (void)context;
    graph_check_holes(graph);
}

static bool check_draft(const char *draft, const struct quantized_model *model, struct error *err)
{
    struct arena arena = {0};
    struct import_options options = {.replacements = model->options->replacements};
    struct bytes file;
    struct graph *graph = file_read(&arena, draft, MAX_CONTAINER_SIZE, &file, err)
                              ? quantized_file_import(&arena, file, &options, err)
                              : NULL;
    bool ok = graph && graph_choose_precision(graph, PRECISION_USUAL, err) && graph_try(graph, check_holes, NULL, err);
    arena_free(&arena);
    return ok || (!interrupted() && error_wrap(err, "a bug in hone: the quantized model does not load"));
}

bool quantized_file_write(const char *path, const struct quantized_model *model, struct error *err)
{
    struct arena scratch = {0};
    struct draft draft;
    bool ok =
        (draft_open(&draft, path_folder(&scratch, path), 0666) && draft_add_folder(&draft)) || cannot_write(path, err);
    ok = ok && write_draft(path, draft.fd, model, err) && check_draft(draft.file, model, err) &&
         check_mapped_files(err) && (rename(draft.file, path) == 0 || cannot_write(path, err));
    draft_close(&draft);
    arena_free(&scratch);
    return ok;
}
