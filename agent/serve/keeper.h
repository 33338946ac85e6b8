/* The installed agent is never overwritten. Once there is an upgrade, it becomes the keeper: it runs the upgraded
 * agent as its child, and returns to the last one that worked when that fails to come up.
 *
 * What the two agree on never changes: the child gets the same arguments and a descriptor in KEEPER_VARIABLE, writes
 * a byte there once it has come up, and exits with EXIT_RESTART to have a staged upgrade tried. */
#pragma once

#include "agent/serve/agent.h"

#define KEEPER_VARIABLE "HONE_KEEPER_FD"

bool keeper_is_needed(const struct agent_config *);
/* Returns the exit status of the last child. */
int keeper_run(struct agent *, char **argv);
