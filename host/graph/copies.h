/* Passes that spare the copies of slices, concatenations and shuffles. They run last, in this order. */
#pragma once

#include "host/graph/graph.h"

/* Whether the node only moves its one input's elements. */
bool node_is_copy(const struct node *);

/* A convolution reads a range of another tensor's channels where they lie. */
void read_slice_in_place(struct graph *, struct node *);
/* A copy that interleaves the pieces of a concatenation, as a channel shuffle does, takes them from their sources. */
void interleave_directly(struct graph *, struct node *);
/* Convolutions and pools write their pieces of a concatenation where they belong. */
void write_pieces_in_place(struct graph *, struct node *);
