#pragma once

#include "common/base/base.h"

/* Measures a core's clock by timing a loop of known length, for some microseconds. An interruption only makes the clock
 * seem slower, so this is the best of many tries, or the first that reaches `enough_khz`. */
uint32_t clock_loop_khz(int core, uint32_t enough_khz);
