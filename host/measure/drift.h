/* Boards of one kind differ in clock, and a shared machine's speed changes from one second to the next. So each board
 * times a task's default config now and then, and a candidate counts by its ratio to that baseline. */
#pragma once

#include "common/base/table.h"
#include "common/wire/protocol.h"

struct setup;

/* One task's baseline on one board. */
struct board_baseline {
    double seconds; /* 0 until known */
    double busy;    /* as a record's */
    uint32_t gear;  /* that it was taken in */
    double taken_at;
    int trials_since;
};

/* One board's baselines, and how steady they have been. Start from {0}; it must not move. */
struct drift {
    struct arena arena;
    struct table baselines; /* by setup */
    const struct board_baseline *last_taken;
    double interval; /* for which a baseline is trusted */
};

/* Differs between two states of a board that run at different clocks. */
uint32_t gear_of(const wire_Health *);

struct board_baseline *drift_baseline(struct drift *, const struct setup *);
/* Whether the default config should be timed again before the task's next trial. */
bool drift_is_due(const struct drift *, const struct board_baseline *, double now);
/* Takes a new time of the default config. A change that is within the noise leaves the baseline as it was. */
void drift_observe(struct drift *, struct board_baseline *, double seconds, double now);
void drift_free(struct drift *);
