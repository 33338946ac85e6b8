#include "host/cli/what.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/compile/layers.h"
#include "host/op/workload.h"

#include <string.h>

static bool is_workload(const char *text)
{
    return !file_exists(text) && !strchr(text, '/') && (strpbrk(text, ":=") || !strchr(text, '.'));
}

/* "NAME=1x3x224x224" */
static bool parse_shape_flag(struct arena *arena, const char *given, struct shape_hint *out, struct error *err)
{
    const char *equals = strrchr(given, '=');
    char *sizes = arena_printf(arena, "%s", equals ? equals + 1 : given);
    *out = (struct shape_hint){.name = equals ? arena_string(arena, given, (size_t)(equals - given)) : NULL,
                               .source = arena_printf(arena, "--shape %s", given)};
    for (const char *size; (size = strsep(&sizes, "xX,")); out->shape.rank++)
        if (out->shape.rank == MAX_RANK ||
            !parse_integer(size, 1, MAX_ELEMENTS - 1, &out->shape.sizes[out->shape.rank]))
            return error_input(err,
                               "--shape needs up to %d positive sizes, not '%s'\nexample: --shape image=1x3x224x224",
                               MAX_RANK, given);
    return true;
}

static const struct graph *load_model(struct context *context, const char *path, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct import_options *options = &context->import;
    options->from = arguments->from;
    options->to = arguments->to;
    options->hints.count = arguments->inputs.count;
    for (int i = 0; i < arguments->shapes.count; i++) {
        struct shape_hint hint;
        if (!parse_shape_flag(context->arena, arguments->shapes.items[i], &hint, err))
            return NULL;
        LIST_PUSH(context->arena, options->hints, hint);
    }
    return model_import(context->arena, path, options, err);
}

bool what_load(struct context *context, const char *text, struct what *out, struct error *err)
{
    struct arena *arena = context->arena;
    *out = (struct what){0};
    bool is_kernel_task = text_starts(text, KERNEL_TASK_PREFIX) && !file_exists(text);
    if (is_kernel_task || text_ends(text, ".c") || text_ends(text, ".C")) {
        struct user_kernel *kernel = ARENA_NEW(arena, struct user_kernel);
        out->kernel = kernel;
        return is_kernel_task ? user_kernel_from_task(arena, text, kernel, err)
                              : user_kernel_load(arena, text, context->arguments.compiler_flags, kernel, err);
    }
    if (is_workload(text)) {
        struct task *task = ARENA_NEW(arena, struct task);
        out->task = task;
        out->graph = workload_parse(text, task, err) ? graph_of_task(arena, task, err) : NULL;
    } else {
        out->graph = load_model(context, text, err);
    }
    return out->graph != NULL;
}

void what_add_tunables(struct arena *arena, const struct what *what, tunable_list *list)
{
    if (what->kernel)
        tunables_add_kernel(arena, list, what->kernel);
    else
        tunables_add_graph(arena, list, what->graph);
}

bool load_tunables(struct context *context, tunable_list *out, struct error *err)
{
    *out = (tunable_list){0};
    for (int i = 0; i < context->arguments.operands.count; i++) {
        struct what what;
        if (!what_load(context, context->arguments.operands.items[i], &what, err))
            return false;
        what_add_tunables(context->arena, &what, out);
    }
    return true;
}
