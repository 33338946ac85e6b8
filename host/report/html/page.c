#include "host/report/html/page.h"

#include "host/report/progress.h"

#include <stdlib.h>
#include <string.h>

static const char style[] =
    ":root{color-scheme:light dark;--ink:#1d232b;--faint:#667180;--line:#dde2e8;--card:#f6f8fa;--paper:#fff;"
    "--c0:#1f6fd6;--c1:#d9730d;--c2:#20915a;--c3:#c23b63;--c4:#8257d1;--c5:#0e93a6;--grey:#b3bcc7}\n"
    "@media(prefers-color-scheme:dark){:root{--ink:#e3e8ee;--faint:#98a3b1;--line:#333c47;--card:#1b2129;"
    "--paper:#11151a;--c0:#5aa2ff;--grey:#56616e}}\n"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1180px;"
    "margin:0 auto;padding:20px;overflow-wrap:anywhere}\n"
    "h1{font-size:24px;margin:0}h2{font-size:18px;margin:32px 0 8px}h3{font-size:15px;margin:16px 0 6px}\n"
    "nav a{margin-right:14px}a{color:var(--c0);text-decoration:none}p{margin:6px 0}\n"
    ".note,small,th{color:var(--faint);font-weight:400}code{font:12.5px/1.4 ui-monospace,monospace}\n"
    ".grid{display:grid;gap:12px;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr))}\n"
    ".figures{display:flex;flex-wrap:wrap;gap:12px;margin:14px 0}.figures .card{flex:1 0 130px}\n"
    ".card{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:10px 12px}\n"
    ".card b{display:block;font-size:22px}.wide{overflow-x:auto}\n"
    "table{border-collapse:collapse;width:100%}td,th{padding:4px 8px;text-align:left;"
    "border-bottom:1px solid var(--line);vertical-align:top;overflow-wrap:normal}\n"
    ".n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}.name{min-width:110px;overflow-wrap:"
    "anywhere}"
    ".wide>svg{min-width:760px}"
    ".bar{width:24%;min-width:80px;vertical-align:middle}\n"
    "svg{display:block;width:100%}svg text{fill:var(--faint);font-size:11px}.rule{stroke:var(--line)}\n"
    "polyline{fill:none;stroke-width:2;stroke-linejoin:round;stroke-linecap:round}\n"
    "summary{cursor:pointer;padding:4px 0}.command{user-select:all}.key{margin-right:14px;display:inline-block}\n";

const char *html_text(struct page *page, const char *text)
{
    struct text safe = {.arena = page->arena};
    char *rest = arena_printf(page->arena, "%s", text);
    text_make_printable(rest);
    while (*rest) {
        size_t plain = strcspn(rest, "<>&\"'");
        text_add(&safe, "%.*s", (int)plain, rest);
        rest += plain;
        if (*rest)
            text_add(&safe, "&#%d;", *rest++);
    }
    return text_string(&safe);
}

const char *html_machine(struct page *page, const struct record_key *key)
{
    return arena_printf(page->arena, "%s, %d thread%s%s", html_text(page, key->target), key->threads,
                        key->threads == 1 ? "" : "s", key->emulated ? ", emulated" : "");
}

const char *html_task(struct page *page, const char *task)
{
    return arena_printf(page->arena, "<code>%s</code>", html_text(page, task_title(page->arena, task)));
}

static int by_machine_then_time(const void *first, const void *second)
{
    const struct result *a = first, *b = second;
    const struct record_key *x = &a->group->key, *y = &b->group->key;
    if (same_machine(x, y))
        return (a->standing.seconds < b->standing.seconds) - (a->standing.seconds > b->standing.seconds);
    return x->emulated != y->emulated         ? x->emulated - y->emulated
           : text_equal(x->target, y->target) ? x->threads - y->threads
                                              : strcmp(x->target, y->target);
}

static void write_log(struct page *page)
{
    page->results = results_of_log(page->arena, page->log);
    if (page->results.count)
        qsort(page->results.items, (size_t)page->results.count, sizeof *page->results.items, by_machine_then_time);
    text_add(&page->html, "<nav><a href=#models>Models</a> <a href=#failures>Failures</a> "
                          "<a href=#tasks>Tasks</a></nav>\n");
    write_summary(page);
    write_models(page);
    write_failures(page);
    write_temperatures(page);
    write_tasks(page);
}

const char *report_page(struct arena *arena, const struct log *log, quantized_list quantized, const char *title)
{
    struct page page = {.arena = arena, .html.arena = arena, .log = log};
    const char *subject = !quantized.count ? "Tuning" : log ? "Quantizing and tuning" : "Quantizing";
    title = html_text(&page, title);
    text_add(&page.html,
             "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
             "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
             "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
             "<title>hone: %s</title>\n<style>%s</style>\n<h1>%s report</h1><p class=note>%s</p>\n",
             title, style, subject, title);
    for (int i = 0; i < quantized.count; i++)
        write_quantized(&page, &quantized.items[i]);
    if (log && quantized.count)
        text_add(&page.html, "<h2>Tuning</h2>\n");
    if (log)
        write_log(&page);
    text_add(&page.html, "</html>\n");
    return page.html.data;
}
