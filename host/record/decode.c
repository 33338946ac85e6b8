/* Reads the log's lines. docs/log.md describes the fields. */

#include "host/record/decode.h"

#include "common/base/text.h"

#include <math.h>
#include <string.h>

enum { MAX_TIMES = 256, MAX_CONFIG_TEXT = 16 * 1024 };

/* In the order in which they are written, which is the order in which they are looked for. */
static const char *const field_names[FIELD_COUNT] = {
    "v",
    "id",
    "task",
    "target",
    "threads",
    "template",
    "template_version",
    "config",
    "board",
    "cpu",
    "status",
    "seconds",
    "number",
    "default_seconds",
    "default_digest",
    "evicted",
    "message",
    "celsius",
    "megahertz",
    "under_voltage",
    "soft_limit",
    "time",
    "started",
    "elapsed",
    "default",
    "emulated",
    "limit",
    "kind",
    "trials",
    "retimed_seconds",
    "in_network",
    "model",
    "tuned_seconds",
    "slower_fusions",
    "parts",
    "busy",
    "noise",
    "graph",
    "path",
};

bool line_split(const char *text, struct line *out)
{
    struct scan scan = scan_open((struct span){text, strlen(text)}, '{');
    struct span name, value;
    *out = (struct line){0};
    for (int next = 0; scan_next(&scan, &name, &value);) {
        for (int tried = 0; tried < FIELD_COUNT; tried++, next = (next + 1) % FIELD_COUNT) {
            if (span_is(name, field_names[next])) {
                out->fields[next] = value;
                break;
            }
        }
    }
    return !scan.broken && !scan.at[strspn(scan.at, " \t\r")];
}

/* Lines repeat most of their strings, and share one copy of each. */
static const char *shared_text(struct log *log, struct span span)
{
    if (!span_is_string(span))
        return "";
    void **text = table_insert(&log->strings, span.at, span.size);
    if (!*text)
        *text = span_text(log->arena, span);
    return *text;
}

static int small_number(struct span span)
{
    double value = span_number(span);
    return value >= 0 && value <= INT32_MAX ? (int)value : 0;
}

static bool bad_field(enum field field, struct error *err)
{
    return error_input(err, "the field '%s' is missing or wrong", field_names[field]);
}

static bool read_key(struct log *log, const struct span fields[], enum field name, struct record_key *out,
                     struct error *err)
{
    *out = (struct record_key){shared_text(log, fields[name]), shared_text(log, fields[FIELD_TARGET]),
                               small_number(fields[FIELD_THREADS]), span_is(fields[FIELD_EMULATED], "true")};
    return (*out->task && *out->target && out->threads) || bad_field(!*out->task     ? name
                                                                     : !*out->target ? FIELD_TARGET
                                                                                     : FIELD_THREADS,
                                                                     err);
}

static bool read_seconds(struct arena *arena, struct span array, const double **out, int *count)
{
    double seconds[MAX_TIMES];
    struct scan scan = scan_open(array, '[');
    struct span value;
    for (*count = 0; scan_next(&scan, NULL, &value); ++*count) {
        double one = span_number(value);
        if (one <= 0 || one > 1e12 || *count == MAX_TIMES)
            return false;
        seconds[*count] = one;
    }
    *out = arena_copy(arena, seconds, (size_t)*count * sizeof *seconds);
    return !array.size || !scan.broken;
}

static bool append_line(char text[MAX_CONFIG_TEXT], size_t *length, struct span item)
{
    if (item.size >= MAX_CONFIG_TEXT - *length)
        return false;
    memcpy(text + *length, item.at, item.size);
    *length += item.size;
    text[(*length)++] = '\n';
    return true;
}

static bool read_config(struct log *log, struct span object, struct record *out)
{
    char names[MAX_CONFIG_TEXT], values[MAX_CONFIG_TEXT];
    size_t names_length = 0, values_length = 0;
    struct scan scan = scan_open(object, '{');
    for (struct span name, value; scan_next(&scan, &name, &value); out->knob_count++) {
        const char *word = shared_text(log, value);
        if (value.size > 2 && text_starts(value.at + value.size - 2, ".0")) /* as tools for tables rewrite integers */
            value.size -= 2;
        if (memchr(name.at, '\\', name.size)) {
            name.at = shared_text(log, (struct span){name.at - 1, name.size + 2});
            name.size = strcspn(name.at, "\n");
        }
        if (span_is_string(value) ? strchr(word, '\n') != NULL : !span_is_integer(value))
            return false;
        if (!append_line(names, &names_length, name) ||
            !append_line(values, &values_length, span_is_string(value) ? (struct span){word, strlen(word)} : value))
            return false;
    }
    void **shared = table_insert(&log->knob_lists, names, names_length);
    if (!*shared) {
        *shared = arena_string(log->arena, names, names_length);
        text_make_printable(*shared);
    }
    out->knob_names = *shared;
    out->knob_values = arena_string(log->arena, values, values_length);
    return !scan.broken;
}

static double share_of(struct span number, double most)
{
    return fmin(fmax(span_number(number), 0), most);
}

static bool read_record(struct log *log, const struct span fields[], struct error *err)
{
    int status = text_index(status_names, STATUS_COUNT, shared_text(log, fields[FIELD_STATUS]));
    struct record *record = ARENA_NEW(log->arena, struct record);
    *record = (struct record){
        .file = log->file,
        .id = span_text(log->arena, fields[FIELD_ID]),
        .template = shared_text(log, fields[FIELD_TEMPLATE]),
        .template_version = small_number(fields[FIELD_TEMPLATE_VERSION]),
        .board = shared_text(log, fields[FIELD_BOARD]),
        .cpu = shared_text(log, fields[FIELD_CPU]),
        .is_default = span_is(fields[FIELD_DEFAULT], "true"),
        .status = (enum status)MAX(status, 0),
        /* A cut trial's message only repeats its time, and there are many. */
        .message = status == STATUS_TOO_SLOW ? "" : shared_text(log, fields[FIELD_MESSAGE]),
        .number = small_number(fields[FIELD_NUMBER]),
        .evicted = small_number(fields[FIELD_EVICTED]),
        .baseline_seconds = span_number(fields[FIELD_DEFAULT_SECONDS]),
        .default_digest = small_number(fields[FIELD_DEFAULT_DIGEST]),
        .limit = span_number(fields[FIELD_LIMIT]),
        .time = span_number(fields[FIELD_TIME]),
        .celsius = span_number(fields[FIELD_CELSIUS]),
        .megahertz = span_number(fields[FIELD_MEGAHERTZ]),
        .busy = (float)share_of(fields[FIELD_BUSY], MOST_BUSY),
        .under_voltage = span_is(fields[FIELD_UNDER_VOLTAGE], "true"),
        .soft_limit = span_is(fields[FIELD_SOFT_LIMIT], "true"),
    };
    if (status < 0 || !*record->id || !*record->template)
        return bad_field(status < 0 ? FIELD_STATUS : !*record->id ? FIELD_ID : FIELD_TEMPLATE, err);
    if (!read_seconds(log->arena, fields[FIELD_SECONDS], &record->seconds, &record->repeat) ||
        (!status_failed(record->status) && !record->repeat))
        return bad_field(FIELD_SECONDS, err);
    if (!read_key(log, fields, FIELD_TASK, &record->key, err))
        return false;
    if (!read_config(log, fields[FIELD_CONFIG], record))
        return bad_field(FIELD_CONFIG, err);
    log_add_record(log, record);
    return true;
}

static bool read_retiming(struct log *log, const struct span fields[], struct error *err)
{
    struct retiming *retiming = ARENA_NEW(log->arena, struct retiming);
    *retiming =
        (struct retiming){.board = shared_text(log, fields[FIELD_BOARD]), .time = span_number(fields[FIELD_TIME])};
    retiming->in_network = span_is(fields[FIELD_IN_NETWORK], "true");
    retiming->busy = span_is(fields[FIELD_BUSY], "true");
    retiming->noise = share_of(fields[FIELD_NOISE], 1);
    if (!read_seconds(log->arena, fields[FIELD_RETIMED_SECONDS], &retiming->seconds, &retiming->count))
        return bad_field(FIELD_RETIMED_SECONDS, err);
    retiming->ids = ARENA_ARRAY(log->arena, const char *, retiming->count);
    struct scan ids = scan_open(fields[FIELD_TRIALS], '[');
    struct span id;
    for (int i = 0; i <= retiming->count; i++) {
        if (scan_next(&ids, NULL, &id) != (i < retiming->count))
            return bad_field(FIELD_TRIALS, err);
        if (i < retiming->count)
            retiming->ids[i] = span_text(log->arena, id);
    }
    if (!read_key(log, fields, FIELD_TASK, &retiming->key, err))
        return false;
    log_add_retiming(log, retiming);
    return true;
}

/* Each is [name, layers], and then the seconds if they were timed. */
static part_list read_parts(struct log *log, struct span array, bool are_timed)
{
    part_list parts = {0};
    struct scan each = scan_open(array, '[');
    for (struct span part, name, layers, seconds = {0}; scan_next(&each, NULL, &part);) {
        struct scan scan = scan_open(part, '[');
        if (scan_next(&scan, NULL, &name) && scan_next(&scan, NULL, &layers) &&
            (!are_timed ||
             (scan_next(&scan, NULL, &seconds) && span_number(seconds) > 0 && span_number(seconds) < 1e12)))
            LIST_PUSH(log->arena, parts,
                      (struct network_part){shared_text(log, name), MIN(small_number(layers), 1 << 16),
                                            span_number(seconds)});
    }
    return parts;
}

static bool read_confirmation(struct log *log, const struct span fields[], struct error *err)
{
    struct confirmation confirmation = {.id = shared_text(log, fields[FIELD_ID]),
                                        .board = shared_text(log, fields[FIELD_BOARD]),
                                        .default_seconds = span_number(fields[FIELD_DEFAULT_SECONDS]),
                                        .tuned_seconds = span_number(fields[FIELD_TUNED_SECONDS]),
                                        .slower_fusions = shared_text(log, fields[FIELD_SLOWER_FUSIONS]),
                                        .graph = shared_text(log, fields[FIELD_GRAPH]),
                                        .parts = read_parts(log, fields[FIELD_PARTS], true),
                                        .time = span_number(fields[FIELD_TIME])};
    if (confirmation.default_seconds <= 0 || confirmation.tuned_seconds <= 0)
        return bad_field(confirmation.tuned_seconds <= 0 ? FIELD_TUNED_SECONDS : FIELD_DEFAULT_SECONDS, err);
    if (!read_key(log, fields, FIELD_MODEL, &confirmation.key, err))
        return false;
    LIST_PUSH(log->arena, log->confirmations, confirmation);
    return true;
}

static bool read_outline(struct log *log, const struct span fields[], struct error *err)
{
    struct outline outline = {shared_text(log, fields[FIELD_PATH]), shared_text(log, fields[FIELD_GRAPH]),
                              read_parts(log, fields[FIELD_PARTS], false)};
    if (!*outline.path || !*outline.graph)
        return bad_field(*outline.path ? FIELD_GRAPH : FIELD_PATH, err);
    if (!find_outline(log, outline.graph))
        LIST_PUSH(log->arena, log->outlines, outline);
    return true;
}

bool line_decode(struct log *log, const struct line *line, struct error *err)
{
    const struct span *fields = line->fields;
    log_add_moment(log, span_number(fields[FIELD_TIME]), span_number(fields[FIELD_STARTED]),
                   span_number(fields[FIELD_ELAPSED]));
    if (fields[FIELD_STATUS].size)
        return read_record(log, fields, err);
    if (span_is(fields[FIELD_KIND], "\"retiming\""))
        return read_retiming(log, fields, err);
    if (span_is(fields[FIELD_KIND], "\"model\""))
        return read_outline(log, fields, err);
    return !span_is(fields[FIELD_KIND], "\"network\"") || read_confirmation(log, fields, err);
}
