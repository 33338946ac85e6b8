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
