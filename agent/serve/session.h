#pragma once

#include "agent/serve/agent.h"
#include "agent/serve/store.h"
#include "common/trust/link.h"
#include "common/trust/signature.h"

/* One connection, served by a process of its own: whatever it leaks or breaks ends with it. */
struct session {
    struct agent *agent;
    struct link link;
    struct verifier verifier;
    struct store store;
    char visitor[MAX_HOLDER_LENGTH]; /* who is at the other end, and where */
    size_t unread;                   /* of the current request's payload */
    double last_heartbeat;
};

/* Serves the connection in `fd` until it ends. `index` is its place in the shared state. */
void session_serve(struct agent *, int fd, int index, const char *peer_address);

/* A request's handler. */
struct handler {
    bool (*handle)(struct session *, const wire_Message *, struct error *);
    bool takes_payload;
};

/* For request handlers, which fail with ERROR_REFUSED to answer with a refusal and go on. */
MUST_USE bool session_read_payload(struct session *, void *out, struct error *);
/* Tells the tuner, at most once a heartbeat, that work goes on. */
MUST_USE bool session_heartbeat(struct session *, struct error *);
/* How many more bytes the board can give this session. Where that is short, the spare pages go first. */
uint64_t session_memory_free_for(struct session *, uint64_t needed);
