#pragma once

#include "common/wire/protocol.h"

/* What is timed: makes `count` calls, and returns the seconds that they took together. */
struct timed {
    double (*run)(struct timed *, uint32_t count);
    bool preempted;       /* the last run lost its core to another program for a while */
    double between_calls; /* the last run's other seconds, which also fill an interval */
};

/* Fills in the verdict's times, and cuts a kernel that is slower than the cutoff.
 * `first_seconds` is the time of the call whose result was checked. */
void time_calls(struct timed *, const wire_Timing *, double first_seconds, wire_Verdict *);
