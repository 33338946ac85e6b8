#pragma once

#include "host/fleet/broker.h"
#include "host/fleet/operator.h"

/* Whether hone can generate code for the board; with a target, whether that code belongs on it. */
MUST_USE bool board_fits(const wire_Greeting *, const struct target *, struct error *);
/* Sets the error to why the tracker leases no board: ERROR_REFUSED if all that are there run another version. */
void explain_shortage(const roster *, const struct broker_plan *, struct error *);
