/* Runs kernels here, for any target, and compares them with the reference. */
#pragma once

#include "host/candidate/search_space.h"

enum { TEST_TARGETS = 10 };
extern const char *const test_targets[TEST_TARGETS];

const struct search_space *space_for(const struct task *, const char *target_name, int threads);
/* With `template`, it is one of that. */
struct candidate random_candidate(const struct search_space *, const char *template, struct random *);
/* The task is the space's, at any sizes that its box allows. Returns y. */
void *run_candidate(const struct search_space *, const struct candidate *, const struct task *, void *const operands[]);
/* Of a random candidate. */
void check_kernel(const struct search_space *, const struct task *, const char *template, struct random *);
