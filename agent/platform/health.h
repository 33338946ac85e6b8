#pragma once

#include "common/wire/protocol.h"

struct sensors {
    char sysfs[1024];
    char firmware[128]; /* a Pi's VCHIQ device, for kernels that do not show its state in sysfs; or empty */
};

/* Reads the sensors, and keeps the worst of them and of what *health held. */
void health_sample(const struct sensors *, wire_Health *health);
/* Says in `why` what makes times untrustworthy now, if anything does. */
bool health_spoils_timing(const wire_Health *, int64_t max_celsius, char *why, size_t size);
