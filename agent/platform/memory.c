#include "agent/platform/memory.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The number after `key` in a file, or `otherwise`. */
static uint64_t read_number(const char *folder, const char *name, const char *key, uint64_t otherwise)
{
    char path[512], content[4096], *end;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    const char *found = file_peek(path, content, sizeof content) ? strstr(content, key) : NULL;
    if (!found)
        return otherwise;
    uint64_t number = strtoull(found + strlen(key), &end, 10);
    return end == found + strlen(key) ? otherwise : number;
}

/* A container or a systemd unit may allow less than the machine has. */
static uint64_t left_in_cgroup(void)
{
    char groups[1024], folder[400];
    char *own = file_peek("/proc/self/cgroup", groups, sizeof groups) ? strstr(groups, "0::") : NULL;
    if (!own)
        return UINT64_MAX;
    own += strlen("0::");
    snprintf(folder, sizeof folder, "/sys/fs/cgroup%s", text_split(&own, '\n'));
    uint64_t limit = read_number(folder, "memory.max", "", UINT64_MAX);
    uint64_t used = read_number(folder, "memory.stat", "anon ", 0) + read_number(folder, "memory.stat", "shmem ", 0);
    return limit - MIN(used, limit);
}

uint64_t memory_available(void)
{
    uint64_t available = read_number("/proc", "meminfo", "MemAvailable:", UINT32_MAX) * KIB;
    uint64_t in_cgroup = left_in_cgroup();
    available = MIN(available, in_cgroup);
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0)
        available = MIN(available, address_space.rlim_cur);
    return sizeof(void *) == 4 ? MIN(available, 2 * GIB) : available;
}
