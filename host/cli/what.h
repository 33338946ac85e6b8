#pragma once

#include "host/cli/command.h"

/* What a WHAT on the command line stands for: a kernel, or a graph. A workload is a graph of its one task. */
struct what {
    const struct user_kernel *kernel;
    const struct graph *graph;
    const struct task *task;
};

MUST_USE bool what_load(struct context *, const char *text, struct what *out, struct error *);
void what_add_tunables(struct arena *, const struct what *, tunable_list *);
/* The distinct tasks of every operand. */
MUST_USE bool load_tunables(struct context *, tunable_list *out, struct error *);
