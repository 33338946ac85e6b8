#include "agent/platform/governor.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define HELD "performance"
/* Then lines like "3 = ondemand", for a core. */
#define NOTES_HEADER "version = 1\n"

struct sysfs_path governor_path(const char *sysfs, int core)
{
    return sysfs_core_path(sysfs, core, "cpufreq/scaling_governor");
}

static bool note_governor(int fd, int core, const char *governor)
{
    char line[96];
    snprintf(line, sizeof line, "%s%d = %s\n", lseek(fd, 0, SEEK_END) ? "" : NOTES_HEADER, core, governor);
    return write_all(fd, line, strlen(line));
}

void governors_hold(const char *sysfs, const char *notes)
{
    int fd = -1; /* left open, for its lock */
    for (int core = 0; core < CPU_SETSIZE; core++) {
        struct sysfs_path path = governor_path(sysfs, core);
        if (access(path.text, W_OK) != 0)
            continue;
        if (fd < 0)
            fd = open(notes, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (fd < 0 || flock(fd, LOCK_SH) != 0)
            return;

        char governor[32];
        if (!text_equal(sysfs_text(path.text, governor, sizeof governor), HELD) && note_governor(fd, core, governor))
            sysfs_write(path.text, HELD);
    }
}

/* One that somebody has changed meanwhile stays. */
static void restore_noted(const char *sysfs, char *lines)
{
    for (char *line; (line = text_split(&lines, '\n')) && *line;) {
        struct sysfs_path path = governor_path(sysfs, (int)strtol(text_split(&line, '='), NULL, 10));
        char governor[32];
        if (line && text_equal(sysfs_text(path.text, governor, sizeof governor), HELD))
            sysfs_write(path.text, text_trim(line));
    }
}

void governors_restore(const char *sysfs, const char *notes)
{
    static char text[32 * CPU_SETSIZE];
    int fd = open(notes, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && file_peek(notes, text, sizeof text) && text_starts(text, NOTES_HEADER)) {
        restore_noted(sysfs, text + strlen(NOTES_HEADER));
        (void)!ftruncate(fd, 0);
    }
    close(fd);
}
