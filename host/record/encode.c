/* Writes the log's lines. docs/log.md describes the fields. */

#include "host/record/record.h"

#include "common/base/text.h"

#include <string.h>

json_t *json_text(const char *text)
{
    struct arena scratch = {0};
    char *printable = arena_string(&scratch, text, strlen(text));
    text_make_printable(printable);
    json_t *string = json_string(printable);
    arena_free(&scratch);
    return string;
}

json_t *record_config_to_json(const struct record *record)
{
    json_t *config = json_object();
    struct arena scratch = {0};
    for (struct knob_reader knobs = record_knobs(record); knobs_next(&knobs);) {
        const char *value = arena_string(&scratch, knobs.value, knobs.value_length);
        int64_t number = 0;
        bool is_plain_number = parse_integer(value, INT64_MIN, INT64_MAX, &number) &&
                               text_equal(arena_printf(&scratch, "%lld", (long long)number), value);
        json_object_setn_new(config, knobs.name, knobs.name_length,
                             is_plain_number ? json_integer(number) : json_text(value));
    }
    arena_free(&scratch);
    return config;
}

static json_t *seconds_to_json(const double seconds[], int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_real(seconds[i]));
    return array;
}

static void add_key(json_t *object, const struct record_key *key)
{
    json_object_set_new(object, "task", json_text(key->task));
    json_object_set_new(object, "target", json_text(key->target));
    json_object_set_new(object, "threads", json_integer(key->threads));
    if (key->emulated)
        json_object_set_new(object, "emulated", json_true());
}

static void add_if(json_t *object, bool wanted, const char *name, json_t *value)
{
    if (wanted)
        json_object_set(object, name, value);
    json_decref(value);
}

json_t *record_to_json(const struct record *record)
{
    json_t *object = json_pack("{si ss}", "v", LOG_VERSION, "id", record->id);
    add_key(object, &record->key);
    json_object_update_new(object, json_pack("{ss si so so so ss so}", "template", record->template, "template_version",
                                             record->template_version, "config", record_config_to_json(record), "board",
                                             json_text(record->board), "cpu", json_text(record->cpu), "status",
                                             status_names[record->status], "seconds",
                                             seconds_to_json(record->seconds, record->repeat)));
    add_if(object, record->number, "number", json_integer(record->number));
    add_if(object, record->is_default, "default", json_true());
    add_if(object, record->baseline_seconds > 0 && !record->is_default, "default_seconds",
           json_real(record->baseline_seconds));
    add_if(object, record->default_digest && record->repeat, "default_digest", json_integer(record->default_digest));
    add_if(object, record->evicted, "evicted", json_integer(record->evicted));
    add_if(object, *record->message, "message", json_text(record->message));
    add_if(object, record->limit > 0, "limit", json_real(record->limit));
    add_if(object, record->celsius != 0, "celsius", json_real(record->celsius));
    add_if(object, record->megahertz != 0, "megahertz", json_real(record->megahertz));
    add_if(object, record->celsius != 0 || record->under_voltage, "under_voltage", json_boolean(record->under_voltage));
    add_if(object, record->soft_limit, "soft_limit", json_true());
    add_if(object, record->busy > 0, "busy", json_real(record->busy));
    json_object_set_new(object, "time", json_integer((json_int_t)record->time));
    return object;
}

json_t *retiming_to_json(const struct retiming *retiming)
{
    json_t *object = json_pack("{si ss}", "v", LOG_VERSION, "kind", "retiming"), *ids = json_array();
    add_key(object, &retiming->key);
    for (int i = 0; i < retiming->count; i++)
        json_array_append_new(ids, json_string(retiming->ids[i]));
    json_object_update_new(object, json_pack("{so so so sI}", "board", json_text(retiming->board), "trials", ids,
                                             "retimed_seconds", seconds_to_json(retiming->seconds, retiming->count),
                                             "time", (json_int_t)retiming->time));
    add_if(object, retiming->noise > 0, "noise", json_real(retiming->noise));
    add_if(object, retiming->busy, "busy", json_true());
    add_if(object, retiming->in_network, "in_network", json_true());
    return object;
}

json_t *outline_to_json(const struct outline *outline)
{
    json_t *parts = json_array();
    for (int i = 0; i < outline->parts.count; i++)
        json_array_append_new(
            parts, json_pack("[o i]", json_text(outline->parts.items[i].name), outline->parts.items[i].layers));
    return json_pack("{si ss so ss so}", "v", LOG_VERSION, "kind", "model", "path", json_text(outline->path), "graph",
                     outline->graph, "parts", parts);
}

json_t *confirmation_to_json(const struct confirmation *confirmation)
{
    const struct record_key *key = &confirmation->key;
    json_t *object =
        json_pack("{si ss ss so so si so sf sf sI}", "v", LOG_VERSION, "kind", "network", "id", confirmation->id,
                  "model", json_text(key->task), "target", json_text(key->target), "threads", key->threads, "board",
                  json_text(confirmation->board), "default_seconds", confirmation->default_seconds, "tuned_seconds",
                  confirmation->tuned_seconds, "time", (json_int_t)confirmation->time);
    json_object_set_new(object, "graph", json_string(confirmation->graph));
    add_if(object, *confirmation->slower_fusions, "slower_fusions", json_string(confirmation->slower_fusions));
    json_t *parts = json_array();
    for (int i = 0; i < confirmation->parts.count; i++) {
        const struct network_part *part = &confirmation->parts.items[i];
        json_array_append_new(parts, json_pack("[o i f]", json_text(part->name), part->layers, part->seconds));
    }
    json_object_set_new(object, "parts", parts);
    return object;
}
