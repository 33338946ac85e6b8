#pragma once

#include "host/tune/study.h"

enum { MAX_RACE_ROUNDS = 5 };

/* One candidate to measure, or a race: finalists timed in turn, on one board, for several rounds. */
struct trial {
    struct trial *next;
    enum trial_state { TRIAL_QUEUED, TRIAL_COMPILING, TRIAL_COMPILED, TRIAL_MEASURING, TRIAL_FINISHED } state;
    struct arena arena;
    struct study *study;
    double answer_seconds;

    int count, rounds;
    struct measurement entries[MAX_FINALISTS];
    const struct record *finalists[MAX_FINALISTS]; /* of a race */
    double seconds[MAX_FINALISTS][MAX_RACE_ROUNDS];

    double usual_pace; /* the default config's seconds, on the board that the study's times are scaled to; or 0 */
    int passed_over;
    double board_seconds;
};

struct trial *trial_create(struct study *, const struct candidate *);
/* NULL if the study has nothing to decide. */
struct trial *trial_create_race(struct study *);
void trial_free(struct trial *);

static inline bool trial_is_race(const struct trial *trial)
{
    return trial->count > 1;
}

/* About how long the study's race would keep a board. */
double race_seconds(const struct study *);

/* These fail as measurement_compile() and measure() do. */
MUST_USE bool trial_compile(struct trial *, struct worker *, struct error *);
MUST_USE bool trial_measure(struct trial *, struct station *, struct error *);
/* Whether every entry has come through so far. */
bool trial_is_sound(const struct trial *);
