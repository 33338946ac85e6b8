#pragma once

#include "host/fleet/keys.h"

/* A new member of the fleet. What is not wanted is NULL. */
struct enrollment {
    const char *name;
    enum role role;
    const char *pool, *tracker; /* of a board */
};

/* Writes into `folder` a credential, the revocations so far, and for a board or tracker its config.
 * Returns the path of the file to hand over, or NULL. */
const char *enroll(struct arena *, const struct keys *, const struct enrollment *, const char *folder, struct error *);
/* The config of the agents, or the tracker, that this user starts on this machine; made if need be. NULL on failure. */
const char *local_config(struct arena *, const struct keys *, enum role, struct error *);
