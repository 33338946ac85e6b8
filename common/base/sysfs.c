#include "common/base/sysfs.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct sysfs_path sysfs_path(const char *root, const char *name)
{
    struct sysfs_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", root, name);
    return path;
}

struct sysfs_path sysfs_core_path(const char *root, int core, const char *name)
{
    struct sysfs_path path;
    snprintf(path.text, sizeof path.text, "%s/devices/system/cpu/cpu%d/%s", root, core, name);
    return path;
}

const char *sysfs_text(const char *path, char *buffer, size_t size)
{
    if (!file_peek(path, buffer, size))
        *buffer = '\0';
    buffer[strcspn(buffer, "\n")] = '\0';
    return buffer;
}

long sysfs_number(const char *path, int base)
{
    char value[32];
    return (long)strtoull(sysfs_text(path, value, sizeof value), NULL, base);
}

bool sysfs_write(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok = write_all(fd, value, strlen(value));
    close(fd);
    return ok;
}
