#pragma once

#include "host/tune/study.h"

/* Fewer, for a small part of a network. */
int most_finalists(const struct study *);
/* The default, the leaders, and the best of each template that comes near them, if there is anything to decide between
 * those. Returns how many. */
int study_finalists(const struct study *, const struct record *out[MAX_FINALISTS]);
