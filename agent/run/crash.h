#pragma once

#include "agent/run/buffers.h"

/* From now on, a fatal signal in this process is explained in the report before the process ends. */
void report_crashes(struct report *, const struct buffers *);
