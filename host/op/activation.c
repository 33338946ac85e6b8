#include "host/op/activation.h"

#include <math.h>

const char *const activation_names[ACTIVATION_COUNT] = {
    "none", "relu", "relu6", "clip", "leaky_relu", "hard_sigmoid", "hard_swish", "sigmoid", "silu", "tanh", "gelu",
};

int activation_parameter_count(enum activation_kind kind)
{
    return kind == ACTIVATION_CLIP || kind == ACTIVATION_HARD_SIGMOID ? 2 : kind == ACTIVATION_LEAKY_RELU;
}

bool activation_is_piecewise(enum activation_kind kind)
{
    return kind <= ACTIVATION_HARD_SWISH;
}

bool activation_clamps(const struct activation *activation, float *least, float *most)
{
    enum activation_kind kind = activation->kind;
    *least = kind == ACTIVATION_CLIP ? activation->alpha : 0;
    *most = kind == ACTIVATION_CLIP ? activation->beta : kind == ACTIVATION_RELU6 ? 6 : INFINITY;
    return kind == ACTIVATION_RELU || kind == ACTIVATION_RELU6 || kind == ACTIVATION_CLIP;
}

struct activation activation_clip(float low, float high)
{
    if (low == 0 && (high == 6 || high == INFINITY))
        return (struct activation){.kind = high == 6 ? ACTIVATION_RELU6 : ACTIVATION_RELU};
    return (struct activation){ACTIVATION_CLIP, low, high};
}

static int clip(struct formula *f, int x, double low, double high)
{
    return formula_with(f, OP_MIN, formula_with(f, OP_MAX, x, low), high);
}

static int hard_sigmoid(struct formula *f, int x, double alpha, double beta)
{
    return clip(f, formula_with(f, OP_ADD, formula_with(f, OP_MULTIPLY, x, alpha), beta), 0, 1);
}

/* Adding before scaling keeps the small results near -3. */
static int hard_swish(struct formula *f, int x)
{
    int gate = formula_with(f, OP_MULTIPLY, clip(f, formula_with(f, OP_ADD, x, 3), 0, 6), 1.0 / 6);
    return formula_binary(f, OP_MULTIPLY, x, gate);
}

int activation_formula(struct formula *f, const struct activation *activation, int x)
{
    switch (activation->kind) {
    case ACTIVATION_RELU:
        return formula_with(f, OP_MAX, x, 0);
    case ACTIVATION_RELU6:
        return clip(f, x, 0, 6);
    case ACTIVATION_CLIP:
        return clip(f, x, activation->alpha, activation->beta);
    case ACTIVATION_LEAKY_RELU: {
        int negative = formula_with(f, OP_LESS, x, 0);
        return formula_select(f, negative, formula_with(f, OP_MULTIPLY, x, activation->alpha), x);
    }
    case ACTIVATION_HARD_SIGMOID:
        return hard_sigmoid(f, x, activation->alpha, activation->beta);
    case ACTIVATION_HARD_SWISH:
        return hard_swish(f, x);
    case ACTIVATION_SIGMOID:
        return formula_binary(f, OP_GATE, formula_constant(f, f->terms[x].dtype, 1), x);
    case ACTIVATION_SILU:
        return formula_binary(f, OP_GATE, x, x);
    case ACTIVATION_TANH:
        return formula_unary(f, OP_TANH, x);
    case ACTIVATION_GELU:
        return formula_unary(f, OP_GELU, x);
    default:
        return x;
    }
}

const struct approximation *activation_approximation(enum activation_kind kind)
{
    /* Minimax fits, which err by less than 7e-4 and 3e-4. Squaring raises the degree at half the cost of Horner's rule.
     */
    static const struct approximation silu = {9.729234F,
                                              {{THEN_SCALE, 0.02973878F},
                                               {THEN_ADD, -0.3415942F},
                                               {.kind = THEN_SQUARE},
                                               {THEN_ADD, 0.06314817F},
                                               {.kind = THEN_TIMES_DISTANCE},
                                               {THEN_ADD, 0.304271F},
                                               {.kind = THEN_SQUARE},
                                               {THEN_ADD, -0.935698F},
                                               {.kind = THEN_SQUARE},
                                               {.kind = THEN_SQUARE},
                                               {.kind = THEN_TIMES_DISTANCE}}};
    static const struct approximation gelu = {4.256164F,
                                              {{THEN_SCALE, 0.1841437F},
                                               {THEN_ADD, -0.801784F},
                                               {.kind = THEN_SQUARE},
                                               {THEN_ADD, -0.911391F},
                                               {.kind = THEN_SQUARE},
                                               {THEN_ADD, -0.911754F},
                                               {.kind = THEN_SQUARE},
                                               {.kind = THEN_SQUARE},
                                               {.kind = THEN_TIMES_DISTANCE}}};
    return kind == ACTIVATION_SILU ? &silu : kind == ACTIVATION_GELU ? &gelu : NULL;
}

int activation_portable_formula(struct formula *f, const struct activation *activation, int x)
{
    const struct approximation *approximation = activation_approximation(activation->kind);
    if (!approximation)
        return activation_formula(f, activation, x);

    int distance = formula_with(f, OP_AT_MOST, formula_unary(f, OP_ABS, x), approximation->reach);
    int shortfall = distance;
    for (const struct approximation_step *step = approximation->steps; step->kind != THEN_STOP; step++) {
        if (step->kind == THEN_ADD || step->kind == THEN_SCALE)
            shortfall = formula_with(f, step->kind == THEN_ADD ? OP_ADD : OP_MULTIPLY, shortfall, step->constant);
        else
            shortfall = formula_binary(f, OP_MULTIPLY, shortfall, step->kind == THEN_SQUARE ? shortfall : distance);
    }
    return formula_binary(f, OP_SUBTRACT, formula_with(f, OP_AT_LEAST, x, 0), shortfall);
}

const struct fixed_approximation *activation_in_fixed_point(enum activation_kind kind)
{
    /* The first two are minimax fits, and the third is exact. */
    static const struct fixed_approximation silu = {10.1229F,
                                                    -0.72679F,
                                                    {{FIXED_SQUARE},
                                                     {FIXED_ADD, 0.28967F},
                                                     {FIXED_TIMES_FIRST},
                                                     {FIXED_ADD, 0.8838F},
                                                     {FIXED_SQUARE},
                                                     {FIXED_ADD, -0.92217F},
                                                     {FIXED_SQUARE},
                                                     {FIXED_ADD, 0.00558F},
                                                     {FIXED_SQUARE}}};
    static const struct fixed_approximation gelu = {4.44872F,
                                                    -0.85576F,
                                                    {{FIXED_SQUARE},
                                                     {FIXED_ADD, -0.86084F},
                                                     {FIXED_SQUARE},
                                                     {FIXED_ADD, -0.82685F},
                                                     {FIXED_TIMES_FIRST},
                                                     {FIXED_ADD, 0.01157F},
                                                     {FIXED_SQUARE}}};
    static const struct fixed_approximation hard_swish = {3, -1 + 1.0F / FIXED_ONE, {{FIXED_HALVE_AND_NEGATE}}};
    return kind == ACTIVATION_SILU         ? &silu
           : kind == ACTIVATION_GELU       ? &gelu
           : kind == ACTIVATION_HARD_SWISH ? &hard_swish
                                           : NULL;
}

int16_t fixed_fraction(double value)
{
    return (int16_t)lrint(value * FIXED_ONE);
}

/* The least i16 has a magnitude only as an unsigned number. */
static int bounded_magnitude(struct formula *f, int x, int bound)
{
    int magnitude = formula_convert(f, OP_REINTERPRET, formula_unary(f, OP_ABS, x), DTYPE_U16);
    int bounded = formula_binary(f, OP_MIN, magnitude, formula_convert(f, OP_REINTERPRET, bound, DTYPE_U16));
    return formula_convert(f, OP_REINTERPRET, bounded, DTYPE_I16);
}

int activation_fixed_formula(struct formula *f, const struct fixed_approximation *approximation, int x, int shift)
{
    int reach = formula_binary(f, OP_SHIFT_RIGHT, formula_constant(f, DTYPE_I16, INT16_MAX), shift);
    int distance = bounded_magnitude(f, x, reach), fraction = formula_binary(f, OP_SHIFT_LEFT, distance, shift);
    int first = formula_with(f, OP_ADD, fraction, fixed_fraction(approximation->start)), value = first;
    for (const struct fixed_step *step = approximation->steps; step->kind != FIXED_STOP; step++) {
        if (step->kind == FIXED_ADD)
            value = formula_with(f, OP_ADD, value, fixed_fraction(step->constant));
        else if (step->kind == FIXED_HALVE_AND_NEGATE)
            value = formula_unary(f, OP_NEGATE, formula_with(f, OP_SHIFT_RIGHT, value, 1));
        else
            value = formula_binary(f, OP_TIMES_FRACTION, value, step->kind == FIXED_SQUARE ? value : first);
    }
    int shortfall = formula_binary(f, OP_TIMES_FRACTION, distance, value);
    return formula_binary(f, OP_SUBTRACT, formula_with(f, OP_MAX, x, 0), shortfall);
}
