#pragma once

#include "host/graph/graph.h"

/* The passes of graph_optimize. Each looks at one map. If it succeeds, the node now does its producer's work too,
 * and the producer's output has no readers left. */

/* Makes a scale, bias, residual or activation part of the convolution or matrix product before it. */
bool fuse_into_task(struct graph *, struct node *map);
/* Computes one of the map's inputs in place, where that is itself a map that nothing else reads. */
bool fuse_maps(struct graph *, struct node *map);
/* Moves constants that have one value from the map's inputs into its formula. */
void inline_scalars(struct graph *, struct node *map);
/* Tags a map that is an activation spelled out in arithmetic, such as x * sigmoid(x). */
void recognize_activation(struct node *map);
