#pragma once

#include "common/base/arena.h"
#include "common/trust/credential.h"

/* The text of a new credential, with a new key that `fleet` certifies. Without `fleet`, the key founds a fleet
 * and certifies itself. NULL on failure. */
const char *issue_credential(struct arena *, struct credential *fleet, const struct identity *, struct error *);
