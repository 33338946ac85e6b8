/* The products that a recipe names become those of a quantized model, which precision.c then types as any other's. */
#pragma once

#include "common/base/table.h"
#include "host/graph/graph.h"
#include "host/precision/recipe.h"

/* Fails through graph_fail if the recipe does not fit the graph. */
void apply_layer_recipes(struct graph *);

/* Call it for each of a graph's products in turn. `counts` starts from {.arena = ...}. */
int next_product_ordinal(struct table *counts, const struct node *product);
/* Tells a model's products apart. */
const char *product_key(struct arena *, const char *node, int ordinal);

/* The length of the last axis of a product's x. */
int64_t product_channels(const struct task *);
/* A column's weights multiply so many of those channels, from that one on, once for each tap. */
int64_t channels_per_column(const struct task *);
int64_t first_channel_of(const struct task *, int64_t column);
/* Whether a product's x needs one zero point for all channels, to pad with. */
bool product_may_pad(const struct task *);

/* Whether the node picks rows of a constant table of floats. Gives that as [1][row][element]. */
bool node_looks_up_table(const struct node *, struct view *table);
