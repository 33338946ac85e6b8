#pragma once

#include "common/base/base.h"

#include <limits.h>

/* The small files through which Linux shows and sets the state of a board. */

struct sysfs_path {
    char text[PATH_MAX];
};

struct sysfs_path sysfs_path(const char *root, const char *name);
struct sysfs_path sysfs_core_path(const char *root, int core, const char *name);

/* 0 if there is no such file. */
long sysfs_number(const char *path, int base);
/* Its first line, or an empty string. */
const char *sysfs_text(const char *path, char *buffer, size_t size);
/* Sets errno on failure. */
bool sysfs_write(const char *path, const char *value);
