#pragma once

#include "common/base/error.h"

#include <time.h>

/* Monotonic seconds. A deadline is a value of this clock. */
double clock_now(void);
/* A deadline as pthreads takes it. */
struct timespec time_from_now(clockid_t, double seconds);

/* Makes every wait in this process fail with ERROR_INTERRUPTED within a tenth of a second. */
void interrupt_waits(void);
/* From now on SIGINT and SIGTERM do that, and another one a few seconds later ends the process at once. */
void interrupt_on_signals(void);
bool interrupted(void);
/* As a shell would report that signal. */
int interrupted_exit_status(void);

/* Waits for poll `events` on `fd`, or for its end. A missed deadline is an ERROR_FAULT. */
MUST_USE bool wait_for_fd(int fd, short events, double deadline, struct error *);
/* Returns early when interrupted. */
void sleep_for(double seconds);
