#pragma once

#include "host/tune/showdown.h"
#include "host/tune/study.h"

enum { MAX_RACE_ROUNDS = 5 };

/* One candidate to measure; or a race: finalists timed in turn, on one board, for several rounds; or a showdown. */
struct trial {
    struct trial *next;
    enum trial_state { TRIAL_QUEUED, TRIAL_COMPILING, TRIAL_COMPILED, TRIAL_MEASURING, TRIAL_FINISHED } state;
    struct arena arena;
    struct study *study;
    double answer_seconds;

    struct showdown *showdown;
    int count, rounds;
    struct measurement entries[MAX_FINALISTS];
    const struct record *finalists[MAX_FINALISTS]; /* of a race */
    double seconds[MAX_FINALISTS][MAX_RACE_ROUNDS];

    struct yardstick yardstick; /* that the study's times are scaled to; its seconds are 0 if there is none */
    double best_seconds;
    int passed_over;
    double board_seconds;
};

struct trial *trial_create(struct study *, const struct candidate *);
/* NULL if the study has nothing to decide. */
struct trial *trial_create_race(struct study *);
/* It runs on a board that suits the study. */
struct trial *trial_create_showdown(struct study *, struct showdown *);
void trial_free(struct trial *);

static inline bool trial_is_single(const struct trial *trial)
{
    return trial->count == 1;
}

/* About how long the study's race would keep a board. */
double race_seconds(const struct study *);

/* These fail as measurement_compile() and measure() do. */
MUST_USE bool trial_compile(struct trial *, struct worker *, struct error *);
/* `next` may be NULL. Otherwise it is the trial that this station measures next, if this one succeeds. */
MUST_USE bool trial_measure(struct trial *, struct station *, struct trial *next, struct error *);
/* Whether `next` can be sent to the board while `trial` runs there. */
bool trial_can_follow(const struct trial *, const struct trial *next, struct station *);
/* Whether every entry has come through so far. */
bool trial_is_sound(const struct trial *);
