/* A convolution and the depthwise layer or max pool after it, as one task. */
#pragma once

#include "host/task/task.h"

/* The two halves, each a task of its own. A pool is given as a depthwise convolution. */
struct task pair_head(const struct task *);
struct task pair_tail(const struct task *);
/* The reverse. */
/* The first layer's box, which the pair has, with the padding of the second's. */
const struct box *pair_box(struct arena *, const struct task *pair, const struct task *tail);
struct task pair_of(const struct task_kind *, const struct task *head, const struct task *tail);

/* What the pair calls an operand of its tail, or OPERAND_COUNT if it has no such one. */
enum operand pair_operand(enum operand of_tail);
