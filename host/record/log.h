#pragma once

#include "common/base/table.h"
#include "host/record/record.h"

/* The default config's time on one board. */
struct pace {
    const char *board, *cpu;
    double seconds;
};

typedef LIST(struct pace) pace_list;

/* 0 if it is not there. */
double find_pace(const pace_list *, const char *board, const char *cpu);

/* All that is known under one key. */
struct group {
    struct record_key key;
    LIST(const struct record *) records;
    LIST(const struct retiming *) retimings;
    pace_list paces;
};

/* The records of any number of files, in memory. */
struct log {
    struct arena *arena;
    LIST(struct group *) groups;
    struct table groups_by_key;
    int skipped;               /* lines that were torn or damaged */
    const char *first_skipped; /* where the first is, and why */
};

struct log log_create(struct arena *);
/* Skips and counts damaged lines. Refuses a file that is no log, or a newer hone's. */
MUST_USE bool log_read(struct log *, const char *path, struct error *);
/* These borrow what they are given, for the life of the log. */
void log_add_record(struct log *, const struct record *);
void log_add_retiming(struct log *, const struct retiming *);
/* Makes an empty group if there is none. */
struct group *log_group(struct log *, const struct record_key *);
const struct group *log_find(const struct log *, const struct record_key *);
/* Whether two keys agree in all but their task. */
bool same_machine(const struct record_key *, const struct record_key *);
/* A user's kernel is the same task wherever its file has moved. */
bool same_task(const char *a, const char *b);

/* Boards of one target can differ in clock. This is the record's median as the group's first board would have
 * measured it, going by the default config's time on each. */
double scaled_seconds(const struct group *, const struct record *);

struct standing {
    const struct record *best, *baseline; /* NULL if there is none; the baseline is the default config */
    double seconds, baseline_seconds;     /* on one board; from their latest race, if they ran one */
};

/* The fastest trial is the best, unless it has been timed again beside others: then the latest such race decides.
 * Emulated times decide nothing, so there the default config stands. `applies` may be NULL. */
struct standing group_standing(const struct group *, bool (*applies)(const void *context, const struct record *),
                               const void *context);
