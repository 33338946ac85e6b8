#pragma once

#include "host/tune/station.h"

/* One candidate on its way to a verdict. */
struct measurement {
    struct candidate candidate;
    struct artifact artifact;
    wire_Timing timing;
    double limit_seconds;
    int strikes; /* how often a board has gone down under it */

    enum status status;
    char message[1600];
    wire_Verdict verdict;
    bool reference_failed; /* the verdict is about the code that should have given the right answers */
};

/* Checks the candidate against the exam's answers, then times it. `answer_seconds` limits the exam's own code.
 *
 * True: the measurement holds a verdict. False: the board failed us, and after station_recover() the candidate
 * may be tried again. */
MUST_USE bool measure(struct station *, const struct exam *, double answer_seconds, struct measurement *,
                      struct error *);

/* Compiles the candidate. True with an empty artifact means a verdict; false, that no compiler could be run. */
MUST_USE bool measurement_compile(struct worker *, const struct subject *, double limit_seconds, struct arena *,
                                  struct measurement *, struct error *);

/* A record of the verdict, which borrows nothing but the subject. */
struct record *measurement_record(struct arena *, const struct measurement *, const struct subject *,
                                  const struct board *);
