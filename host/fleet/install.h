#pragma once

#include "host/fleet/keys.h"

/* "[USER@]HOST[:PORT]" */
struct destination {
    const char *login, *host;
    const char *port; /* or NULL */
};

struct install_plan {
    const char *ssh;  /* a command, split at spaces */
    const char *name; /* NULL: the host's */
    const char *pool;
    const char *tracker, *listen; /* either may be NULL */
    bool removes;
};

MUST_USE bool destination_parse(struct arena *, const char *text, struct destination *out, struct error *);
/* Copies boards/service/, the agents and a new key to the host, and runs install.sh there. */
MUST_USE bool install(struct arena *, const struct keys *, const struct install_plan *, const struct destination *,
                      struct error *);
