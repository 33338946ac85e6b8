#pragma once

#include "host/tune/tune.h"

/* The studies of one kind of board. Each kind goes through the phases at its own pace. */
struct cohort {
    struct record_key kind;
    study_list studies;
    enum phase { PHASE_SEARCH, PHASE_RACES, PHASE_SHOWDOWNS, PHASE_DONE } phase;
    double next_weighing;
};

/* One study for each tunable, sized to the roomiest of the stations of `kind`. NULL on failure. */
struct cohort *cohort_create(struct tuning *, const struct record_key *kind, station_list, struct error *);
/* Submits each study's finalists, to be timed side by side, so that luck does not pick the winner. */
void cohort_start_races(struct cohort *, struct pipeline *);
/* How many of the models are to be confirmed as whole networks, and submits those that need it. */
int cohort_showdowns(const struct cohort *, const struct tuning *);
void cohort_start_showdowns(const struct cohort *, struct tuning *, struct pipeline *);
