#pragma once

#include "host/graph/graph.h"

/* Says of each product which methods are accurate enough for it. It reads the marks of sensitivity. */
void choose_accuracies(struct graph *);
