#include "host/report/html/page.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_GAP_SECONDS 300.0 /* within one run */

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double seconds_spent(struct page *page)
{
    double *times = ARENA_ARRAY(page->arena, double, page->log->record_count), spent = 0;
    size_t count = 0;
    for (int i = 0; i < page->results.count; i++)
        for (int j = 0; j < page->results.items[i].group->records.count; j++)
            times[count++] = page->results.items[i].group->records.items[j]->time;
    qsort(times, count, sizeof *times, ascending);
    for (size_t i = 1; i < count; i++)
        spent += times[i] - times[i - 1] <= LONGEST_GAP_SECONDS ? times[i] - times[i - 1] : 0;
    return spent;
}

static void write_figures(struct page *page)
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
    text_add(&page->html,
             "<div class=figures><div class=card><b>%zu</b>task%s</div><div class=card><b>%lld</b>trials</div>"
             "<div class=card><b>%lld</b>failed</div><div class=card><b>%zu</b>board%s</div>"
             "<div class=card><b>%s</b>time spent</div></div>\n",
             tasks.count, tasks.count == 1 ? "" : "s", (long long)page->log->record_count, failed, boards.count,
             boards.count == 1 ? "" : "s", label_span(seconds_spent(page)).text);
}

static void write_row(struct page *page, const char *what, const struct record_key *machine, double before,
                      double after)
{
    text_add(&page->html, "<tr><td class=name>%s<td>%s", what, html_machine(page, machine));
    if (machine->emulated || after == 0)
        text_add(&page->html, "<td colspan=3 class='n note'>%s\n",
                 machine->emulated ? "emulated times are not a board's" : "no default config has a time");
    else
        text_add(&page->html, "<td class=n>%s<td class=n>%s<td class=n>%.2fx\n", label_seconds(before).text,
                 label_seconds(after).text, before / after);
}

void write_summary(struct page *page)
{
    const result_list *results = &page->results;
    write_figures(page);
    if (!results->count) {
        text_add(&page->html, "<p>The log has no trials of hone's.</p>\n");
        return;
    }
    text_add(&page->html,
             "<div class=wide><table><tr><th>What<th>On<th class=n>Default<th class=n>Tuned<th class=n>Gain\n");
    for (int i = 0; i < page->log->confirmations.count; i++) {
        const struct confirmation *network = &page->log->confirmations.items[i];
        if (is_latest_confirmation(page->log, network))
            write_row(page,
                      arena_printf(page->arena, "<code>%s</code>, as a whole", html_text(page, network->key.task)),
                      &network->key, network->default_seconds, network->tuned_seconds);
    }
    for (int first = 0, end; first < results->count; first = end) {
        const struct record_key *machine = &results->items[first].group->key;
        double before = 0, after = 0;
        for (end = first; end < results->count && same_machine(&results->items[end].group->key, machine); end++) {
            const struct standing *standing = &results->items[end].standing;
            before += standing->baseline ? standing->baseline_seconds : 0;
            after += standing->baseline ? standing->seconds : 0;
        }
        write_row(page,
                  end - first == 1 ? "The one task" : arena_printf(page->arena, "All %d tasks, once each", end - first),
                  machine, before, after);
    }
    text_add(&page->html, "</table></div>\n");
}
