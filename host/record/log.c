#include "host/record/log.h"

#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct log log_create(struct arena *arena)
{
    return (struct log){.arena = arena,
                        .autotvm.by_key.arena = arena,
                        .groups_by_key.arena = arena,
                        .strings.arena = arena,
                        .knob_lists.arena = arena};
}

static int identity_length(const char *task)
{
    return (int)(text_starts(task, "kernel:") ? strcspn(task, ",") : strlen(task));
}

bool same_task(const char *a, const char *b)
{
    return identity_length(a) == identity_length(b) && strncmp(a, b, (size_t)identity_length(a)) == 0;
}

bool same_machine(const struct record_key *a, const struct record_key *b)
{
    return text_equal(a->target, b->target) && a->threads == b->threads && a->emulated == b->emulated;
}

const struct outline *find_outline(const struct log *log, const char *graph)
{
    for (int i = 0; i < log->outlines.count; i++)
        if (text_equal(log->outlines.items[i].graph, graph))
            return &log->outlines.items[i];
    return NULL;
}

bool is_latest_confirmation(const struct log *log, const struct confirmation *one)
{
    for (int i = 0; i < log->confirmations.count; i++) {
        const struct confirmation *other = &log->confirmations.items[i];
        bool is_same_model = *one->graph && *other->graph ? text_equal(other->graph, one->graph)
                                                          : text_equal(other->key.task, one->key.task);
        if (same_machine(&other->key, &one->key) && is_same_model &&
            (other->time > one->time || (other->time == one->time && other > one)))
            return false;
    }
    return true;
}

struct key_text {
    char text[1280];
};

static struct key_text text_of(const struct record_key *key)
{
    struct key_text spelled;
    snprintf(spelled.text, sizeof spelled.text, "%d %d %s\n%.*s", key->threads, key->emulated, key->target,
             identity_length(key->task), key->task);
    return spelled;
}

const struct group *log_find(const struct log *log, const struct record_key *key)
{
    struct key_text spelled = text_of(key);
    return table_find(&log->groups_by_key, spelled.text, strlen(spelled.text));
}

struct group *log_group(struct log *log, const struct record_key *key)
{
    struct key_text spelled = text_of(key);
    void **place = table_insert(&log->groups_by_key, spelled.text, strlen(spelled.text));
    if (!*place) {
        *place = arena_copy(log->arena, &(struct group){.key = *key}, sizeof(struct group));
        LIST_PUSH(log->arena, log->groups, *place);
    }
    return *place;
}

const struct baseline *find_baseline(const struct group *group, int digest)
{
    for (int i = 0; i < group->baselines.count; i++)
        if (group->baselines.items[i].digest == digest)
            return &group->baselines.items[i];
    return NULL;
}

static double baseline_seconds_of(const struct record *record)
{
    return record->is_default && record->status == STATUS_OK ? median(record->seconds, record->repeat)
                                                             : record->baseline_seconds;
}

double scaled_seconds(const struct group *group, const struct record *record)
{
    double own = baseline_seconds_of(record);
    const struct baseline *baseline = own > 0 ? find_baseline(group, record->default_digest) : NULL;
    return median(record->seconds, record->repeat) * (baseline ? baseline->seconds / own : 1);
}

double proven_seconds(const struct group *group, const struct record *record)
{
    return scaled_seconds(group, record) / (record->is_default ? 1 : 1 - record->busy);
}

static void add_record(struct arena *arena, struct group *group, const struct record *record)
{
    enum { MAX_BASELINES = 64 };
    LIST_PUSH(arena, group->records, record);
    if (!find_baseline(group, record->default_digest) && baseline_seconds_of(record) > 0 &&
        group->baselines.count < MAX_BASELINES)
        LIST_PUSH(arena, group->baselines,
                  (struct baseline){record->default_digest, baseline_seconds_of(record), record->board});
}

void log_add_record(struct log *log, const struct record *record)
{
    add_record(log->arena, log_group(log, &record->key), record);
    log->record_count++;
}

void group_inherit(struct arena *arena, struct group *group, const struct group *older)
{
    if (group->has_inherited)
        return;
    struct group both = {.key = group->key, .has_inherited = true};
    const struct group *parts[] = {older, group};
    for (int part = 0; part < COUNT_OF(parts); part++) {
        for (int i = 0; i < parts[part]->records.count; i++)
            add_record(arena, &both, parts[part]->records.items[i]);
        for (int i = 0; i < parts[part]->retimings.count; i++)
            LIST_PUSH(arena, both.retimings, parts[part]->retimings.items[i]);
    }
    *group = both;
}

void log_add_retiming(struct log *log, const struct retiming *retiming)
{
    struct group *group = log_group(log, &retiming->key);
    LIST_PUSH(log->arena, group->retimings, retiming);
}

/* Its position, or -1. Retimings of one second keep the order of their lines. */
static int latest_retiming(const struct group *group, const struct record *record)
{
    int latest = -1;
    for (int i = 0; i < group->retimings.count; i++) {
        const struct retiming *retiming = group->retimings.items[i];
        if (!retiming->busy && text_index(retiming->ids, retiming->count, record->id) >= 0 &&
            (latest < 0 || retiming->time >= group->retimings.items[latest]->time))
            latest = i;
    }
    return latest;
}

static struct standing standing_of_trials(const struct group *group,
                                          bool (*applies)(const void *, const struct record *), const void *context)
{
    struct standing standing = {0};
    double least = 0;
    for (int i = 0; i < group->records.count; i++) {
        const struct record *record = group->records.items[i];
        double seconds = proven_seconds(group, record);
        bool leads = !standing.best || (seconds < least && !group->key.emulated);
        if (record->status != STATUS_OK || !(leads || record->is_default) || (applies && !applies(context, record)))
            continue;
        if (leads || (record->is_default && group->key.emulated))
            standing.best = record, least = seconds;
        if (record->is_default)
            standing.baseline = record;
    }
    if (standing.best)
        standing.seconds = median(standing.best->seconds, standing.best->repeat);
    if (standing.best && standing.baseline) {
        standing.baseline_seconds = scaled_seconds(group, standing.baseline) * standing.seconds / least;
        standing.noise = hypot(relative_noise(standing.best->seconds, standing.best->repeat),
                               relative_noise(standing.baseline->seconds, standing.baseline->repeat));
    }
    return standing;
}

static void follow_retiming(const struct group *group, const struct retiming *retiming,
                            bool (*applies)(const void *, const struct record *), const void *context,
                            struct standing *standing)
{
    double own = retiming->seconds[text_index(retiming->ids, retiming->count, standing->best->id)];
    double scale = retiming->in_network ? standing->seconds / own : 1;
    standing->baseline_seconds *= scale * own / standing->seconds; /* in case it did not take part */
    standing->seconds = scale * own;
    standing->noise = retiming->noise;
    for (int i = 0; i < group->records.count; i++) {
        const struct record *record = group->records.items[i];
        int place = record->status == STATUS_OK ? text_index(retiming->ids, retiming->count, record->id) : -1;
        if (place < 0)
            continue;
        double seconds = scale * retiming->seconds[place];
        if (seconds < standing->seconds && (!applies || applies(context, record)))
            standing->best = record, standing->seconds = seconds;
        if (record == standing->baseline)
            standing->baseline_seconds = seconds;
    }
}

struct standing group_standing(const struct group *group, bool (*applies)(const void *, const struct record *),
                               const void *context)
{
    if (!group)
        return (struct standing){0};
    struct standing standing = standing_of_trials(group, applies, context);
    for (int followed = -1, next; standing.best && (next = latest_retiming(group, standing.best)) != followed;
         followed = next)
        follow_retiming(group, group->retimings.items[next], applies, context, &standing);
    return standing;
}
