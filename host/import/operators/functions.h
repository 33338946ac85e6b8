/* Math and bit functions that are spelled out in the few that the loop IR has. */
#pragma once

#include "host/import/core/operation.h"

enum function { TAN, ASIN, ACOS, SINH, COSH, ASINH, ACOSH, ATANH };

/* The variant is an enum function. */
struct view import_function(struct operation *);
struct view import_atan2(struct operation *);
/* It has the dividend's sign. Of f32 it is exact, and of f64 it is refused. */
struct view truncated_remainder(struct graph *, struct view x, struct view y);
/* It has the divisor's sign. */
struct view floored_remainder(struct graph *, struct view x, struct view y);
struct view is_infinite(struct graph *, struct view, bool negative, bool positive);

struct view import_bitwise_not(struct operation *);
/* Of the first input by the second. An amount that is negative or too large shifts every bit out. */
struct view shift_bits(struct operation *, bool left);
/* The first input's bits as a type of the same width. */
struct view reinterpret_as(struct operation *, int64_t element_type);
struct view reinterpret(struct graph *, struct view, enum dtype);
