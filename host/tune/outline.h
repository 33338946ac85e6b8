#pragma once

#include "host/tune/tune.h"

/* After a run with new trials, logs which tasks each model has, unless the log says so already. */
MUST_USE bool log_outlines(struct tuning *, struct error *);
