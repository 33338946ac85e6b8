#pragma once

#include "agent/run/launcher.h"
#include "agent/serve/config.h"

#include <stdatomic.h>

/* How many connections may be open at once. Beyond that, the oldest that has not proved itself is dropped. */
enum { MAX_CONNECTIONS = 32 };

/* In memory that the server and all its sessions share. */
struct shared_state {
    atomic_bool authenticated[MAX_CONNECTIONS];
    uint64_t holder_run; /* of the tuner that has the board */
    char holder[160];
    bool cooling;
};

struct agent {
    struct agent_config config;
    struct credential credential;
    struct launcher launcher;
    struct shared_state *shared;
    int lock_fd; /* the session that holds its record lock has the board, until that process ends */
};

/* Writes a line to standard error. */
PRINTF_LIKE(1, 2) void agent_log(const char *format, ...);
MUST_USE bool agent_share_state(struct agent *, struct error *);
/* Takes the board for this process. A tuner's new connection replaces its own old one, but no other's. */
MUST_USE bool agent_take_board(struct agent *, uint64_t run, const char *holder, struct error *);
