#pragma once

#include "host/loop/build.h"
#include "host/space/space.h"
#include "host/target/target.h"
#include "host/task/task.h"

struct problem {
    const struct task *task;
    const struct target *target;
    int threads;
};

/* A family of kernels for some tasks. `knobs` holds the chosen values, in the order of their declaration. */
struct template
{
    const char *name;
    int version;           /* raise it when a knob changes meaning */
    bool mixes_neighbours; /* a result has rounding errors, and NaNs, from inputs that are not its own */
    /* It is for fp32 on x86, and pays only where adders are spare. No target says so, so only a trial can pick it. */
    bool crosses_steps;
    bool takes_prologue;
    const struct task_kind *kinds[2];
    bool (*accepts)(const struct task *); /* among tasks of those kinds; NULL for all */
    void (*declare_knobs)(struct arena *, const struct problem *, struct space *);
    /* From registers and caches alone. */
    void (*choose_default)(const struct problem *, const struct space *, struct config *);
    bool (*valid)(const struct problem *, const int64_t knobs[]);
    /* Parameters: the operands that task_packs() names, and packed w. NULL for kinds that lack weights. */
    void (*lower_packing)(struct builder *, const struct problem *, const int64_t knobs[]);
    /* Parameters: the operands that the task has, in their order, with w packed. */
    void (*lower)(struct builder *, const struct problem *, const int64_t knobs[]);
};

extern const struct template *const templates[];
extern const int template_count;

bool template_accepts(const struct template *, const struct problem *);
/* The template's own knobs and, where there are several threads, a last one for how many of them to use. */
void template_declare_knobs(struct arena *, const struct template *, const struct problem *, struct space *);
void template_choose_default(const struct template *, const struct problem *, const struct space *, struct config *);
bool template_valid(const struct template *, const struct problem *, const struct space *, const struct config *);
const struct kernel *template_lower(struct arena *, const struct template *, const struct problem *,
                                    const struct space *, const struct config *);
/* By the first template that takes the task, with its default config. `packing` may be NULL. */
const struct kernel *template_lower_untuned(struct arena *, const struct problem *, const struct kernel **packing);
const struct kernel *template_lower_packing(struct arena *, const struct template *, const struct problem *,
                                            const struct space *, const struct config *);
/* The size of the weights that a packing kernel writes. */
int64_t packed_bytes(const struct kernel *packing);
