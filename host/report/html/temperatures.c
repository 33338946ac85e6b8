#include "host/report/html/chart.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUCKETS = 240, COLOURS = 6, MOST_BOARDS = 64 };

/* A board's highest reading in each slice of the time; 0 for none. */
struct trace {
    const char *board;
    double celsius[BUCKETS], peak;
};

struct traces {
    LIST(struct trace *) boards;
    struct table by_name;
    struct point low, high;
};

static void widen(struct page *page, struct traces *traces, const struct record *record)
{
    (void)page;
    traces->low = (struct point){fmin(traces->low.x, record->time), fmin(traces->low.y, record->celsius)};
    traces->high = (struct point){fmax(traces->high.x, record->time), fmax(traces->high.y, record->celsius)};
}

static void enter(struct page *page, struct traces *traces, const struct record *record)
{
    struct trace **trace = (struct trace **)table_insert(&traces->by_name, record->board, strlen(record->board));
    if (!*trace) {
        *trace = arena_copy(page->arena, &(struct trace){.board = record->board}, sizeof **trace);
        LIST_PUSH(page->arena, traces->boards, *trace);
    }
    int bucket = (int)((BUCKETS - 1) * (record->time - traces->low.x) / fmax(traces->high.x - traces->low.x, 1));
    (*trace)->celsius[bucket] = fmax((*trace)->celsius[bucket], record->celsius);
    (*trace)->peak = fmax((*trace)->peak, record->celsius);
}

static void for_each_reading(struct page *page, struct traces *traces,
                             void (*visit)(struct page *, struct traces *, const struct record *))
{
    for (int i = 0; i < page->results.count; i++) {
        const struct group *group = page->results.items[i].group;
        for (const struct record *const *at = group->records.items; at < group->records.items + group->records.count;
             at++)
            if ((*at)->celsius > 0 && (*at)->celsius < 1000 && (*at)->time > 0 && (*at)->time < 1e11)
                visit(page, traces, *at);
    }
}

static int hotter_first(const void *first, const void *second)
{
    const struct trace *a = *(struct trace *const *)first, *b = *(struct trace *const *)second;
    return (a->peak < b->peak) - (a->peak > b->peak);
}

static struct label label_moment(double seconds)
{
    struct label label = {""};
    struct tm parts;
    if (gmtime_r(&(time_t){(time_t)seconds}, &parts))
        strftime(label.text, sizeof label.text, "%Y-%m-%d %H:%M:%S UTC", &parts);
    return label;
}

static struct label label_celsius(double celsius)
{
    struct label label;
    snprintf(label.text, sizeof label.text, "%.0f C", celsius);
    return label;
}

static const char *colour_of(struct page *page, int rank)
{
    return rank < COLOURS ? arena_printf(page->arena, "c%d", rank) : "grey";
}

void write_temperatures(struct page *page)
{
    struct traces traces = {.by_name.arena = page->arena, .low = {INFINITY, INFINITY}};
    for_each_reading(page, &traces, widen);
    for_each_reading(page, &traces, enter);
    if (!traces.boards.count)
        return;
    text_add(&page->html, "<h2 id=temperatures>Board temperature</h2>\n");
    if (traces.high.x == traces.low.x || traces.high.y - traces.low.y < 1) {
        text_add(&page->html, "<p>It was at most %.1f C.</p>\n", traces.high.y);
        return;
    }
    qsort((void *)traces.boards.items, (size_t)traces.boards.count, sizeof(void *), hotter_first);
    struct chart chart = {.width = 1000,
                          .height = 240,
                          .low = {traces.low.x, 10 * floor(traces.low.y / 10)},
                          .high = {traces.high.x, 10 * floor(traces.high.y / 10) + 10},
                          .label_x = label_moment,
                          .label_y = label_celsius,
                          .description = "Temperature over time"};
    text_add(&page->html, "<div class=wide>");
    chart_begin(page, &chart);
    for (int rank = MIN(traces.boards.count, MOST_BOARDS) - 1; rank >= 0; rank--) {
        point_list points = {0};
        for (int i = 0; i < BUCKETS; i++)
            if (traces.boards.items[rank]->celsius[i] > 0)
                LIST_PUSH(page->arena, points,
                          (struct point){chart.low.x + (chart.high.x - chart.low.x) * i / (BUCKETS - 1),
                                         traces.boards.items[rank]->celsius[i]});
        chart_line(page, &chart, &points, colour_of(page, rank), false);
    }
    chart_end(page);
    text_add(&page->html, "</div><p>");
    for (int rank = 0; rank < MIN(traces.boards.count, COLOURS); rank++)
        text_add(
            &page->html, "<span class=key><span style='color:var(--%s)'>&#9632;</span>&nbsp;%s, up to %.1f C</span> ",
            colour_of(page, rank), html_text(page, traces.boards.items[rank]->board), traces.boards.items[rank]->peak);
    if (traces.boards.count > COLOURS)
        text_add(&page->html, "<span class=note>and %s</span>",
                 label_count(traces.boards.count - COLOURS, "cooler board").text);
    text_add(&page->html, "</p>\n");
}
