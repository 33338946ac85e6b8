#pragma once

#include "common/base/arena.h"
#include "common/trust/credential.h"

/* This user's keys: $HONE_HOME/keys, or else hone/keys in the XDG data folder. */
struct keys {
    const char *folder;
    const char *operator_path;
    bool created; /* there were none, so a new fleet was founded just now */
};

#define KEYS_CREATED_NOTE "made a new fleet key and an operator key in %s; keep that folder safe"

MUST_USE bool keys_open(struct arena *, struct keys *out, struct error *);
/* The config of the agents that this user starts on this machine, made if need be. NULL on failure. */
const char *keys_local_config(struct arena *, const struct keys *, struct error *);

/* Writes into `folder` a credential that the fleet key certifies, and for a board or tracker its config.
 * Returns the path of the file to hand over, or NULL. `pool` may be NULL. */
const char *keys_enroll(struct arena *, const struct keys *, const struct identity *, const char *pool,
                        const char *folder, struct error *);
/* Names go into certificates, configs and logs, so they keep to a safe alphabet. */
MUST_USE bool check_name(const char *what, const char *name, struct error *);
