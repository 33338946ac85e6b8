#include "host/report/html/report.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/outputs.h"
#include "host/import/hone/quantized_file.h"

#include <limits.h>

static const struct mark report_mark = {"a report", .start = "<!doctype html>\n", .inside = "<title>hone: "};

static bool add_quantized(struct arena *arena, const char *path, quantized_list *models, struct error *err)
{
    const char *text = quantized_file_summary(arena, path, err);
    if (!text)
        return false;
    json_t *summary = json_loads(text, 0, NULL);
    LIST_PUSH(arena, *models, (struct quantized_report){path_name(path), quantized_summary_read(arena, summary)});
    json_decref(summary);
    return true;
}

static bool run(struct context *context, struct error *err)
{
    struct arena *arena = context->arena;
    const char *path = context->arguments.output ? context->arguments.output : "report.html";
    if (!check_output_file(context, path, &report_mark, err))
        return false;

    string_list given = logs_named(context), logs = {0};
    quantized_list models = {0};
    struct text title = {.arena = arena};
    for (int i = 0; i < given.count; i++) {
        text_join(&title, ", ", path_name(given.items[i]));
        if (!is_quantized_file(given.items[i]))
            LIST_PUSH(arena, logs, given.items[i]);
        else if (!add_quantized(arena, given.items[i], &models, err))
            return false;
    }

    struct log log;
    if (!read_logs(context, logs, &log, err))
        return false;
    const char *page = report_page(arena, logs.count ? &log : NULL, models, text_string(&title));
    if (!file_replace(path, bytes_of(page), 0666, err))
        return false;
    printf("%s\n", path);
    return true;
}

const struct command report_command = {
    .name = "report",
    .operands = "LOG|MODEL.hone... -o FILE",
    .summary = "Write one self-contained HTML page about logs or quantized models",
    .example = "hone report hone.jsonl -o report.html",
    .flag_groups = FLAGS_LOG | FLAGS_REPORT,
    .most_operands = INT_MAX,
    .run = run,
};
