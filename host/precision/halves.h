#pragma once

#include "host/graph/graph.h"

/* Stores constants in 16 bits, as far as each is safe: the weights of the products that `may_halve`, which become
 * type=half, and with PRECISION_HALF the large constants of maps and gathers. Tables that lose nothing always are.
 *
 * It runs after the rewrites, which fold scales into the weights that it judges, and reads the marks of sensitivity. */
void halve_constants(struct graph *);
