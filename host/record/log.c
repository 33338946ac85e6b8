#include "host/record/log.h"

#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

struct log log_create(struct arena *arena)
{
    return (struct log){.arena = arena, .groups_by_key.arena = arena};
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

void log_add_record(struct log *log, const struct record *record)
{
    struct group *group = log_group(log, &record->key);
    LIST_PUSH(log->arena, group->records, record);
}

void log_add_retiming(struct log *log, const struct retiming *retiming)
{
    struct group *group = log_group(log, &retiming->key);
    LIST_PUSH(log->arena, group->retimings, retiming);
}

static const struct retiming *latest_race(const struct group *group, const struct record *record)
{
    const struct retiming *latest = NULL;
    for (int i = 0; i < group->retimings.count; i++) {
        const struct retiming *race = group->retimings.items[i];
        if (text_index(race->ids, race->count, record->id) >= 0 && (!latest || race->time >= latest->time))
            latest = race;
    }
    return latest;
}

struct standing group_standing(const struct group *group, bool (*applies)(const void *, const struct record *),
                               const void *context)
{
    struct standing standing = {0};
    for (int i = 0; group && i < group->records.count; i++) {
        const struct record *record = group->records.items[i];
        double seconds = median(record->seconds, record->repeat);
        bool leads = !standing.best || (seconds < standing.seconds && !group->key.emulated);
        if (record->status != STATUS_OK || !(leads || record->is_default) || (applies && !applies(context, record)))
            continue;
        if (leads || (record->is_default && group->key.emulated))
            standing.best = record, standing.seconds = seconds;
        if (record->is_default)
            standing.baseline = record, standing.baseline_seconds = seconds;
    }

    const struct retiming *race = standing.best ? latest_race(group, standing.best) : NULL;
    if (!race)
        return standing;
    standing.seconds = race->seconds[text_index(race->ids, race->count, standing.best->id)];
    for (int i = 0; i < group->records.count; i++) {
        const struct record *record = group->records.items[i];
        int place = record->status == STATUS_OK ? text_index(race->ids, race->count, record->id) : -1;
        if (place >= 0 && race->seconds[place] < standing.seconds && (!applies || applies(context, record)))
            standing.best = record, standing.seconds = race->seconds[place];
        if (place >= 0 && record == standing.baseline)
            standing.baseline_seconds = race->seconds[place];
    }
    return standing;
}
