#include "host/cli/command.h"

#include "common/base/file.h"

bool read_logs(struct context *context, string_list paths, struct log *out, struct error *err)
{
    *out = log_create(context->arena);
    for (int i = 0; i < paths.count; i++)
        if (!log_read(out, paths.items[i], err))
            return false;
    if (out->skipped)
        listener_note(context->listener, "skipped %d line%s of the log, first at %s", out->skipped,
                      out->skipped == 1 ? "" : "s", out->first_skipped);
    return true;
}

const char *own_log_path(const struct context *context)
{
    return context->arguments.log ? context->arguments.log : DEFAULT_LOG;
}

bool read_own_log(struct context *context, bool will_write, struct log *out, struct error *err)
{
    const char *path = own_log_path(context);
    bool wanted = file_exists(path) || (context->arguments.log && !will_write);
    return read_logs(context, (string_list){&path, wanted, 1}, out, err);
}

bool open_stations(struct context *context, station_list *out, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct target target;
    struct station_plan plan = {arguments->boards, arguments->target ? &target : NULL, (int)arguments->threads};
    *out = (station_list){0};
    return (!arguments->target || target_load(arguments->target, &target, err)) &&
           stations_open(context->arena, &plan, &arguments->policy, context->listener, out, err);
}

bool check_one_board(const struct context *context, struct error *err)
{
    return context->arguments.boards.count <= 1 ||
           error_input(err, "this command uses one board, but --board was given %d times",
                       context->arguments.boards.count);
}
