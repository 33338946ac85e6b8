#pragma once

#include "host/graph/flow/varying.h"
#include "host/graph/ops/ops.h"
#include "host/import/core/source.h"

/* How much of a value is made up, to look for more obstacles beyond one that has been found. */
enum doubt { DOUBT_NONE, DOUBT_SIZES, DOUBT_ALL };

struct tensor_list {
    const struct view *items;
    int count;
    bool is_absent; /* it is no sequence, but an optional value that has none */
};

/* One node, while its operator adds it to the graph. */
struct operation {
    struct graph *graph;
    struct source *source;
    const struct source_node *node;
    int64_t opset;
    int variant;
    const struct view *inputs; /* without a tensor where one is left out */
    struct view *outputs;      /* room for at least four; the operator sets all after the first */
    /* Bit 0: the first input's size is a guess, as a decoded image's is. Bit 1: another's is.
     * An operator clears the bit of an input whose size does not reach its outputs. */
    unsigned guessed;
    bool *was_read; /* for each attribute. One that the operator neither reads nor dismisses gets the node refused */
    struct importer *importer;
    enum doubt *doubt; /* of its inputs, and so of its outputs */
};

/* A list of these ends with one that has no name. */
struct known_operator {
    const char *name;                          /* after its domain and a dot, if it has one */
    struct view (*import)(struct operation *); /* returns the first output */
    int variant;
    /* Those that it may have, with spaces between. By this, others are reported even where the node's inputs have
     * failed, and a function that several operators share cannot accept one's attribute on another. */
    const char *attributes;
};

/* NULL if the format has none for the node. */
const struct known_operator *find_operator(const struct format *, const struct source_node *);

#define REQUIRE(op, condition, ...) GRAPH_REQUIRE((op)->graph, condition, __VA_ARGS__)
#define REQUIRE_SUPPORTED(op, condition, ...) GRAPH_REQUIRE_SUPPORTED((op)->graph, condition, __VA_ARGS__)

/* A short list of whole numbers, from an attribute or a constant input. */
struct integers {
    const int64_t *items;
    int count;
    bool given;
};

/* The same for numbers that may follow from sizes that vary. */
struct size_list {
    const struct size **items;
    int count;
};

bool has_input(const struct operation *, int index);
struct view input_of(const struct operation *, int index);
/* x plus that input, unless it is left out. */
struct view plus_input(const struct operation *, struct view x, int index);
/* Refuses a node that has that input, which ONNX's text calls by this name. */
void refuse_input(const struct operation *, int index, const char *name);
/* Refuses one that is only known at run time, since shapes are fixed when a library is built. */
struct view constant_input(const struct operation *, int index);
/* Of a constant input with one element. */
union scalar input_scalar(const struct operation *, int index, enum dtype);
double input_number(const struct operation *, int index);
struct integers input_integers(const struct operation *, int index);

/* Those that depend on the data are held to the user's bound, and may not be negative. */
struct size_list input_sizes(const struct operation *, int index);
/* The same for one number, which may be a float. */
const struct size *input_size(const struct operation *, int index);
/* A run reads one that does, and holds it within a tensor's greatest size either way. */
struct size_list input_positions(const struct operation *, int index);
struct size_list as_sizes(const struct operation *, struct integers);
/* Negative constants stay. */
struct shape shape_of_sizes(const struct operation *, struct size_list);

/* Imports the format's standard operator of that name on these inputs, with this node's attributes. The variant is the
 * node's own, unless that is 0. */
struct view import_as(const struct operation *, const char *name, const struct view inputs[], int count);
/* The same on one input, with other attributes, all of which the operator must know. */
struct view import_with(const struct operation *, const char *name, struct view, struct attribute[], int count);

/* For what an exporter spells in several nodes: the one that makes a tensor, or NULL; and any tensor before this node.
 */
const struct source_node *maker_of_tensor(const struct operation *, const char *name);
struct view tensor_named(const struct operation *, const char *name);

/* Bounds (bounds.c). What --bound gives this node, or 0. */
int64_t given_bound(const struct operation *);
/* An element as a size from 0 to that. A run fails for any other value. */
const struct size *size_from_data(const struct operation *, const struct view *integers, int64_t index);

/* Bodies (bodies.c and branches.c). */
const struct source *attribute_body(const struct operation *, const char *name);
/* Adds a body's nodes, and returns its outputs. */
struct view *import_body(struct operation *, const struct source *body, const struct view arguments[], int count);
/* Whether an output of the body is one of its inputs, unchanged. */
bool body_passes_on(const struct source *body, int input, int output);
/* The node's outputs are those of the attribute then_branch or else_branch, by its first input. Both get the others. */
struct view import_if(struct operation *);

/* Each of these counts as reading the attribute, and the typed ones refuse a value of another type. */
const struct attribute *find_attribute(const struct operation *, const char *name);
int64_t attribute_integer(const struct operation *, const char *name, int64_t otherwise);
double attribute_real(const struct operation *, const char *name, double otherwise);
struct integers attribute_integers(const struct operation *, const char *name);
/* Empty if it is absent. */
const char *attribute_text(const struct operation *, const char *name);
/* The position of a text attribute's value among `choices`, whose first is the default and which end with NULL. */
int attribute_choice(const struct operation *, const char *name, const char *const choices[]);
#define ATTRIBUTE_CHOICE(op, name, ...) attribute_choice(op, name, (const char *const[]){__VA_ARGS__, NULL})
/* Later opsets moved many attributes to inputs. */
struct integers attribute_or_input(const struct operation *, const char *name, int index);
/* For attributes, with spaces between, that cannot change this node's results. The caller says why. */
void dismiss_attributes(const struct operation *, const char *names);

/* From a number that may count from the end. */
int axis_of(const struct operation *, int64_t axis, int rank);
/* A bit for each. */
unsigned axes_of(const struct operation *, struct integers, int rank);
struct shape shape_of(const struct operation *, struct integers);
/* A vector with one value for each channel, shaped to broadcast along axis 1 of `x`. */
struct view per_channel(const struct operation *, struct view vector, const struct view *x);
