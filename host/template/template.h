#pragma once

#include "host/loop/build.h"
#include "host/op/task.h"
#include "host/space/space.h"
#include "host/target/target.h"

struct problem {
    const struct task *task;
    const struct target *target;
    int threads;
};

/* A family of kernels for some tasks. `knobs` holds the chosen values, in the order of their declaration. */
struct template
{
    const char *name;
    int version; /* raise it when a knob changes meaning */
    bool (*accepts)(const struct task *);
    void (*declare_knobs)(struct arena *, const struct problem *, struct space *);
    /* From registers and caches alone. */
    void (*choose_default)(const struct problem *, const struct space *, struct config *);
    bool (*valid)(const struct problem *, const int64_t knobs[]);
    /* Parameters: w, packed w. */
    void (*lower_packing)(struct builder *, const struct problem *, const int64_t knobs[]);
    /* Parameters: x, packed w, bias and residual where the task has them, y. */
    void (*lower)(struct builder *, const struct problem *, const int64_t knobs[]);
};

extern const struct template *const templates[];
extern const int template_count;

bool template_valid(const struct template *, const struct problem *, const struct space *, const struct config *);
const struct kernel *template_lower(struct arena *, const struct template *, const struct problem *,
                                    const struct space *, const struct config *);
const struct kernel *template_lower_packing(struct arena *, const struct template *, const struct problem *,
                                            const struct space *, const struct config *);
/* The size of the weights that a packing kernel writes. */
int64_t packed_bytes(const struct kernel *packing);
