#pragma once

#include "common/wire/protocol.h"

/* Reads the sensors under `sysfs`, and keeps the worst of them and of what *health held. */
void health_sample(const char *sysfs, wire_Health *health);
/* Says in `why` what makes times untrustworthy now, if anything does. */
bool health_spoils_timing(const wire_Health *, int64_t max_celsius, char *why, size_t size);
