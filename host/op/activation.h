#pragma once

#include "host/op/formula.h"

enum activation_kind {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_RELU6,
    ACTIVATION_CLIP,         /* between alpha and beta */
    ACTIVATION_LEAKY_RELU,   /* alpha is the slope below zero */
    ACTIVATION_HARD_SIGMOID, /* alpha * x + beta, between 0 and 1 */
    ACTIVATION_HARD_SWISH,
    ACTIVATION_SIGMOID,
    ACTIVATION_SILU,
    ACTIVATION_TANH,
    ACTIVATION_GELU,
    ACTIVATION_COUNT,
};

struct activation {
    enum activation_kind kind;
    float alpha, beta; /* 0 where the kind has no such parameter */
};

extern const char *const activation_names[ACTIVATION_COUNT];

int activation_parameter_count(enum activation_kind);
/* Whether it needs no math function, and so has the same bits on every processor. */
bool activation_is_piecewise(enum activation_kind);
/* Whether it only holds x between two bounds. */
bool activation_clamps(const struct activation *, float *least, float *most);
/* A clip under its simplest name, so that equal layers are one task. */
struct activation activation_clip(float low, float high);
/* Adds the activation of term `x` to a formula. */
int activation_formula(struct formula *, const struct activation *, int x);

/* A smooth activation as max(x, 0), less a polynomial of the distance min(|x|, reach). The polynomial starts as that
 * distance, and goes through the steps. Each is one rounded operation, so every processor gives the same bits. */
struct approximation {
    float reach;
    struct approximation_step {
        enum { THEN_STOP, THEN_ADD, THEN_SCALE, THEN_SQUARE, THEN_TIMES_DISTANCE } kind;
        float constant;
    } steps[12];
};

/* NULL if it has none. */
const struct approximation *activation_approximation(enum activation_kind);
/* As activation_formula, but by its approximation if it has one. */
int activation_portable_formula(struct formula *, const struct activation *, int x);

/* The same in 16-bit integers: max(x, 0), less the distance times a polynomial of distance / reach. The polynomial's
 * values are fractions from -1 to 1, and its first is the distance's plus `start`. */
struct fixed_approximation {
    float reach, start;
    struct fixed_step {
        enum { FIXED_STOP, FIXED_ADD, FIXED_SQUARE, FIXED_TIMES_FIRST, FIXED_HALVE_AND_NEGATE } kind;
        float constant;
    } steps[10];
};

#define FIXED_ONE 32768.0F
#define MOST_FIXED_SHIFT 14

/* NULL if it has none. */
const struct fixed_approximation *activation_in_fixed_point(enum activation_kind);
int16_t fixed_fraction(double);
/* Both x and the result are i16, and count in units of reach * 2^shift / FIXED_ONE. */
int activation_fixed_formula(struct formula *, const struct fixed_approximation *, int x, int shift);
