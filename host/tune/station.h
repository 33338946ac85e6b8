#pragma once

#include "host/tune/exam.h"
#include "host/tune/policy.h"

/* A board, and the patience to get verdicts out of it: a station reconnects, waits for a hot or busy board,
 * and gives up when one has been no use for --wait. One thread at a time. */
struct station {
    struct board board;
    struct record_key kind; /* without a task; this and the next two stay as they were at the start */
    int64_t memory_free;
    bool shares_our_cores;
    bool handed_over; /* to a thread that closes it */
    const struct policy *policy;
    struct listener *listener;
    const struct exam *loaded;
    enum early_job { EARLY_NONE, EARLY_SENT, EARLY_ANSWERED } early; /* of the next measurement in turn */
    wire_Verdict early_verdict;
    double troubled_since; /* 0 while all is well */
    double pause;

    struct arena arena;
    struct table paces; /* from a study to its pacing */
    const struct pacing *last_paced;
    double pace_interval;
};

void station_close(struct station *);
bool station_is_recalled(struct station *);
/* False while a leased board is lost or another tuner's. It hands back a board that has been recalled. */
bool station_is_at_hand(struct station *);

/* After the fault in *err: true once it is worth trying again; false, with the reason, when the wait is over. */
MUST_USE bool station_recover(struct station *, struct error *);
/* Keeps an idle link open, or quietly drops it for the next job to mend. */
void station_idle(struct station *);

/* Runs a job whose verdict is about the job. If it is about the board, this fails with ERROR_FAULT and clears
 * *suspect; a board that went down under the job sets it. */
MUST_USE bool station_run(struct station *, const wire_Job *, struct bytes blob, wire_Verdict *out, bool *suspect,
                          struct error *);
/* The same in two halves. */
MUST_USE bool station_send(struct station *, const wire_Job *, struct bytes blob, struct error *);
MUST_USE bool station_await(struct station *, wire_Verdict *out, bool *suspect, struct error *);
/* After a failure: drops a job that was sent early, whose verdict would be taken for another's. */
void station_forget_early(struct station *);
/* Makes sure of a connection. */
MUST_USE bool station_connect(struct station *, struct error *);
/* Makes sure that the board has the exam's tensors. */
MUST_USE bool station_load(struct station *, const struct exam *, struct error *);

struct shortage {
    char text[320];
};

/* "needs ... of memory, but board ... has ... free" */
struct shortage station_shortage(const struct station *, int64_t bytes);
/* Says that a job reached its verdict. */
void station_succeeded(struct station *);
