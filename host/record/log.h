#pragma once

#include "host/record/autotvm.h"
#include "host/record/record.h"

/* The first time that a group had for a default config. All that was measured beside that config is scaled to it.
 * There are several only where releases have had different defaults. */
struct baseline {
    int digest;
    double seconds;
    const char *board;
};

/* All that is known under one key. */
struct group {
    struct record_key key;
    LIST(const struct record *) records;
    LIST(const struct retiming *) retimings;
    LIST(struct baseline) baselines;
    bool has_inherited;
};

/* A time in which a run was at work, in seconds since 1970. */
struct stint {
    double start, end;
};

/* The records of any number of files, in memory. */
struct log {
    struct arena *arena;
    LIST(struct group *) groups;
    const char *file; /* that is being read */
    int64_t record_count;
    LIST(struct confirmation) confirmations;
    LIST(struct outline) outlines;
    LIST(struct stint) stints;
    struct autotvm_log autotvm;
    struct table groups_by_key, strings, knob_lists;
    int skipped;               /* lines that were torn or damaged */
    const char *first_skipped; /* where the first is, and why */
};

struct log log_create(struct arena *);
/* Skips and counts damaged lines. Refuses a file that is no log, or a newer hone's. */
MUST_USE bool log_read(struct log *, const char *path, struct error *);
/* These borrow what they are given, for the life of the log. */
void log_add_record(struct log *, const struct record *);
void log_add_retiming(struct log *, const struct retiming *);
/* Notes when a line was written. Where it does not say when its run started, that is 0. */
void log_add_moment(struct log *, double time, double started, double elapsed);
/* Runs that went on side by side count once. */
double log_seconds_spent(struct arena *, const struct log *);
const struct outline *find_outline(const struct log *, const char *graph);

/* Makes an empty group if there is none. */
struct group *log_group(struct log *, const struct record_key *);
const struct group *log_find(const struct log *, const struct record_key *);
/* Puts all that `older` knows before the group's own, once. The lists that the group had are left as they were. */
void group_inherit(struct arena *, struct group *, const struct group *older);
/* Among those of its model and kind of board. */
bool is_latest_confirmation(const struct log *, const struct confirmation *);
/* Whether two keys agree in all but their task. */
bool same_machine(const struct record_key *, const struct record_key *);
/* A user's kernel is the same task wherever its file has moved. */
bool same_task(const char *a, const char *b);

/* NULL if the group has none of that digest. */
const struct baseline *find_baseline(const struct group *, int digest);
/* Boards of one target can differ in clock, and runs in their caches. This is the record's median as the group's first
 * board would have measured it, going by the default config's time there and then. */
double scaled_seconds(const struct group *, const struct record *);
/* The same, at the worst: on a busy board, the baseline may have been slowed by all the time that was lost. */
double proven_seconds(const struct group *, const struct record *);

struct standing {
    const struct record *best, *baseline; /* NULL if there is none; the baseline is the default config */
    double seconds, baseline_seconds;     /* on one board; from their latest retiming, if they ran one */
    double noise;                         /* the relative uncertainty of their ratio; 0 when unknown */
};

/* The fastest trial is the best, unless it has been timed again beside others: then the latest such retiming decides,
 * and so on for the winner of that.
 * A busy board's retimings decide nothing. Nor do emulated times, so there the default config stands. `applies` may be
 * NULL. */
struct standing group_standing(const struct group *, bool (*applies)(const void *context, const struct record *),
                               const void *context);
