#include "common/base/draft.h"

#include "common/base/file.h"
#include "common/base/process.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX ".hone-unfinished-"
/* The tools of a killed process die a moment after it. */
enum { DYING_MICROSECONDS = 100000 };

static void name_draft(struct draft *draft, const char *folder, const char *name)
{
    /* The dot keeps a tool from taking the path for a flag. */
    snprintf(draft->file, sizeof draft->file, "%s%s/%s", *folder == '/' ? "" : "./", folder, name);
    snprintf(draft->folder, sizeof draft->folder, "%s.d", draft->file);
}

/* The file goes last, since it is how the folder is found again. */
static void remove_draft(const struct draft *draft)
{
    remove_tree(draft->folder);
    if (!file_exists(draft->folder))
        unlink(draft->file);
}

static int open_existing(const struct draft *draft)
{
    return open(draft->file, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

static bool is_draft_name(const char *name)
{
    enum { DIGITS = 16 };
    if (!text_starts(name, PREFIX))
        return false;
    const char *number = name + strlen(PREFIX);
    return strlen(number) == DIGITS && strspn(number, "0123456789abcdef") == DIGITS;
}

static void remove_abandoned(const char *folder)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!is_draft_name(entry->d_name))
            continue;
        struct draft found;
        name_draft(&found, folder, entry->d_name);
        int fd = open_existing(&found);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_draft(&found);
        close(fd);
    }
    closedir(entries);
}

bool draft_open(struct draft *draft, const char *folder, int mode)
{
    remove_abandoned(folder);
    draft->janitor = 0;
    for (;;) {
        char name[64];
        unsigned long long number;
        random_bytes(&number, sizeof number);
        snprintf(name, sizeof name, PREFIX "%016llx", number);
        name_draft(draft, folder, name);
        draft->fd = open(draft->file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (draft->fd < 0)
            return false;

        /* Until it is locked, another process may take it for abandoned. */
        flock(draft->fd, LOCK_EX);
        if (file_exists(draft->file))
            return true;
        close(draft->fd);
    }
}

static _Noreturn void janitor_main(const struct draft *draft)
{
    close_other_fds(-1);
    int fd = open_existing(draft);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0) {
        usleep(DYING_MICROSECONDS);
        remove_draft(draft);
    }
    _exit(0);
}

bool draft_add_folder(struct draft *draft)
{
    draft->janitor = fork();
    if (draft->janitor == 0)
        janitor_main(draft);
    if (draft->janitor > 0)
        setpgid(draft->janitor, 0); /* whatever kills our process group spares it */
    return mkdir(draft->folder, 0700) == 0;
}

void draft_close(struct draft *draft)
{
    if (draft->fd < 0)
        return;
    remove_draft(draft);
    if (draft->janitor > 0)
        kill_and_reap(draft->janitor);
    close(draft->fd);
}
