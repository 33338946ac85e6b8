#pragma once

#include "common/base/dtype.h"
#include "common/base/text.h"
#include "host/op/argument.h"
#include "host/space/space.h"
#include "host/user_kernel/condition.h"

#define KERNEL_TASK_PREFIX "kernel:"
#define DEFAULT_TOLERANCE 1e-4
enum { MAX_KERNEL_ARGUMENTS = 32, MAX_KERNEL_SOURCE = 16 << 20 };

/* A C file with "#pragma hone" lines. docs/kernels.md describes them. */
struct user_kernel {
    const char *path; /* absolute */
    const char *task; /* "kernel:DIGEST,file=...", where the digest covers all that the code and its inputs depend on */
    string_list flags; /* "-Ifolder" and "-DNAME=VALUE" */
    struct space space;
    string_list conditions;
    LIST(struct binding) macros;
    argument_list arguments;
    double tolerance;
    const char *object; /* of one that ships with hone: its code for the target, so that it needs no clang */
};

MUST_USE bool user_kernel_load(struct arena *, const char *path, string_list flags, struct user_kernel *out,
                               struct error *);
/* From a task's text. Refuses if the files have changed since. */
MUST_USE bool user_kernel_from_task(struct arena *, const char *task, struct user_kernel *out, struct error *);
/* Reads the pragmas alone, into a kernel whose flags are set. Touches no file; errors begin with the line number. */
MUST_USE bool user_kernel_parse(struct arena *, const char *source, struct user_kernel *, struct error *);

/* Whether a config meets every "require". */
bool user_kernel_allows(const struct user_kernel *, const struct config *);
bool user_kernel_takes_pool(const struct user_kernel *);
