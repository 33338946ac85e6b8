#pragma once

#include "common/base/sysfs.h"

/* Linux's governors lower the clock of a core that is not fully loaded, which spoils times.
 *
 * What they were is noted in a file, which the holder keeps locked. So they can be put back however it has ended. */

struct sysfs_path governor_path(const char *sysfs, int core);

/* Sets "performance" wherever this process may, for as long as it lives. */
void governors_hold(const char *sysfs, const char *notes);
/* Puts them back, unless they are held. */
void governors_restore(const char *sysfs, const char *notes);
