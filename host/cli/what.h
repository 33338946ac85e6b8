#pragma once

#include "host/cli/command.h"

/* What a WHAT on the command line stands for: a kernel, or a graph. A workload is a graph of its one task. */
struct what {
    const struct user_kernel *kernel;
    const struct graph *graph;
    const struct task *task;
};

/* Refuses an AutoTVM log, which is many things. */
MUST_USE bool what_load(struct context *, const char *text, struct what *out, struct error *);

/* Fills in the context's import options. Once the models are imported, each --kernel must have been used. */
MUST_USE bool read_import_flags(struct context *, struct error *);
MUST_USE bool check_replacements(const struct context *, struct error *);

/* What a model goes through, in order. */
enum graph_step { STEP_IMPORT, STEP_PRECISION, STEP_OPTIMIZE };
/* As what_load(). A graph that has not been through all steps can only be printed. */
MUST_USE bool what_load_until(struct context *, const char *text, enum graph_step last, struct what *out,
                              struct error *);

void what_add_tunables(struct arena *, const struct what *, tunable_list *);
/* What all the operands come to. */
struct whats {
    tunable_list tunables; /* distinct */
    model_list models;
    model_list graphs; /* of the models and the workloads */
    struct log autotvm_logs;
};

MUST_USE bool load_whats(struct context *, struct whats *out, struct error *);
