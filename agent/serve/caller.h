#pragma once

#include "agent/serve/agent.h"
#include "common/trust/uplink.h"

/* The tracker's word that an operator waits at its relay. */
struct summons {
    struct address relay;
    uint8_t token[TOKEN_SIZE];
};

/* The life of the process that keeps a board joined to its tracker. It writes each summons to `server_fd`. */
_Noreturn void caller_main(struct agent *, int server_fd);
