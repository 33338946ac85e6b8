#include "host/candidate/records.h"
#include "host/cli/what.h"
#include "host/graph/print.h"
#include "host/report/columns.h"
#include "host/report/fallbacks.h"
#include "host/report/results.h"
#include "host/rewrite/alternatives.h"
#include "host/task/workload.h"

#include <limits.h>

static bool is_wanted(const struct context *context, const struct target *target, const struct tunable *tunable,
                      const struct record_key *key)
{
    const struct arguments *arguments = &context->arguments;
    return same_task(key->task, tunable->name) && !key->emulated &&
           (!arguments->target || records_apply(tunable, target, key->target)) &&
           (!arguments->threads || key->threads == arguments->threads);
}

/* What the log has for a task: as words, and as JSON. */
static json_t *describe_tuning(struct context *context, const struct log *log, const struct target *target,
                               const struct tunable *tunable, struct text *words)
{
    json_t *records = json_array();
    for (int i = 0; i < log->groups.count; i++) {
        const struct group *group = log->groups.items[i];
        struct standing standing =
            is_wanted(context, target, tunable, &group->key) ? group_standing(group, NULL, NULL) : (struct standing){0};
        if (!standing.best)
            continue;
        text_join(words, "; ",
                  arena_printf(context->arena, "%s on %s with %d thread%s", label_seconds(standing.seconds).text,
                               group->key.target, group->key.threads, group->key.threads == 1 ? "" : "s"));
        json_array_append_new(records, json_pack("{so si sf si}", "target", json_text(group->key.target), "threads",
                                                 group->key.threads, "seconds", standing.seconds, "trials",
                                                 group->records.count));
    }
    return records;
}

static bool print_graph(struct context *context, const char *operand, enum graph_step last, struct error *err)
{
    struct what what;
    if (!what_load_until(context, operand, last, &what, err))
        return false;
    if (!what.graph)
        return error_input(err, "%s is a C kernel, and has no graph", operand);

    struct text text = {.arena = context->arena};
    graph_print(&text, what.graph);
    fusion_list fusions = last == STEP_OPTIMIZE ? graph_fusions(context->arena, what.graph) : (fusion_list){0};
    for (int i = 0; i < fusions.count; i++) {
        const struct fusion *fusion = &fusions.items[i];
        text_add(&text, "or %d nodes as task %s\n", fusion->count, workload_spell(context->arena, &fusion->fused.task));
    }
    fputs(text_string(&text), stdout);
    return true;
}

static bool print_graphs(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    static const char *const results[] = {
        [STEP_IMPORT] = "imported", [STEP_PRECISION] = "typed", [STEP_OPTIMIZE] = "graph"};
    enum graph_step last = STEP_IMPORT;
    while (last < STEP_OPTIMIZE && !text_equal(arguments->emit, results[last]))
        last++;
    if (!text_equal(arguments->emit, results[last]))
        return error_input(err,
                           "--emit needs graph, typed or imported here, not '%s'; 'hone replay' prints a trial's code",
                           arguments->emit);
    if (arguments->json)
        return error_input(err, "--emit %s prints text, and does not go with --json", arguments->emit);
    for (int i = 0; i < arguments->operands.count; i++)
        if (!print_graph(context, arguments->operands.items[i], last, err))
            return false;
    return true;
}

/* Beside JSON, which holds only tasks, they go with the notes. */
static void print_fallbacks(struct context *context, const model_list *models)
{
    struct columns table = {.arena = context->arena, .alignment = "lr"};
    COLUMNS_ROW(&table, "in floats, with no integer form", "steps");
    for (int i = 0; i < models->count; i++)
        add_fallbacks(&table, models->items[i].graph);
    if (columns_rows(&table) == 1)
        return;
    FILE *out = context->arguments.json ? stderr : stdout;
    fputs("\n", out);
    columns_print(&table, out);
}

static bool list_tasks(struct context *context, struct error *err)
{
    struct arena *arena = context->arena;
    struct whats whats;
    struct log log;
    struct target target;
    if (!load_whats(context, &whats, err) || !read_own_log(context, false, &log, err) ||
        (context->arguments.target && !target_load(context->arguments.target, &target, err)))
        return false;

    const tunable_list tunables = whats.tunables;
    struct columns table = {.arena = arena, .alignment = "lrrl"};
    json_t *array = json_array();
    double total = 0;
    COLUMNS_ROW(&table, "task", "layers", "MFLOPs", log.groups.count ? "tuned" : NULL);
    for (const struct tunable *tunable = tunables.items; tunable < tunables.items + tunables.count; tunable++) {
        struct text words = {.arena = arena};
        json_t *records = describe_tuning(context, &log, &target, tunable, &words);
        COLUMNS_ROW(&table, tunable->name,
                    arena_printf(arena, tunable->uses ? "%d" : "or %d",
                                 tunable->uses ? tunable->uses : tunable->alternative_uses),
                    tunable->task ? arena_printf(arena, "%.3f", tunable->flops / 1e6) : "-",
                    words.length       ? words.data
                    : log.groups.count ? "no"
                                       : NULL);
        json_array_append_new(array, json_pack("{so si si so sb so}", "task", json_text(tunable->name), "layers",
                                               tunable->uses, "alternatives", tunable->alternative_uses, "flops",
                                               tunable->task ? json_integer((json_int_t)tunable->flops) : json_null(),
                                               "tuned", words.length > 0, "records", records));
        total += tunable->uses * tunable->flops;
    }
    if (context->arguments.json)
        print_json(json_incref(array), stdout);
    else
        columns_print(&table, stdout);
    json_decref(array);
    print_fallbacks(context, &whats.models);
    fflush(stdout);
    listener_note(context->listener, "%d distinct task%s, %.3f GFLOPs in all", tunables.count,
                  tunables.count == 1 ? "" : "s", total / 1e9);
    return true;
}

static bool run(struct context *context, struct error *err)
{
    return context->arguments.emit ? print_graphs(context, err) : list_tasks(context, err);
}

const struct command tasks_command = {
    .name = "tasks",
    .operands = "WHAT",
    .summary = "List the distinct tasks, and which are tuned",
    .example = "hone tasks resnet50.onnx --log hone.jsonl",
    .flag_groups = FLAGS_TASKS | FLAGS_LOG | FLAGS_JSON | FLAGS_TARGET | FLAGS_KERNEL | FLAGS_MODEL,
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
