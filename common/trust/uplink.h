#pragma once

#include "common/base/socket.h"
#include "common/trust/link.h"
#include "common/trust/revocations.h"

/* A relay connection begins with this byte, which no TLS record does, and then a meeting's token. */
#define RELAY_MARK 'R'
enum { TOKEN_SIZE = pb_membersize(wire_Meeting, token) };

/* A board's or an operator's connection to a tracker. Both keep the higher of their lists of revocations. */
struct uplink {
    struct credential *credential;
    struct revocations *revocations;

    bool connected;
    struct link link;
    struct address reached; /* in numbers, so that the relay needs no second look-up */
    double last_heard;
};

/* Looks the name up, connects and greets. */
MUST_USE bool uplink_join(struct uplink *, const struct address *, const wire_Greeting *own, struct error *);
void uplink_leave(struct uplink *);
MUST_USE bool uplink_send(struct uplink *, const wire_Message *, struct error *);
/* The next message; or, if none has begun by `deadline`, one of no kind. A refusal or a long silence is an error. */
MUST_USE bool uplink_receive(struct uplink *, double deadline, wire_Message *out, struct error *);

/* A connection whose other end is the other holder of the token, or -1. */
int relay_dial(const struct address *tracker, const uint8_t token[TOKEN_SIZE], struct error *);
