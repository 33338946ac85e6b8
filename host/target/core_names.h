#pragma once

#include "common/base/text.h"

/* For the fastest of a board's kinds of core, by ARM's number for it or 0: "Cortex-A76 cores". */
struct label label_cores(uint32_t part);
