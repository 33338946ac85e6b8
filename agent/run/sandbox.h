#pragma once

#include <stdbool.h>

/* Confines every thread of this process to computing, reading the clock, waiting on its own threads and
 * exiting, in the memory that it has now. Any other system call raises SIGSYS. */
bool sandbox_enter(void);
/* Whether this Linux can filter system calls at all. qemu-user cannot. */
bool sandbox_available(void);
