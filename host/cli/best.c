#include "host/cli/command.h"
#include "host/op/workload.h"
#include "host/report/results.h"

#include <limits.h>

static bool run(struct context *context, struct error *err)
{
    struct log log;
    string_list paths = context->arguments.operands;
    if (!paths.count || context->arguments.log)
        LIST_PUSH(context->arena, paths, own_log_path(context));
    if (!read_logs(context, paths, &log, err))
        return false;

    result_list results = {0};
    for (int i = 0; i < log.groups.count; i++) {
        const struct group *group = log.groups.items[i];
        struct task task;
        struct result result = {group, group_standing(group, NULL, NULL),
                                workload_parse(group->key.task, &task, err) ? task_flops(&task) : 0};
        LIST_PUSH(context->arena, results, result);
        if (!result.standing.best)
            listener_note(context->listener, "%s on %s has no good trial among its %d",
                          task_title(context->arena, group->key.task), group->key.target, group->records.count);
    }
    for (int i = 0; i < log.autotvm.results.count; i++) {
        const struct autotvm_result *result = log.autotvm.results.items[i];
        if (result->seconds == 0)
            listener_note(context->listener, "%s on %s has no good trial among its %d", result->name, result->target,
                          result->trials);
    }
    if (!log.groups.count && !log.autotvm.records)
        listener_note(context->listener, "the log has no trials");
    results_print_with_autotvm(&results, &log.autotvm, context->arguments.json, stdout);
    return true;
}

const struct command best_command = {
    .name = "best",
    .operands = "LOG...",
    .summary = "Show the best record of each task, target and thread count",
    .example = "hone best hone.jsonl --json",
    .flag_groups = FLAGS_LOG | FLAGS_JSON,
    .most_operands = INT_MAX,
    .run = run,
};
