#include "host/report/profile.h"

#include "host/graph/levels.h"
#include "host/record/record.h"
#include "host/report/columns.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROWS_ON_A_SCREEN = 20 };

/* One layer, or several. */
struct row {
    const char *name, *what;
    int layers;
    double seconds;
    double flops, counted_seconds; /* of those whose work is known */
};

typedef LIST(struct row) row_list;

static bool has_run(const struct layer *layer, double seconds)
{
    return seconds > 0 || (layer->node->kind != NODE_CONTROL && !layer->node->branch && !layer->node->output->scope);
}

static bool multiplies(const struct node *node)
{
    return node_is_product(node) || (node->kind == NODE_TASK && node->task.kind == &attention_kind);
}

/* 0 where the run decides how much work the layer does. */
static double flops_of(const struct layer *layer)
{
    const struct node *node = layer->node;
    return multiplies(node) && !node->task.box && !node->output->scope ? task_flops(&node->task) : 0;
}

/* The model's own operators in a label such as "dequantize+MEAN+MEAN+quantize", each once. */
static const char *operators_in(struct arena *arena, const char *label)
{
    string_list seen = {0};
    struct text joined = {.arena = arena};
    char *rest = arena_printf(arena, "%s", label);
    for (const char *name; (name = text_split(&rest, '+'));) {
        if (text_equal(name, QUANTIZE_LABEL) || text_equal(name, DEQUANTIZE_LABEL) ||
            text_index(seen.items, seen.count, name) >= 0)
            continue;
        LIST_PUSH(arena, seen, name);
        text_join(&joined, "+", name);
    }
    return seen.count ? joined.data : label;
}

static const char *kind_of(struct arena *arena, const struct node *node)
{
    if (!multiplies(node))
        return operators_in(arena, node->label);
    const struct task_kind *kind = node->task.kind;
    return arena_printf(arena, "%s%s", kind->follows ? kind->follows->name : "", kind->name);
}

/* One operator of the model may take several kernels in a row. The last can have the name of what was fused into it. */
static bool continues(struct arena *arena, const struct node *node, const struct node *before)
{
    if (multiplies(node) || !text_equal(kind_of(arena, node), kind_of(arena, before)))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i].tensor == before->output)
            return true;
    return text_equal(node->name, before->name);
}

static void add_to(struct row *total, const struct row *part)
{
    total->layers += part->layers;
    total->seconds += part->seconds;
    total->flops += part->flops;
    total->counted_seconds += part->counted_seconds;
}

static void add_to_kind(row_list *kinds, struct arena *arena, const char *name, const struct row *part)
{
    int place = 0;
    while (place < kinds->count && !text_equal(kinds->items[place].name, name))
        place++;
    if (place == kinds->count)
        LIST_PUSH(arena, *kinds, (struct row){name});
    add_to(&kinds->items[place], part);
}

static int slower_first(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    return (a->seconds < b->seconds) - (a->seconds > b->seconds);
}

static void add_row(struct columns *table, const struct row *row, double total, double peak)
{
    struct arena *arena = table->arena;
    double speed = row->counted_seconds > 0 ? row->flops / row->counted_seconds : 0;
    COLUMNS_ROW(table, row->name, label_seconds(row->seconds).text,
                arena_printf(arena, "%.1f%%", 100 * row->seconds / MAX(total, 1e-12)),
                speed > 0 ? arena_printf(arena, "%.1f", speed / 1e9) : "-",
                speed > 0 && peak > 0 ? arena_printf(arena, "%.0f%%", 100 * speed / peak) : "-",
                row->what ? row->what : label_count(row->layers, "layer").text);
}

/* On a screen, the slowest must not scroll away. */
static void print_rows(struct arena *arena, row_list rows, const char *heading, double peak, FILE *file)
{
    struct columns table = {.arena = arena, .alignment = "lrrrrl", .fit = LONG_TEXT_IS_CUT};
    struct row all = {0}, rest = {.name = "the rest"};
    int shown = isatty(fileno(file)) && rows.count > ROWS_ON_A_SCREEN + 1 ? ROWS_ON_A_SCREEN : rows.count;
    if (!rows.count)
        return;
    qsort(rows.items, (size_t)rows.count, sizeof *rows.items, slower_first);
    for (int i = 0; i < rows.count; i++)
        add_to(&all, &rows.items[i]);

    COLUMNS_ROW(&table, heading, "time", "share", "GFLOPS", "of peak", rows.items[0].what ? "computes" : "");
    for (int i = 0; i < shown; i++)
        add_row(&table, &rows.items[i], all.seconds, peak);
    for (int i = shown; i < rows.count; i++)
        add_to(&rest, &rows.items[i]);
    if (rest.layers)
        add_row(&table, &rest, all.seconds, peak);
    columns_print(&table, file);
    fputc('\n', file);
}

void profile_print(const struct layer_times *times, FILE *file)
{
    struct arena scratch = {0};
    row_list layers = {0}, kinds = {0};
    const struct node *before = NULL;
    for (int i = 0; i < times->count; i++) {
        const struct layer *layer = &times->layers[i];
        double seconds = times->seconds[i], flops = flops_of(layer);
        if (!has_run(layer, seconds))
            continue;
        const char *kind = kind_of(&scratch, layer->node), *what = multiplies(layer->node) ? layer_title(layer) : kind;
        struct row row = {layer->node->name, what, 1, seconds, flops, flops > 0 ? seconds : 0};
        if (before && continues(&scratch, layer->node, before)) {
            row.layers = 0;
            add_to(&layers.items[layers.count - 1], &row);
        } else {
            LIST_PUSH(&scratch, layers, row);
        }
        add_to_kind(&kinds, &scratch, kind, &row);
        before = layer->node;
    }

    print_rows(&scratch, layers, "layer", times->peak_flops, file);
    print_rows(&scratch, kinds, "kind", times->peak_flops, file);
    if (times->peak_flops > 0)
        print_wrapped(
            arena_printf(&scratch,
                         "the peak is %.1f GFLOPS in fp32, as measured; integers and fast methods can pass it",
                         times->peak_flops / 1e9),
            file);
    arena_free(&scratch);
}

json_t *profile_to_json(const struct layer_times *times)
{
    struct arena scratch = {0};
    json_t *array = json_array();
    for (int i = 0; i < times->count; i++) {
        const struct layer *layer = &times->layers[i];
        double seconds = times->seconds[i], flops = flops_of(layer);
        if (!has_run(layer, seconds))
            continue;
        json_t *object = layer_to_json(layer);
        json_object_update_missing_new(
            object, json_pack("{so sn sf so so*}", "name", json_text(layer->node->name), "task", "seconds", seconds,
                              "kind", json_text(kind_of(&scratch, layer->node)), "gflops",
                              flops > 0 && seconds > 0 ? json_real(flops / seconds / 1e9) : NULL));
        json_array_append_new(array, object);
    }
    arena_free(&scratch);
    return array;
}
