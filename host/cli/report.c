#include "host/report/html/report.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/command.h"

#include <limits.h>
#include <sys/stat.h>

static bool same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool run(struct context *context, struct error *err)
{
    const char *path = context->arguments.output ? context->arguments.output : "report.html";
    string_list paths = logs_named(context);
    struct text title = {.arena = context->arena};
    struct log log;
    for (int i = 0; i < paths.count; i++) {
        if (same_file(path, paths.items[i]))
            return error_input(err, "-o %s would overwrite that log", path);
        text_join(&title, ", ", path_name(paths.items[i]));
    }
    if (!check_output_file(context, path, err) || !read_logs(context, paths, &log, err) ||
        !file_replace(path, bytes_of(report_page(context->arena, &log, text_string(&title))), 0666, err))
        return false;
    printf("%s\n", path);
    return true;
}

const struct command report_command = {
    .name = "report",
    .operands = "LOG... -o FILE",
    .summary = "Write one self-contained HTML page about logs",
    .example = "hone report hone.jsonl -o report.html",
    .flag_groups = FLAGS_LOG | FLAGS_REPORT,
    .most_operands = INT_MAX,
    .run = run,
};
