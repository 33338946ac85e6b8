/* The folder where the agent keeps what must outlast it. By default that is its config's, with the owner's files. */
#pragma once

#include "agent/serve/config.h"

enum state_file {
    STATE_REVOCATIONS,
    STATE_GOVERNORS,
    STATE_UPGRADE_NOTES,
    STATE_UPGRADE_STAGED,
    STATE_UPGRADE_CURRENT,
    STATE_FILE_COUNT
};

struct state_path {
    char text[PATH_MAX + 32];
};

struct state_path state_path(const struct agent_config *, enum state_file);
/* Whether that file is there, and is hone's. */
bool state_has(const struct agent_config *, enum state_file);
/* Fails if someone else's file has its name. */
MUST_USE bool state_check_writable(const struct agent_config *, enum state_file, struct error *);
/* In a folder that hone made for the agent alone, removes the files that a power cut has damaged beyond knowing. */
void state_discard_damaged(const struct agent_config *);
