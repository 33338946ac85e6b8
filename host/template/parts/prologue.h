/* The expression that computes a task's x, as a template takes it: one row at a time. */
#pragma once

#include "host/task/kinds/expression.h"
#include "host/template/parts/operands.h"

/* Writes that row to `to`, from `start` on. */
void produce_row(struct builder *, const struct operands *, const struct expression *, expr row, const struct array *to,
                 expr start);
/* Of one that gives levels, and does not reduce: `count` elements of the row, from `channel` on. */
expr produce_levels(struct builder *, const struct operands *, const struct expression *, expr row, expr channel,
                    int count);
/* The most that it gives at once. */
int produced_lanes(const struct arithmetic *);
