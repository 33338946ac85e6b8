#pragma once

#include "host/graph/graph.h"

/* How one product is to be computed. */
struct typing {
    struct task task;              /* with its type */
    struct view inputs[OPERAND_Y]; /* however they lie */
    bool by_bytes;                 /* x has 16 bits, and the task takes each of its bytes in turn */
    bool may_halve;
};

/* The narrowest type that the model's own quantization of the operands allows. False if that is floats. */
bool type_as_quantized(struct graph *, const struct node *product, struct typing *out);

/* Gives a dense task with only its sizes these weights, and `round_x`. False if it cannot have them. */
bool type_blocks(struct graph *, struct view w, struct typing *);

/* Whether every sum that a task of integers can come to fits 32 bits, with room for this much bias. */
bool sums_fit(const struct task *, const struct view inputs[], double bias);

/* For weights [1][column][depth] that a dense layer could take with `round_x`: the columns at these indices, as rows of
 * floats. They are read from that layer's packing. */
struct view graph_look_up_blocks(struct graph *, struct view w, struct view indices);
/* For each column of constant integer weights: the sum of their magnitudes, less their zero point. */
const int64_t *column_weights(struct arena *, const struct task *, const struct view inputs[]);
