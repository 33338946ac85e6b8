/* What passes over a finished graph share. */
#pragma once

#include "host/graph/graph.h"

/* Calls `look_at` on each node in order. The nodes that it adds take that node's name, and stand before it: in its
 * loop or branch, or before the loop if they need nothing of it. They are not looked at themselves. */
void graph_visit(struct graph *, void (*look_at)(struct graph *, struct node *));
/* The same, for a pass that keeps something from one node to the next. */
void graph_visit_with(struct graph *, void (*look_at)(struct graph *, struct node *, void *context), void *context);
/* For graph_append(). A pass may reuse a copy that was made for a later node, which must then come first. */
void graph_list_producers(struct graph *, const struct node *);

/* Gives the node's output to an earlier one, which makes the same elements in the same order and has no other reader.
 * That leaves the node with none. */
void graph_replace(struct graph *, struct node *, struct node *earlier);

/* Counts each tensor's readers, and drops the nodes that no output depends on. A reader in another loop or branch
 * counts twice, which keeps rewrites from moving work in or out. */
void graph_prune(struct graph *);
/* Prunes the graph, and blames that step if it then fails to verify. */
void graph_tidy_after(struct graph *, const char *step);
