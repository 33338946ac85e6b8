#pragma once

#include "common/base/text.h"
#include "host/graph/graph.h"
#include "host/op/argument.h"

/* The shape that the user gives an input, by flag or by file. */
struct shape_hint {
    const char *name;   /* NULL: the next input that no hint names */
    const char *source; /* for messages */
    struct shape shape;
    int64_t least[MAX_RANK]; /* of a flag: below the size where it gives a range */
    bool is_file;
    int input; /* filled in: which of the graph's inputs it went to */
};

/* A user's kernel, in the place of every node of one type. */
struct replacement {
    const char *op, *source; /* the type, with or without its domain; and the flag, for messages */
    const struct user_kernel *kernel;
    argument_list arguments;
    int uses; /* filled in */
};

/* Sees each value of a model outside its loops and branches, as it is made, and gives what later nodes read instead. */
struct reviser {
    struct view (*revise)(void *context, struct graph *, const char *value, struct view);
    void *context;
};

struct import_options {
    struct reviser reviser; /* or all NULL */
    LIST(struct replacement) replacements;
    LIST(struct shape_hint) hints;
    const char *signature; /* which function of a TFLite model; NULL for the usual one */
    string_list from, to;
    string_list states; /* each OUTPUT=INPUT */
};

/* Reads a model into the graph that it states. NULL on failure, with an error that says what the file is instead,
 * or lists all that is unsupported in it. */
struct graph *model_import(struct arena *, const char *path, struct import_options *, struct error *);
/* The same, for a file that has been read. `path` says where its external data is; NULL forbids any. */
struct graph *model_import_bytes(struct arena *, struct bytes file, const char *path, struct import_options *,
                                 struct error *);
