#pragma once

#include "host/tune/station.h"

typedef LIST(struct station *) station_list;

struct station_plan {
    string_list specs;
    struct broker_plan rack; /* its tracker may be NULL */
    int threads;             /* 0: all of each board's cores */
};

/* The boards of one run: those named by address, and those that a tracker leases as the run goes on. */
struct stations {
    struct arena *arena;
    struct station_plan plan;
    const struct policy *policy;
    struct listener *listener;
    struct keys keys;
    struct broker *broker; /* or NULL */
    station_list list;
};

/* Fill in the first four fields. It waits for boards that are not there yet, and goes on without one that never comes
 * if another has. Close them in any case. Local agents live no longer than the calling thread. */
MUST_USE bool stations_open(struct stations *, struct error *);
/* Adds to the list the boards that the tracker has leased for the first time. Fails once it has refused us. */
MUST_USE bool stations_admit(struct stations *, struct error *);
void stations_close(struct stations *);
