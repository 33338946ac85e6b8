#include "host/report/quantized.h"

#include "host/report/columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ENTRIES = 20000,
    LONGEST_TEXT = 200,
    MOST_PRECISIONS = 8,
    MOST_OUTPUTS_SHOWN = 4,
    MOST_REASONS_SHOWN = 4,
    HEADING_WIDTH = 9,
    TEXT_WIDTH = 100 - HEADING_WIDTH,
    NAME_WIDTH = 40,
    LEAST_NAME_WIDTH = 16,
};

static const char *text_at(struct arena *arena, const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    char *line = arena_printf(arena, "%s", value ? value : "");
    text_make_one_line(line);
    return cut_to_width(arena, line, LONGEST_TEXT);
}

static double number_at(const json_t *object, const char *key)
{
    const double largest = 1e15;
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) && fabs(json_number_value(value)) < largest ? json_number_value(value) : NAN;
}

static double amount_at(const json_t *object, const char *key)
{
    double number = number_at(object, key);
    return number >= 0 ? number : NAN;
}

/* NULL after the last. */
static const json_t *entry_at(const json_t *summary, const char *key, int index)
{
    return index < MOST_ENTRIES ? json_array_get(json_object_get(summary, key), (size_t)index) : NULL;
}

static int fastest_first(const void *first, const void *second)
{
    const struct trade_off *a = first, *b = second;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

static void read_curve(struct arena *arena, const json_t *summary, struct quantized_summary *out)
{
    const json_t *entry;
    for (int i = 0; (entry = entry_at(summary, "curve", i)); i++) {
        struct trade_off point = {
            .seconds = amount_at(entry, "seconds"),
            .error = amount_at(entry, "error"),
            .drop = number_at(entry, "drop"),
            .is_measured = json_is_true(json_object_get(entry, "measured")),
            .is_chosen = json_is_true(json_object_get(entry, "chosen")),
        };
        if (point.seconds > 0 && !isnan(point.error))
            LIST_PUSH(arena, out->curve, point);
    }
    if (out->curve.count)
        qsort(out->curve.items, (size_t)out->curve.count, sizeof *out->curve.items, fastest_first);
}

static void read_outputs(struct arena *arena, const json_t *summary, struct quantized_summary *out)
{
    const json_t *entry;
    for (int i = 0; (entry = entry_at(summary, "outputs", i)); i++) {
        struct output_error output = {
            .name = text_at(arena, entry, "name"),
            .part = text_at(arena, entry, "part"),
            .error = amount_at(entry, "error"),
            .answers = amount_at(entry, "answers"),
            .answers_changed = amount_at(entry, "answers_changed"),
        };
        if (json_is_object(entry))
            LIST_PUSH(arena, out->outputs, output);
    }
}

static void read_layers(struct arena *arena, const json_t *summary, struct quantized_summary *out)
{
    const json_t *entry;
    for (int i = 0; (entry = entry_at(summary, "layers", i)); i++) {
        struct quantized_layer layer = {
            .node = text_at(arena, entry, "node"),
            .precision = text_at(arena, entry, "precision"),
            .reason = text_at(arena, entry, "reason"),
            .seconds = amount_at(entry, "seconds"),
        };
        if (*layer.precision)
            LIST_PUSH(arena, out->layers, layer);
    }
}

struct quantized_summary quantized_summary_read(struct arena *arena, const json_t *summary)
{
    struct quantized_summary out = {
        .model = text_at(arena, summary, "model"),
        .target = text_at(arena, summary, "target"),
        .has_measured_times = text_equal(text_at(arena, summary, "times"), "measured"),
        .threads = amount_at(summary, "threads"),
        .calibration_samples = amount_at(summary, "calibration_samples"),
        .held_out_samples = amount_at(summary, "held_out_samples"),
        .max_error = amount_at(summary, "max_error"),
        .error = amount_at(summary, "error"),
        .max_drop = number_at(summary, "max_drop"),
        .drop = number_at(summary, "drop"),
        .float_metric = number_at(summary, "float_metric"),
        .seconds = amount_at(summary, "seconds"),
        .float_seconds = amount_at(summary, "float_seconds"),
        .bytes = amount_at(summary, "bytes"),
        .float_bytes = amount_at(summary, "float_bytes"),
    };
    read_outputs(arena, summary, &out);
    read_layers(arena, summary, &out);
    read_curve(arena, summary, &out);
    return out;
}

bool layer_stayed_wide(const struct quantized_layer *layer)
{
    return *layer->reason || text_equal(layer->precision, "f32") || text_equal(layer->precision, "half");
}

struct label label_error(double error)
{
    struct label label = {"-"};
    if (!isnan(error))
        snprintf(label.text, sizeof label.text, "%.3g", error);
    return label;
}

const char *quantized_bound_text(struct arena *arena, const struct quantized_summary *summary)
{
    if (!isnan(summary->max_drop))
        return arena_printf(arena, "the metric %s by %s from %s, and the bound is %s",
                            summary->drop < 0 ? "rose" : "fell", label_error(fabs(summary->drop)).text,
                            label_error(summary->float_metric).text, label_error(summary->max_drop).text);
    if (isnan(summary->error))
        return "";

    struct text text = {.arena = arena};
    text_add(&text, "%s", label_error(summary->error).text);
    if (summary->held_out_samples > 0)
        text_add(&text, " on %s", label_count((int64_t)summary->held_out_samples, "held-out sample").text);
    if (!isnan(summary->max_error))
        text_add(&text, ", and the bound is %s", label_error(summary->max_error).text);
    return text_string(&text);
}

const char *quantized_machine_text(struct arena *arena, const struct quantized_summary *summary)
{
    if (!*summary->target || !(summary->threads > 0))
        return summary->target;
    return arena_printf(arena, "%s, %s", summary->target, label_count((int64_t)summary->threads, "thread").text);
}

/* Layers that have something in common. */
struct layer_group {
    const char *title;
    string_list nodes;
    int position;
};

typedef LIST(struct layer_group) group_list;

static void add_to_group(struct arena *arena, group_list *groups, const char *title, const char *node)
{
    int i = 0;
    while (i < groups->count && !text_equal(groups->items[i].title, title))
        i++;
    if (i == groups->count)
        LIST_PUSH(arena, *groups, (struct layer_group){.title = title, .position = i});
    LIST_PUSH(arena, groups->items[i].nodes, node);
}

static int largest_first(const void *first, const void *second)
{
    const struct layer_group *a = first, *b = second;
    return a->nodes.count != b->nodes.count ? b->nodes.count - a->nodes.count : a->position - b->position;
}

static void sort_groups(group_list *groups)
{
    if (groups->count)
        qsort(groups->items, (size_t)groups->count, sizeof *groups->items, largest_first);
}

const char *quantized_precisions_text(struct arena *arena, const struct quantized_summary *summary)
{
    group_list groups = {0};
    for (int i = 0; i < summary->layers.count; i++)
        add_to_group(arena, &groups, summary->layers.items[i].precision, summary->layers.items[i].node);
    sort_groups(&groups);

    struct text text = {.arena = arena};
    for (int i = 0; i < MIN(groups.count, MOST_PRECISIONS); i++)
        text_join(&text, ", ", arena_printf(arena, "%d in %s", groups.items[i].nodes.count, groups.items[i].title));
    return text_string(&text);
}

struct printer {
    struct arena *arena;
    FILE *out;
};

static void print_line(const struct printer *printer, const char *heading, const char *text)
{
    enum { COLUMN_GAP = 2 };
    struct columns line = {.arena = printer->arena, .alignment = "ll"};
    COLUMNS_ROW(&line, arena_printf(printer->arena, "%-*s", HEADING_WIDTH - COLUMN_GAP, heading),
                cut_to_width(printer->arena, text, TEXT_WIDTH));
    if (*text)
        columns_print(&line, printer->out);
}

static const char *output_text(struct arena *arena, const struct output_error *output)
{
    struct text text = {.arena = arena};
    text_add(&text, "%s", cut_to_width(arena, output->name, NAME_WIDTH));
    if (*output->part)
        text_add(&text, " (%s)", output->part);
    text_add(&text, ": error %s", label_error(output->error).text);
    if (output->answers > 0 && !isnan(output->answers_changed))
        text_add(&text, "; %.0f of %s changed", output->answers_changed,
                 label_count((int64_t)output->answers, "answer").text);
    return text_string(&text);
}

static int worst_first(const void *first, const void *second)
{
    double a = fmax(((const struct output_error *)first)->error, 0);
    double b = fmax(((const struct output_error *)second)->error, 0);
    return (a < b) - (a > b);
}

static void print_outputs(const struct printer *printer, const struct quantized_summary *summary)
{
    int count = summary->outputs.count, shown = count > MOST_OUTPUTS_SHOWN + 1 ? MOST_OUTPUTS_SHOWN : count;
    if (shown < count)
        qsort(summary->outputs.items, (size_t)count, sizeof *summary->outputs.items, worst_first);
    for (int i = 0; i < shown; i++)
        print_line(printer, i ? "" : "outputs", output_text(printer->arena, &summary->outputs.items[i]));
    if (shown < count)
        print_line(printer, "",
                   arena_printf(printer->arena, "and %d more, with errors up to %s", count - shown,
                                label_error(summary->outputs.items[shown].error).text));
}

static void print_gains(const struct printer *printer, const struct quantized_summary *summary)
{
    struct arena *arena = printer->arena;
    const char *machine = quantized_machine_text(arena, summary);
    if (summary->seconds > 0 && summary->float_seconds > 0)
        print_line(printer, "speed",
                   arena_printf(arena, "%.2fx float: %s against %s, %s%s%s", summary->float_seconds / summary->seconds,
                                label_seconds(summary->seconds).text, label_seconds(summary->float_seconds).text,
                                summary->has_measured_times ? "measured" : "estimated",
                                !*machine                     ? ""
                                : summary->has_measured_times ? " on "
                                                              : " for ",
                                machine));
    if (summary->bytes > 0 && summary->float_bytes > 0)
        print_line(printer, "size",
                   arena_printf(arena, "%.0f%% of float: %s against %s", 100 * summary->bytes / summary->float_bytes,
                                label_bytes((uint64_t)summary->bytes).text,
                                label_bytes((uint64_t)summary->float_bytes).text));
}

/* With its first layer's name, and as many more as fit a line. */
static const char *group_text(struct arena *arena, const struct layer_group *group)
{
    const size_t room = TEXT_WIDTH - strlen(", ...");
    struct text text = {.arena = arena};
    text_add(&text, "%d in %s", group->nodes.count, group->title);
    for (int i = 0; i < group->nodes.count && *group->nodes.items[i]; i++) {
        const char *separator = i ? ", " : ": ";
        int left = (int)room - (int)(text.length + strlen(separator));
        int width = i ? NAME_WIDTH : MIN(NAME_WIDTH, MAX(left, LEAST_NAME_WIDTH));
        const char *name = cut_to_width(arena, group->nodes.items[i], width);
        if (i && (int)strlen(name) > left) {
            text_add(&text, ", ...");
            break;
        }
        text_add(&text, "%s%s", separator, name);
    }
    return text_string(&text);
}

static void print_wide_layers(const struct printer *printer, const struct quantized_summary *summary)
{
    struct arena *arena = printer->arena;
    group_list groups = {0};
    for (int i = 0; i < summary->layers.count; i++) {
        const struct quantized_layer *layer = &summary->layers.items[i];
        const char *title =
            *layer->reason ? arena_printf(arena, "%s (%s)", layer->precision, layer->reason) : layer->precision;
        if (layer_stayed_wide(layer))
            add_to_group(arena, &groups, title, layer->node);
    }
    sort_groups(&groups);

    int shown = groups.count > MOST_REASONS_SHOWN + 1 ? MOST_REASONS_SHOWN : groups.count, others = 0;
    for (int i = 0; i < shown; i++)
        print_line(printer, i ? "" : "wide", group_text(arena, &groups.items[i]));
    for (int i = shown; i < groups.count; i++)
        others += groups.items[i].nodes.count;
    if (others)
        print_line(printer, "", arena_printf(arena, "and %d more, which 'hone report' lists", others));
}

void quantized_print(const json_t *json, FILE *out)
{
    struct arena arena = {0};
    struct printer printer = {&arena, out};
    struct quantized_summary summary = quantized_summary_read(&arena, json);
    print_line(&printer, "error", quantized_bound_text(&arena, &summary));
    print_outputs(&printer, &summary);
    print_gains(&printer, &summary);
    print_line(&printer, "layers", quantized_precisions_text(&arena, &summary));
    print_wide_layers(&printer, &summary);
    arena_free(&arena);
}
