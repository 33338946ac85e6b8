/* The ways in which a layer can be computed: their grids, their weights, and the noise that each adds. */
#pragma once

#include "host/quantize/calibration/moments.h"
#include "host/target/target.h"

/* Once the sites have their grids: says which forms the layer has, and gives those their grids and room for weights. */
void offer_forms(struct subject *, const struct target *, struct subject_layer *);

/* Fills in the weights and the noise. `moments` is NULL if x was not observed. Any thread may call it. */
void round_weights(struct subject_layer *, const struct moments_of_x *);
