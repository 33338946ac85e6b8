#include "host/report/html/page.h"

enum { MOST_EACH = 50, MOST_OF_A_TASK = 5, FEW = 5 };

static void write_failure(struct page *page, const struct record *record)
{
    text_add(&page->html,
             "<tr><td class=name>%s<br><small>%s, on %s</small><td class=name>%s<br><code class=command>%s</code>\n",
             html_task(page, record->key.task), html_machine(page, &record->key), html_text(page, record->board),
             html_text(page, record->message), html_text(page, replay_command_of(page->arena, record->file, record)));
}

static long long count_with(const struct group *group, enum status status)
{
    long long count = 0;
    for (int i = 0; i < group->records.count; i++)
        count += group->records.items[i]->status == status;
    return count;
}

/* Where there are too many to show, each task gets a few. */
static void write_cause(struct page *page, enum status status, long long count)
{
    int shown = 0;
    text_add(&page->html, "<details%s><summary><strong>%s</strong>: %lld</summary><div class=wide><table>\n",
             count <= FEW ? " open" : "", status_names[status], count);
    for (int i = 0; i < page->results.count; i++) {
        const struct group *group = page->results.items[i].group;
        int limit = count <= MOST_EACH ? MOST_EACH : MIN(shown + MOST_OF_A_TASK, MOST_EACH);
        for (int j = 0; j < group->records.count && shown < limit; j++) {
            if (group->records.items[j]->status == status) {
                write_failure(page, group->records.items[j]);
                shown++;
            }
        }
    }
    text_add(&page->html, "</table></div>");
    if (count > shown)
        text_add(&page->html, "<p class=note>And %lld more, whose ids are in the log.</p>", count - shown);
    text_add(&page->html, "</details>\n");
}

void write_failures(struct page *page)
{
    long long total = 0;
    text_add(&page->html, "<h2 id=failures>Failures by cause</h2>\n");
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        long long count = 0;
        for (int i = 0; i < page->results.count && status_failed(status); i++)
            count += count_with(page->results.items[i].group, status);
        if (count)
            write_cause(page, status, count);
        total += count;
    }
    if (!total)
        text_add(&page->html, "<p class=note>No trial failed.</p>\n");
}
