#pragma once

#include "host/tune/pipeline.h"

typedef LIST(struct study *) study_list;

/* The study whose next batch should cut total latency most, of those that can propose. Or NULL. */
struct study *budget_choose(const study_list *);
/* How much of a run's time to leave for the races at its end. */
double budget_for_races(const study_list *, double run_seconds, int boards);
