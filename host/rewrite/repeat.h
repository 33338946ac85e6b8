#pragma once

#include "host/graph/graph.h"

/* Confines the work on tensors whose sizes vary to what is in force. A node becomes a few nodes for parts of fixed
 * sizes, its rungs, and each of those is repeated as often as a run needs it. */
void repeat_in_force(struct graph *);
