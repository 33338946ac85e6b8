#include "common/base/own_file.h"

#include "common/base/arena.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_REACH = 1024 };

static bool has_mark(struct bytes content, const struct mark *mark)
{
    const char *start = mark->start ? mark->start : "";
    if (content.size < strlen(start) || memcmp(content.data, start, strlen(start)) != 0)
        return false;
    return !mark->inside || memmem(content.data, content.size, mark->inside, strlen(mark->inside));
}

bool file_has_mark(const char *path, const struct mark *mark)
{
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) /* merely to open a device can act on it */
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;

    struct arena scratch = {0};
    size_t size = (size_t)MIN(mark->reach ? mark->reach : HEADER_REACH, info.st_size);
    uint8_t *data = arena_alloc(&scratch, size + 1, 1);
    ssize_t got = pread(fd, data, size, (off_t)mark->offset);
    bool found = got > 0 && has_mark((struct bytes){data, (size_t)got}, mark);
    arena_free(&scratch);
    close(fd);
    return found;
}

static const char *type_name(mode_t mode)
{
    if (S_ISDIR(mode))
        return "a folder";
    if (S_ISLNK(mode))
        return "a link";
    return S_ISCHR(mode) || S_ISBLK(mode) ? "a device" : "a pipe or socket";
}

bool check_replaceable(const char *path, const struct mark *mark, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0 || file_has_mark(path, mark))
        return true;
    if (!S_ISREG(info.st_mode))
        return error_input(err, "%s is %s, and %s needs a plain file", path, type_name(info.st_mode), mark->kind);
    if (info.st_size == 0)
        return true;
    if (access(path, R_OK) != 0)
        return error_errno(err, ERROR_INPUT, "that would overwrite %s, which hone cannot read", path);
    return error_input(err, "that would overwrite %s, which is not %s that hone wrote", path, mark->kind);
}
