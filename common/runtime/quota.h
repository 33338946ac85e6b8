#pragma once

/* How many cores' worth of time a process's control groups allow it, rounded up; INT_MAX if they set no limit.
 * `process` is its folder, such as "/proc/self". Both versions of cgroups count, and so do enclosing groups. */
int quota_in_cores(const char *process);
/* How many cores this process can keep busy: those that it may run on, or fewer under a quota. */
int usable_cores(void);
