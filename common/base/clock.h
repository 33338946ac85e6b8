#pragma once

#include "common/base/error.h"

/* Monotonic seconds. A deadline is a value of this clock. */
double clock_now(void);

/* Makes every wait in this process fail with ERROR_INTERRUPTED within a tenth of a second. Safe in a signal handler. */
void interrupt_waits(void);
bool interrupted(void);

/* Waits for poll `events` on `fd`, or for its end. A missed deadline is an ERROR_FAULT. */
MUST_USE bool wait_for_fd(int fd, short events, double deadline, struct error *);
/* Returns early when interrupted. */
void sleep_for(double seconds);
