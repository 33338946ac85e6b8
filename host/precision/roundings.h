/* The values that a recipe stores as levels. */
#pragma once

#include "host/graph/levels.h"
#include "host/precision/recipe.h"

/* The view's nearest levels, with the grid's channels along that axis. */
struct quantized graph_round_to_grid(struct graph *, struct view, int axis, const struct channel_grid *);

/* A reviser for importers, whose context is a struct recipe. The graph's `recipe` must then be set to the same, before
 * its precision is chosen. */
struct view recipe_revise(void *recipe, struct graph *, const char *value, struct view);
