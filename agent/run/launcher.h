#pragma once

#include "common/base/error.h"

#include <sys/types.h>

/* The process that starts runners and kills those that overrun. It is forked before any key is read and before
 * any network socket exists, so that a runner inherits neither. */
struct launcher {
    pid_t pid;
    int fd;
};

enum ending {
    ENDED_ITSELF,
    ENDED_OVERRAN, /* it had the processor, or was not asking for it */
    ENDED_STARVED, /* it was kept from the processor, so the limit says nothing about it */
};

struct launch_result {
    enum ending ending;
    int wait_status;
    double seconds, cpu_seconds;
};

MUST_USE bool launcher_start(struct launcher *, struct error *);
/* Starts a runner. Returns a socket on which its launch_result will arrive, or -1. Closing it kills the runner. */
int launcher_launch(const struct launcher *, int job_fd, int store_fd, double limit_seconds, struct error *);
