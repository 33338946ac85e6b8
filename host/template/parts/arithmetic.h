/* How a task's products are computed on a target: by which dot instruction, and what x must become to feed it. */
#pragma once

#include "host/loop/build.h"
#include "host/target/dot.h"
#include "host/template/template.h"

enum dot_use {
    USE_FASTEST,
    USE_WIDE,     /* with room for sums and differences of x: 16-bit integers, or the floats that x is */
    USE_LANEWISE, /* the same, with one product a lane */
};

struct arithmetic {
    const struct target *target;
    const struct types *types;
    const struct dot *dot;
    int64_t rows; /* of the task */
    int lanes;    /* sums in a vector */
};

struct arithmetic arithmetic_of(const struct problem *, enum dot_use);

/* Whether the zero point is taken off x before the dot. Otherwise each column's sum of weights makes up for it. */
bool arithmetic_centres(const struct arithmetic *);
bool arithmetic_needs_column_sums(const struct arithmetic *);
/* Whether the dot cannot read runs of `channels` elements of x where they lie. */
bool arithmetic_stages(const struct arithmetic *, int64_t channels);
/* Whether there is a loop with split loads for it, and whether that is the default. */
bool arithmetic_can_split_loads(const struct arithmetic *);
bool arithmetic_splits_loads(const struct arithmetic *);
/* Elements of the dot's a in a vector. */
int arithmetic_x_lanes(const struct arithmetic *);
/* And in one piece of a staged copy. */
int arithmetic_staging_lanes(const struct arithmetic *);

/* Elements of x as the dot takes them. `zero` is a scalar of x's type, or NULL for floats. */
expr staged_x(struct builder *, const struct arithmetic *, expr x, expr zero);
/* A vector of what real zeros become. */
expr staged_zeros(struct builder *, const struct arithmetic *, expr zero, int lanes);

/* Copies at most a vector's worth of x to `to`, as the dot takes it. It writes a multiple of `multiple`. */
void stage_elements(struct builder *, const struct arithmetic *, struct access from, expr zero, int multiple,
                    const struct array *to, expr index);
