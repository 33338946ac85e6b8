/* Rounds a matrix of weights in blocks along its depth. Each view is [1][column][depth]. */
#pragma once

#include "host/graph/graph.h"
#include "host/precision/recipe.h"

/* Fills in the recipe's weights and scales, for its block and its grid of x. Levels lie from `lowest` to `highest`.
 * `importance` is NULL, or for each channel the mean square of x in steps of that grid. False if a weight is not
 * finite, or is huge. Any thread may call it. */
bool round_in_blocks(const struct view *w, const float importance[], int lowest, int highest,
                     const struct layer_recipe *);
/* Adds the squares of each channel's weights to `sums`. */
void add_channel_squares(const struct view *w, double sums[]);
bool weights_are_equal(const struct view *, const struct view *);
