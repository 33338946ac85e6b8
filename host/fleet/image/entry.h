#pragma once

#include "common/base/arena.h"

/* A file that goes into an archive or a file system. */
struct entry {
    const char *name;
    struct bytes content;
    int mode; /* with its type, as stat() gives it */
};

typedef LIST(struct entry) entry_list;
