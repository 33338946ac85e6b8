#pragma once

#include "host/fleet/keys.h"
#include "host/target/target.h"

/* A tuner's thread at the tracker. It asks for a pool's boards, keeps the connection alive, makes it again when it is
 * lost, and puts each lease on a seat. Any thread may call these. */
struct broker;

/* One board's place in a run. It lasts through that board's leases, and through its reboots. */
struct seat;

struct broker_plan {
    const char *tracker, *pool;
    const struct target *target; /* NULL: any */
    bool just_one;               /* there is one seat, for whichever board is free */
    uint32_t only_id;            /* the tracker's number for the one board that will do; or 0 */
};

/* NULL on failure. */
struct broker *broker_start(struct arena *, const struct keys *, const struct broker_plan *, struct listener *,
                            struct error *);
void broker_stop(struct broker *);

/* The next seat that has not been handed out, with what its board says of itself; or NULL. */
struct seat *broker_new_seat(struct broker *, wire_Greeting *board);
/* Whether the tracker has given all that it had free at first. */
bool broker_has_answer(struct broker *);
/* Sets the error to why there is no board: ERROR_REFUSED if waiting will not help. Returns false. */
bool broker_explain(struct broker *, struct error *);
/* False once the tracker has refused us. */
MUST_USE bool broker_check(struct broker *, struct error *);

bool seat_has_lease(struct seat *);
/* Uses the lease: returns a connection to the board, or -1. The lease ends when that is closed. */
int seat_dial(struct seat *, struct error *);
/* As broker_explain(). */
bool seat_explain(struct seat *, struct error *);
/* Says that the connection was closed. */
void seat_vacate(struct seat *);
/* Whether another tuner should have the board now. */
bool seat_is_recalled(struct seat *);
/* Declines this board from now on. */
void seat_retire(struct seat *);

bool same_kind_of_board(const wire_Greeting *, const wire_Greeting *);
MUST_USE bool processor_of(const wire_Greeting *, struct processor *out, struct error *);
