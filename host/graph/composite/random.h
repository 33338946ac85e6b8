/* Random numbers, which differ from run to run. They are f64: targets disagree on the last bit of a function, and
 * rounding to f32 then hides that. `stream` is a seed of the node's own, which joins the library's. */
#pragma once

#include "host/graph/graph.h"

/* In [0, 1). */
struct view graph_random_uniform(struct graph *, const struct shape *, uint64_t stream);
/* With a mean of 0 and a deviation of 1. */
struct view graph_random_normal(struct graph *, const struct shape *, uint64_t stream);
