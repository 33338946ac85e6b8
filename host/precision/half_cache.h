#pragma once

#include "host/graph/graph.h"

/* Under --precision half, and beside weights that `hone quantize` has put in blocks: a state that only attention reads
 * is kept in 16 bits. A run that would store a value too large for that fails a check. */
void halve_caches(struct graph *);
