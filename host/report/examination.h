#pragma once

#include "host/tune/probes.h"

/* What a first look at a board finds. */
struct examination {
    const struct board *board;
    const struct record *trial;
    wire_Inspection inspection; /* from after the trial, while the board was still held */
    struct peak peak;
    double bytes_per_second;
};

/* A line for each topic. */
const char *examination_text(struct arena *, const struct examination *);
json_t *examination_to_json(const struct examination *);
