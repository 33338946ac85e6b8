/* The math functions that ir_math spells out. An argument is a constant or the result of ir_let. */
#pragma once

#include "host/loop/functions/steps.h"

/* exponential.c */
expr math_exp(struct builder *, expr x);
expr math_expm1(struct builder *, expr x);
expr math_tanh(struct builder *, expr x);
expr math_gate(struct builder *, expr x, expr y);
/* e^x, rounded once, so that a result that the type can hold is exact. */
expr exp_of_sum(struct builder *, struct sum x);
/* e^x 2^headroom, for x from -exp_reach(), where it is 0, to 0. */
expr lifted_exp(struct builder *, struct sum x);
/* Beyond this magnitude, e^x is 0 or infinite with the headroom to spare. */
double exp_reach(enum dtype);

/* logarithm.c */
expr math_log(struct builder *, expr x);
expr math_log1p(struct builder *, expr x);
/* ln x to half as many digits again as its type has, for a finite x above 0. It is split in halves. */
struct sum long_log(struct builder *, expr x);

/* power.c, for integers too */
expr math_power(struct builder *, expr x, expr y);

/* error_function.c */
expr math_erf(struct builder *, expr x);
expr math_erfc(struct builder *, expr x);
expr math_gelu(struct builder *, expr x);

/* arctangent.c */
expr math_atan(struct builder *, expr x);

/* sine.c */
expr math_sin(struct builder *, expr x);
expr math_cos(struct builder *, expr x);
