#pragma once

#include "host/network/network.h"

/* How many layers can be tuned, how many are, and what those took in tuning. */
struct coverage {
    int tunable, tuned, searched;
    double tuned_seconds;
    const char *first_reason; /* why one is not */
};

struct coverage coverage_of(const struct layer[], int count);
/* Refuses layers that are not tuned but for the copies of another format's layout. */
MUST_USE bool check_all_tuned(const struct layer[], int count, struct error *);
/* Each layer that can be tuned, as tuned or default. */
void layers_print(const struct layer[], int count, bool json, FILE *);
/* A few lines: how many layers are tuned, and why the others are not. */
void layers_summarize(const struct layer[], int count, FILE *);
/* Its name, and its task or operator. */
json_t *layer_to_json(const struct layer *);
