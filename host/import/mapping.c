#include "host/import/mapping.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A smaller file is copied, which leaves the user free to export it again while it is being tuned. */
#define SMALLEST_MAPPED (256 * MIB)

/* It lasts as long as the process, so graphs may borrow from it whichever arena they are in. */
struct mapping {
    struct mapping *next;
    struct bytes content;
    int fd;
    struct stat info;
    char path[];
};

static struct mapping *_Atomic mappings;

static bool is_unchanged(const struct stat *before, const struct stat *now)
{
    return before->st_dev == now->st_dev && before->st_ino == now->st_ino && before->st_size == now->st_size &&
           before->st_mtim.tv_sec == now->st_mtim.tv_sec && before->st_mtim.tv_nsec == now->st_mtim.tv_nsec;
}

static const struct mapping *find_mapping(const struct stat *info)
{
    const struct mapping *known = mappings;
    while (known && !is_unchanged(&known->info, info))
        known = known->next;
    return known;
}

/* Over anonymous pages, so that a NUL follows even a file that fills its last page. NULL on failure. */
static const uint8_t *map_with_nul(int fd, size_t size)
{
    void *room = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    if (mmap(room, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED)
        return room;
    munmap(room, size + 1);
    return NULL;
}

/* NULL on failure. */
static const struct mapping *add_mapping(const char *path, const struct stat *expected)
{
    size_t path_size = strlen(path) + 1;
    struct mapping *mapping = calloc(1, sizeof *mapping + path_size);
    if (!mapping)
        return NULL;
    memcpy(mapping->path, path, path_size);
    mapping->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    mapping->content.size = (size_t)expected->st_size;
    if (mapping->fd >= 0 && fstat(mapping->fd, &mapping->info) == 0 && is_unchanged(expected, &mapping->info))
        mapping->content.data = map_with_nul(mapping->fd, mapping->content.size);

    if (!mapping->content.data) {
        if (mapping->fd >= 0)
            close(mapping->fd);
        free(mapping);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&mappings, &mapping->next, mapping))
        continue;
    return mapping;
}

bool file_map(struct arena *arena, const char *path, int64_t limit, struct bytes *out, struct error *err)
{
    struct stat info;
    const struct mapping *mapping = NULL;
    if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size >= SMALLEST_MAPPED && info.st_size <= limit) {
        mapping = find_mapping(&info);
        mapping = mapping ? mapping : add_mapping(path, &info);
    }
    if (!mapping) /* this also names whatever is wrong, and serves a file system that cannot map */
        return file_read(arena, path, limit, out, err);
    *out = mapping->content;
    return true;
}

void release_mapped_pages(void)
{
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        madvise((void *)mapping->content.data, mapping->content.size, MADV_DONTNEED);
}

bool check_mapped_files(struct error *err)
{
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next) {
        struct stat now;
        if (fstat(mapping->fd, &now) == 0 && !is_unchanged(&mapping->info, &now))
            return error_input(err, "%s was written while hone was reading it; run the command again", mapping->path);
    }
    return true;
}

const char *mapped_file_at(const void *address)
{
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        if ((uintptr_t)address - (uintptr_t)mapping->content.data < mapping->content.size)
            return mapping->path;
    return NULL;
}
