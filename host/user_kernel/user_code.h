#pragma once

#include "host/codegen/module.h"
#include "host/user_kernel/user_kernel.h"

/* A user's kernel, compiled by clang in a worker. Trials and libraries call it through an entry that has the
 * signature which its "arg" lines describe, so that the compiler checks the two against each other. */
#define USER_ENTRY "hone_entry"

struct user_code {
    const struct user_kernel *kernel;
    const struct target *target;
    const struct config *config;
};

/* `function` is "kernel" or "reference". */
MUST_USE bool user_code_compile(struct arena *, const struct user_code *, const char *function, enum module_format,
                                struct bytes *out, struct error *);
/* Whether the file defines "reference". */
MUST_USE bool user_code_has_reference(struct arena *, const struct user_code *, bool *out, struct error *);

/* A kernel in the place of a network's node. */
struct user_call {
    struct user_code code;
    const union scalar *values; /* by argument */
    const char *symbol;
};

/* An object that shows only the symbol, which is called as a generated kernel is. */
MUST_USE bool user_call_compile(struct arena *, const struct user_call *, struct bytes *out, struct error *);
int64_t user_call_scratch_bytes(const struct user_kernel *);

/* The C type of one element. */
const char *c_type_name(enum dtype);

/* Whether there is a clang, which only users' kernels need. */
bool user_code_can_compile(void);
