#include "host/tune/budget.h"

#include <math.h>

#define STALE_TRIALS 40.0 /* this many without a gain halve a study's claim */
#define LEAST_TRIAL_SECONDS 0.02
#define MOST_FOR_RACES 0.25

/* Board time goes to each task in proportion to its share of the latency, for as long as it keeps gaining.
 * Every default config comes first, since nothing is known before. */
static double claim_of(const struct study *study)
{
    if (!study->default_settled)
        return INFINITY;
    double seconds_per_trial = LEAST_TRIAL_SECONDS + study->board_seconds / MAX(study_finished_trials(study), 1);
    double latency = tunable_weight(&study->subject->tunable) * (study->best_seconds > 0 ? study->best_seconds : 1e-3);
    return latency / (seconds_per_trial * MAX(study->trials, 1)) / (1 + study->trials_since_gain / STALE_TRIALS);
}

struct study *budget_choose(const study_list *studies)
{
    struct study *chosen = NULL;
    for (int i = 0; i < studies->count; i++) {
        struct study *study = studies->items[i];
        if (study_can_propose(study) && (!chosen || claim_of(study) > claim_of(chosen)))
            chosen = study;
    }
    return chosen;
}

double budget_for_races(const study_list *studies, double run_seconds, int boards)
{
    double total = 0;
    for (int i = 0; i < studies->count; i++)
        total += race_seconds(studies->items[i]);
    return MIN(1.2 * total / boards, MOST_FOR_RACES * run_seconds);
}
