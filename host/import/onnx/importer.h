#pragma once

#include "host/import/onnx/operator.h"

/* What the steps of an import share. */

/* A named value of the file. */
struct value {
    const char *name;
    const struct onnx_type *type; /* or NULL */
    int producer;                 /* a node's position, or -1 */
    bool is_input;                /* of the part that is imported */
    bool needed;
    struct view view; /* without a tensor until it is imported, or if that failed */
};

/* Why a node could not be imported. */
struct problem_report {
    const struct onnx_node *node;
    const char *text;
};

struct importer {
    struct graph *graph;
    struct bytes bytes;
    struct onnx_file file;
    struct import_options *options;
    struct table values; /* name to struct value */
    LIST(struct value *) inputs, outputs;
    LIST(int) order; /* the nodes that are needed, each after those it reads from */
    LIST(struct problem_report) problems;
};

struct value *find_value(const struct importer *, const char *name);
/* Indexes the values, applies --from and --to, and orders the nodes. Fails through graph_fail. */
void choose_nodes(struct importer *);
/* Settles each input's shape, and adds it to the graph. Fails through graph_fail. */
void add_inputs(struct importer *);
/* The shape and type that a value has when the whole model before it is imported. False if that fails. */
bool infer_value(const struct importer *, const char *name, struct view *out);
/* Lists every problem, and where it can, the flags that cut them off. Returns false. */
bool report_problems(const struct importer *, struct error *);
