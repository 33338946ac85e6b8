/* e^x = 2^n e^r, with a whole n and |r| <= ln(2) / 2. */

#include "host/loop/functions/functions.h"
#include "host/loop/math.h"

#include <math.h>

struct reduced {
    expr n;
    expr power; /* the bits of 2^(n + lift), but that the exponent wraps */
};

static struct reduced reduce(struct builder *b, expr x, int lift)
{
    const struct precision *precision = precision_of(x->dtype);
    double rounder = rounder_of(x->dtype) + precision->exponent_bias + lift;
    expr rounded = ir_abreast(b, scale_add(b, x, M_LOG2E, ir_like(b, x, rounder)));
    expr n = ir_abreast(b, with(b, OP_SUBTRACT, rounded, rounder));
    return (struct reduced){n, with(b, OP_SHIFT_LEFT, bits_of(b, rounded), precision->fraction_bits)};
}

static expr remainder_of(struct builder *b, expr x, expr n)
{
    const struct precision *precision = precision_of(x->dtype);
    expr rough = ir_abreast(b, scale_add(b, n, -precision->ln2_high, x));
    return ir_abreast(b, scale_add(b, n, -precision->ln2_low, rough));
}

static expr small_exp(struct builder *b, expr r)
{
    expr one = ir_like(b, r, 1);
    expr slope = ir_abreast(b, times_plus(b, polynomial_at(b, precision_of(r->dtype)->exp, r), r, one));
    return ir_abreast(b, times_plus(b, slope, r, one));
}

/* e^r - 1 - r + addend */
static expr curvature_plus(struct builder *b, expr r, expr addend)
{
    expr series = polynomial_at(b, precision_of(r->dtype)->exp, r);
    return times_plus(b, times(b, r, r), series, addend);
}

double exp_reach(enum dtype dtype)
{
    return (precision_of(dtype)->exponent_bias + precision_of(dtype)->headroom) * M_LN2;
}

/* value 2^n, from the power of a reduction of x that is lifted by the exponent's bias. 2^n is applied as two factors,
 * since it need not be a normal number. */
static expr scale_by_power(struct builder *b, expr value, expr power, expr x)
{
    double outer = ldexp(1, precision_of(x->dtype)->headroom);
    expr last = choose(b, ir_with(b, OP_LESS, x, 0), ir_like(b, x, 1 / outer), ir_like(b, x, outer));
    expr first = real_of(b, minus(b, power, bits_of(b, last)));
    return times(b, times(b, value, first), last);
}

expr math_exp(struct builder *b, expr x)
{
    x = clamped(b, x, -exp_reach(x->dtype), exp_reach(x->dtype));
    struct reduced parts = reduce(b, x, precision_of(x->dtype)->exponent_bias);
    return scale_by_power(b, small_exp(b, remainder_of(b, x, parts.n)), parts.power, x);
}

expr ir_exp_of_negative(struct builder *b, expr x)
{
    x = with(b, OP_MAX, x, -precision_of(x->dtype)->exponent_bias * M_LN2); /* where the power's bits are all 0 */
    struct reduced parts = reduce(b, x, 0);
    return times(b, small_exp(b, remainder_of(b, x, parts.n)), real_of(b, parts.power));
}

expr ir_lifted_exp_of_negative(struct builder *b, expr x)
{
    x = with(b, OP_MAX, x, -exp_reach(x->dtype));
    struct reduced parts = reduce(b, x, precision_of(x->dtype)->headroom);
    expr r = scale_add(b, parts.n, -M_LN2, x); /* x is a rounded difference, which errs more than this */
    return times(b, small_exp(b, r), real_of(b, parts.power));
}

expr ir_exp_of_difference(struct builder *b, expr x)
{
    return with(b, OP_MULTIPLY, ir_lifted_exp_of_negative(b, x), ldexp(1, -precision_of(x->dtype)->headroom));
}

expr exp_of_sum(struct builder *b, struct sum x)
{
    const struct precision *precision = precision_of(x.high->dtype);
    double reach = exp_reach(x.high->dtype);
    expr whole = plus(b, x.high, x.low);
    expr bounded = clamped(b, whole, -reach, reach);
    expr within = hold(b, ir_binary(b, OP_EQUAL, bounded, whole));
    struct reduced parts = reduce(b, bounded, precision->exponent_bias);

    expr high = scale_add(b, parts.n, -precision->ln2_high, choose(b, within, x.high, bounded));
    expr low = scale_add(b, parts.n, -precision->ln2_low, choose(b, within, x.low, ir_like(b, whole, 0)));
    struct sum r = exact_sum(b, high, low);
    struct sum linear = exact_sum(b, ir_like(b, whole, 1), r.high);
    expr rest = curvature_plus(b, r.high, times_plus(b, r.low, linear.high, linear.low));
    return scale_by_power(b, plus(b, linear.high, rest), parts.power, bounded);
}

expr lifted_exp(struct builder *b, struct sum x)
{
    struct reduced parts = reduce(b, plus(b, x.high, x.low), precision_of(x.high->dtype)->headroom);
    expr value = small_exp(b, plus(b, remainder_of(b, x.high, parts.n), x.low));
    return times(b, value, real_of(b, parts.power));
}

/* (e^x - 1) 2^lift, where that power of e^x is a normal number. */
static expr lifted_expm1(struct builder *b, expr x, int lift)
{
    struct reduced parts = reduce(b, x, lift);
    expr r = remainder_of(b, x, parts.n), power = real_of(b, parts.power);
    expr step = with(b, OP_SUBTRACT, power, ldexp(1, lift));
    return times_plus(b, curvature_plus(b, r, r), power, step);
}

/* Beyond this magnitude, one of e^x and 1 is lost beside the other. */
static double saturation(enum dtype dtype)
{
    return (precision_of(dtype)->fraction_bits + 4) * M_LN2;
}

/* Halved on the way, since the largest results have an n whose power overflows. */
expr math_expm1(struct builder *b, expr x)
{
    double overflow = (precision_of(x->dtype)->exponent_bias + 1.25) * M_LN2;
    expr half = lifted_expm1(b, clamped(b, x, -saturation(x->dtype), overflow), -1);
    expr is_tiny = with(b, OP_LESS, magnitude_of(b, x), exp(-saturation(x->dtype)));
    return choose(b, is_tiny, x, plus(b, half, half));
}

expr math_tanh(struct builder *b, expr x)
{
    expr doubled = with(b, OP_MIN, with(b, OP_MULTIPLY, magnitude_of(b, x), 2), saturation(x->dtype));
    struct reduced parts = reduce(b, doubled, 0);
    expr r = scale_add(b, parts.n, -M_LN2, doubled); /* where this errs much, the result hardly depends on it */
    expr power = real_of(b, parts.power);
    expr growth = times_plus(b, curvature_plus(b, r, r), power, with(b, OP_SUBTRACT, power, 1));
    return flipped_by(b, over(b, growth, with(b, OP_ADD, growth, 2)), x);
}

/* e^-y is 2^n e^r again. At the bounds, the power's bits are those of 0 and of infinity, and nothing overflows. */
static expr gate_in_halves(struct builder *b, expr x, expr y)
{
    const double fraction_bits = 10, bias = 15;
    static const double series[] = {1, -1, 0.504, -0.1675}; /* e^-r within 2e-4, for |r| <= ln(2) / 2 */
    const double rounder = 1.5 * exp2(fraction_bits) + bias;
    y = clamped(b, y, -(bias + 1) * M_LN2, bias * M_LN2);
    expr rounded = scale_add(b, y, -M_LOG2E, ir_like(b, y, rounder));
    expr r = scale_add(b, with(b, OP_SUBTRACT, rounded, rounder), M_LN2, y);

    expr bits = with(b, OP_SHIFT_LEFT, ir_convert(b, OP_REINTERPRET, DTYPE_I16, rounded), fraction_bits);
    expr power = hold(b, ir_convert(b, OP_REINTERPRET, DTYPE_F16, bits));
    expr rest = polynomial_at(b, (struct polynomial){series, COUNT_OF(series)}, r);
    return over(b, x, times_plus(b, rest, power, ir_like(b, y, 1)));
}

/* Where e^-y could overflow before the result is 0, both sides of the fraction are scaled down. */
expr math_gate(struct builder *b, expr x, expr y)
{
    if (x->dtype == DTYPE_F16)
        return gate_in_halves(b, x, y);
    const struct precision *precision = precision_of(x->dtype);

    /* At these bounds, the scaled power is just 0 and just infinite. */
    expr bounded = ir_abreast(b, clamped(b, y, -exp_reach(x->dtype) - M_LN2, precision->exponent_bias * M_LN2));
    expr exponent = negated(b, bounded);
    struct reduced parts = reduce(b, exponent, -precision->exponent_bias);
    expr rest = small_exp(b, remainder_of(b, exponent, parts.n));

    expr far_below = ir_with(b, OP_LESS, y, -saturation(x->dtype));
    expr scale = choose(b, far_below, ir_like(b, x, ldexp(1, -precision->headroom)), ir_like(b, x, 1));
    expr power = real_of(b, plus(b, parts.power, bits_of(b, scale)));
    expr denominator = ir_abreast(b, times_plus(b, rest, power, scale));
    return over(b, times(b, x, scale), denominator);
}
