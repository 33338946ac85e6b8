/* What every template shares: its parameters, and how its sums begin and end. */
#pragma once

#include "host/task/epilogue.h"
#include "host/template/parts/geometry.h"
#include "host/template/parts/panels.h"

struct operands {
    struct arithmetic arithmetic;
    struct geometry geometry;
    const struct array *given[OPERAND_COUNT]; /* the parameters, with w packed; NULL where the task has none */
    const struct array *x, *y;                /* a template may put scratch in their place */
    struct epilogue_formula epilogue;
};

/* The panels are NULL for a task without weights. */
void declare_parameters(struct builder *, const struct task *, const struct panels *,
                        const struct array *given[OPERAND_COUNT]);
/* The task's, in the steps that suit the target. */
void choose_epilogue(const struct target *, const struct task *, enum epilogue_form, struct epilogue_formula *out);
/* Also gives the builder the arithmetic's lanes. */
void declare_operands(struct builder *, const struct task *, const struct arithmetic *, const struct panels *,
                      struct operands *out);

/* x's zero point in a row, as a scalar; NULL for floats. `row` matters only where each has its own. */
expr load_x_zero(struct builder *, const struct operands *, expr row);

/* A vector of zeros of the sums' type. */
expr zero_sums(struct builder *, const struct operands *);
/* The vector that a sum starts from: the bias, or zeros. A masked piece must begin at `column`. */
expr initial_sum(struct builder *, const struct operands *, expr column, int count);

/* `count` adjacent elements in each of `rows` rows of y. */
struct run {
    expr y_index, row, column; /* of the first */
    int count, rows;
    expr row_step; /* NULL for one row */
    int skipped;   /* how far into a masked piece it begins */
};
/* Applies the epilogue to as many vectors as the run fills, and stores them. Rows of sums are MAX_TILE_VECTORS apart.
 */
void store_finished(struct builder *, const struct operands *, const expr sums[], const struct run *);
/* Whether that does anything but store. */
bool has_epilogue(const struct operands *);

/* How many of `columns` fall in vector number `vector`. */
static inline int lanes_used(int columns, int vector, int lanes)
{
    return MIN(lanes, columns - vector * lanes);
}
