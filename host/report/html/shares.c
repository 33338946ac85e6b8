/* Where the time goes: in each network that was timed as a whole, or else among a kind of board's tasks. */

#include "host/report/html/page.h"

#include <stdlib.h>

enum { MOST_SHOWN = 12 };

static int slower_first(const void *first, const void *second)
{
    const struct network_part *a = first, *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void write_part(struct page *page, const char *name, const struct network_part *part, double total,
                       double longest)
{
    text_add(&page->html,
             "<tr><td class=name>%s<td class=n>%d<td class=n>%s<td class=n>%.1f%%<td class=bar>"
             "<svg height=12 aria-hidden=true><rect height=12 rx=2 width=%.1f%% style='fill:var(--%s)'/></svg>\n",
             name, part->layers, label_seconds(part->seconds).text, 100 * part->seconds / total,
             100 * MIN(part->seconds / longest, 1), part->name ? "c0" : "grey");
}

static void write_parts(struct page *page, const part_list *given)
{
    struct network_part *parts = arena_copy(page->arena, given->items, (size_t)given->count * sizeof *parts),
                        rest = {0};
    double total = 0;
    qsort(parts, (size_t)given->count, sizeof *parts, slower_first);
    for (int i = 0; i < given->count; i++) {
        total += parts[i].seconds;
        rest.seconds += i < MOST_SHOWN ? 0 : parts[i].seconds;
        rest.layers += i < MOST_SHOWN ? 0 : parts[i].layers;
    }
    double longest = MAX(parts[0].seconds, MIN(rest.seconds, 3 * parts[0].seconds));
    text_add(&page->html,
             "<div class=wide><table><tr><th>Part<th class=n>Layers<th class=n>Time<th class=n>Share<th>\n");
    for (int i = 0; i < MIN(given->count, MOST_SHOWN); i++)
        write_part(page, html_task(page, parts[i].name), &parts[i], total, longest);
    if (given->count > MOST_SHOWN)
        write_part(page, arena_printf(page->arena, "%d more", given->count - MOST_SHOWN), &rest, total, longest);
    text_add(&page->html, "</table></div>\n");
}

/* Returns whether there was one. */
static bool write_networks(struct page *page, const struct record_key *machine)
{
    bool found = false;
    for (int i = 0; i < page->log->confirmations.count; i++) {
        const struct confirmation *network = &page->log->confirmations.items[i];
        if (!same_machine(&network->key, machine) || !network->parts.count ||
            !is_latest_confirmation(page->log, network))
            continue;
        text_add(&page->html, "<h3><code>%s</code> on %s</h3>\n", html_text(page, network->key.task),
                 html_machine(page, machine));
        write_parts(page, &network->parts);
        found = true;
    }
    return found;
}

void write_shares(struct page *page)
{
    const result_list *results = &page->results;
    text_add(&page->html, "<h2 id=shares>Where the time goes</h2>\n");
    size_t empty = page->html.length;
    for (int first = 0, end; first < results->count; first = end) {
        const struct record_key *machine = &results->items[first].group->key;
        part_list tasks = {0};
        for (end = first; end < results->count && same_machine(&results->items[end].group->key, machine); end++)
            if (results->items[end].standing.best)
                LIST_PUSH(page->arena, tasks,
                          (struct network_part){results->items[end].group->key.task, 1,
                                                results->items[end].standing.seconds});
        if (machine->emulated || write_networks(page, machine) || !tasks.count)
            continue;
        text_add(&page->html,
                 "<h3>%s</h3><p class=note>No network was timed as a whole, so each task counts once.</p>\n",
                 html_machine(page, machine));
        write_parts(page, &tasks);
    }
    if (page->html.length == empty)
        text_add(&page->html, "<p class=note>Nothing has been timed on a real board.</p>\n");
}
