#pragma once

#include "common/trust/uplink.h"
#include "host/fleet/keys.h"

typedef LIST(wire_Listing) roster;

/* This user as one thread's client of boards and of a tracker. It must not move. */
struct operator_client {
    const struct keys *keys;
    struct credential credential;
    struct revocations revocations;
    wire_Greeting greeting;
    const char *tracker; /* as the user wrote it, or NULL */
    struct address tracker_address;
    struct uplink uplink;
};

/* Close it in any case. */
MUST_USE bool operator_open(struct operator_client *, const struct keys *, const char *tracker, struct error *);
void operator_close(struct operator_client *);

/* One attempt to join the tracker, unless it is joined. */
MUST_USE bool operator_join(struct operator_client *, struct error *);
/* Leaves the tracker after the failure in *err, and names the tracker there. Returns false. */
bool operator_lose_tracker(struct operator_client *, struct error *);
/* Puts a newer list of revocations, as from the tracker, in the keys' folder. */
void operator_keep_revocations(struct operator_client *);
/* Every board, sorted by pool and name. It keeps trying to reach the tracker for `wait_seconds`. */
MUST_USE bool operator_list(struct operator_client *, struct arena *, double wait_seconds, roster *out, struct error *);

/* Whether the board is joined to the tracker now. */
static inline bool listing_is_present(const wire_Listing *listing)
{
    return listing->state <= wire_Listing_State_LEASED;
}

void listing_make_printable(wire_Listing *);
/* "idle", "leased", "mismatch", "lost", "refused" or "revoked", as this build of hone sees it. */
const char *listing_state(const wire_Listing *);
