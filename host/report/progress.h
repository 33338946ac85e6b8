#pragma once

#include "host/tune/tune.h"

#include <pthread.h>

/* A run's course on standard error: one live line on a terminal, and plain lines anywhere else. */
struct progress {
    struct observer observer;
    pthread_mutex_t lock;
    bool live, line_showing;
    double last_shown;
    const char *stage;
};

void progress_start(struct progress *);
/* Of work that is no tuning. The total is 0 if it is not known. */
void progress_stage(struct progress *, const char *stage, int done, int total);
/* Takes the live line away. */
void progress_finish(struct progress *);
/* A task's name, with a user's kernel shortened to its file. */
const char *task_title(struct arena *, const char *task);
