#pragma once

#include "host/graph/flow/control.h"
#include "host/network/memory_plan.h"
#include "host/network/network.h"

/* What network.c, which turns layers into calls, shares with steps.c. */

struct planner {
    struct arena *arena;
    struct network *network;
    struct table distinct_kernels, lowerings;
    struct place
        *homes;      /* by tensor; in the workspace, the offset is an allocation's position until memory is planned */
    int64_t *insets; /* by tensor: how many bytes into its home it begins, as a chain's ribbons do */
    LIST(struct allocation) allocations;
    LIST(struct pending {
        struct place *place;
        int allocation;
    })
    pending;

    int layer;
    int moment;     /* when memory is needed: the layer, or the first of its chain, whose members all run at once */
    int *loop_ends; /* by the layer that begins the loop */
    int open_loops[MAX_NESTING], depth;
};

/* Gives the ports their homes, and adds the checks that come before any layer. */
void begin_steps(struct planner *);
/* Plans the workspace, and aims the places in it. */
void finish_steps(struct planner *);

/* Returns its places, for the caller to aim. */
struct place *add_step(struct planner *, struct step);
struct place add_allocation(struct planner *, int64_t bytes);
struct place add_weight(struct planner *, const struct view views[], const struct kernel *packing);

/* Aims a place `bytes` into a home. */
void aim(struct planner *, struct place *, struct place home, int64_t bytes);
void aim_at_input(struct planner *, struct place *, const struct node *, int input);
void aim_at_output(struct planner *, struct place *, const struct node *);
/* A home for the numbers of a task that vary, which steps set here. */
struct place add_box(struct planner *, const struct box *);

void plan_control(struct planner *, const struct node *);
/* Around the calls of a node, which may have a branch of its own. */
void begin_calls(struct planner *, const struct node *);
void end_calls(struct planner *, const struct node *);
