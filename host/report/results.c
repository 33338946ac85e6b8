#include "host/report/results.h"

#include "host/report/columns.h"
#include "host/report/progress.h"

void print_json(json_t *value, FILE *file)
{
    json_dumpf(value, file, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
    fputc('\n', file);
    json_decref(value);
}

static bool has_speed(const struct result *result)
{
    return result->flops > 0 && !result->group->key.emulated;
}

static json_t *result_to_json(const struct result *result)
{
    const struct record_key *key = &result->group->key;
    const struct standing *standing = &result->standing;
    const struct record *best = standing->best;
    json_t *object = json_pack(
        "{so so si sf sb so so so si}", "task", json_text(key->task), "target", json_text(key->target), "threads",
        key->threads, "seconds", standing->seconds, "emulated", key->emulated, "id", json_text(best->id), "template",
        json_text(best->template), "config", record_config_to_json(best), "trials", result->group->records.count);
    if (standing->baseline)
        json_object_set_new(object, "default_seconds", json_real(standing->baseline_seconds));
    if (has_speed(result))
        json_object_set_new(object, "gflops", json_real(result->flops / standing->seconds / 1e9));
    return object;
}

static void add_row(struct columns *table, const struct result *result)
{
    struct arena *arena = table->arena;
    const struct record_key *key = &result->group->key;
    const struct standing *standing = &result->standing;
    bool compares = standing->baseline && !key->emulated;
    COLUMNS_ROW(table, task_title(arena, key->task),
                arena_printf(arena, "%s%s", key->target, key->emulated ? " (emulated)" : ""),
                arena_printf(arena, "%d", key->threads), arena_printf(arena, "%d", result->group->records.count),
                standing->baseline ? label_seconds(standing->baseline_seconds).text : "-",
                key->emulated ? "-" : label_seconds(standing->seconds).text,
                compares ? arena_printf(arena, "%.2fx", standing->baseline_seconds / standing->seconds) : "-",
                has_speed(result) ? arena_printf(arena, "%.1f", result->flops / standing->seconds / 1e9) : "-",
                standing->best->id);
}

void results_print(const result_list *results, bool json, FILE *file)
{
    struct arena scratch = {0};
    struct columns table = {.arena = &scratch, .alignment = "llrrrrrrl"};
    json_t *array = json_array();
    COLUMNS_ROW(&table, "task", "target", "threads", "trials", "default", "best", "gain", "GFLOPS", "trial");
    for (int i = 0; i < results->count; i++) {
        if (!results->items[i].standing.best)
            continue;
        add_row(&table, &results->items[i]);
        json_array_append_new(array, result_to_json(&results->items[i]));
    }
    if (json)
        print_json(json_incref(array), file);
    else if (json_array_size(array))
        columns_print(&table, file);
    json_decref(array);
    arena_free(&scratch);
}
