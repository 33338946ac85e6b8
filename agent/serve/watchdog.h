#pragma once

#include "common/base/error.h"

/* The board's hardware watchdog: once opened, it resets the board unless it is fed. */
struct watchdog {
    int fd;
    double last_fed;
};

/* An empty `device` gives a watchdog that does nothing. */
MUST_USE bool watchdog_open(struct watchdog *, const char *device, struct error *);
void watchdog_feed(struct watchdog *);
/* Stops it, so that ending the agent on purpose does not reset the board. */
void watchdog_close(struct watchdog *);
