#pragma once

#include "common/base/text.h"
#include "host/graph/graph.h"
#include "host/op/argument.h"

#define MAX_MODEL_SIZE (16 * GIB)

/* The shape that the user gives an input, by flag or by file. */
struct shape_hint {
    const char *name;   /* NULL: the next input that no hint names */
    const char *source; /* for messages */
    struct shape shape;
    int64_t least[MAX_RANK]; /* of a flag: below the size where it gives a range */
    bool is_file;
    enum dtype dtype; /* of a file */
    int input;        /* filled in: which of the graph's inputs it went to */
};

typedef LIST(struct shape_hint) hint_list;

/* Adds a hint for each value of --shape. */
MUST_USE bool shape_hints_parse(struct arena *, string_list flags, hint_list *, struct error *);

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

/* A model's own file, or one that holds its external data. */
struct model_part {
    const char *name;
    struct bytes content; /* a NUL follows it */
};

typedef LIST(struct model_part) model_part_list;

/* What a .hone file was made for. */
struct intended_machine {
    const char *target;  /* the name of one of hone's, or of the profile's file; NULL for any other model */
    const char *profile; /* the text of a user's own, or NULL */
    int threads;
};

/* What the model and the hints say of an input, before any size that they leave open is settled. */
struct open_input {
    const char *name;
    const char *flag; /* the source of a hint that settles some of it, or NULL */
    bool is_state;
    int rank; /* or -1 */
    struct open_axis {
        enum { AXIS_KNOWN, AXIS_OPEN, AXIS_DERIVED /* by its name, as "past + length" is */ } kind;
        int64_t least, most; /* if it is known */
        const char *name;    /* or NULL */
    } axes[MAX_RANK];
};

/* May add hints to the options, once it has seen the inputs. The states are last. It may fail through graph_fail. */
struct shaper {
    void (*add_hints)(void *context, struct graph *, const struct open_input[], int count);
    void *context;
};

struct import_options {
    struct shaper shaper;   /* or all NULL */
    struct reviser reviser; /* or all NULL */
    LIST(struct replacement) replacements;
    hint_list hints;
    hint_list default_shapes; /* for what the hints leave unsaid */
    const char *signature;    /* which function of a TFLite model; NULL for the usual one */
    string_list from, to;
    string_list bounds;        /* each N, or TENSOR=N */
    string_list last;          /* the outputs that keep only their last position */
    string_list states;        /* each OUTPUT=INPUT */
    model_part_list *external; /* NULL, or where files of external data are looked for first, and listed once read */
    struct intended_machine intended; /* filled in */
};

/* Reads a model into the graph that it states. NULL on failure, with an error that says what the file is instead,
 * or lists all that is unsupported in it. */
struct graph *model_import(struct arena *, const char *path, struct import_options *, struct error *);
/* The same, for a file that has been read. `path` says where its external data is; NULL forbids reading any. */
struct graph *model_import_bytes(struct arena *, struct bytes file, const char *path, struct import_options *,
                                 struct error *);
/* The same, for any but a .hone file. */
struct graph *model_import_plain(struct arena *, struct bytes file, const char *path, struct import_options *,
                                 struct error *);
