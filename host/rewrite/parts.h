#pragma once

#include "host/graph/graph.h"

/* Cutting a node down to a part of its output, for repeat.c. */

/* The part is some positions along one varying axis, at one position of each axis before it. */
struct parting {
    struct node node;           /* the whole, with the constants that a part steps through as stored tensors */
    struct shape lead;          /* the output's axes, up to that one */
    int64_t (*steps)[MAX_RANK]; /* in elements along those, for each input and then the output */

    /* The node's own axes, which may merge the output's, and the steps along them. */
    struct shape work;
    int64_t (*strides)[MAX_RANK];
    int axis;
    int64_t rest; /* positions along that axis for each along the varying one */
};

/* Along the last varying axis for which it can be done. False if there is none. */
bool find_parting(struct graph *, const struct node *, struct parting *out);

/* A node for the first `count` positions along the node's own axis. It writes to the same memory. */
struct node part_of(struct graph *, const struct parting *, int64_t count);

/* A tensor of `count` elements in the memory of another. */
struct tensor *sharing_tensor(struct graph *, struct tensor *, int64_t count);
