#pragma once

#include "host/graph/graph.h"

/* Takes each bias that is all zeros off its task. TFLite's converter gives every convolution a bias, and drops
 * a dense layer's if it is zero, so without this one layer would be different tasks in different formats. */
void drop_zero_biases(struct graph *);
