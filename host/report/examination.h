#pragma once

#include "host/tune/benchmark.h"
#include "host/tune/probes.h"

#include <stdio.h>

/* What a first look at a board finds. */
struct examination {
    const struct board *board;
    const struct record *trial;
    wire_Inspection inspection; /* from after the trial, while the board was still held */
    struct peak peak;
    double bytes_per_second;
    benchmark_rows benchmark; /* if it was asked for */
};

/* A line for each topic. */
const char *examination_text(struct arena *, const struct examination *);
void examination_print_benchmark(struct arena *, const struct examination *, FILE *);
json_t *examination_to_json(const struct examination *);
