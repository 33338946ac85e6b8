#pragma once

#include "common/base/dtype.h"

/* Coefficients run from the constant term up. */
struct polynomial {
    const double *coefficients;
    int count;
};

/* All that the math functions need to know of a float type. */
struct precision {
    enum dtype integer; /* of the same width */
    int fraction_bits, exponent_bias;
    int headroom;             /* a power of two that lifts whatever could round to a subnormal into the normal range */
    double ln2_high, ln2_low; /* the first is short, so that its product with any exponent is exact */
    double half_pi[4];        /* a sum, whose first three parts have half of the type's digits each */
    double erfc_centre;

    struct polynomial exp;   /* e^r = 1 + r + r^2 P(r), for |r| <= ln(2) / 2 */
    struct polynomial atanh; /* 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2), for |s| <= 3 - sqrt(8) */
    struct polynomial sin;   /* sin(r) = r + r^3 P(r^2), for |r| <= pi / 2 */
    struct polynomial erf;   /* erf(z) = z + z P(z^2), for |z| <= 1 */
    struct polynomial erfc;  /* erfc(z) = e^(-z^2) P((z - c) / (z + c)) / (z + c), for z >= 0, where c is the centre */
    struct polynomial tail;  /* erf(z) = 1 - P(z - 1)^4, for 1 <= z <= ERF_IS_ONE; only where a short one will do */
    /* Likewise: erfc(z / sqrt(2)) / 2 = e^(-z^2 / 2) P(z) / Q(z), for z >= 0 */
    struct polynomial normal_above, normal_below;
};

#define ERF_IS_ONE 4

/* Of f32 or f64. */
const struct precision *precision_of(enum dtype);
