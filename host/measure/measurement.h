#pragma once

#include "host/measure/setup.h"

/* The board that a verdict comes from, as records name it. */
struct origin {
    char board[128], cpu[128];
    bool emulated;
};

struct origin origin_of(const struct board *);

/* One candidate on its way to a verdict. */
struct measurement {
    struct candidate candidate;
    struct artifact artifact;
    wire_Timing timing;
    double limit_seconds;
    int strikes; /* how often a board has gone down under it */

    struct origin origin;
    double baseline_seconds; /* on that board, or 0 */
    double busy;             /* as a record's */
    double slowness;         /* of that board, by which the cutoff grows; 0 is taken as 1 */

    enum status status;
    char message[1600];
    wire_Verdict verdict;
    bool reference_failed; /* the verdict is about the code that should have given the right answers */
};

/* With the policy's timing and no cutoff. Its limit follows from `default_seconds`, which is 0 when unknown. */
struct measurement measurement_create(const struct setup *, const struct candidate *, double default_seconds);
/* The verdict of a board that lacks the memory. */
struct measurement measurement_of_shortage(const struct setup *, const struct candidate *, const struct measurer *);

/* Compiles the candidate, unless it has its artifact. True with an empty artifact means a verdict; false, that no
 * compiler could be run. */
MUST_USE bool measurement_compile(struct arena *, struct worker *, const struct setup *, struct measurement *,
                                  struct error *);

/* Checks the candidate against the right answers, then times it.
 *
 * True: the measurement holds a verdict. False: the board failed us, and after measurer_recover() the candidate
 * may be tried again. */
MUST_USE bool measure(struct measurer *, const struct setup *, struct measurement *, struct error *);
/* The same for one of a row of candidates. If there is a `next`, it is sent at once, so that the board need not wait
 * for it; it must then be the measurer's next in turn, or else measurer_forget_early() must be called. */
MUST_USE bool measure_in_turn(struct measurer *, const struct setup *, struct measurement *,
                              const struct measurement *next, struct error *);

/* The median of its intervals. */
double measurement_seconds(const struct measurement *);
/* A record of the verdict, which borrows nothing but the search space. */
struct record *measurement_record(struct arena *, const struct measurement *, const struct setup *);
