/* Winograd's inner product of 1968, for processors whose adders work beside their multipliers, as AMD's do. Two steps
 * of a sum take one multiplication, and two additions:
 *
 *     x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
 *
 * The last two terms are summed once for each row of x and each column of w: that is its excess. Adding a small number
 * to a large one would lose its bits, so rows and columns are first balanced: scaled to a mean magnitude of 1. Every
 * other pair of steps also has its first negated in both, so that the excess of positive values stays small. */
#pragma once

#include "host/loop/build.h"

/* What is stored for each balanced row or column. */
enum { BALANCE_SCALE, BALANCE_EXCESS, BALANCE_FIELDS };

/* A row of `count` elements, which zeros fill up to a whole vector, and where its fields go. */
struct unbalanced {
    const struct array *x, *balances;
    expr start, fields;
    int64_t count;
};

/* The second needs the first's result. With other rows' work between the two, it does not wait for that. */
void find_row_scale(struct builder *, const struct unbalanced *);
void balance_row(struct builder *, const struct unbalanced *);

/* Balances a vector of columns, whose `count` steps are `pitch` apart. Its fields are two further steps, with the
 * excess negated. */
void balance_columns(struct builder *, const struct array *w, expr start, int64_t count, int64_t pitch);

/* Undoes the negation of a balanced column's step. */
expr with_own_sign(struct builder *, expr weights, expr step);

/* A tile's sums start from these, and become results through the second. `row` and `column` are where the fields of a
 * row and of a vector of columns are. */
struct balanced {
    const struct array *row_balances, *w;
    expr row, column;
    int64_t pitch; /* of w */
};
expr crossed_start(struct builder *, const struct balanced *);
expr balanced_result(struct builder *, const struct balanced *, expr sum);
