/* The cpio program archives only what is on a disk. That would take root, for /dev/console, and a copy of the key. */
#include "host/fleet/image/cpio.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { HEADER_SIZE = 110, ALIGNMENT = 4, CONSOLE_MAJOR = 5, CONSOLE_MINOR = 1 };

static size_t name_end(const struct entry *entry)
{
    return (size_t)round_up(HEADER_SIZE + (int64_t)strlen(entry->name) + 1, ALIGNMENT);
}

static size_t size_of(const struct entry *entry)
{
    return name_end(entry) + (size_t)round_up((int64_t)entry->content.size, ALIGNMENT);
}

/* The only device that an initramfs needs is its console. */
static void write_entry(uint8_t *at, const struct entry *entry, int inode)
{
    bool is_device = S_ISCHR(entry->mode);
    snprintf((char *)at, name_end(entry), "070701%08X%08X%016X%08X%08X%08zX%016X%08X%08X%08zX%08X%s", inode,
             entry->mode, 0, 1, 0, entry->content.size, 0, is_device ? CONSOLE_MAJOR : 0, is_device ? CONSOLE_MINOR : 0,
             strlen(entry->name) + 1, 0, entry->name);
    if (entry->content.size)
        memcpy(at + name_end(entry), entry->content.data, entry->content.size);
}

struct bytes cpio_archive(struct arena *arena, const entry_list *entries)
{
    static const struct entry trailer = {.name = "TRAILER!!!"};
    size_t size = size_of(&trailer);
    for (int i = 0; i < entries->count; i++)
        size += size_of(&entries->items[i]);
    uint8_t *archive = arena_alloc(arena, size, 1), *at = archive;
    for (int i = 0; i < entries->count; i++) {
        write_entry(at, &entries->items[i], i + 1);
        at += size_of(&entries->items[i]);
    }
    write_entry(at, &trailer, 0);
    return (struct bytes){archive, size};
}
