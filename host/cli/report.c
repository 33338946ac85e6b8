#include "host/report/html/report.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/outputs.h"

#include <limits.h>

static const struct mark report_mark = {"a report", .start = "<!doctype html>\n", .inside = "<title>hone: "};

static bool run(struct context *context, struct error *err)
{
    const char *path = context->arguments.output ? context->arguments.output : "report.html";
    string_list paths = logs_named(context);
    struct text title = {.arena = context->arena};
    struct log log;
    for (int i = 0; i < paths.count; i++)
        text_join(&title, ", ", path_name(paths.items[i]));
    if (!check_output_file(context, path, &report_mark, err) || !read_logs(context, paths, &log, err) ||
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
