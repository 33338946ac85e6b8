/* The numbers of a task that come at run time.
 *
 * A kind lists the numbers that may: the sizes of its axes, and then such others as strides and padding. A task that
 * has a box gets those that vary as one operand, and its kernel does the work for those. Tensors lie dense at the sizes
 * in force, unless the box gives their strides.
 *
 * In a graph, a task's own numbers are the greatest. It is spelled, estimated and tuned with the usual ones. */
#pragma once

#include "host/op/size.h"
#include "host/task/task.h"

struct box {
    struct box_number {
        bool varies;
        int64_t usual, most;
        const struct size *size; /* in a graph; NULL where it is always the greatest */
    } numbers[MAX_BOX];
    int64_t trial_operand[MAX_BOX];
};

static inline bool task_varies_in(const struct task *task, int number)
{
    return task->box && task->box->numbers[number].varies;
}

/* How many of the numbers before this one vary, which is its place in the operand. */
int box_place(const struct box *, int number);
int64_t task_number(const struct task *, int number);

/* Gives the task a box, unless all sizes are NULL or constant. There is one for each of its kind's numbers. */
void task_set_box(struct arena *, struct task *, const struct size *const sizes[]);
/* With its usual numbers. */
struct task task_as_tuned(struct arena *, const struct task *);
/* With the most that each may be, which padding does not reach together with the greatest image. */
struct task task_at_most(struct arena *, const struct task *);
/* Makes those the usual numbers. */
void box_take_most(struct box *);

/* The value of the field `varying`: the places of the numbers in their kind's list, as in "1:2". It leaves out those
 * that the rest of the spelling implies, and is NULL if that is all. */
const char *box_spell(struct arena *, const struct task *);
/* `text` may be NULL. */
MUST_USE bool box_parse(struct arena *, const char *text, struct task *, struct error *);
