#pragma once

#include "common/base/socket.h"

#include <sys/types.h>

/* An agent that this process runs on loopback, natively or under qemu-user. */
struct local_agent {
    const char *command[12]; /* ends with NULL */
    pid_t pid;               /* 0 when it is not running */
};

/* Starts it afresh, and says where it listens. It never outlives the calling thread. */
MUST_USE bool local_agent_start(struct local_agent *, struct address *out, struct error *);
void local_agent_stop(struct local_agent *);
