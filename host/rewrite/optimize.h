#pragma once

#include "host/graph/graph.h"

/* Applies every rewrite to a graph that has been through graph_choose_precision(). */
MUST_USE bool graph_optimize(struct graph *, struct error *);
