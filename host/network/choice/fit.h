#pragma once

#include "host/network/network.h"

/* The fastest network of `graph` that needs at most `limit` bytes, given the fastest of all, which needs more. One
 * whose layers are all tuned beats one that rests on estimates. NULL if none fits, with the least that would. */
struct network *network_fit(struct chooser *, const struct graph *, const struct network *fastest, int64_t limit,
                            struct error *);
