/* A band is some consecutive rows of a layer's result. It is an ordinary task, on a part of each operand.
 * The rows are those of an image, the images of a batch, or the first axis of any other task.
 *
 * Where sizes vary, bands divide the greatest sizes. A band's box leaves it the rows that are in force, which may be
 * none. */
#pragma once

#include "host/graph/graph.h"

/* Elements of an operand, counted from where the whole layer's begins. */
struct part {
    int64_t origin;     /* where the band's operand begins */
    int64_t first, end; /* all that it touches lies between these */
};

/* 0 for a node that cannot be computed in bands. */
int64_t node_rows(const struct node *);
/* Whether the rows have their own parts of the operand. The others, such as weights, serve them all. */
bool node_divides(const struct node *, enum operand);
/* For an operand that it divides. The rows are [first, end), and there is at least one. */
struct part band_part(const struct node *, enum operand, int64_t first, int64_t end);
struct task band_task(struct arena *, const struct node *, int64_t first, int64_t end);
/* The same at its greatest sizes, and with no box. */
struct task greatest_band_task(struct arena *, const struct node *, int64_t first, int64_t end);

/* The tensor that has an operand's memory, and where in it the operand begins. */
struct tensor *operand_owner(const struct node *, enum operand);
int64_t operand_offset(const struct node *, enum operand);
