#pragma once

#include "common/base/text.h"
#include "host/report/html/report.h"
#include "host/report/results.h"

/* An HTML page that is being written. Whatever comes from a log goes in through html_text(). */
struct page {
    struct arena *arena;
    struct text html;
    const struct log *log;
    result_list results; /* one for each group; the slowest first within each kind of board */
};

/* The text, safe as content and inside a quoted attribute. */
const char *html_text(struct page *, const char *text);
/* "rpi4, 4 threads" */
const char *html_machine(struct page *, const struct record_key *);
const char *html_task(struct page *, const char *task);

void write_quantized(struct page *, const struct quantized_report *);
void write_summary(struct page *);
void write_models(struct page *);
void write_tasks(struct page *);
void write_failures(struct page *);
void write_temperatures(struct page *);
