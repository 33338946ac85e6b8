#pragma once

#include "common/base/cores.h"
#include "common/wire/protocol.h"

struct sensors {
    char sysfs[1024];
    char firmware[128]; /* a device through which a Pi's firmware answers */
    int core;           /* whose clock counts */
    bool is_emulated;   /* so no loop can show that clock */
};

/* Picks the first in their order that shows its clock, since thread 0 runs every job. */
void sensors_aim(struct sensors *, const struct cores *);

/* What the sensors have shown over some time. Start from {0}. */
struct vitals {
    wire_Health health; /* the worst, with the latest clock */
    bool has_firmware;
    bool clock_moved;
    int samples;
    uint32_t asked_khz;  /* if a timed loop found the clock below this; else 0 */
    uint32_t slowed_khz; /* what it found */
    uint32_t least_khz, most_khz;
    long transitions;     /* of the clock since boot, at the last sample */
    uint32_t past_events; /* likewise the firmware's sticky bits */
};

void vitals_sample(struct vitals *, const struct sensors *);

/* Says in `why` what makes times from then untrustworthy, if anything does. */
bool vitals_spoil_timing(const struct vitals *, int64_t max_celsius, char *why, size_t size);
