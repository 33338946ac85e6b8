/* The rewrites that graph_optimize applies. Each looks at one node, and changes it only if the result is the same
 * function. One that takes over a producer's work leaves that producer without readers. The nodes that one adds
 * stand before the node that it looks at: see graph_visit(). */
#pragma once

#include "host/graph/graph.h"

/* A product of a softmax of scores becomes attention, and a copy that puts its heads in front, as the product had them.
 */
void fuse_attention(struct graph *, struct node *);
/* A copy that puts each token's heads together again cancels that one, also across maps. */
void keep_heads_together(struct graph *, struct node *);
/* Where such copies remain, a node that can read what attention wrote does. */
void read_heads_in_place(struct graph *, struct node *);

/* Makes a map that is a scale, bias, residual or activation part of the task before it. */
void fuse_into_task(struct graph *, struct node *);
/* Puts a task in the place of a map whose work it has taken on. */
void take_over(struct node *map, struct node *task);
/* The operand as one value for each of a task's columns, if that is all that it varies with. */
bool as_column_vector(const struct view *operand, int64_t columns, struct view *out);

/* Makes a cast of a task's integer sums to floats part of the task. */
void convert_sums_in_task(struct graph *, struct node *);
/* Makes a quantize of an integer task's floats part of the task, which then gives levels. */
void requantize_in_task(struct graph *, struct node *);
/* Makes a residual or activation between those levels and the next quantize part of the task too. */
void add_second_stage(struct graph *, struct node *);
/* A sum of floats that have levels sums the levels, and scales the result. */
void sum_levels(struct graph *, struct node *);
/* Makes an integer task give levels of x's type, with the grid's bounds and zero point. */
void give_levels(struct graph *, struct node *task, const struct level_grid *);

/* Whether graph_quantize_coarsely() has made it. fuse_maps leaves such a node alone, until round_once has seen it. */
bool node_quantizes_coarsely(const struct node *);
/* Makes such a quantize part of the integer task before it, with the residual, activation, scale and bias between them.
 * Where there is no such task, it combines the factors and offsets before it with its own. */
void round_once(struct graph *, struct node *);

/* A map takes in the maps that only it reads, those that widen cheaply, and its constants that have one value.
 * Tensors of 8 or 16 bits stay, so that the maps on either side can still become prologues and epilogues. */
void fuse_maps(struct graph *, struct node *);
/* A reduction, gather or pool takes in the map that widens its input, as its prologue. */
void fuse_prologue(struct graph *, struct node *);
/* A map that narrows the results of such a node becomes its epilogue. */
void fuse_epilogue(struct graph *, struct node *);
/* The maps that remain are fused across narrow tensors too, unless that would cost one its table. */
void fuse_narrow_maps(struct graph *, struct node *);
/* Whether the node is a map of one narrow input to a wider type that costs less to repeat than to store. */
bool node_widens_cheaply(const struct node *);
/* What `source` is to the producer's own shape, `out` is to the shape that `reader` sees its output in.
 * That works where the reader sees all of the output once, with its axes reordered, split or merged. */
bool view_through(const struct view *source, const struct view *reader, struct view *out);
/* The label of a node that does the work of both. */
const char *joined_labels(struct graph *, const struct node *first, const struct node *second);
/* Tags a map that is an activation spelled out in arithmetic, such as x * sigmoid(x). */
void recognize_activation(struct node *map);

/* A convolution reads a range of another tensor's channels where they lie. */
void read_slice_in_place(struct graph *, struct node *);
/* A copy that interleaves the pieces of a concatenation, as a channel shuffle does, takes them from their sources. */
void interleave_directly(struct graph *, struct node *);
/* A copy of a copy reads the first one's source. */
void merge_copies(struct graph *, struct node *);
/* A concatenation takes over the pieces of any other that only it reads. That spares a copy, and some converters
 * do the same, so without it a layer's y_pitch would depend on the format. */
void flatten_concat(struct graph *, struct node *);
/* Convolutions and pools write their pieces of a concatenation where they belong. */
void write_pieces_in_place(struct graph *, struct node *);

/* Takes a bias that is all zeros off its task. TFLite's converter gives every convolution a bias, and drops
 * a dense layer's if it is zero, so without this one layer would be different tasks in different formats. */
void drop_zero_bias(struct graph *, struct node *);
/* A convolution whose x is only a shuffle of another tensor's channels reads that, and has its weights shuffled
 * instead. */
void shuffle_weights_instead(struct graph *, struct node *);

/* The maps that only a concatenation reads become tasks that write their pieces where they belong. */
void place_maps(struct graph *, struct node *);
/* A node that computes becomes a task, or several. */
void make_task(struct graph *, struct node *);
/* Gives a task's box its usual numbers. Where one config cannot suit all numbers of rows, a run picks among tasks. */
void choose_usual_sizes(struct graph *, struct node *);
/* During a visit: a copy of a node that stands right before the one that is looked at. */
struct node *add_node_like(struct graph *, const struct node *, struct tensor *output);
