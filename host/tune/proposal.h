/* Which candidates a task tries next, and when it has tried enough. */
#pragma once

#include "host/tune/tuning_task.h"

/* Whether it wants more trials, and whether it can propose them now. */
bool tuning_task_has_work(const struct tuning_task *);
bool tuning_task_can_propose(const struct tuning_task *);
/* Whether a required candidate is still to be tried. Only --trials holds those back. */
bool tuning_task_owes_trials(const struct tuning_task *);
/* At least this many, unless the time runs out first. */
int64_t tuning_task_trials_left(const struct tuning_task *);

/* Puts up to *count candidates in flight, and sets *count to how many. The default config comes first and alone; then
 * failures to retry, earlier winners, required candidates, what won on similar tasks, the other templates' defaults,
 * and the tuner's ideas. `late` says that the run's time is nearly up. */
MUST_USE bool tuning_task_propose(struct tuning_task *, bool late, struct candidate out[], int *count, struct error *);
