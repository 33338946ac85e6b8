#pragma once

#include "agent/serve/agent.h"

/* Accepts connections and feeds the watchdog. True after interrupt_waits(); ERROR_FAULT if the launcher died. */
MUST_USE bool server_run(struct agent *, struct error *);
