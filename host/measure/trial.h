#pragma once

#include "host/measure/measurement.h"

/* One candidate's measurement, with its board's drift allowed for. */
struct trial {
    struct measurement measurement;
    struct baseline baseline; /* that the task's times are scaled to; with 0 seconds, drift is ignored */
    double best_seconds;      /* of the task so far, on that scale */
    uint32_t gear;            /* filled in: of the baseline that it counts against */
    double board_seconds;     /* filled in: how long it kept the board */
};

/* Fails as measure() does. `next` may be NULL. Otherwise it is of the same setup, and is what this measurer takes next
 * if this trial succeeds. */
MUST_USE bool trial_measure(struct trial *, const struct setup *, struct measurer *, struct trial *next,
                            struct error *);
/* Whether `next`, of the same setup, can be sent to the board while the trial runs there. */
bool trial_can_follow(const struct trial *, const struct trial *next, const struct setup *, struct measurer *);
