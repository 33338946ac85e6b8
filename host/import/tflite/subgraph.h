/* What the steps of decoding one subgraph share. */
#pragma once

#include "host/import/core/operation.h"
#include "host/import/tflite/tflite.h"

enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_OPTIONS_KIND, OPERATOR_OPTIONS, OPERATOR_CUSTOM };
enum { OPERATOR_LATER_OPTIONS_KIND = 11, OPERATOR_LATER_OPTIONS };
enum { WORD = 4, LEFT_OUT = -1 };

struct tflite_model {
    struct flat_vector codes, subgraphs, buffers;
    int64_t entry;                /* the subgraph that is the model */
    const struct source **bodies; /* by subgraph, once it is decoded */
    int depth;
    struct table variables_by_name;
    LIST(struct variable *) variables;
};

struct tflite {
    struct graph *graph;
    struct source *source; /* the whole file's */
    struct tflite_model *model;
    struct source *body; /* what it becomes: the same, for the entry */
    bool sets_up;        /* it runs once, before all else */
    struct flat_table table;
    struct tflite_tensor *tensors;
    int64_t tensor_count;
    struct table names;
};

/* file.c */
const char *tflite_text(struct tflite *, const struct flat_table *, int field);
/* Names are only labels in this format: they may be missing or repeat. */
const char *tflite_unique_name(struct tflite *, const char *name, int64_t index);
struct tflite_tensor *tflite_tensor_at(struct tflite *, const struct flat_vector *list, int64_t position);
/* NULL if it is left out. */
struct tflite_tensor *tflite_operand_at(struct tflite *, const struct flat_vector *list, int64_t position);
struct declaration tflite_declaration(const struct tflite_tensor *);
const struct source *tflite_body(struct tflite *, int64_t subgraph, bool sets_up);

/* signature.c: the subgraph that --signature names, or else the usual one. */
int64_t tflite_choose_subgraph(struct tflite *, const struct flat_vector *signatures);

/* relabel.c: if the node's operator ignores scales, adds the nodes that give its tensors one, and has it use those. */
void tflite_relabel(struct tflite *, const struct flat_vector *inputs, const struct flat_vector *outputs,
                    struct source_node *);
extern const struct known_operator relabelling[];

/* metadata.c */
void tflite_add_metadata(struct tflite *, const struct flat_vector *entries);

/* nodes.c */
void tflite_add_nodes(struct tflite *);

/* variables.c: makes the node read each variable's latest value, and write a new one. False if it has nothing left to
 * do. */
bool tflite_follow_variables(struct tflite *, const struct flat_table *, struct source_node *);
