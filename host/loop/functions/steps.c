#include "host/loop/functions/steps.h"

#include <math.h>

expr clamped(struct builder *b, expr x, double low, double high)
{
    return with(b, OP_MIN, with(b, OP_MAX, x, low), high);
}

expr polynomial_at(struct builder *b, struct polynomial polynomial, expr x)
{
    expr sum = ir_like(b, x, polynomial.coefficients[polynomial.count - 1]);
    for (int i = polynomial.count - 2; i >= 0; i--)
        sum = ir_abreast(b, times_plus(b, sum, x, ir_like(b, x, polynomial.coefficients[i])));
    return sum;
}

expr flipped_by(struct builder *b, expr x, expr sign)
{
    expr top_bit = ir_binary(b, OP_AND, bits_of(b, sign), bits_of(b, ir_like(b, x, -0.0)));
    return real_of(b, ir_binary(b, OP_XOR, bits_of(b, x), top_bit));
}

double rounder_of(enum dtype dtype)
{
    return ldexp(1.5, precision_of(dtype)->fraction_bits);
}

expr nearest_whole(struct builder *b, expr x)
{
    return hold(b, ir_unary(b, OP_ROUND, x));
}

expr upper_half(struct builder *b, expr x)
{
    int dropped = (precision_of(x->dtype)->fraction_bits + 2) / 2;
    return real_of(b, ir_with(b, OP_AND, bits_of(b, x), -ldexp(1, dropped)));
}

struct sum exact_sum(struct builder *b, expr x, expr y)
{
    expr high = plus(b, x, y);
    expr y_kept = minus(b, high, x);
    expr x_lost = minus(b, x, minus(b, high, y_kept));
    return (struct sum){high, plus(b, x_lost, minus(b, y, y_kept))};
}

struct sum split_in_halves(struct builder *b, expr whole, struct sum part)
{
    expr high = upper_half(b, plus(b, plus(b, whole, part.high), part.low));
    return (struct sum){high, plus(b, plus(b, minus(b, whole, high), part.high), part.low)};
}

struct sum halves_of(struct builder *b, expr x)
{
    expr high = upper_half(b, x);
    return (struct sum){high, minus(b, x, high)};
}

struct sum long_product(struct builder *b, struct sum x, struct sum y)
{
    expr rest = times(b, x.low, plus(b, y.high, y.low));
    expr low = times_plus(b, x.high, y.low, rest);
    return (struct sum){times(b, x.high, y.high), low};
}
