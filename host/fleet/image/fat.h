#pragma once

#include "common/base/error.h"
#include "host/fleet/image/entry.h"

enum { SECTOR_SIZE = 512 };

struct partition {
    uint32_t first_sector, sectors;
    uint8_t type;
    const char *label;
};

/* These write into a disk that is all zeros. */
void write_partition_table(uint8_t *disk, const struct partition[], int count);
/* A FAT16 file system with the files, whose names are ASCII. A folder is in the root, and comes just before what it
 * holds. */
MUST_USE bool write_fat(uint8_t *disk, const struct partition *, const entry_list *files, struct error *);
