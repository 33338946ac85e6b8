#pragma once

#include "host/tune/eviction.h"
#include "host/tune/pipeline.h"

typedef LIST(struct study *) study_list;

/* Works out how much each study matters. Tasks that the models would not use now, since an alternative is faster,
 * matter less. */
void budget_weigh(const study_list *, const model_list *, const struct log *);
/* The study whose next batch should cut total latency most, of those that can propose. Or NULL. */
struct study *budget_choose(const study_list *);

/* How much of a run's time to leave for what comes at its end. */
struct reserve {
    double races, showdowns;
};

/* `showdowns` is 0 if they would take too much of the run. */
struct reserve budget_reserve(const study_list *, int models, double run_seconds, int boards);
