#pragma once

#include "host/record/record.h"

/* Whether a search may learn from such times. An emulator's mean nothing, unless the environment says that its clock is
 * a model's. Even then they pick no config for a library. */
bool times_teach(const struct record_key *);

/* How a task's time has come down, over all its trials in the log. Start from {0}. */
struct curve {
    bool default_settled;                 /* the default config has its verdict */
    double default_seconds, best_seconds; /* 0 until known; scaled to the task's baseline, as all of its times are */
    int trials_since_gain;
    double recent_gain; /* as a share of its time, for each trial */
};

/* Takes the record of a config that it has not seen succeed, and the record's scaled time. */
void curve_add(struct curve *, const struct record *, double seconds);
/* The same for the default config, even where that is no contender. */
void curve_settle_default(struct curve *, const struct record *, double seconds);

/* A task's trials in this run. Start from {0}. */
struct run_counts {
    int total, by_status[STATUS_COUNT];
    const struct record *examples[STATUS_COUNT]; /* the first of each */
    double board_seconds, ok_board_seconds;
    int streak; /* how many in a row have failed as the last did; 1 after a success */
    enum status last_status;
    int busy;
    bool last_was_busy;
};

void run_counts_add(struct run_counts *, const struct record *, double board_seconds);
