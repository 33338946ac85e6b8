#pragma once

#include "common/base/arena.h"

/* The files through which build systems find a library. They name it relative to themselves, so its folder can move. */

/* CMake looks for this name in lower case. */
const char *cmake_file_name(struct arena *, const char *name);
const char *cmake_file(struct arena *, const char *name, const char *target);
const char *pkg_config_file(struct arena *, const char *name, const char *target);
