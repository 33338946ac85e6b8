#include "host/loop/functions/functions.h"

#include <math.h>

/* Where erfc(x / sqrt(spread)) has long been 0. */
static double tail_end(enum dtype dtype, double spread)
{
    return sqrt(exp_reach(dtype) * spread);
}

/* e^(-x^2 / spread) 2^headroom, for a spread of 1 or 2. The exponential would magnify any rounding of x's square, so x
 * is never scaled, and is squared in halves. */
static expr lifted_decay(struct builder *b, expr x, double spread)
{
    struct sum halves = halves_of(b, x);
    expr scaled = with(b, OP_MULTIPLY, halves.high, -1 / spread);
    expr low = times(b, halves.low, scale_add(b, x, -1 / spread, scaled));
    return lifted_exp(b, (struct sum){times(b, halves.high, scaled), low});
}

/* erfc(x / sqrt(spread)) / sqrt(spread) 2^headroom, for x >= 0. */
static expr lifted_tail(struct builder *b, expr x, double spread)
{
    const struct precision *precision = precision_of(x->dtype);
    x = with(b, OP_MIN, x, tail_end(x->dtype, spread));
    expr decay = lifted_decay(b, x, spread);

    double centre = precision->erfc_centre * sqrt(spread);
    expr reciprocal = over(b, ir_like(b, x, 1), with(b, OP_ADD, x, centre));
    expr series = polynomial_at(b, precision->erfc, times(b, with(b, OP_SUBTRACT, x, centre), reciprocal));
    return times(b, times(b, series, reciprocal), decay);
}

static double unlift(enum dtype dtype)
{
    return ldexp(1, -precision_of(dtype)->headroom);
}

/* For x >= 1, where erfc is lost beside 1 but for its first digits. */
static expr far_erf(struct builder *b, expr x)
{
    struct polynomial tail = precision_of(x->dtype)->tail;
    if (!tail.count)
        return scale_add(b, lifted_tail(b, x, 1), -unlift(x->dtype), ir_like(b, x, 1));
    expr root = polynomial_at(b, tail, with(b, OP_SUBTRACT, with(b, OP_MIN, x, ERF_IS_ONE), 1));
    expr square = times(b, root, root);
    return times_plus(b, negated(b, square), square, ir_like(b, x, 1));
}

expr math_erf(struct builder *b, expr x)
{
    expr magnitude = magnitude_of(b, x);
    expr near = times_plus(b, x, polynomial_at(b, precision_of(x->dtype)->erf, times(b, x, x)), x);
    expr far = far_erf(b, magnitude);
    return choose(b, ir_with(b, OP_LESS, magnitude, 1), near, flipped_by(b, far, x));
}

expr math_erfc(struct builder *b, expr x)
{
    expr tail = with(b, OP_MULTIPLY, lifted_tail(b, magnitude_of(b, x), 1), unlift(x->dtype));
    return choose(b, ir_with(b, OP_LESS, x, 0), minus(b, ir_like(b, x, 2), tail), tail);
}

/* max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2. At infinity it is infinite, and at minus infinity NaN, as x times 0 is. */
/* A sigmoid of an odd polynomial is within 3e-5. At the reach, that sigmoid is 0 or 1. */
static expr gelu_in_halves(struct builder *b, expr x)
{
    static const double series[] = {1.595, 0.07401, -0.000703};
    const double reach = 6;
    expr bounded = clamped(b, x, -reach, reach);
    expr slope = polynomial_at(b, (struct polynomial){series, COUNT_OF(series)}, times(b, bounded, bounded));
    return math_gate(b, x, times(b, bounded, slope));
}

expr math_gelu(struct builder *b, expr x)
{
    if (x->dtype == DTYPE_F16)
        return gelu_in_halves(b, x);
    expr magnitude = magnitude_of(b, with(b, OP_MIN, x, tail_end(x->dtype, 2)));
    const struct precision *precision = precision_of(x->dtype);
    if (!precision->normal_above.count) {
        expr shortfall = times(b, magnitude, lifted_tail(b, magnitude, 2));
        return scale_add(b, shortfall, -M_SQRT1_2 * unlift(x->dtype), with(b, OP_MAX, x, 0));
    }

    expr bounded = with(b, OP_MIN, magnitude, tail_end(x->dtype, 2));
    expr ratio =
        over(b, polynomial_at(b, precision->normal_above, bounded), polynomial_at(b, precision->normal_below, bounded));
    expr shortfall = times(b, magnitude, times(b, ratio, lifted_decay(b, bounded, 2)));
    return scale_add(b, shortfall, -unlift(x->dtype), with(b, OP_MAX, x, 0));
}
