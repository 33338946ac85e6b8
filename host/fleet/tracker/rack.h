/* What a tracker knows. It keeps nothing of this on disk: boards and tuners bring it all back when they reconnect. */
#pragma once

#include "common/base/arena.h"
#include "common/trust/uplink.h"
#include "host/fleet/listener.h"
#include "host/fleet/tracker/peer.h"

enum { MAX_BOARDS = 4096, MAX_CLIENTS = 256, MAX_MEETINGS = 2 * MAX_BOARDS, MAX_REFUSALS = 64 };

/* A little under SILENCE_SECONDS, so that a lease is free again within 10 s, whatever was in flight. */
#define TRACKER_SILENCE_SECONDS 7.0

struct rack_board {
    wire_Listing listing; /* its id is 0 when the place is free */
    struct peer *peer;    /* NULL once it is lost */
    double since;
    struct meeting *lease;
    struct client *heir; /* for whom it has been recalled */
};

/* An operator's connection. It is a tuner once it has said what it wants. */
struct client {
    struct peer *peer; /* NULL when the place is free */
    wire_Greeting greeting;
    wire_Want want;
    struct arena arena;
    LIST(uint32_t) declined;
    double last_served;
    int leases, share; /* in all; and of the kind of board that is being shared out */
};

/* A board and a client that were given one token, and the connections that they have made with it. */
struct meeting {
    struct rack_board *board; /* NULL when the place is free */
    struct client *client;
    uint8_t token[TOKEN_SIZE];
    struct peer *ends[2];
    double since;
};

struct rack {
    struct credential credential;
    struct revocations revocations;
    const char *revocations_path;
    struct listener *listener;

    /* Each count is of the places that have ever been used. */
    struct rack_board boards[MAX_BOARDS];
    struct client clients[MAX_CLIENTS];
    struct meeting meetings[MAX_MEETINGS];
    struct rack_board refusals[MAX_REFUSALS];
    int board_count, client_count, meeting_count;
    uint32_t last_id;
    bool changed; /* since boards were last shared out */
};

/* members.c: who has joined. */
void rack_admit(struct rack *, struct peer *, const wire_Greeting *);
/* `greeting` may be NULL. */
void rack_note_refusal(struct rack *, const struct peer *, const wire_Greeting *greeting, const char *why);
/* Ends whatever a board or client had, once it is gone or leaving. */
void rack_forget(struct rack *, struct peer *);
/* Tells everyone of a new list, and turns away those that it names. */
void rack_spread_revocations(struct rack *);

/* requests.c: what they may say. */
void rack_hear(struct rack *, struct peer *, const wire_Message *, struct bytes payload);

/* relay.c: meetings. NULL if there are too many. */
struct meeting *meeting_arrange(struct rack *, struct rack_board *, struct client *, bool is_lease);
void meeting_end(struct rack *, struct meeting *);
void meetings_expire(struct rack *);
/* Reads a relay connection's token, or passes its bytes on. */
void relay_read(struct rack *, struct peer *);

/* share.c: leases idle boards, and recalls those that another tuner should have. */
void rack_share_out(struct rack *);
