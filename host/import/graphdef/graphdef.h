/* Frozen TensorFlow graphs. Everything here fails through graph_fail.
 *
 * A tensor is named as its node is, with ":1" and so on for outputs after the first. */
#pragma once

#include "host/import/core/source.h"

enum { GRAPHDEF_NODE = 1, GRAPHDEF_LIBRARY = 2, GRAPHDEF_VERSIONS = 4 };

extern const struct format graphdef_format;

struct graphdef_edge {
    struct graphdef_node *reader;
    int output; /* -1 for a control input */
};

struct graphdef_node {
    struct source_node node;
    string_list controls;       /* nodes that it only waits for */
    int64_t element_type;       /* its attribute T, or 0 */
    struct bytes output_shapes; /* the list in its attribute _output_shapes */
    int depth;                  /* how many inlined calls it lies within */
    int output_count;
    LIST(struct graphdef_edge) readers;
    bool is_fed;  /* it depends on more than numeric constants */
    bool is_dead; /* it lies in a branch that is never taken */
    int dead_inputs;
    int taken_output; /* of a Switch whose condition is a constant; else -1 */

    /* See frames.c. */
    const char *next_iteration; /* of a loop's Merge */
    int carried;                /* of that or an Exit: which of the loop's values it is */
    struct graphdef_node *loop; /* of an Exit: the node that makes its value instead */
    const char *enters;         /* of an Enter: the name of its frame */
    bool is_in_loop, decides_loop;
};

typedef LIST(struct graphdef_node *) graphdef_nodes;

struct graphdef {
    struct graph *graph;
    struct source *source;
    graphdef_nodes nodes;
    struct table by_name;
};

/* Decoding (messages.c). Inputs are as the file spells them. */
struct graphdef_node *graphdef_decode_node(struct graph *, struct bytes message);
/* Sets has_shape and shape from a TensorShapeProto. */
void graphdef_decode_shape(struct graph *, struct bytes message, struct declaration *out);
struct view graphdef_tensor(struct graph *, struct bytes message);
enum dtype graphdef_dtype(struct graph *, int64_t element_type);

/* The steps of reading a graph, in order. */
void graphdef_add_node(struct graphdef *, struct graphdef_node *);
/* Puts the body of each function that is called in place of the call (functions.c). */
void graphdef_inline_calls(struct graphdef *, struct bytes library);
/* Finds each node's readers, and how many outputs it has (flow.c). */
void graphdef_connect(struct graphdef *);
/* Keeps only the branch that is taken of each conditional whose condition is a constant. */
void graphdef_settle_branches(struct graphdef *);
/* Takes each edge that closes a loop from its Merge, which keeps it as `next_iteration`. */
void graphdef_open_loops(struct graphdef *);
/* Adds a node for each loop (frames.c); and once all nodes have their outputs, gives those their bodies. */
struct frames *graphdef_find_frames(struct graphdef *);
void graphdef_fill_loops(struct frames *);
/* The file lists no outputs: they are the results that nothing reads. Also sets inputs_are_guessed. */
graphdef_nodes graphdef_find_ends(struct graphdef *);

/* The node that makes a tensor, or NULL; and which of its outputs that is. */
struct graphdef_node *graphdef_maker(const struct graphdef *, const char *tensor, int *output);
