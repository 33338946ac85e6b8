#include "common/runtime/quota.h"

#include "common/base/base.h"
#include "common/runtime/cpu.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The group that rations a process's processor time. */
struct group {
    bool is_v1;
    const char *path; /* within its hierarchy */
};

/* Reads a file line by line. A missing file has no lines. */
struct lines {
    FILE *file;
    char *line;
    size_t room;
};

static struct lines lines_open(const char *folder, const char *name)
{
    size_t size = strlen(folder) + strlen(name) + sizeof "/";
    struct lines lines = {.line = malloc(size), .room = size};
    if (lines.line) {
        snprintf(lines.line, size, "%s/%s", folder, name);
        lines.file = fopen(lines.line, "re");
    }
    return lines;
}

static char *lines_next(struct lines *lines)
{
    char *line = lines->line;
    size_t room = lines->room;
    bool has_line = lines->file && getline(&line, &room, lines->file) > 0;
    lines->line = line;
    lines->room = room;
    return has_line ? strsep(&line, "\n") : NULL;
}

static void lines_close(struct lines *lines)
{
    if (lines->file)
        fclose(lines->file);
    free(lines->line);
}

/* "" once there are no more. */
static char *next_field(char **rest, const char *separator)
{
    return *rest ? strsep(rest, separator) : "";
}

static bool lists_cpu(char *controllers)
{
    while (controllers && *controllers)
        if (strcmp(next_field(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

/* A file's word at that position, as a number; 0 if it is "max", or missing. */
static long long read_number(const char *folder, const char *name, int position)
{
    struct lines lines = lines_open(folder, name);
    char *rest = lines_next(&lines);
    for (int i = 0; i < position; i++)
        next_field(&rest, " ");
    long long number = rest ? strtoll(rest, NULL, 10) : 0;
    lines_close(&lines);
    return number;
}

static int own_quota(const char *folder, bool is_v1)
{
    long long quota = read_number(folder, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
    if (quota <= 0)
        return INT_MAX;

    long long period = is_v1 ? read_number(folder, "cpu.cfs_period_us", 0) : read_number(folder, "cpu.max", 1);
    return period > 0 ? (int)MIN((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

/* The least of the groups from the one at `below` up to the mount's own. */
static int least_quota(const char *mount_point, const char *below, bool is_v1)
{
    size_t top = strlen(mount_point), size = top + strlen(below) + 1;
    char *folder = malloc(size);
    if (!folder)
        return INT_MAX;
    snprintf(folder, size, "%s%s", mount_point, below);

    int least = own_quota(folder, is_v1);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        int quota = own_quota(folder, is_v1);
        least = MIN(least, quota);
    }
    free(folder);
    return least;
}

/* The table of mounts writes a space as \040, and so on. */
static const char *unescape(char *path)
{
    enum { DIGITS = 3, OCTAL = 8 };
    for (char *at = path; (at = strchr(at, '\\')) && strlen(at) > DIGITS; at++) {
        const char digits[] = {at[1], at[2], at[3], '\0'}, *rest = at + 1 + DIGITS;
        *at = (char)strtoll(digits, NULL, OCTAL);
        memmove(at + 1, rest, strlen(rest) + 1);
    }
    return path;
}

/* A container often mounts only its own part of the hierarchy. NULL if `path` lies outside that part. */
static const char *path_below(const char *root, const char *path)
{
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, length) != 0)
        return NULL;

    const char *below = path + length;
    bool climbs_out = strcmp(below, "/..") == 0 || strncmp(below, "/../", strlen("/../")) == 0;
    return (*below == '/' || !*below) && !climbs_out ? below : NULL;
}

/* A line is "ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS". */
static int quota_under_mount(char *line, const struct group *group)
{
    enum { FIELDS_BEFORE_ROOT = 3 };
    for (int i = 0; i < FIELDS_BEFORE_ROOT; i++)
        next_field(&line, " ");
    const char *root = unescape(next_field(&line, " "));
    const char *mount_point = unescape(next_field(&line, " "));
    while (line && strcmp(next_field(&line, " "), "-") != 0)
        continue;
    const char *type = next_field(&line, " ");
    next_field(&line, " ");

    bool holds_group = group->is_v1 ? strcmp(type, "cgroup") == 0 && lists_cpu(line) : strcmp(type, "cgroup2") == 0;
    const char *below = holds_group ? path_below(root, group->path) : NULL;
    return below ? least_quota(mount_point, below, group->is_v1) : INT_MAX;
}

static int quota_of_group(const char *process, const struct group *group)
{
    int least = INT_MAX;
    struct lines mounts = lines_open(process, "mountinfo");
    for (char *line; (line = lines_next(&mounts));) {
        int quota = quota_under_mount(line, group);
        least = MIN(least, quota);
    }
    lines_close(&mounts);
    return least;
}

/* A line is "ID:CONTROLLERS:PATH". Version 2 lists no controllers. */
int quota_in_cores(const char *process)
{
    int least = INT_MAX;
    struct lines groups = lines_open(process, "cgroup");
    for (char *line; (line = lines_next(&groups));) {
        next_field(&line, ":");
        char *controllers = next_field(&line, ":");
        struct group group = {.is_v1 = *controllers != '\0', .path = line};
        if (!group.path || (group.is_v1 && !lists_cpu(controllers)))
            continue;
        int quota = quota_of_group(process, &group);
        least = MIN(least, quota);
    }
    lines_close(&groups);
    return least;
}

int usable_cores(void)
{
    int cores = cpu_count(), quota = quota_in_cores("/proc/self");
    return MIN(cores, quota);
}
