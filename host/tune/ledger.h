#pragma once

#include "host/tune/trial.h"
#include "host/tune/tune.h"

/* Where a run's outcomes go: into the log's file, the log in memory, and their study. */

MUST_USE bool ledger_enter(struct tuning *, const struct trial *, struct error *);
/* Copies what the race points to, and gives it its time. */
MUST_USE bool ledger_enter_race(struct tuning *, struct retiming, struct error *);
/* Gives up a study that none of the boards has the memory for. `roomiest` is the one that comes closest. */
MUST_USE bool ledger_enter_shortage(struct tuning *, struct study *, const struct station *roomiest, struct error *);
