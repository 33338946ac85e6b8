#pragma once

#include "host/measure/backend.h"
#include "host/measure/drift.h"
#include "host/measure/policy.h"

/* A board, and the patience to get verdicts out of it: a measurer reconnects, waits for a hot or busy board,
 * and gives up when one has been no use for --wait. One thread at a time. */
struct measurer {
    struct board board;
    struct record_key kind; /* without a task; this and the next two stay as they were at the start */
    int64_t memory_free;
    bool shares_our_cores;
    bool handed_over; /* to a thread that closes it */
    const struct backend *backend;
    const struct policy *policy;
    struct listener *listener;
    const struct test_case *loaded;
    enum early_job { EARLY_NONE, EARLY_SENT, EARLY_ANSWERED } early; /* of the next measurement in turn */
    wire_Verdict early_verdict;
    double troubled_since; /* 0 while all is well */
    double pause;
    int busy_streak; /* verdicts in a row */
    bool said_busy, said_low_clock;
    struct drift drift;
};

/* The share of a job's time that other programs took, if that is enough to spoil its times; else 0. */
double measurer_busy_share(const struct measurer *, const wire_Verdict *);

void measurer_close(struct measurer *);
bool measurer_is_recalled(struct measurer *);
/* False while a leased board is lost or another tuner's. It hands back a board that has been recalled. */
bool measurer_is_at_hand(struct measurer *);

/* After the fault in *err: true once it is worth trying again; false, with the reason, when the wait is over. */
MUST_USE bool measurer_recover(struct measurer *, struct error *);
/* Keeps an idle link open, or quietly drops it for the next job to mend. */
void measurer_idle(struct measurer *);

/* Runs a job whose verdict is about the job. If it is about the board, this fails with ERROR_FAULT and clears
 * *suspect; a board that went down under the job sets it. */
MUST_USE bool measurer_run(struct measurer *, const wire_Job *, struct bytes blob, wire_Verdict *out, bool *suspect,
                           struct error *);
/* The same in two halves. */
MUST_USE bool measurer_send(struct measurer *, const wire_Job *, struct bytes blob, struct error *);
MUST_USE bool measurer_await(struct measurer *, wire_Verdict *out, bool *suspect, struct error *);
/* After a failure: drops a job that was sent early, whose verdict would be taken for another's. */
void measurer_forget_early(struct measurer *);
/* Makes sure of a connection. */
MUST_USE bool measurer_connect(struct measurer *, struct error *);
/* Makes sure that the board has the test case's tensors. */
MUST_USE bool measurer_load(struct measurer *, const struct test_case *, struct error *);
/* Copies out a buffer that the last job kept. */
MUST_USE bool measurer_fetch(struct measurer *, const wire_Buffer *, void *out, struct error *);

struct shortage {
    char text[320];
};

/* "needs ... of memory, but board ... has ... free" */
struct shortage measurer_shortage(const struct measurer *, int64_t bytes);
/* Says that a job reached its verdict. */
void measurer_succeeded(struct measurer *);
