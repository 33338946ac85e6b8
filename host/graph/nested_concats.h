#pragma once

#include "host/graph/graph.h"

/* A concatenation takes over the pieces of any other that only it reads. That spares a copy, and some converters
 * do the same, so without it a layer's y_pitch would depend on the format. */
void flatten_concat(struct graph *, struct node *);
