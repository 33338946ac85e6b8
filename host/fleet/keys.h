#pragma once

#include "common/base/arena.h"
#include "common/trust/revocations.h"
#include "host/fleet/listener.h"

/* Within the keys' folder, for the agents and the tracker that this user starts on this machine. */
#define LOCAL_FOLDER "local"
enum { PRIVATE_FILE = 0600, PRIVATE_FOLDER = 0700, PUBLIC_FILE = 0644 };

/* This user's keys: $HONE_HOME/keys, or else hone/keys in the XDG data folder. */
struct keys {
    const char *folder;
    const char *operator_path, *revocations_path;
    struct revocations *revocations;
};

/* Founds a fleet if there are no keys yet, and says so. */
MUST_USE bool keys_open(struct arena *, struct listener *, struct keys *out, struct error *);
/* Where downloads are kept: $HONE_HOME/downloads, or else hone/downloads in the XDG cache folder. NULL without a home.
 */
const char *cache_folder(struct arena *);
const char *credential_path(struct arena *, const char *folder, enum role);
/* Free it in any case. */
MUST_USE bool keys_load_fleet(struct arena *, const struct keys *, struct credential *out, struct error *);
/* The text of a new credential that the fleet key certifies, or NULL. */
const char *keys_issue(struct arena *, const struct keys *, const char *name, enum role, struct error *);

/* The names that this folder's fleet key has certified, with ", " between them. */
const char *keys_enrolled_names(struct arena *, const struct keys *);
bool keys_have_enrolled(struct arena *, const struct keys *, const char *name);
/* Adds the name to the list of revocations. Keys of this folder's own that have that name are made anew. */
MUST_USE bool keys_revoke(struct arena *, const struct keys *, const char *name, struct listener *, struct error *);
