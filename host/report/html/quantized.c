/* A quantized model: what it gained, what another bound would buy, and where its error and its wide layers are. */

#include "host/report/html/chart.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { CHART_WIDTH = 760, CHART_HEIGHT = 280, X_STEPS = 5, MOST_ROWS = 500, MOST_POINTS = 400, OPEN_ROWS = 12 };

static const char *time_text(struct page *page, double seconds)
{
    return isnan(seconds) ? "-" : arena_printf(page->arena, "%s", label_seconds(seconds).text);
}

static const char *gain_text(struct page *page, const struct quantized_summary *summary, double seconds)
{
    return summary->float_seconds > 0 && seconds > 0
               ? arena_printf(page->arena, "%.2fx", summary->float_seconds / seconds)
               : "-";
}

static void write_figures(struct page *page, const struct quantized_summary *summary)
{
    struct text *html = &page->html;
    text_add(html, "<div class=figures>");
    if (summary->seconds > 0 && summary->float_seconds > 0)
        text_add(html, "<div class=card><b>%s</b> as fast as float<br><small>%s against %s, %s</small></div>",
                 gain_text(page, summary, summary->seconds), time_text(page, summary->seconds),
                 time_text(page, summary->float_seconds), summary->has_measured_times ? "measured" : "estimated");
    if (summary->bytes > 0 && summary->float_bytes > 0)
        text_add(html, "<div class=card><b>%.0f%%</b> of float's size<br><small>%s against %s</small></div>",
                 100 * summary->bytes / summary->float_bytes, label_bytes((uint64_t)summary->bytes).text,
                 label_bytes((uint64_t)summary->float_bytes).text);
    if (!isnan(summary->error))
        text_add(html, "<div class=card><b>%s</b> error<br><small>%s</small></div>", label_error(summary->error).text,
                 html_text(page, quantized_bound_text(page->arena, summary)));
    if (summary->layers.count)
        text_add(html, "<div class=card><b>%d</b> layer%s<br><small>%s</small></div>", summary->layers.count,
                 summary->layers.count == 1 ? "" : "s",
                 html_text(page, quantized_precisions_text(page->arena, summary)));
    text_add(html, "</div>\n");
}

/* The next of 1, 2, 2.5, 3, 4, 5, 6, 8 and 10, times a power of ten. */
static double round_number_above(double value)
{
    static const double rounds[] = {1, 2, 2.5, 3, 4, 5, 6, 8, 10};
    const double least = 1e-12;
    double power = pow(10, floor(log10(fmax(value, least))));
    int i = 0;
    while (i < COUNT_OF(rounds) - 1 && rounds[i] * power <= value)
        i++;
    return rounds[i] * power;
}

/* The fastest mixes may have errors so large that the rest would lie flat. */
static struct chart chart_of(const struct quantized_summary *summary)
{
    const double most_bounds = 5;
    double slowest = summary->curve.items[summary->curve.count - 1].seconds, worst = 0;
    for (int i = 0; i < summary->curve.count; i++)
        worst = fmax(worst, summary->curve.items[i].error);
    double reference = fmax(summary->max_error, summary->error);
    if (reference > 0)
        worst = fmax(fmin(worst, most_bounds * reference), reference);
    return (struct chart){
        .width = CHART_WIDTH,
        .height = CHART_HEIGHT,
        .high = {(double)X_STEPS * round_number_above(slowest / (double)X_STEPS),
                 worst > 0 ? round_number_above(worst) : 1},
        .x_steps = X_STEPS,
        .label_x = label_seconds,
        .label_y = label_error,
        .description = "Error against time",
    };
}

static void write_dot(struct page *page, const struct chart *chart, const struct quantized_summary *summary,
                      const struct trade_off *mix)
{
    struct dot dot = {
        .at = {mix->seconds, mix->error},
        .radius = mix->is_chosen ? 6 : 3.5,
        .colour = mix->is_chosen ? "c1" : "c0",
        .is_hollow = !mix->is_measured,
        .title = arena_printf(page->arena, "%s (%s), with a %s error of %s", time_text(page, mix->seconds),
                              gain_text(page, summary, mix->seconds), mix->is_measured ? "measured" : "predicted",
                              label_error(mix->error).text),
    };
    chart_dot(page, chart, &dot);
}

static void write_chart(struct page *page, const struct quantized_summary *summary)
{
    struct chart chart = chart_of(summary);
    point_list line = {0};
    for (int i = 0; i < summary->curve.count; i++)
        if (summary->curve.items[i].error <= chart.high.y)
            LIST_PUSH(page->arena, line,
                      (struct point){summary->curve.items[i].seconds, summary->curve.items[i].error});

    text_add(&page->html, "<div class=wide style='max-width:900px'>");
    chart_begin(page, &chart);
    if (!isnan(summary->max_error)) {
        struct point ends[] = {{0, summary->max_error}, {chart.high.x, summary->max_error}};
        chart_line(page, &chart, &(point_list){ends, COUNT_OF(ends), COUNT_OF(ends)}, "c3", true);
    }
    chart_line(page, &chart, &line, "grey", false);
    int step = (int)divide_up(summary->curve.count, MOST_POINTS);
    for (int i = 0; i < summary->curve.count; i += step)
        if (!summary->curve.items[i].is_chosen && summary->curve.items[i].error <= chart.high.y)
            write_dot(page, &chart, summary, &summary->curve.items[i]);
    for (int i = 0; i < summary->curve.count; i++) /* last, so that no neighbour hides it */
        if (summary->curve.items[i].is_chosen)
            write_dot(page, &chart, summary, &summary->curve.items[i]);
    chart_end(page);
    text_add(&page->html, "</div>\n");
    if (line.count < summary->curve.count)
        text_add(&page->html, "<p class=note>Mixes with a larger error are only in the table.</p>\n");
}

static void write_key(struct page *page, const char *colour, const char *sign, const char *meaning)
{
    text_add(&page->html, "<span class=key><span style='color:var(--%s)'>%s</span> %s</span>", colour, sign, meaning);
}

/* A long table starts folded. */
static void begin_table(struct page *page, const char *title, int rows, const char *headings)
{
    text_add(&page->html, "<details%s><summary>%s (%d)</summary><div class=wide><table><tr>%s\n",
             rows <= OPEN_ROWS ? " open" : "", title, rows, headings);
}

static void end_table(struct page *page, int rows)
{
    text_add(&page->html, "</table></div>");
    if (rows > MOST_ROWS)
        text_add(&page->html, "<p class=note>Only the first %d are shown.</p>", MOST_ROWS);
    text_add(&page->html, "</details>\n");
}

static void write_mixes(struct page *page, const struct quantized_summary *summary)
{
    bool has_metric = !isnan(summary->max_drop);
    begin_table(page, "Mixes of precisions", summary->curve.count,
                has_metric ? "<th class=n>Time<th class=n>Against float<th class=n>Error<th class=n>Metric's drop<th>"
                           : "<th class=n>Time<th class=n>Against float<th class=n>Error<th>");
    for (int i = 0; i < MIN(summary->curve.count, MOST_ROWS); i++) {
        const struct trade_off *mix = &summary->curve.items[i];
        text_add(&page->html, "<tr><td class=n>%s<td class=n>%s<td class=n>%s", time_text(page, mix->seconds),
                 gain_text(page, summary, mix->seconds), label_error(mix->error).text);
        if (has_metric)
            text_add(&page->html, "<td class=n>%s", label_error(mix->drop).text);
        text_add(&page->html, "<td>%s%s\n", mix->is_measured ? "measured" : "predicted",
                 mix->is_chosen ? ", <strong>chosen</strong>" : "");
    }
    end_table(page, summary->curve.count);
}

static void write_curve(struct page *page, const struct quantized_summary *summary)
{
    text_add(&page->html,
             "<h3>Error against time</h3>\n<p class=note>Each point is a mix of precisions, and the slowest is the "
             "float model. A looser bound allows one further left. Times are %s.</p>\n",
             summary->has_measured_times ? "measured" : "estimates");
    write_chart(page, summary);
    text_add(&page->html, "<p>");
    write_key(page, "c1", "&#9679;", "chosen");
    write_key(page, "c0", "&#9679;", "measured error");
    write_key(page, "c0", "&#9675;", "predicted error");
    if (!isnan(summary->max_error))
        write_key(page, "c3", "- - -", "the bound");
    text_add(&page->html, "</p>\n");
    write_mixes(page, summary);
}

static void write_outputs(struct page *page, const struct quantized_summary *summary)
{
    begin_table(page, "Errors of the outputs", summary->outputs.count,
                "<th>Output<th>Part<th class=n>Error<th class=n>Answers changed");
    for (int i = 0; i < MIN(summary->outputs.count, MOST_ROWS); i++) {
        const struct output_error *output = &summary->outputs.items[i];
        bool has_answers = output->answers > 0 && !isnan(output->answers_changed);
        text_add(&page->html, "<tr><td class=name><code>%s</code><td class=name>%s<td class=n>%s<td class=n>%s\n",
                 html_text(page, output->name), *output->part ? html_text(page, output->part) : "all",
                 label_error(output->error).text,
                 has_answers ? arena_printf(page->arena, "%.0f of %.0f", output->answers_changed, output->answers)
                             : "-");
    }
    end_table(page, summary->outputs.count);
}

static int slowest_first(const void *first, const void *second)
{
    double a = fmax(((const struct quantized_layer *)first)->seconds, 0);
    double b = fmax(((const struct quantized_layer *)second)->seconds, 0);
    return (a < b) - (a > b);
}

static void write_wide_layers(struct page *page, const struct quantized_summary *summary)
{
    LIST(struct quantized_layer) wide = {0};
    for (int i = 0; i < summary->layers.count; i++)
        if (layer_stayed_wide(&summary->layers.items[i]))
            LIST_PUSH(page->arena, wide, summary->layers.items[i]);
    if (!wide.count) {
        text_add(&page->html, "<p>No layer stayed wide.</p>\n");
        return;
    }

    qsort(wide.items, (size_t)wide.count, sizeof *wide.items, slowest_first);
    begin_table(page, "Layers that stayed wide", wide.count, "<th>Layer<th>Precision<th>Why<th class=n>Time");
    for (int i = 0; i < MIN(wide.count, MOST_ROWS); i++) {
        const struct quantized_layer *layer = &wide.items[i];
        text_add(&page->html, "<tr><td class=name><code>%s</code><td>%s<td class=name>%s<td class=n>%s\n",
                 html_text(page, layer->node), html_text(page, layer->precision), html_text(page, layer->reason),
                 time_text(page, layer->seconds));
    }
    end_table(page, wide.count);
}

static void write_origin(struct page *page, const struct quantized_summary *summary)
{
    const char *machine = quantized_machine_text(page->arena, summary);
    text_add(&page->html, "<p class=note>Quantized");
    if (*summary->model)
        text_add(&page->html, " from <code>%s</code>", html_text(page, summary->model));
    if (*machine)
        text_add(&page->html, " for %s", html_text(page, machine));
    if (summary->calibration_samples > 0)
        text_add(&page->html, "; calibrated on %s", label_count((int64_t)summary->calibration_samples, "sample").text);
    text_add(&page->html, ".</p>\n");
}

void write_quantized(struct page *page, const struct quantized_report *model)
{
    const struct quantized_summary *summary = &model->summary;
    text_add(&page->html, "<h2><code style='font-size:inherit'>%s</code></h2>\n", html_text(page, model->name));
    write_origin(page, summary);
    write_figures(page, summary);
    if (summary->curve.count)
        write_curve(page, summary);
    if (summary->outputs.count)
        write_outputs(page, summary);
    if (summary->layers.count)
        write_wide_layers(page, summary);
}
