/* The step between importing and optimizing: each product becomes a task, of the types that it is to run in. */
#pragma once

#include "host/graph/graph.h"

MUST_USE bool graph_choose_precision(struct graph *, enum precision, struct error *);
