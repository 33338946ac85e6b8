#pragma once

#include "host/graph/graph.h"

/* Keeps the last position along the axis before the last. A final dense layer then computes only that. */
struct view graph_last_position(struct graph *, struct view);
