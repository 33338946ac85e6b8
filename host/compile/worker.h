#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#include <sys/types.h>

/* A forked process that runs what may crash or hang: LLVM, clang, linkers. Start from {0}; one thread a worker.
 *
 * It is a copy of this process as it was at the fork, so a request may point to anything that existed then.
 * It never outlives the thread that forked it. */
struct worker {
    pid_t pid;
    int fd;
};

typedef bool worker_job(struct arena *, const void *request, struct bytes *reply, struct error *);

struct work {
    worker_job *job;
    struct bytes request;
    double limit_seconds;
};

enum work_outcome {
    WORK_DONE,
    WORK_FAILED, /* the job failed or crashed; the error says how */
    WORK_TIMED_OUT,
    WORK_LOST, /* interrupted, or killed from outside again and again: this says nothing about the job */
};

MUST_USE bool worker_start(struct worker *, struct error *);
/* Starts the worker, or a new one, whenever there is need. */
enum work_outcome worker_call(struct worker *, const struct work *, struct arena *, struct bytes *reply,
                              struct error *);
void worker_stop(struct worker *);
/* One job, in a worker of its own. */
enum work_outcome work_once(const struct work *, struct arena *, struct bytes *reply, struct error *);
