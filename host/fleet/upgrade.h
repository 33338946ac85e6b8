#pragma once

#include "host/fleet/operator.h"

/* One board's upgrade to this hone's agent. */
struct upgrade {
    const char *address; /* of a board that listens; NULL for one at the tracker */
    wire_Greeting board; /* as it was before */

    enum upgrade_state { UPGRADE_WAITING, UPGRADE_SENT, UPGRADE_DONE, UPGRADE_NEEDLESS, UPGRADE_FAILED } state;
    enum error_kind failure;
    char detail[512];
    uint64_t number;
    double deadline;
};

typedef LIST(struct upgrade) upgrade_list;

/* Brings each to an end. A leased or absent board is waited for, up to `wait_seconds`.
 * Fails only if the tracker is lost, or on an interrupt. */
MUST_USE bool upgrades_run(struct operator_client *, upgrade_list *, double wait_seconds, struct listener *,
                           struct error *);
/* The agent that ships with this hone. */
MUST_USE bool agent_program_read(struct arena *, const char *arch, struct bytes *out, struct error *);
