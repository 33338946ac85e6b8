/* The element types of a task: what `type=` spells. */
#pragma once

#include "common/base/dtype.h"

enum task_type {
    TYPE_F32,
    TYPE_HALF, /* floats, with 16-bit weights, and 16-bit arithmetic where a target has it */
    TYPE_W8,   /* floats, with weights of 8 bits */
    TYPE_W4,   /* or of 4, from -8 to 7, which the task takes one to a byte */
    TYPE_I8,
    TYPE_I8_F32,
    TYPE_I8_I32,
    TYPE_I16, /* x has no zero point, and the sums must fit 32 bits */
    TYPE_I16_F32,
    TYPE_I16_I32,
    TYPE_F16, /* as TYPE_HALF, with x and y stored in 16 bits too; or only one of them */
    TYPE_F16_F32,
    TYPE_F32_F16,
    TYPE_COUNT,
};

struct types {
    const char *name;
    enum dtype x, w, sum, y;
    int w_bits;       /* that a library stores for each weight */
    double tolerance; /* of a trial's floats, as a share of the largest. Integers must be equal */
};

extern const struct types task_types[TYPE_COUNT];

/* A depthwise layer keeps no totals in 32 bits, so it sums no more taps than this in 16. */
enum { MOST_TAPS_IN_HALVES = 13 * 13 };

static inline bool may_sum_in_halves(const struct types *types)
{
    return types->w == DTYPE_F16;
}

/* The one of those types that stores x and y so. */
static inline enum task_type half_type(enum dtype x, enum dtype y)
{
    if (x == DTYPE_F16)
        return y == DTYPE_F16 ? TYPE_F16 : TYPE_F16_F32;
    return y == DTYPE_F16 ? TYPE_F32_F16 : TYPE_HALF;
}

/* x and w are levels: integers that stand for (level - zero point) * scale. */
static inline bool sums_integers(const struct types *types)
{
    return !dtype_is_float(types->sum);
}

/* So is y. */
static inline bool requantizes(const struct types *types)
{
    return types->y == DTYPE_I8 || types->y == DTYPE_I16;
}

/* Only w is, and each weight becomes a float as it is loaded. */
static inline bool expands_weights(const struct types *types)
{
    return !sums_integers(types) && !dtype_is_float(types->w);
}

/* The narrowest type that holds both x and w as they are multiplied. */
static inline enum dtype narrowest_operands(const struct types *types)
{
    return sums_integers(types) ? types->x : expands_weights(types) ? DTYPE_F32 : types->w;
}
