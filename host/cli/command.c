#include "host/cli/command.h"

#include "common/base/file.h"

#include <stdlib.h>

void note_skipped(struct context *context, const struct log *log)
{
    const struct autotvm_log *autotvm = &log->autotvm;
    if (log->skipped)
        listener_note(context->listener, "skipped %d line%s of the log, first at %s", log->skipped,
                      log->skipped == 1 ? "" : "s", log->first_skipped);
    if (autotvm->skipped.total)
        listener_note(context->listener, "skipped %lld of %lld AutoTVM records: %s", (long long)autotvm->skipped.total,
                      (long long)autotvm->records, tally_text(context->arena, &autotvm->skipped));
}

bool read_logs(struct context *context, string_list paths, struct log *out, struct error *err)
{
    *out = log_create(context->arena);
    for (int i = 0; i < paths.count; i++)
        if (!log_read(out, paths.items[i], err))
            return false;
    note_skipped(context, out);
    return true;
}

const char *own_log_path(const struct context *context)
{
    return context->arguments.log ? context->arguments.log : DEFAULT_LOG;
}

string_list logs_named(struct context *context)
{
    string_list paths = context->arguments.operands;
    if (!paths.count || context->arguments.log)
        LIST_PUSH(context->arena, paths, own_log_path(context));
    return paths;
}

bool read_own_log(struct context *context, bool will_write, struct log *out, struct error *err)
{
    const char *path = own_log_path(context);
    bool wanted = file_exists(path) || (context->arguments.log && !will_write);
    if (!read_logs(context, (string_list){&path, wanted, 1}, out, err))
        return false;
    if (out->autotvm.records && !out->record_count && will_write)
        return error_input(
            err, "%s is an AutoTVM log, and hone keeps its own apart\n'hone tune %s' tunes its workloads", path, path);
    if (out->autotvm.records)
        listener_note(context->listener,
                      "%s has %lld AutoTVM records; their configs belong to other templates, and are never applied",
                      path, (long long)out->autotvm.records);
    return true;
}

const char *given_tracker(const struct context *context)
{
    const struct arguments *arguments = &context->arguments;
    const char *usual = getenv("HONE_TRACKER");
    bool names_boards = (arguments->boards.count || arguments->listen) && !arguments->pool;
    return arguments->tracker ? arguments->tracker : usual && *usual && !names_boards ? usual : NULL;
}

const char *needed_tracker(const struct context *context, struct error *err)
{
    const char *tracker = given_tracker(context);
    if (!tracker)
        (void)error_input(err, "say which tracker, with --tracker ADDR:PORT or in HONE_TRACKER");
    return tracker && check_address(tracker, err) ? tracker : NULL;
}

bool open_measurers(struct context *context, bool just_one, struct measurers *out, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct target *target = arguments->target ? ARENA_NEW(context->arena, struct target) : NULL;
    struct broker_plan rack = {given_tracker(context), arguments->pool ? arguments->pool : DEFAULT_POOL, target,
                               just_one};
    *out = (struct measurers){.arena = context->arena,
                              .plan = {arguments->boards, rack, (int)arguments->threads},
                              .policy = &arguments->policy,
                              .listener = context->listener};
    return (!(rack.tracker || arguments->pool) || needed_tracker(context, err)) &&
           (!target || target_load(arguments->target, target, err)) && measurers_open(out, err);
}

bool check_one_board(const struct context *context, struct error *err)
{
    int named = context->arguments.boards.count;
    if (named && given_tracker(context))
        return error_input(err, "this command uses one board: give --board or a tracker's pool, not both");
    return named <= 1 || error_input(err, "this command uses one board, but --board was given %d times", named);
}

bool as_operator(struct context *context, const char *tracker,
                 bool (*job)(struct context *, struct operator_client *, struct error *), struct error *err)
{
    struct keys keys;
    struct operator_client *self = ARENA_NEW(context->arena, struct operator_client);
    bool ok = keys_open(context->arena, context->listener, &keys, err) && operator_open(self, &keys, tracker, err) &&
              job(context, self, err);
    operator_close(self);
    return ok;
}

double wait_or(const struct context *context, double seconds)
{
    return context->arguments.wait_seconds == NOT_GIVEN ? seconds : context->arguments.wait_seconds;
}
