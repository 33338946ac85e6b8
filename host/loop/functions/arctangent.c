/* atan(x) = pi / 2 - atan(1 / x) above 1, and atan(t) = pi / 4 + atan((t - 1) / (t + 1)). One division then leaves an
 * argument below sqrt(2) - 1, where Taylor's series gains 2.5 bits a term. */

#include "host/loop/functions/functions.h"

#include <math.h>

enum { MOST_TERMS = 21 };

expr math_atan(struct builder *b, expr x)
{
    expr a = magnitude_of(b, x), one = ir_like(b, x, 1);
    expr is_small = with(b, OP_LESS, a, M_SQRT2 - 1), is_middling = with(b, OP_LESS, a, M_SQRT2 + 1);
    expr above = choose(b, is_small, a, choose(b, is_middling, minus(b, a, one), ir_like(b, x, -1)));
    expr below = choose(b, is_small, one, choose(b, is_middling, plus(b, a, one), a));
    expr base =
        choose(b, is_small, ir_like(b, x, 0), choose(b, is_middling, ir_like(b, x, M_PI_4), ir_like(b, x, M_PI_2)));
    expr u = over(b, above, below), square = times(b, u, u);

    double terms[MOST_TERMS];
    struct polynomial series = {terms, precision_of(x->dtype)->fraction_bits * 2 / 5};
    for (int i = 0; i < series.count; i++)
        terms[i] = (i % 2 ? 1.0 : -1.0) / (2 * i + 3);
    expr rest = times_plus(b, times(b, u, square), polynomial_at(b, series, square), u);
    return flipped_by(b, plus(b, base, rest), x);
}
