/* Activations that mean the same in every format. Each import_ function can stand in a table of operators. */
#pragma once

#include "host/import/core/operation.h"

/* The variant is an enum activation_kind without parameters. */
struct view import_activation(struct operation *);
/* Of the first input. */
struct view activate_with(struct operation *, struct activation);
/* The bounds are the second and third inputs, or the attributes min and max. */
struct view import_clip(struct operation *);
struct view parametric_relu(struct graph *, struct view x, struct view slope);

enum spelled_out { ELU, CELU, SELU, GELU, MISH, SOFTPLUS, SOFTSIGN, SWISH, THRESHOLDED_RELU };
/* The variant is one of those. It reads the attributes alpha, gamma and approximate. */
struct view import_spelled_out(struct operation *);
