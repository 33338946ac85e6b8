#pragma once

#include "host/tune/tune.h"

/* The studies of one kind of board. Each kind goes through the phases at its own pace. */
struct cohort {
    struct record_key kind;
    study_list studies;
    enum phase { PHASE_SEARCH, PHASE_RACES, PHASE_DONE } phase;
    int next_race;
};

/* One study for each tunable, sized to the roomiest of the stations of `kind`. NULL on failure. */
struct cohort *cohort_create(struct tuning *, const struct record_key *kind, station_list, struct error *);
