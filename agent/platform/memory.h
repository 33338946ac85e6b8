#pragma once

#include <stdint.h>

/* How many more bytes this process could use without swapping or being killed. */
uint64_t memory_available(void);
