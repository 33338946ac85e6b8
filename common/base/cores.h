/* Which cores kernels are timed on. An agent pins its threads by this, and a tuner beside it compiles elsewhere. */
#pragma once

#include "common/base/base.h"

#include <sched.h>

/* Of the cores that may be used, those of the fastest kind, since times from two kinds cannot be compared. As in Linux,
 * each hyperthread counts as a core. */
struct cores {
    /* Thread N runs on order[N]. The last core comes first, since interrupts favour the first; and no two threads are
     * on siblings, which share one physical core, while another such core is free. */
    uint16_t order[CPU_SETSIZE];
    int count, left_out;
    uint32_t part; /* ARM's number for their kind, or 0 */
};

struct cores cores_choose(const char *sysfs, const cpu_set_t *allowed);

/* The allowed cores that share no physical core with any of so many threads. */
cpu_set_t cores_spare(const char *sysfs, const cpu_set_t *allowed, int threads);

/* Pins the calling thread. */
void pin_to_core(int core);
