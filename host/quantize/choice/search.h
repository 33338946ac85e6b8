/* Finds the fastest mix that really meets the user's bound, by running a few along the frontier. */
#pragma once

#include "host/quantize/choice/times.h"
#include "host/quantize/study.h"

/* The user's own measure of a library for this machine. Higher is better. */
struct metric {
    bool (*score)(struct metric *, const struct graph *, double *out, struct error *);
};

struct bound {
    double most;           /* of the error, or of the metric's drop */
    struct metric *metric; /* or NULL */
};

/* A mix of the frontier, and what trying it showed. */
struct attempt {
    struct mix mix;
    bool is_tried;
    struct library_cost cost;
    struct findings findings; /* on the held-out samples */
    double drop;              /* of the metric */
};

struct mix_search {
    struct study *study;
    struct timer timer;
    struct bound bound;

    /* Filled in. */
    struct mix fastest;
    LIST(struct attempt) attempts; /* from the fastest on */
    struct library_cost float_cost;
    double float_score;
    const struct attempt *chosen;
};

/* Fails, and names the least bound that would do, if no mix that is faster than the floats meets this one. */
MUST_USE bool search_mixes(struct mix_search *, struct error *);
