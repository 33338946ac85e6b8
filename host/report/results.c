#include "host/report/results.h"

#include "host/report/columns.h"
#include "host/report/progress.h"
#include "host/task/workload.h"

void print_json(json_t *value, FILE *file)
{
    json_dumpf(value, file, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
    fputc('\n', file);
    json_decref(value);
}

result_list results_of_log(struct arena *arena, const struct log *log)
{
    result_list results = {0};
    for (int i = 0; i < log->groups.count; i++) {
        const struct group *group = log->groups.items[i];
        struct task task;
        struct error ignored;
        double flops = workload_parse(arena, group->key.task, &task, &ignored) ? task_flops(&task) : 0;
        if (group->records.count)
            LIST_PUSH(arena, results, (struct result){group, group_standing(group, NULL, NULL), flops});
    }
    return results;
}

const char *replay_command_of(struct arena *arena, const char *path, const struct record *record)
{
    return arena_printf(arena, "hone replay %s%s --trial %s", *path == '-' ? "./" : "", shell_word(arena, path),
                        shell_word(arena, record->id));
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
    json_t *object =
        json_pack("{so so si sf sb so so so si so}", "task", json_text(key->task), "target", json_text(key->target),
                  "threads", key->threads, "seconds", standing->seconds, "emulated", key->emulated, "id",
                  json_text(best->id), "template", json_text(best->template), "config", record_config_to_json(best),
                  "trials", result->group->records.count, "cpu", json_text(best->cpu));
    if (standing->baseline)
        json_object_set_new(object, "default_seconds", json_real(standing->baseline_seconds));
    if (standing->noise > 0)
        json_object_set_new(object, "noise", json_real(standing->noise));
    if (has_speed(result))
        json_object_set_new(object, "gflops", json_real(result->flops / standing->seconds / 1e9));
    return object;
}

static const char *machine_of(struct arena *arena, const struct record_key *key)
{
    return arena_printf(arena, "%s, %s%s", key->target, label_count(key->threads, "thread").text,
                        key->emulated ? " (emulated)" : "");
}

static void add_row(struct columns *table, const struct result *result)
{
    struct arena *arena = table->arena;
    const struct record_key *key = &result->group->key;
    const struct standing *standing = &result->standing;
    bool compares = standing->baseline && !key->emulated;
    COLUMNS_ROW(table, task_title(arena, key->task), arena_printf(arena, "%d", result->group->records.count),
                standing->baseline ? label_seconds(standing->baseline_seconds).text : "-",
                key->emulated ? "-" : label_seconds(standing->seconds).text,
                compares ? label_gain(standing->baseline_seconds / standing->seconds, standing->noise).text : "-",
                has_speed(result) ? arena_printf(arena, "%.1f", result->flops / standing->seconds / 1e9) : "-",
                standing->best->id);
}

static bool is_first_of_its_machine(const result_list *results, int position)
{
    for (int i = position - 1; i >= 0; i--)
        if (results->items[i].standing.best &&
            same_machine(&results->items[i].group->key, &results->items[position].group->key))
            return false;
    return results->items[position].standing.best != NULL;
}

/* A table for each kind of board. Returns whether there was one. */
static bool print_own_results(struct arena *arena, const result_list *results, FILE *file)
{
    bool printed = false;
    for (int first = 0; first < results->count; first++) {
        if (!is_first_of_its_machine(results, first))
            continue;
        const struct record_key *machine = &results->items[first].group->key;
        struct columns table = {.arena = arena, .alignment = "lrrrrrl", .fit = LONG_FIRST_ENTRY_GETS_A_LINE};
        COLUMNS_ROW(&table, "task", "trials", "default", "best", "gain", "GFLOPS", "trial");
        for (int i = first; i < results->count; i++)
            if (results->items[i].standing.best && same_machine(&results->items[i].group->key, machine))
                add_row(&table, &results->items[i]);

        fputs(printed ? "\n" : "", file);
        print_wrapped(arena_printf(arena, "on %s:", machine_of(arena, machine)), file);
        columns_print(&table, file);
        printed = true;
    }
    return printed;
}

static json_t *autotvm_to_json(const struct autotvm_result *result)
{
    return json_pack("{so so sf so si sf ss}", "task", json_text(result->name), "target", json_text(result->target),
                     "seconds", result->seconds, "template", json_text(result->template), "trials", result->trials,
                     "gflops", task_flops(&result->task) / result->seconds / 1e9, "source", "autotvm");
}

/* Two tables for people, or one array for programs. */
struct output {
    struct arena scratch;
    const result_list *own;
    struct columns autotvm;
    json_t *array;
};

static void add_own_results(struct output *out, const result_list *results, const char *autotvm_alignment)
{
    out->own = results;
    out->autotvm = (struct columns){.arena = &out->scratch, .alignment = autotvm_alignment};
    out->array = json_array();
    for (int i = 0; i < results->count; i++)
        if (results->items[i].standing.best)
            json_array_append_new(out->array, result_to_json(&results->items[i]));
}

static void finish(struct output *out, bool json, FILE *file)
{
    bool has_own = !json && print_own_results(&out->scratch, out->own, file),
         has_autotvm = columns_rows(&out->autotvm) > 1;
    if (json)
        print_json(json_incref(out->array), file);
    if (has_own && has_autotvm)
        fputc('\n', file);
    if (!json && has_autotvm)
        columns_print(&out->autotvm, file);
    json_decref(out->array);
    arena_free(&out->scratch);
}

void results_print_with_autotvm(const result_list *results, const struct autotvm_log *log, bool json, FILE *file)
{
    struct output out = {0};
    add_own_results(&out, results, "lrrrl");
    COLUMNS_ROW(&out.autotvm, "task", "trials", "best", "GFLOPS", "AutoTVM's target");
    for (int i = 0; i < log->results.count; i++) {
        const struct autotvm_result *result = log->results.items[i];
        if (result->seconds == 0)
            continue;
        COLUMNS_ROW(&out.autotvm, result->name, arena_printf(&out.scratch, "%d", result->trials),
                    label_seconds(result->seconds).text,
                    arena_printf(&out.scratch, "%.1f", task_flops(&result->task) / result->seconds / 1e9),
                    result->target);
        json_array_append_new(out.array, autotvm_to_json(result));
    }
    finish(&out, json, file);
}

/* There is no ratio, since the two rarely ran on the same hardware. */
static json_t *compare(struct output *out, const struct result *own, const struct autotvm_log *log)
{
    const struct record_key *key = &own->group->key;
    const char *hardware = arena_printf(&out->scratch, "%s, %s, %s", own->standing.best->cpu, key->target,
                                        label_count(key->threads, "thread").text);
    json_t *others = json_array();
    for (int i = 0; i < log->results.count; i++) {
        const struct autotvm_result *other = log->results.items[i];
        if (other->seconds == 0 || !text_equal(other->name, key->task))
            continue;
        COLUMNS_ROW(&out->autotvm, key->task, key->emulated ? "emulated" : label_seconds(own->standing.seconds).text,
                    hardware, label_seconds(other->seconds).text, other->target);
        json_array_append_new(others, autotvm_to_json(other));
    }
    return others;
}

void results_print_beside_autotvm(const result_list *results, const struct autotvm_log *log, bool json, FILE *file)
{
    struct output out = {0};
    add_own_results(&out, results, "lrlrl");
    COLUMNS_ROW(&out.autotvm, "task", "hone", "on", "AutoTVM", "as recorded on");
    for (int i = 0, listed = 0; i < results->count && log->results.count; i++)
        if (results->items[i].standing.best)
            json_object_set_new(json_array_get(out.array, (size_t)listed++), "autotvm",
                                compare(&out, &results->items[i], log));
    finish(&out, json, file);
}
