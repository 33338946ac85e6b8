#pragma once

#include "host/record/log.h"

#include <stdio.h>

/* How one task stands on one kind of board. */
struct result {
    const struct group *group;
    struct standing standing;
    double flops; /* 0 when unknown */
};

typedef LIST(struct result) result_list;

/* One for each group. */
result_list results_of_log(struct arena *, const struct log *);
/* The command that replays a trial of the log at `path`. */
const char *replay_command_of(struct arena *, const char *path, const struct record *);

/* A table, or with `json` an array. Tasks without a good trial are left out. AutoTVM's results follow hone's. */
void results_print_with_autotvm(const result_list *, const struct autotvm_log *, bool json, FILE *);
/* The same, but with AutoTVM's times beside hone's for each task that both have. */
void results_print_beside_autotvm(const result_list *, const struct autotvm_log *, bool json, FILE *);
/* Prints and frees a JSON value. */
void print_json(json_t *, FILE *);
