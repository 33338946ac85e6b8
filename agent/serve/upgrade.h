/* Upgrades in the state folder. A file holds the signed request as it came: a frame. */
#pragma once

#include "agent/serve/state.h"
#include "common/base/arena.h"

/* What the board remembers of upgrades. */
struct upgrade_notes {
    int64_t number; /* of the last one that it was sent */
    char over[72];  /* the source digest of the installed agent that the current one replaces */
    char failure[pb_membersize(wire_Greeting, upgrade_failure)];
};

struct upgrade_notes upgrade_notes_read(const struct agent_config *);
MUST_USE bool upgrade_notes_write(const struct agent_config *, const struct upgrade_notes *, struct error *);

/* Refuses a verified upgrade that is old or for another architecture; else leaves it for the keeper to try. */
MUST_USE bool upgrade_stage(const struct agent_config *, const wire_Message *request, struct bytes program,
                            struct error *);
/* The agent in a file's content, checked against its signature. */
MUST_USE bool upgrade_unpack(struct credential *, struct bytes file, struct bytes *program, struct error *);
