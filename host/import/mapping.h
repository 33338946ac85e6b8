/* A model's files. A large one is mapped, so that it takes no memory but the pages that are being read. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* As file_read(), but the bytes may be read-only, and shared with other readers of that file. Any thread may call. */
MUST_USE bool file_map(struct arena *, const char *path, int64_t limit, struct bytes *out, struct error *);

/* Gives back the pages that have been read. Their contents stay valid. Call it between the layers of a pass over all
 * weights, which then takes the memory of one layer. */
void release_mapped_pages(void);

/* Fails if a mapped file has been written since, so that what was made of it may be a mixture. */
MUST_USE bool check_mapped_files(struct error *);
/* The path of the file that is mapped there, or NULL. A signal handler may call. */
const char *mapped_file_at(const void *address);
