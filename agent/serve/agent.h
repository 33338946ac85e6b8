#pragma once

#include "agent/run/launcher.h"
#include "agent/serve/state.h"
#include "common/trust/revocations.h"

#include <stdatomic.h>

/* How many connections may be open at once. Beyond that, the oldest that has not proved itself is dropped. */
enum { MAX_CONNECTIONS = 32, MAX_HOLDER_LENGTH = 160 };

/* Exit statuses that ask something of whatever started the agent. They never change. */
enum { EXIT_RESTART = 75, EXIT_REBOOT = 76 };

/* In memory that the server and all its children share. */
struct shared_state {
    atomic_bool authenticated[MAX_CONNECTIONS];
    uint64_t holder_run; /* of the tuner that has the board */
    char holder[MAX_HOLDER_LENGTH];
    bool cooling;
    atomic_int exit_wanted;
    atomic_bool joined; /* a tracker, at least once */
    atomic_uint server_beats, caller_beats;
    struct revocations revocations;
};

struct agent {
    struct agent_config config;
    struct credential credential;
    struct launcher launcher;
    struct cores cores;
    uint64_t run;
    struct shared_state *shared;
    int lock_fd;   /* the session that holds its record lock has the board, until that process ends */
    int keeper_fd; /* where to say that it has come up, or -1 */
};

/* Writes a line to standard error. */
PRINTF_LIKE(1, 2) void agent_log(const char *format, ...);
MUST_USE bool agent_share_state(struct agent *, struct error *);
/* Takes the board for this process. A tuner's new connection replaces its own old one, but no other's. */
MUST_USE bool agent_take_board(struct agent *, uint64_t run, const char *holder, struct error *);
wire_Greeting agent_greeting(const struct agent *);
/* How many more bytes the board can give a session that already holds some. */
uint64_t agent_memory_free(const struct agent *, uint64_t held);
/* Writes the revocations to the state folder. If it cannot, they last until the agent ends. */
void agent_keep_revocations(struct agent *);
