/* A card for each task: its best-so-far curve, and its winner. */

#include "host/report/html/chart.h"

#include <stdio.h>

enum { MOST_CARDS = 1000 };
#define VISIBLE_GAIN 0.998

static struct label label_trial(double number)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "trial %.0f", number);
    return label;
}

static point_list best_so_far(struct page *page, const struct group *group, double scale)
{
    point_list steps = {0};
    for (int i = 0; i < group->records.count; i++) {
        const struct record *record = group->records.items[i];
        double least = steps.count ? steps.items[steps.count - 1].y : 0;
        double seconds = record->status == STATUS_OK ? scale * proven_seconds(group, record) : 0;
        bool gains = seconds > 0 && (!steps.count || seconds < VISIBLE_GAIN * least);
        if (steps.count && (gains || i + 1 == group->records.count))
            LIST_PUSH(page->arena, steps, (struct point){i + 1, least});
        if (gains)
            LIST_PUSH(page->arena, steps, (struct point){i + 1, seconds});
    }
    return steps;
}

static void write_curve(struct page *page, const struct result *result)
{
    const struct group *group = result->group;
    const struct standing *standing = &result->standing;
    double scale = standing->baseline ? standing->baseline_seconds / scaled_seconds(group, standing->baseline) : 1;
    point_list steps = best_so_far(page, group, scale); /* so that it starts from the default's time in the retiming */
    if (!steps.count || steps.items[0].y == steps.items[steps.count - 1].y) /* a flat line says nothing */
        return;
    double first = steps.items[0].y, least = steps.items[steps.count - 1].y;
    double margin = MAX(0.1 * (first - least), 0.03 * first);
    struct chart chart = {.width = 340,
                          .height = 120,
                          .low = {1, MAX(least - margin, 0)},
                          .high = {group->records.count, first + margin},
                          .label_x = label_trial,
                          .label_y = label_seconds,
                          .description = "The best time so far, by trial"};
    chart_begin(page, &chart);
    if (standing->baseline) {
        struct point ends[] = {{1, standing->baseline_seconds}, {group->records.count, standing->baseline_seconds}};
        chart_line(page, &chart, &(point_list){ends, 2, 2}, "grey", true);
    }
    chart_line(page, &chart, &steps, "c0", false);
    chart_end(page);
}

static void write_card(struct page *page, const struct result *result)
{
    struct text *html = &page->html;
    const struct standing *standing = &result->standing;
    const struct record *best = standing->best;
    text_add(html, "<div class='card task'>%s<p>", html_task(page, result->group->key.task));
    if (!best || result->group->key.emulated) {
        text_add(html, best ? "Checked under emulation, in %s.</p></div>\n" : "No time: %s failed.</p></div>\n",
                 label_count(result->group->records.count, "trial").text);
        return;
    }
    text_add(html, "<strong>%s</strong>", label_seconds(standing->seconds).text);
    if (result->flops > 0)
        text_add(html, ", %.1f GFLOPS", result->flops / standing->seconds / 1e9);
    if (standing->baseline)
        text_add(html, ", gain %s", label_gain(standing->baseline_seconds / standing->seconds, standing->noise).text);
    text_add(html, ", from %s</p>", label_count(result->group->records.count, "trial").text);
    write_curve(page, result);
    text_add(html, "<p><code>%s</code> <small>trial %s</small><br><small><code>%s</code></small></p></div>\n",
             html_text(page, best->template), html_text(page, best->id),
             html_text(page, record_config_text(page->arena, best)));
}

void write_tasks(struct page *page)
{
    const result_list *results = &page->results;
    text_add(&page->html,
             "<h2 id=tasks>Tasks and their winners</h2>\n<p class=note>The slowest first. A curve is the best time "
             "so far, and the dashes are the default config. The figure above it is from the final retiming, "
             "which takes out luck.</p>\n");
    for (int first = 0, end; first < results->count; first = end) {
        const struct record_key *machine = &results->items[first].group->key;
        text_add(&page->html, "<h3>%s</h3><div class=grid>\n", html_machine(page, machine));
        for (end = first; end < results->count && same_machine(&results->items[end].group->key, machine); end++)
            if (end - first < MOST_CARDS)
                write_card(page, &results->items[end]);
        text_add(&page->html, "</div>\n");
        if (end - first > MOST_CARDS)
            text_add(&page->html, "<p class=note>And %s, which <code>hone best</code> lists.</p>\n",
                     label_count(end - first - MOST_CARDS, "faster task").text);
    }
}
