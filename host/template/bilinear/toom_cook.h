/* Winograd's minimal filtering along one axis, by the Toom-Cook construction:
 *
 *     outputs = out . ((weights . taps) * (in . inputs)),  with one multiplication for each point. */
#pragma once

#include "host/template/bilinear/linear.h"

struct filtering {
    int outputs, inputs, points;
    struct matrix in, weights, out;
    int64_t divisor; /* the outputs come out this many times too large */
};

/* False if there is none that is both small and accurate enough for fp32. `out` may be NULL. */
bool filtering_create(int64_t outputs, int64_t taps, int64_t stride, struct filtering *out);
/* By what factor rounding errors in its products are larger than a direct filter's, for inputs at random. */
double filtering_noise(const struct filtering *);
struct recipe filtering_recipe(const struct filtering *, int tap);
/* How many multiplications it would take. */
int64_t filtering_points(int64_t outputs, int64_t taps, int64_t stride);

/* The same in whole numbers, so that integers are filtered exactly. `weight_growth` is how many times larger than a tap
 * a transformed weight should be at most; larger factors go to `out`, where they cost multiplications. */
bool filtering_create_whole(int64_t outputs, int64_t taps, int64_t stride, double weight_growth, struct filtering *out);

/* How many times larger than the largest input a result of the matrix can be. */
double matrix_growth(const struct matrix *);
