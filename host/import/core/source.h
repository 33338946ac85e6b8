/* A model's file, decoded as far as its structure, in terms that all formats share.
 * Everything here fails through graph_fail. */
#pragma once

#include "common/base/table.h"
#include "host/import/model.h"

enum { MAX_FILE_NODES = 200000, MAX_BODY_DEPTH = 32 };

struct attribute {
    const char *name, *text;
    int64_t integer;
    double real;
    LIST(int64_t) integers;
    LIST(float) reals;
    struct bytes message;      /* a tensor or a shape, as the file has it */
    const struct source *body; /* a graph */
};

struct source_node {
    const char *name, *op, *domain;
    string_list inputs, outputs; /* "" for one that is left out */
    LIST(struct attribute) attributes;
    string_list captures;          /* what its bodies read from outside */
    const struct source *function; /* if the file itself defines the operator */
    const char *refusal;           /* if set, why the node cannot be imported */
    bool refuses_model;            /* that is a fault of the whole file, beside which no other is worth listing */
    bool takes_levels;             /* it reads quantized tensors as plain integers */
};

/* What the file declares of a value. */
struct declaration {
    const char *name;
    bool has_type, has_shape;
    int64_t element_type;          /* in the format's own numbering */
    struct shape shape;            /* -1 for an open size */
    const char *symbols[MAX_RANK]; /* the names of open sizes, or NULL */
    /* Operators read and write a quantized tensor as the floats that it stands for. */
    bool is_quantized;
    float scale;
    int64_t zero_point;
};

typedef LIST(struct declaration) declaration_list;

/* State that a model has of its own. */
struct variable {
    struct declaration first; /* the value as a run finds it */
    const char *last;         /* the value that a run leaves */
    const void *initial;      /* as `constants` has them, or NULL for zeros */
};

/* A value of --bound. */
struct size_bound {
    const char *tensor; /* or "", for all that have no other */
    int64_t most;
    bool is_used;
};

/* A whole file; or a body, which has no more than the opset, nodes, declarations and constants. */
struct source {
    const struct format *format;
    const struct import_options *options;
    struct bytes bytes;
    const char *path;
    int64_t opset;
    LIST(struct source_node) nodes;
    declaration_list inputs, outputs, others;
    int capture_count; /* of a body: its last inputs are values of those names from outside */
    LIST(struct variable) variables;
    bool inputs_are_guessed; /* the file has no list of them, so one that nothing reads is left out */
    struct table constants;  /* name to what the format's `constant` takes */
    struct table memo;       /* the format's own, while it imports */
    int64_t allowance;       /* see source_spend */
    bool has_nibbles;
    LIST(struct size_bound) bounds;
    const char *unbounded; /* NULL, or the first tensor that lacked one */
};

struct format {
    void (*decode)(struct graph *, struct source *);
    /* Weights are decoded when first needed, so that those of a part that is cut off do not matter. */
    struct view (*constant)(struct graph *, struct source *, const void *stored);
    enum dtype (*dtype)(struct graph *, int64_t element_type);
    const struct known_operator *const *operators; /* lists; NULL after the last */
    /* Decoders of images and sound, or NULL. They are refused, but make a stand-in with the shape of their result. */
    const struct known_operator *front_ends;
    /* For suggesting cuts, operators with spaces between: those worth tuning, those with which a detector picks
     * its boxes, and those that read only a shape. */
    const char *layers, *selections, *shape_readers;
    const char *sequence_readers; /* likewise the operators that take a sequence of tensors, or NULL */
    const char *example_shape;
};

struct graph *import_source(struct arena *, const struct format *, struct bytes file, const char *path,
                            struct import_options *, struct error *);

/* Where a file's parts can refer to one part many times, counts the bytes that decoding makes of them,
 * so that a small file cannot take long. */
void source_spend(struct graph *, struct source *, size_t bytes);
const struct attribute *node_attribute(const struct source_node *, const char *name);
/* Leaves out an entry that is no text, or that is beyond the room for them. NULs may pad its end. */
void add_metadata(struct graph *, struct bytes key, struct bytes text);
/* Makes what a body reads and does not make its last inputs. */
void add_captures(struct arena *, struct source *body);
/* Lists those as the node's captures. */
void pass_on_captures(struct graph *, struct source *file, const struct source *body, struct source_node *);
/* Whether `word` is among `words`, which have spaces between. */
bool is_listed(const char *words, const char *word);
/* Borrows `data`, which must be just the right size. f16 becomes f32. */
struct view constant_from_bytes(struct graph *, enum dtype, const struct shape *, struct bytes data);
/* The same for bfloat16. */
struct view constant_from_bfloat16(struct graph *, const struct shape *, struct bytes data);
/* The same for integers of 2 or 4 bits, which fill each byte from its low end. They become i8, or u8. */
struct view constant_from_bits(struct graph *, struct source *, enum dtype, int bits, const struct shape *,
                               struct bytes data);

/* A row of a format's table of element types, which its own numbers index. */
struct element_type {
    const char *name;
    int dtype; /* -1 if it is not supported */
};

enum dtype dtype_from_table(struct graph *, const struct element_type[], int count, int64_t number);
