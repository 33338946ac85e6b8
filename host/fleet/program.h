#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

/* One of the user's own programs, such as ssh. It shares our terminal, so that it can ask for a password. */
struct program_call {
    const char *const *words; /* ends with NULL */
    struct bytes input;       /* empty: our standard input */
    char **output;            /* gets its standard output; NULL leaves that ours */
    int status;               /* filled in */
};

/* Fails if it cannot be run or is interrupted, but not for its exit status. */
MUST_USE bool program_run(struct arena *, struct program_call *, struct error *);
