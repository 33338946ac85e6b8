#pragma once

#include "host/tune/trial.h"

/* Carries trials through compile workers to boards, with a thread for each of those. One thread calls it.
 *
 * Compiling never uses the cores that a local board measures on. With no core to spare, the two alternate:
 * boards start once all that was submitted has compiled, and there is room for more once they have finished. */
struct pipeline;

/* Forks the workers, so every subject must exist by now. Takes the stations. NULL on failure. */
struct pipeline *pipeline_start(struct arena *, station_list, struct error *);
/* Ends the threads, cutting short whatever they are doing. */
void pipeline_stop(struct pipeline *);

/* How many of a study's trials are worth submitting now; 0 while its boards have enough on their way. */
int pipeline_room(struct pipeline *, const struct study *);
bool pipeline_is_empty(struct pipeline *);
/* Takes the trials. Each board starts those that suit it in this order. */
void pipeline_submit(struct pipeline *, struct trial *const trials[], int count);
/* A finished trial, which the caller then owns, or NULL. It may wait a moment for one. */
struct trial *pipeline_collect(struct pipeline *, bool wait);
/* Drops those of a study's trials that are waiting. */
void pipeline_cancel(struct pipeline *, const struct study *);

/* Whether a board that suits the study is still at work; if not, why the last was given up. */
bool pipeline_serves(struct pipeline *, const struct study *, struct error *why_not);
/* False, with the reason, once the run cannot go on: a refusal, or no compiler. */
MUST_USE bool pipeline_check(struct pipeline *, struct error *);

bool station_suits(const struct station *, const struct study *);
