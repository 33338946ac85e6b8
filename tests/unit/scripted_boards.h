/* The real tuning loop, queue and measurers, on boards whose times a test dictates. Nothing is compiled, executors take
 * their steps in turn on one thread, and the clock moves only as boards work or wait: so a run is the same each time.
 */
#pragma once

#include "host/tune/tune.h"

/* One request to time a config. */
struct scripted_call {
    int board, task; /* counted from 0 */
    int config;      /* counted in the order in which the task tries them, so the default config is 0 */
    int earlier;     /* calls of that config, on any board */
    double now;      /* seconds into the run */
};

/* What a script may return in place of a call's seconds. */
#define KERNEL_CRASHES (-1.0)
#define BOARD_GOES_DOWN (-2.0)

/* What is 0 is not given, except that there is at least one board and one task. */
struct script {
    double (*seconds)(const struct scripted_call *);
    double (*lost)(const struct scripted_call *); /* the share that other programs take */
    int boards, tasks;
    int trials, early_stop;
    double time, wait;
    double downtime; /* of a board that goes down */
};

struct scripted_run {
    bool ok; /* if not, test_error says why */
    double seconds;
    tuning_task_list tasks;
    const char *notes;
};

/* From an empty log, with the grid tuner. A trial takes 0.05 s of the clock, whatever the script returns. */
struct scripted_run scripted_tune(struct script);

/* These are about the latest run. The record is the config's only one. */
const struct record *scripted_record(int task, int config);
int scripted_winner(int task);
int scripted_calls(int task, int config);
