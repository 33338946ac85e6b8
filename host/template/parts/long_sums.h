/* A sum in 16 bits stops growing once it is 2,048 times its terms, and is a few percent off long before. So a tile that
 * has such sums adds them to totals in 32 bits every so many steps, and starts them again from zero. */
#pragma once

#include "host/template/parts/arithmetic.h"

/* Scratch for the totals of one tile, or NULL if sums of `depth` terms need none. */
const struct array *totals_for(struct builder *, const struct arithmetic *, int64_t depth);

/* Both do nothing without totals. */
void clear_totals(struct builder *, const struct array *totals, const struct tile *);
void set_total(struct builder *, const struct array *totals, int row, int vector, expr value);

/* Moves the sums there. Each run does that, so only a tile that may have no run needs it, for its first values. */
void add_to_totals(struct builder *, const struct array *totals, const struct tile *);
/* Runs `part`, which is `whole` or some of its rows. */
void run_tile(struct builder *, const struct array *totals, const struct tile *whole, const struct tile *part);
/* One vector of the finished tile, from the totals if there are any. */
expr finished_sum(struct builder *, const struct array *totals, const struct tile *, int row, int vector);
