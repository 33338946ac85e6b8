/* The layers of boards/benchmark.json, timed on a board, beside what was predicted for them without one. */
#pragma once

#include "host/measure/measurer.h"

struct benchmark_row {
    const char *name, *workload;
    int threads;
    int config_digest; /* of the default config, which is what runs */
    double seconds;
    double estimated_seconds; /* by the estimate that chooses configs */
    double modelled_seconds;  /* on the model of a Pi; 0 if that has not run this config on this target */
};

typedef LIST(struct benchmark_row) benchmark_rows;

/* Each layer on one thread, and on all that the board has. */
MUST_USE bool benchmark_run(struct arena *, struct measurer *, benchmark_rows *out, struct error *);
