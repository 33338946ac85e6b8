#pragma once

#include "common/base/error.h"
#include "common/wire/machine.h"

/* A blob is this header, `image_size` bytes of image, and `pointer_count` 32-bit offsets.
 *
 * The image is mapped at a page boundary and followed by zeros up to `memory_size`. Its first `code_size` bytes
 * become read-only and executable; the rest is data. The load address is added to the word at each offset. */

#define BLOB_MAGIC "honeblob"
#define MAX_BLOB_SIZE (64 * MIB)
#define MAX_BLOB_MEMORY GIB

enum {
    BLOB_VERSION = 1,
    BLOB_ENTRIES = 2,
    BLOB_DATA_ALIGNMENT = 64 * 1024, /* the largest page size of any board */
};

struct blob_header {
    char magic[8];
    uint32_t version;
    uint32_t arch;
    uint32_t features;
    uint32_t code_size;
    uint32_t image_size;
    uint32_t memory_size;
    uint32_t pointer_count;
    uint32_t entry_count;
    uint32_t entries[BLOB_ENTRIES];
};

struct blob {
    struct blob_header header;
    const uint8_t *image;
    const uint8_t *pointers;
};

/* Checks that `bytes` is a well-formed blob, which this very process can run. Borrows `bytes`. */
MUST_USE bool blob_parse(struct bytes, struct blob *out, struct error *);
/* Returns the load address, or NULL. No page is ever both writable and executable. */
uint8_t *blob_map(const struct blob *, struct error *);
void blob_unmap(const struct blob *, uint8_t *base);
