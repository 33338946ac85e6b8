#pragma once

#include "common/base/dtype.h"
#include "common/trust/link.h"
#include "host/fleet/broker.h"
#include "host/fleet/local_agent.h"

/* A tuner's side of one agent. One thread at a time may use it.
 *
 * A request fails with ERROR_FAULT when the link is lost or the board is busy, and connecting again may help;
 * with ERROR_REFUSED when the agent said no. */
struct board {
    const char *spec; /* as the user wrote it */
    struct local_agent local;
    struct address address;
    struct seat *seat; /* of a board that a tracker leases, which has no address */
    struct credential credential;
    const struct revocations *revocations;
    uint64_t run;
    bool emulated;

    bool connected;
    struct link link;
    double last_heard;
    struct awaited_job {
        double patience;
        bool timed;
    } awaited[2]; /* oldest first */
    int awaited_count;

    /* Known from the first connection or lease on. The target is known before, if it was asked for. */
    wire_Greeting greeting;
    struct target target;
    char name[128];
    bool shares_our_cores;
};

/* `spec` is "local", "qemu:TARGET" or "ADDR:PORT". `wanted` may be NULL. Close the board in any case. */
MUST_USE bool board_init(struct arena *, struct board *, const char *spec, const struct keys *,
                         const struct target *wanted, struct error *);
/* For the board on a new seat, as the tracker describes it. */
MUST_USE bool board_init_seated(struct board *, struct seat *, const wire_Greeting *, const struct keys *,
                                const struct target *wanted, struct error *);
/* One attempt, which starts the agent first if it is ours to start. */
MUST_USE bool board_connect(struct board *, double deadline, struct error *);
/* The agent forgets its tensors, and a lease ends. */
void board_disconnect(struct board *);
void board_close(struct board *);

/* Call it about once a heartbeat while there is nothing to ask. */
MUST_USE bool board_keep_alive(struct board *, struct error *);
MUST_USE bool board_inspect(struct board *, wire_Inspection *out, struct error *);
MUST_USE bool board_forget(struct board *, struct error *);
MUST_USE bool board_store(struct board *, uint32_t slot, struct bytes, struct error *);
MUST_USE bool board_fill(struct board *, uint32_t slot, const struct fill *, int64_t size, struct error *);
MUST_USE bool board_fetch(struct board *, uint32_t slot, void *out, size_t size, struct error *);
/* Signs the blob, unless the job has a signature. A second job may follow before the first has its verdict. */
MUST_USE bool board_send_job(struct board *, const wire_Job *, struct bytes blob, struct error *);
MUST_USE bool board_await_verdict(struct board *, wire_Verdict *out, struct error *);
