/* Loops, branches and state.
 *
 * Most tensors are made once, by one node. A cell is a tensor that stores fill: what a loop carries from one trip to
 * the next, what either side of a branch gives, state, or a concatenation at run-time places. A loop's nodes stand
 * between its beginning and its end in the one list, and a branch is a loop of one trip or none. A node that needs
 * nothing of its loop is put before it. */
#pragma once

#include "host/graph/graph.h"

enum { MAX_NESTING = 16 };
#define ENDLESS SIZE_LIMIT

struct scope {
    struct scope *outer;
    int depth;
    bool is_branch, is_closed;
    const struct size *trips;
    LIST(struct node *) nodes;
    LIST(const struct size *) equated; /* which holds only in here */
    LIST(struct scope *) inner;
    int earlier_checks; /* how many the graph had before it */
};

/* control.c */

/* Adds a node that has its output, as far outside the open loops as it can stand. */
struct node *graph_append(struct graph *, const struct node *);
/* For graph_visit(), which lists a graph's nodes again. The scope is NULL outside all loops and branches. */
void graph_list_node(struct graph *, struct scope *, struct node *);
void graph_reenter_scope(struct graph *, struct scope *);
void graph_leave_scope(struct graph *);
/* Takes back the loop or branch that is open, or that was the last thing added. */
void graph_drop_scope(struct graph *, struct scope *);
/* A run fails, for this reason, unless `room` is at least 0. */
void graph_add_check(struct graph *, const struct size *room, const char *reason);
/* After a check has made sure of it. */
void graph_equate(struct graph *, const struct size *slot, const struct size *same);
/* A size that a run sets, within the open loop or branch. Its name is the word and a number. */
const struct size *graph_new_slot(struct graph *, const char *word, int64_t least, int64_t most);
/* The value of an i64 scalar at this point of a run, held between the bounds. */
const struct size *graph_measure(struct graph *, struct view, int64_t least, int64_t most);
void graph_set_slot(struct graph *, const struct size *slot, const struct size *value);

/* It is pitched, so its sizes may change while it holds a value. */
struct view graph_cell(struct graph *, enum dtype, const struct shape *);
/* One that is filled once. */
struct view graph_dense_cell(struct graph *, enum dtype, const struct shape *);
/* Copies to a part of a cell, which is `shift` elements further on unless that is NULL. The shapes are equal. */
void graph_store(struct graph *, struct view place, const struct size *shift, struct view value);
/* Adds a node that writes to the cell of `place`. */
void graph_write(struct graph *, const struct view *place, struct node);
/* Writes one entry along the first axis of a cell where it lies, and returns the cell as it is then. */
struct view graph_store_entry(struct graph *, struct view cell, const struct size *position, struct view value);
/* Requires the value to have the cell's type and sizes, and cuts both down to what they share. */
void graph_match_cell(struct graph *, struct view *cell, struct view *value);
/* Gives each cell its value, which must have its type and sizes, as if all at once. */
void graph_assign(struct graph *, const struct view cells[], const struct view values[], int count);

struct loop {
    struct view *cells, *values; /* the values are those of this trip; and once it is closed, the last */
    int count;
    const struct size *counter, *trips; /* once it is closed, how many it made */
    struct node *beginning;
    bool starts_true;
};

/* With `is_conditional`, the first value is a bool, and the loop also ends once that is false. `stays` may be NULL, or
 * mark the values that no trip changes. */
struct loop graph_open_loop(struct graph *, const struct size *trips, const struct view initial[], const bool stays[],
                            int count, bool is_conditional);
const struct size *graph_trip_position(struct graph *, const struct loop *, bool backward);
/* The trip's element along an axis of a tensor from outside. */
struct view graph_trip_slice(struct graph *, const struct loop *, struct view, int axis, bool backward);
/* Keeps each trip's value. graph_stacked() takes the result, and gives them all along a new first axis. */
struct view graph_stack(struct graph *, const struct loop *, struct view value, bool backward);
void graph_close_loop(struct graph *, struct loop *, const struct view next[]);
struct view graph_stacked(struct graph *, const struct loop *, struct view stack);

/* What is added in between runs only if the size is at least 1. */
void graph_open_branch(struct graph *, const struct size *condition);
void graph_close_branch(struct graph *);
/* One of two values that closed branches have made, the first under the condition and the second under 1 less that.
 * `is_unused` is like `sides`: it marks those of which only the shape will be needed. */
void graph_join_branches(struct graph *, const struct size *condition, const struct view *const sides[2],
                         const bool *const is_unused[2], int count, struct view results[]);
/* A cell from before the open loop or branch, which therefore outlives it. */
struct view graph_outer_cell(struct graph *, enum dtype, const struct shape *);

/* growth.c */

/* A model's own loop. The first value is its condition, and the others may change size from trip to trip. */
struct loop_plan {
    const struct size *trips;
    const struct view *initial;
    const bool *stays;
    int count, stacked;
    int64_t bound; /* 0, or the most trips that a run may make, if the loop needs a bound and has none */
    /* Returns the next values, and after them those to stack. It may be called several times. */
    struct view *(*add_trip)(void *context, const struct loop *);
    void *context;
};

/* Returns the last values, and after them the stacks. */
const struct view *graph_add_loop(struct graph *, const struct loop_plan *);

/* state.c */

/* A tensor that keeps its value from one run to the next. `initial` is a constant that broadcasts to the shape. Along
 * an axis whose size is kept, it starts empty instead. */
struct view graph_add_state(struct graph *, const char *name, enum dtype, const struct shape *, struct view initial);
/* The axis along which a state of this shape grows, or -1. */
int kept_axis(const struct shape *);
/* The axis along which a concatenation may append to the view where it lies, or -1. */
int state_growth_axis(const struct graph *, const struct view *);
/* Gives the states their next values, in the order in which they were added. Nothing may be added after it.
 * One that has a condition, in place of NULL, keeps its elements unless that is 1. Its value is no view of a state. */
void graph_update_states(struct graph *, const struct view values[], const struct size *const conditions[]);
