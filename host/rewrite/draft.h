/* An expression in the making, from the views that nodes read. */
#pragma once

#include "host/graph/graph.h"
#include "host/task/kinds/expression.h"

struct draft {
    struct graph *graph;
    struct shape shape; /* with what varies */
    struct expression e;
    struct view inputs[MAX_EXPRESSION_INPUTS];
    const struct size *numbers[MAX_BOX];
};

/* As few axes as all the views allow. They have one shape. */
struct shape merged_shape(struct graph *, const struct view views[], int count);
struct draft draft_begin(struct graph *, struct shape);
/* With 0 along the axes of size 1. */
struct view with_zero_strides(struct view);

/* `aligned` is the view along the draft's axes. Returns its number among the inputs, or -1 if there is no room. */
int draft_input(struct draft *, const struct view *view, struct view aligned);
/* The same as a term. */
int draft_read(struct draft *, const struct view *view, struct view aligned);
/* Adds the terms of a map, and returns the last or -1. `read` gives the term of one of the map's inputs. */
int draft_map(struct draft *, const struct node *map, int (*read)(void *context, const struct view *), void *context);
/* Once it has its inputs: makes y a part of a larger tensor. */
void draft_place(struct draft *, struct view aligned);

/* It points into the draft. */
struct task draft_task(struct draft *);
/* Gives the node the task and its inputs. */
void draft_finish(struct draft *, struct node *);
/* Whether a trial could tell its configs apart, and check them. */
bool is_worth_tuning(const struct task *, int64_t elements);
