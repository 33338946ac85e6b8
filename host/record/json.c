/* Records as JSON. docs/log.md describes the fields. */

#include "host/record/record.h"

#include "common/base/text.h"

#include <stdio.h>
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
    for (const struct knob_setting *setting = record->config; setting < record->config + record->knob_count;
         setting++) {
        int64_t number = 0;
        char plain[24] = "";
        if (parse_integer(setting->value, INT64_MIN, INT64_MAX, &number))
            snprintf(plain, sizeof plain, "%lld", (long long)number);
        json_object_set_new(config, setting->name,
                            text_equal(plain, setting->value) ? json_integer(number) : json_text(setting->value));
    }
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
    add_if(object, record->pace > 0 && !record->is_default, "default_seconds", json_real(record->pace));
    add_if(object, *record->message, "message", json_text(record->message));
    add_if(object, record->limit > 0, "limit", json_real(record->limit));
    add_if(object, record->celsius != 0, "celsius", json_real(record->celsius));
    add_if(object, record->megahertz != 0, "megahertz", json_real(record->megahertz));
    add_if(object, record->celsius != 0 || record->under_voltage, "under_voltage", json_boolean(record->under_voltage));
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
    return object;
}

/* "" for anything but a string. */
static const char *keep_string(struct arena *arena, const json_t *value)
{
    if (!json_is_string(value))
        return "";
    char *copy = arena_string(arena, json_string_value(value), json_string_length(value));
    text_make_printable(copy);
    return copy;
}

static const char *string_field(struct arena *arena, const json_t *object, const char *name)
{
    return keep_string(arena, json_object_get(object, name));
}

static double number_field(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static int small_field(const json_t *object, const char *name)
{
    double value = number_field(object, name);
    return value >= 0 && value <= INT32_MAX ? (int)value : 0;
}

static bool bad_field(const char *name, struct error *err)
{
    return error_input(err, "the field '%s' is missing or wrong", name);
}

static bool read_key(struct arena *arena, const json_t *object, struct record_key *out, struct error *err)
{
    *out = (struct record_key){string_field(arena, object, "task"), string_field(arena, object, "target"),
                               small_field(object, "threads"), json_is_true(json_object_get(object, "emulated"))};
    return (*out->task && *out->target && out->threads) || bad_field(!*out->task     ? "task"
                                                                     : !*out->target ? "target"
                                                                                     : "threads",
                                                                     err);
}

static bool read_seconds(struct arena *arena, const json_t *array, const double **out, int *count)
{
    *count = (int)json_array_size(array);
    double *seconds = ARENA_ARRAY(arena, double, *count);
    *out = seconds;
    for (int i = 0; i < *count; i++) {
        seconds[i] = json_number_value(json_array_get(array, (size_t)i));
        if (seconds[i] <= 0 || seconds[i] > 1e12)
            return false;
    }
    return true;
}

static bool read_config(struct arena *arena, json_t *config, struct record *out)
{
    struct knob_setting *settings = ARENA_ARRAY(arena, struct knob_setting, json_object_size(config));
    const char *name;
    json_t *value;
    out->config = settings;
    json_object_foreach (config, name, value) {
        if (!json_is_integer(value) && !json_is_string(value))
            return false;
        char *kept_name = arena_string(arena, name, strlen(name));
        text_make_printable(kept_name);
        settings[out->knob_count++] = (struct knob_setting){
            kept_name,
            json_is_string(value) ? keep_string(arena, value) : arena_printf(arena, "%lld", json_integer_value(value))};
    }
    return json_is_object(config);
}

bool record_from_json(struct arena *arena, json_t *object, struct record *out, struct error *err)
{
    const char *status_name = json_string_value(json_object_get(object, "status"));
    int status = status_name ? text_index(status_names, STATUS_COUNT, status_name) : -1;
    *out = (struct record){
        .id = string_field(arena, object, "id"),
        .template = string_field(arena, object, "template"),
        .template_version = small_field(object, "template_version"),
        .board = string_field(arena, object, "board"),
        .cpu = string_field(arena, object, "cpu"),
        .is_default = json_is_true(json_object_get(object, "default")),
        .status = (enum status)MAX(status, 0),
        .message = string_field(arena, object, "message"),
        .number = small_field(object, "number"),
        .pace = number_field(object, "default_seconds"),
        .limit = number_field(object, "limit"),
        .time = number_field(object, "time"),
        .celsius = number_field(object, "celsius"),
        .megahertz = number_field(object, "megahertz"),
        .under_voltage = json_is_true(json_object_get(object, "under_voltage")),
    };
    if (status < 0 || !*out->id || !*out->template)
        return bad_field(status < 0 ? "status" : !*out->id ? "id" : "template", err);
    if (!read_seconds(arena, json_object_get(object, "seconds"), &out->seconds, &out->repeat) ||
        (!status_failed(out->status) && !out->repeat))
        return bad_field("seconds", err);
    return read_key(arena, object, &out->key, err) &&
           (read_config(arena, json_object_get(object, "config"), out) || bad_field("config", err));
}

bool retiming_from_json(struct arena *arena, json_t *object, struct retiming *out, struct error *err)
{
    const json_t *ids = json_object_get(object, "trials");
    *out = (struct retiming){.board = string_field(arena, object, "board"), .time = number_field(object, "time")};
    if (!read_seconds(arena, json_object_get(object, "retimed_seconds"), &out->seconds, &out->count) ||
        json_array_size(ids) != (size_t)out->count)
        return bad_field("retimed_seconds", err);
    out->ids = ARENA_ARRAY(arena, const char *, out->count);
    for (int i = 0; i < out->count; i++)
        out->ids[i] = keep_string(arena, json_array_get(ids, (size_t)i));
    return read_key(arena, object, &out->key, err);
}
