#include "host/cli/what.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/network/choice/layers.h"
#include "host/precision/half_tensors.h"
#include "host/precision/precision.h"
#include "host/record/metaschedule.h"
#include "host/rewrite/optimize.h"
#include "host/task/workload.h"
#include "host/user_kernel/user_code.h"

#include <string.h>

/* Before any trial, whose failure the log would keep. */
static bool check_clang(struct error *err)
{
    return user_code_can_compile() ||
           error_set(err, ERROR_WORK, "cannot find clang, which a kernel in C needs\ninstall the package clang");
}

/* A slash after "KIND:FIELD=" is a formula's division. */
static bool is_workload(const char *text)
{
    size_t slash = strcspn(text, "/"), equals = strcspn(text, "=");
    bool may_be_path = text[slash] && !(strcspn(text, ":") < equals && equals < slash);
    return !file_exists(text) && !may_be_path && (strpbrk(text, ":=") || !strchr(text, '.'));
}

/* "Softmax=softmax.c" */
static bool add_replacement(struct context *context, const char *given, struct error *err)
{
    struct arena *arena = context->arena;
    const char *equals = strchr(given, '=');
    if (!equals || equals == given || !equals[1])
        return error_input(err, "--kernel needs an operator and a file, not '%s'\nexample: --kernel Softmax=softmax.c",
                           given);
    struct user_kernel *kernel = ARENA_NEW(arena, struct user_kernel);
    struct replacement replacement = {arena_string(arena, given, (size_t)(equals - given)),
                                      arena_printf(arena, "--kernel %s", given), .kernel = kernel};
    for (int i = 0; i < context->import.replacements.count; i++)
        if (text_equal(context->import.replacements.items[i].op, replacement.op))
            return error_input(err, "%s: that operator is given twice", replacement.source);
    if (!user_kernel_load(arena, equals + 1, context->arguments.compiler_flags, kernel, err) || !check_clang(err))
        return false;
    replacement.arguments = kernel->arguments;
    LIST_PUSH(arena, context->import.replacements, replacement);
    return true;
}

static bool load_replacements(struct context *context, struct error *err)
{
    const string_list *given = &context->arguments.kernels;
    for (int i = context->import.replacements.count; i < given->count; i++)
        if (!add_replacement(context, given->items[i], err))
            return false;
    return true;
}

bool check_replacements(const struct context *context, struct error *err)
{
    for (int i = 0; i < context->import.replacements.count; i++)
        if (!context->import.replacements.items[i].uses)
            return error_input(err, "%s: no model here has a node of that type; case matters",
                               context->import.replacements.items[i].source);
    return true;
}

bool read_import_flags(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct import_options *options = &context->import;
    options->signature = arguments->signature;
    options->from = arguments->from;
    options->to = arguments->to;
    options->states = arguments->states;
    options->bounds = arguments->bounds;
    options->last = arguments->last;
    options->hints.count = arguments->inputs.count;
    return load_replacements(context, err) &&
           shape_hints_parse(context->arena, arguments->shapes, &options->hints, err);
}

/* Without --target, a board or a log says later which form is meant. */
static const struct graph *for_given_target(const struct context *context, const struct graph *graph, struct error *err)
{
    struct target target;
    if (!context->arguments.target || !graph->with_half_tensors)
        return graph;
    return target_load(context->arguments.target, &target, err) ? graph_for_target(graph, &target) : NULL;
}

static const struct graph *load_model(struct context *context, const char *path, enum graph_step last,
                                      struct error *err)
{
    struct graph *graph =
        read_import_flags(context, err) ? model_import(context->arena, path, &context->import, err) : NULL;
    if (!graph)
        return NULL;
    if ((last < STEP_PRECISION || graph_choose_precision(graph, context->arguments.precision, err)) &&
        (last < STEP_OPTIMIZE || graph_optimize(graph, err)))
        return for_given_target(context, graph, err);
    (void)error_wrap(err, "%s", path);
    return NULL;
}

static void set_precision(struct task *workload, enum precision precision)
{
    workload->accuracy = precision == PRECISION_EXACT ? ACCURACY_EXACT : ACCURACY_USUAL;
    if (precision == PRECISION_HALF && workload->type == TYPE_F32 && !workload->kind->lacks_epilogue)
        workload->type = TYPE_HALF;
}

static bool load_one(struct context *context, const char *text, enum graph_step last, struct what *out,
                     struct error *err)
{
    struct arena *arena = context->arena;
    *out = (struct what){0};
    bool is_kernel_task = text_starts(text, KERNEL_TASK_PREFIX) && !file_exists(text);
    if (is_kernel_task || text_ends(text, ".c") || text_ends(text, ".C")) {
        struct user_kernel *kernel = ARENA_NEW(arena, struct user_kernel);
        out->kernel = kernel;
        if (context->arguments.goal.max_memory)
            return error_input(err, "--max-memory is for models and workloads; a C kernel's memory is its own");
        bool loaded = is_kernel_task ? user_kernel_from_task(arena, text, kernel, err)
                                     : user_kernel_load(arena, text, context->arguments.compiler_flags, kernel, err);
        return loaded && check_clang(err);
    }
    if (file_is_autotvm_log(text))
        return error_input(
            err, "%s is an AutoTVM log; 'hone tasks' lists its workloads, and this command takes one of those", text);
    if (is_metaschedule_log(text))
        return refuse_metaschedule_log(text, err);
    if (is_workload(text)) {
        struct task *task = ARENA_NEW(arena, struct task);
        out->task = task;
        if (!workload_parse(arena, text, task, err))
            return false;
        set_precision(task, context->arguments.precision);
        out->graph = graph_of_task(arena, task, err);
    } else {
        out->graph = load_model(context, text, last, err);
    }
    return out->graph != NULL;
}

bool what_load_until(struct context *context, const char *text, enum graph_step last, struct what *out,
                     struct error *err)
{
    const string_list *operands = &context->arguments.operands;
    bool is_last = operands->count && text == operands->items[operands->count - 1];
    return load_replacements(context, err) && load_one(context, text, last, out, err) &&
           (!is_last || check_replacements(context, err));
}

bool what_load(struct context *context, const char *text, struct what *out, struct error *err)
{
    return what_load_until(context, text, STEP_OPTIMIZE, out, err);
}

void what_add_tunables(struct arena *arena, const struct what *what, tunable_list *list)
{
    if (what->kernel)
        tunables_add_kernel(arena, list, what->kernel);
    else
        tunables_add_graph(arena, list, what->graph);
}

static bool add_autotvm_log(struct context *context, const char *path, struct whats *whats, struct error *err)
{
    const struct autotvm_log *log = &whats->autotvm_logs.autotvm;
    int64_t usable_before = log->records - log->skipped.total;
    if (!log_read(&whats->autotvm_logs, path, err))
        return false;
    if (log->records - log->skipped.total == usable_before)
        return error_input(err, "%s has no workload that hone can tune%s%s", path,
                           log->skipped.total ? "; its records: " : "", tally_text(context->arena, &log->skipped));
    for (int i = 0; i < log->results.count; i++) {
        struct task task = log->results.items[i]->task;
        set_precision(&task, context->arguments.precision);
        const char *name = workload_spell(context->arena, &task);
        if (tunables_find(&whats->tunables, name) >= 0)
            continue;
        const struct graph *graph = graph_of_task(context->arena, &task, err);
        if (!graph)
            return false;
        tunables_add_task(context->arena, &whats->tunables, &task);
        LIST_PUSH(context->arena, whats->graphs, (struct model_file){name, graph});
    }
    return true;
}

static bool add_what(struct context *context, const char *text, struct whats *whats, struct error *err)
{
    struct what what;
    if (!text_ends(text, ".c") && file_is_autotvm_log(text))
        return add_autotvm_log(context, text, whats, err);
    if (!what_load(context, text, &what, err))
        return false;
    what_add_tunables(context->arena, &what, &whats->tunables);
    if (what.graph)
        LIST_PUSH(context->arena, whats->graphs, (struct model_file){what.task ? text : path_name(text), what.graph});
    if (what.graph && !what.task)
        LIST_PUSH(context->arena, whats->models, (struct model_file){path_name(text), what.graph, text});
    return true;
}

bool load_whats(struct context *context, struct whats *out, struct error *err)
{
    *out = (struct whats){.autotvm_logs = log_create(context->arena)};
    for (int i = 0; i < context->arguments.operands.count; i++)
        if (!add_what(context, context->arguments.operands.items[i], out, err))
            return false;
    note_skipped(context, &out->autotvm_logs);
    return true;
}
