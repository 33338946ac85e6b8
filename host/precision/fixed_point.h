#pragma once

#include "host/graph/graph.h"

/* Gives a task whose epilogue rounds once, to that grid, the same epilogue in fixed point. Its scales are constants.
 * False, with nothing changed, if the epilogue has no such form, or if some column's numbers do not fit it. */
bool round_in_fixed_point(struct graph *, struct node *task, const struct level_grid *);
