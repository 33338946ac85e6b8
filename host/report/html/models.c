/* Each model by itself: where its time goes, with default configs and tuned. Then the tasks that are of no model. */

#include "host/report/html/page.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHOWN = 12, MOST_LONE_TASKS = 200 };

struct part {
    const char *html;
    int layers;
    double before, after; /* of all its layers; the first is 0 when unknown */
    double noise;
};

typedef LIST(struct part) part_rows;

struct machine {
    const struct record_key *key;
    struct table results; /* by task */
    struct table claimed; /* the tasks of its models */
};

static int slower_first(const void *first, const void *second)
{
    const struct part *a = first, *b = second;
    return (a->after < b->after) - (a->after > b->after);
}

/* NULL if the task has no time. */
static const struct standing *claim(struct machine *machine, const char *task)
{
    const struct result *result = table_find(&machine->results, task, strlen(task));
    *table_insert(&machine->claimed, task, strlen(task)) = machine;
    return result && result->standing.best ? &result->standing : NULL;
}

static void write_bar(struct page *page, int y, double share, const char *colour)
{
    text_add(&page->html, "<rect y=%d height=6 rx=2 width=%.1f%% style='fill:var(--%s)'/>", y, 100 * fmin(share, 1),
             colour);
}

static void write_part(struct page *page, const struct part *part, double total, double longest)
{
    text_add(&page->html, "<tr><td class=name>%s", part->html);
    if (total > 0)
        text_add(&page->html, "<td class=n>%d", part->layers);
    text_add(&page->html, "<td class=n>%s<td class=n>%s<td class=n>%s",
             part->before > 0 ? label_seconds(part->before).text : "-", label_seconds(part->after).text,
             part->before > 0 ? label_gain(part->before / part->after, part->noise).text : "-");
    if (total > 0) {
        text_add(&page->html, "<td class=n>%.1f%%<td class=bar><svg height=14 aria-hidden=true>",
                 100 * part->after / total);
        write_bar(page, 0, part->before / longest, "grey");
        write_bar(page, 8, part->after / longest, "c0");
        text_add(&page->html, "</svg>");
    }
    text_add(&page->html, "\n");
}

static struct part sum_of(const struct part parts[], int count)
{
    struct part sum = {0};
    for (int i = 0; i < count; i++) {
        sum.layers += parts[i].layers;
        sum.before += parts[i].before > 0 ? parts[i].before : parts[i].after;
        sum.after += parts[i].after;
        sum.noise = hypot(sum.noise, parts[i].noise * parts[i].after);
    }
    sum.noise /= fmax(sum.after, 1e-12);
    return sum;
}

static void write_parts(struct page *page, part_rows parts)
{
    qsort(parts.items, (size_t)parts.count, sizeof *parts.items, slower_first);
    int shown = parts.count > MOST_SHOWN + 1 ? MOST_SHOWN : parts.count;
    double total = sum_of(parts.items, parts.count).after;
    struct part rest = sum_of(parts.items + shown, parts.count - shown);
    double longest = fmax(rest.before, rest.after);
    for (int i = 0; i < shown; i++)
        longest = fmax(longest, fmax(parts.items[i].before, parts.items[i].after));

    text_add(&page->html, "<div class=wide><table><tr><th>Part<th class=n>Layers<th class=n>Default<th class=n>Tuned"
                          "<th class=n>Gain<th class=n>Share<th><span style='color:var(--grey)'>&#9632;</span> default "
                          "<span style='color:var(--c0)'>&#9632;</span> tuned\n");
    for (int i = 0; i < shown; i++)
        write_part(page, &parts.items[i], total, longest);
    rest.html = arena_printf(page->arena, "%d more", parts.count - shown);
    if (shown < parts.count)
        write_part(page, &rest, total, longest);
    text_add(&page->html, "</table></div>\n");
}

static void write_heading(struct page *page, const char *name, const struct machine *machine)
{
    text_add(&page->html, "<h3><code>%s</code> on %s</h3>\n", html_text(page, name), html_machine(page, machine->key));
}

static void write_totals(struct page *page, const char *what, double before, double after)
{
    text_add(&page->html,
             "<p>%s: <strong>%s</strong> with default configs, and <strong>%s</strong> tuned (%.2fx).</p>\n", what,
             label_seconds(before).text, label_seconds(after).text, before / after);
}

/* A part's time is from the whole network, and its gain from its task's own trials. */
static void write_timed_model(struct page *page, struct machine *machine, const struct confirmation *network)
{
    const struct outline *outline = find_outline(page->log, network->graph);
    part_rows parts = {0};
    for (int i = 0; i < network->parts.count; i++) {
        const struct network_part *given = &network->parts.items[i];
        const struct standing *standing = claim(machine, given->name);
        double gain = standing && standing->baseline ? standing->baseline_seconds / standing->seconds : 0;
        LIST_PUSH(page->arena, parts,
                  (struct part){html_task(page, given->name), given->layers, gain * given->seconds, given->seconds,
                                standing ? standing->noise : 0});
    }
    for (int i = 0; outline && i < outline->parts.count; i++)
        claim(machine, outline->parts.items[i].name);

    write_heading(page, outline ? outline->path : network->key.task, machine);
    write_totals(page, "Timed as a whole", network->default_seconds, network->tuned_seconds);
    if (parts.count)
        write_parts(page, parts);
}

static struct part part_of_task(struct page *page, const char *task, const struct standing *standing, int layers)
{
    return (struct part){html_task(page, task), layers, standing->baseline ? layers * standing->baseline_seconds : 0,
                         layers * standing->seconds, standing->noise};
}

static void write_summed_model(struct page *page, struct machine *machine, const struct outline *outline)
{
    part_rows parts = {0};
    int layers = 0;
    for (int i = 0; i < outline->parts.count; i++) {
        const struct network_part *given = &outline->parts.items[i];
        const struct standing *standing = claim(machine, given->name);
        layers += given->layers;
        if (standing && given->layers)
            LIST_PUSH(page->arena, parts, part_of_task(page, given->name, standing, given->layers));
    }
    if (!parts.count)
        return;

    struct part sum = sum_of(parts.items, parts.count);
    write_heading(page, outline->path, machine);
    write_totals(page,
                 arena_printf(page->arena, "Not timed as a whole. The sum of %d of its %s", sum.layers,
                              label_count(layers, "layer").text),
                 sum.before, sum.after);
    write_parts(page, parts);
}

static void write_models_on(struct page *page, struct machine *machine)
{
    const struct log *log = page->log;
    struct table timed = {.arena = page->arena};
    for (int i = 0; i < log->confirmations.count; i++) {
        const struct confirmation *network = &log->confirmations.items[i];
        if (!same_machine(&network->key, machine->key) || !is_latest_confirmation(log, network))
            continue;
        *table_insert(&timed, network->graph, strlen(network->graph)) = machine;
        write_timed_model(page, machine, network);
    }
    for (int i = 0; i < log->outlines.count; i++)
        if (!table_find(&timed, log->outlines.items[i].graph, strlen(log->outlines.items[i].graph)))
            write_summed_model(page, machine, &log->outlines.items[i]);
}

/* These have nothing to do with each other, so they get no shares and no total. */
static void write_lone_tasks(struct page *page, const struct machine *machine, const struct result results[], int count)
{
    int shown = 0;
    for (int i = 0; i < count && shown < MOST_LONE_TASKS; i++) {
        const char *task = results[i].group->key.task;
        if (!results[i].standing.best || table_find(&machine->claimed, task, strlen(task)))
            continue;
        if (!shown++)
            text_add(&page->html,
                     "<h3>%s on %s</h3><div class=wide><table><tr><th>Task<th class=n>Default<th class=n>Tuned<th "
                     "class=n>Gain\n",
                     machine->claimed.count ? "Other tasks" : "Single tasks", html_machine(page, machine->key));
        struct part part = part_of_task(page, task, &results[i].standing, 1);
        write_part(page, &part, 0, 0);
    }
    text_add(&page->html, "%s", shown ? "</table></div>\n" : "");
}

void write_models(struct page *page)
{
    const result_list *results = &page->results;
    text_add(&page->html, "<h2 id=models>Default against tuned</h2>\n");
    size_t empty = page->html.length;
    for (int first = 0, end; first < results->count; first = end) {
        struct machine machine = {&results->items[first].group->key, {.arena = page->arena}, {.arena = page->arena}};
        for (end = first; end < results->count && same_machine(&results->items[end].group->key, machine.key); end++) {
            const char *task = results->items[end].group->key.task;
            *table_insert(&machine.results, task, strlen(task)) = &results->items[end];
        }
        if (machine.key->emulated)
            continue;
        write_models_on(page, &machine);
        write_lone_tasks(page, &machine, &results->items[first], end - first);
    }
    if (page->html.length == empty)
        text_add(&page->html, "<p class=note>Nothing has been timed on a real board.</p>\n");
}
