#pragma once

#include "host/measure/executor.h"
#include "host/measure/measurers.h"
#include "host/record/writer.h"
#include "host/tune/shard.h"
#include "host/tune/transfer.h"

struct tuning;

/* Hears of a run's course, on the main thread. */
struct observer {
    struct listener listener;
    void (*on_trial)(struct observer *, const struct tuning_task *, const struct record *);
    /* Several times a second. The task is the latest to have had a job finish, or NULL. */
    void (*on_tick)(struct observer *, const struct tuning *, const struct tuning_task *);
};

/* One run of the tuner. */
struct tuning {
    struct arena *arena;
    tunable_list tunables;
    model_list models;  /* that they come from */
    model_list graphs;  /* the same and the workloads, each of which must fit the goal's memory */
    struct shard shard; /* with a count above 1, other hosts have some of the models' tasks */
    struct goal goal;
    struct log *log;
    struct transfer *transfer;
    const struct log_writer *writer;
    struct observer *observer;
    double start;

    tuning_task_list tasks; /* filled in: each tunable on each kind of board */
    bool cannot_fit;        /* filled in */
};

/* Tunes until the goal is met, handing each measurer to the driver. The tasks tell how far it came, whether or not it
 * fails. Jobs may be left in the driver's queue. */
MUST_USE bool tune(struct tuning *, struct measurers *, struct driver *, struct error *);
