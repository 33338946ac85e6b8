#include "host/report/html/page.h"

#include <string.h>

static void write_count(struct page *page, int64_t count, const char *noun)
{
    text_add(&page->html, "<div class=card><b>%lld</b> %s%s</div>", (long long)count, noun, count == 1 ? "" : "s");
}

void write_summary(struct page *page)
{
    struct table boards = {.arena = page->arena}, tasks = {.arena = page->arena};
    long long failed = 0;
    for (int position = 0; position < page->results.count; position++) {
        const struct result *result = &page->results.items[position];
        table_insert(&tasks, result->group->key.task, strlen(result->group->key.task));
        for (int i = 0; i < result->group->records.count; i++) {
            const struct record *record = result->group->records.items[i];
            table_insert(&boards, record->board, strlen(record->board));
            failed += status_failed(record->status);
        }
    }
    text_add(&page->html, "<div class=figures>");
    write_count(page, (int64_t)tasks.count, "task");
    write_count(page, page->log->record_count, "trial");
    write_count(page, failed, "failure");
    write_count(page, (int64_t)boards.count, "board");
    text_add(&page->html, "<div class=card><b>%s</b> time spent</div></div>\n",
             label_span(log_seconds_spent(page->arena, page->log)).text);
    if (!page->results.count)
        text_add(&page->html, "<p>The log has no trials of hone's.</p>\n");
}
