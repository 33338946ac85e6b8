#pragma once

#include "common/base/arena.h"
#include "host/target/target.h"

/* Turns ELF files into blobs. `entries` names up to BLOB_ENTRIES functions, and ends with NULL. */

/* From an object that needs nothing outside itself. This spares each trial the 20 ms of running a linker. */
MUST_USE bool blob_from_object(struct arena *, const struct target *, struct bytes object, const char *const entries[],
                               struct bytes *out, struct error *);
/* From a position-independent program that a linker has laid out, with its data on pages of their own. */
MUST_USE bool blob_from_program(struct arena *, const struct target *, struct bytes program,
                                const char *const entries[], struct bytes *out, struct error *);
