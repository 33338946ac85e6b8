#pragma once

#include "common/base/base.h"

#include <sys/types.h>

/* Forks a child that is killed when the calling thread ends, however it ends. Returns as fork does. */
pid_t fork_dependent(void);
/* Closes every descriptor above standard error but `keep`. */
void close_other_fds(int keep);
/* Kills a child, if it still runs, and returns its wait status. */
int kill_and_reap(pid_t child);
/* Asks a child to end, so that it can reap its own children, and kills it if it has not within a moment. */
void stop_and_reap(pid_t child);
/* Whether a process that died of this signal was ended by someone else, and not by what it did. */
bool signal_from_outside(int number);
/* "SIGSEGV (invalid memory access)" */
const char *signal_name(int number);
