#pragma once

#include "host/tune/showdown.h"
#include "host/tune/tune.h"

/* Logs a showdown. Each layer's times count as its latest race, so a config that loses to the default in the network is
 * dropped; and so are the fusions, if they lose to the default's. */
MUST_USE bool ledger_enter_showdown(struct tuning *, const struct showdown *, struct error *);
