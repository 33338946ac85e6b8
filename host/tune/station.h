#pragma once

#include "host/tune/exam.h"
#include "host/tune/policy.h"

/* A board, and the patience to get verdicts out of it: a station reconnects, waits for a hot or busy board,
 * and gives up when one has been no use for --wait. One thread at a time. */
struct station {
    struct board board;
    struct record_key kind; /* without a task; this and the memory stay as they were at the start */
    int64_t memory_free;
    const struct policy *policy;
    struct listener *listener;
    const struct exam *loaded;
    double troubled_since; /* 0 while all is well */
    double pause;
};

typedef LIST(struct station *) station_list;

struct station_plan {
    string_list specs;
    const struct target *target; /* NULL: whatever each board is */
    int threads;                 /* 0: all of each board's cores */
};

/* Connects to every board, waiting for those that are not there yet. It goes on without one that never comes,
 * if another has. Close them in any case. Local agents live no longer than the calling thread. */
MUST_USE bool stations_open(struct arena *, const struct station_plan *, const struct policy *, struct listener *,
                            station_list *out, struct error *);
void stations_close(const station_list *);

/* After the fault in *err: true once it is worth trying again; false, with the reason, when the wait is over. */
MUST_USE bool station_recover(struct station *, struct error *);
/* Keeps an idle link open, or quietly drops it for the next job to mend. */
void station_idle(struct station *);

/* Runs a job whose verdict is about the job. If it is about the board, this fails with ERROR_FAULT and clears
 * *suspect; a board that went down under the job sets it. */
MUST_USE bool station_run(struct station *, const wire_Job *, struct bytes blob, wire_Verdict *out, bool *suspect,
                          struct error *);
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
