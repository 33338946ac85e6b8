#pragma once

#include "host/measure/queue.h"

enum executor_step {
    EXECUTOR_WORKED,
    EXECUTOR_IDLE,  /* it has nothing to do until the queue changes */
    EXECUTOR_ENDED, /* it has closed its measurer or worker, and takes no more steps */
};

/* Compiles a job, measures a row of them, or tries once more to reach its board. One thread an executor. */
enum executor_step executor_step(struct executor *);

/* What makes a queue's executors take their steps: threads, or a test that takes them in turn. */
struct driver {
    struct queue *queue; /* which has its executors for compiling */
    /* Gives the measurer an executor, which closes it in the end. */
    bool (*add_board)(struct driver *, struct measurer *, struct error *);
    /* Returns when a job may have finished, or after a moment. */
    void (*wait)(struct driver *);
};
