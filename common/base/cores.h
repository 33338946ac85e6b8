#pragma once

#include "common/base/base.h"

#include <sched.h>

/* The cores that kernels run on. Of those that this process may use, they are the ones of the fastest kind, since
 * times from two kinds cannot be compared. */
struct cores {
    cpu_set_t set;
    int left_out;
    uint32_t part; /* ARM's number for their kind, or 0 */
};

struct cores cores_choose(const char *sysfs);

/* Says which cores pin_thread() picks from. */
void pin_threads_to(const cpu_set_t *);
/* Pins the calling thread. Thread 0 gets the last core, since interrupts and a local tuner favour the first. */
void pin_thread(int index);
