/* What layers and whole mixes take on the target: by the log where it has them, and else by estimate. */
#pragma once

#include "host/network/choice/plan.h"
#include "host/quantize/choice/mix.h"

struct timer {
    struct subject *subject;
    struct plan_request request;

    /* Filled in by time_forms(). */
    double seconds_per_cycle;
    bool has_measurements;
    struct overheads overheads;
};

struct library_cost {
    double seconds;
    int64_t bytes; /* of its weights */
};

/* Gives each form of each layer its seconds. */
MUST_USE bool time_forms(struct timer *, struct error *);
/* A change of precision costs more than its pass where it also parts layers that would be fused. Raises the time of a
 * conversion to what makes the fastest mix fastest as a whole. */
MUST_USE bool fit_conversions(struct timer *, struct error *);
/* The tasks that are worth measuring: those of the floats, and of the mix that is fastest by what is known so far. */
MUST_USE bool list_likely_tasks(struct arena *, struct timer *, tunable_list *out, struct error *);
/* As `hone build` would plan it. */
MUST_USE bool time_mix(const struct timer *, const struct mix *, struct library_cost *out, struct error *);
