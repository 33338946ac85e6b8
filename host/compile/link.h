#pragma once

#include "common/base/arena.h"
#include "host/target/target.h"

/* Steps that run LLVM's linker, and so belong in a worker. Each supplies what the object lacks from musl's
 * math and string functions and the compiler's helpers. */

/* The path of a file that ships with hone for the target's architecture, such as "libc.a". NULL on failure. */
const char *arch_support_path(struct arena *, const struct target *, const char *name, struct error *);

/* Refuses an object that calls anything but those: a kernel has no C library around it. */
MUST_USE bool check_self_contained(struct arena *, struct bytes object, struct error *);
/* `entries` ends with NULL. */
MUST_USE bool link_blob(struct arena *, const struct target *, struct bytes object, const char *const entries[],
                        struct bytes *out, struct error *);
