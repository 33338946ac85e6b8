#pragma once

#include "common/base/arena.h"

/* How many things were left out, by reason. Start from {0}. */
struct tally {
    LIST(struct tally_entry {
        const char *reason;
        int64_t count;
    })
    entries;
    int64_t total;
};

/* Copies the reason. Beyond a dozen reasons, the rest count as one. */
void tally_add(struct arena *, struct tally *, const char *reason, int64_t count);
/* "8 of the operator x; 2 emulated" */
const char *tally_text(struct arena *, const struct tally *);
