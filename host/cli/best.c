#include "host/cli/command.h"
#include "host/report/results.h"

#include <limits.h>

static bool run(struct context *context, struct error *err)
{
    struct log log;
    if (!read_logs(context, logs_named(context), &log, err))
        return false;

    result_list results = results_of_log(context->arena, &log);
    for (int i = 0; i < results.count; i++) {
        const struct group *group = results.items[i].group;
        if (!results.items[i].standing.best)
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
