#pragma once

#include "common/base/arena.h"

/* Memory that is needed from one step to another, both included. */
struct allocation {
    int64_t bytes;
    int first, last;
    int64_t offset; /* filled in */
};

/* Gives each an aligned offset, so that two share memory only if they are never needed at once.
 * Returns the total size. */
int64_t plan_memory(struct allocation[], int count);
