#pragma once

#include "host/tune/tune.h"

#include <pthread.h>

/* A run's course on standard error: one live line on a terminal, and plain lines anywhere else. */
struct progress {
    struct observer observer;
    pthread_mutex_t lock;
    bool live, line_showing;
    double last_shown;
};

void progress_start(struct progress *);
/* Takes the live line away. */
void progress_finish(struct progress *);
/* A task's name, with a user's kernel shortened to its file. */
const char *task_title(struct arena *, const char *task);
