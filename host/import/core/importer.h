#pragma once

#include "host/import/core/operation.h"

/* What the steps of an import share. */

/* A named value of the file. */
struct value {
    const char *name;
    const struct declaration *type; /* or NULL */
    int producer;                   /* a node's position, or -1 */
    bool is_input;                  /* of the part that is imported */
    bool is_cut;                    /* --from names it */
    struct state *state;            /* of an input that is one */
    struct state *grows;            /* the state that this becomes */
    bool needed;
    bool is_read; /* by a node */
    enum doubt doubt;
    bool guessed;     /* its size follows from a stand-in's, such as a decoded image's */
    struct view view; /* without a tensor until it is imported, or if that failed */
};

/* An input that the library itself feeds, from the run before. */
struct state {
    struct value *input, *output;
    const void *initial; /* a constant as the file has it, or NULL */
    bool is_optional;    /* it is kept only if an output depends on it */
    struct tensor *cell;
    const struct size *changes_if; /* NULL, or 0 in the runs that leave it as it is */
};

#define UNKNOWN_OPERATOR "the operator is not supported"
#define WITHIN_FORMAT "within it, %.40s: %.300s" /* an operator, and its problem */
#define NEEDS_BOUND "a size of its result follows from the data, and needs a bound"

/* Why a node could not be imported. */
struct problem_report {
    const struct source_node *node;
    const char *text;
    bool is_unsupported; /* as in struct error */
};

struct importer {
    struct graph *graph;
    struct source source;
    struct source *file; /* the same, or the one that it is a body in */
    int depth;           /* of bodies */
    struct import_options *options;
    struct table values;                  /* name to struct value */
    LIST(struct value *) inputs, outputs; /* the states are the last inputs */
    LIST(struct state *) states;
    struct table symbols; /* from the name of a size to its value */
    LIST(int) order;      /* the nodes that are needed, each after those it reads from */
    LIST(struct problem_report) problems;
    struct table first_replaced; /* from a replacement to its first node */
    const char *input_problem;   /* why the inputs could not be added, or NULL */
    const enum dtype *cut_type;  /* NULL, or one to try for an input of --from whose type nothing tells */
    bool has_guessed_type;
};

struct value *find_value(const struct importer *, const char *name);
/* By a name that the user typed, who may add or leave out TensorFlow's ":0". */
struct value *find_typed_value(const struct importer *, const char *name);
const struct known_operator *find_in_list(const struct known_operator *list, const struct source_node *);
/* Indexes the values, applies --from and --to, and orders the nodes. Fails through graph_fail. */
void choose_nodes(struct importer *);
/* Settles each input's shape, and adds it to the graph. Fails through graph_fail. */
void add_inputs(struct importer *);
/* Goes on after a failure, to find the rest. */
void import_nodes(struct importer *, struct error *scratch);
void add_problem(struct importer *, const struct source_node *, bool is_unsupported, const char *text);
/* Without a tensor if the node that makes it has failed. */
struct view view_of(struct importer *, struct value *);

/* Whether it has a tensor that is no stand-in. */
static inline bool is_imported(const struct value *value)
{
    return value->view.tensor && value->doubt == DOUBT_NONE;
}

/* stand_ins.c: for those that have no tensor. */
void stand_in_for_inputs(struct importer *, struct error *scratch);
void stand_in_for_outputs(struct importer *, const struct source_node *, struct error *scratch);

/* bounds.c. These fail through graph_fail. */
void read_bounds(struct graph *, struct source *file);
void check_bounds_are_used(struct graph *, const struct source *file);

/* State (states.c). These fail through graph_fail too. */

/* Takes the outputs that --state names out of the list, and adds the model's own variables. */
void choose_states(struct importer *);
struct view add_state(struct importer *, struct value *input, enum dtype, const struct shape *);
void update_states(struct importer *);

/* The sizes that a model names and leaves open (symbols.c). */

/* NULL unless the axis is open and has a name. */
const char *symbol_of(const struct declaration *, int axis);
/* Each once. */
string_list size_names(const struct importer *);
bool names_a_size(const string_list *names, const struct shape_hint *);
/* From the hints, which know their inputs by now. */
void bind_symbols(struct importer *, const string_list *names);
/* What an input's axis is by those, and by its own hint if it has one. NULL if nothing says. */
const struct size *size_of_axis(struct importer *, const struct value *input, const struct shape_hint *, int axis);
/* The same, for a shaper. */
struct open_axis describe_axis(struct importer *, const string_list *names, const struct value *input,
                               const struct shape_hint *, int axis);
/* "1x[length]x80" */
const char *declared_shape(struct arena *, const struct declaration *);
_Noreturn void ask_for_shape(struct importer *, const struct value *input);

/* The hints that the user gave (hints.c), which know their inputs by now. */

/* Whether a file's shape is within a flag's. */
bool hint_admits(const struct shape_hint *flag, const struct shape *);
/* Adds to them the default shapes that they do not override. */
void add_default_shapes(struct importer *);

/* A value as it is when the whole model before it is imported. It may be a stand-in, or have no tensor. */
struct value infer_value(const struct importer *, const char *name);

/* The user's kernel for nodes of this type, or NULL. */
struct replacement *find_replacement(const struct import_options *, const struct source_node *);
/* As an operator's import. Fails through graph_fail. */
struct view import_replaced(struct importer *, struct replacement *, struct operation *);

struct cut {
    const char *flags;    /* NULL if no cut would help */
    string_list from, to; /* the tensors that they name */
    bool has_front, has_back;
    bool selects;     /* the back is a detector's post-processing */
    bool needs_shape; /* the model does not tell the shape of a new input */
};

struct cut suggest_cut(const struct importer *);
/* Whether the part that it leaves has no obstacle but its inputs' shapes. */
bool cut_works(const struct importer *, const struct cut *);
/* Lists every problem, and where it can, the flags that cut them off. Returns false. */
bool report_problems(const struct importer *, struct error *);
