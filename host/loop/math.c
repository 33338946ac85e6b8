#include "host/loop/math.h"

#include <float.h>
#include <math.h>

/* Adding this to a float of magnitude below 2^22 rounds it to a whole number, held in the low bits. */
#define ROUNDER 0x1.8p23
/* ln 2, as a part with few enough bits that its multiples are exact, and the rest. */
#define LN2_HIGH 0x1.62ep-1
#define LN2_LOW (M_LN2 - LN2_HIGH)

static expr hold(struct builder *b, expr x)
{
    return ir_let(b, "t", x);
}

static expr multiply(struct builder *b, expr x, expr y)
{
    return ir_binary(b, OP_MULTIPLY, x, y);
}

/* x * factor + addend */
static expr scale_add(struct builder *b, expr x, double factor, expr addend)
{
    return ir_ternary(b, OP_MULTIPLY_ADD, x, ir_like(b, x, factor), addend);
}

static expr choose(struct builder *b, expr condition, expr if_true, expr if_false)
{
    return ir_ternary(b, OP_SELECT, condition, if_true, if_false);
}

static expr bits_of(struct builder *b, expr x)
{
    return ir_convert(b, OP_REINTERPRET, DTYPE_I32, x);
}

static expr float_of(struct builder *b, expr bits)
{
    return ir_convert(b, OP_REINTERPRET, DTYPE_F32, bits);
}

static expr with_sign_of(struct builder *b, expr magnitude, expr x)
{
    return float_of(b, ir_binary(b, OP_OR, bits_of(b, magnitude), ir_with(b, OP_AND, bits_of(b, x), INT32_MIN)));
}

/* Coefficients run from the constant term up. */
static expr polynomial(struct builder *b, expr x, const double coefficients[], int count)
{
    expr sum = ir_like(b, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = ir_ternary(b, OP_MULTIPLY_ADD, sum, x, ir_like(b, x, coefficients[i]));
    return sum;
}

static expr round_even(struct builder *b, expr x)
{
    expr magnitude = hold(b, ir_unary(b, OP_ABS, x));
    expr rounded = ir_with(b, OP_SUBTRACT, ir_with(b, OP_ADD, magnitude, 0x1p23), 0x1p23);
    return choose(b, ir_with(b, OP_LESS, magnitude, 0x1p23), with_sign_of(b, rounded, x), x);
}

static expr round_down(struct builder *b, expr x)
{
    expr nearest = hold(b, round_even(b, x));
    return choose(b, ir_binary(b, OP_LESS, x, nearest), ir_with(b, OP_SUBTRACT, nearest, 1), nearest);
}

/* e^x = 2^n e^r with |r| <= ln(2) / 2. The factor is built as 2^(n-1), so that n = 128 fits; below e^-86.9 it is 0. */
static expr exponential(struct builder *b, expr x)
{
    static const double twice_taylor[] = {2, 2, 1, 2.0 / 6, 2.0 / 24, 2.0 / 120, 2.0 / 720};
    expr clamped = hold(b, ir_with(b, OP_MIN, ir_with(b, OP_MAX, x, -87.3), 89));
    expr shifted = hold(b, scale_add(b, clamped, M_LOG2E, ir_like(b, x, ROUNDER + 126)));
    expr n = hold(b, ir_with(b, OP_SUBTRACT, shifted, ROUNDER + 126));
    expr r = hold(b, scale_add(b, n, -LN2_LOW, scale_add(b, n, -LN2_HIGH, clamped)));
    expr factor = float_of(b, ir_with(b, OP_SHIFT_LEFT, bits_of(b, shifted), 23));
    return multiply(b, polynomial(b, r, twice_taylor, COUNT_OF(twice_taylor)), factor);
}

/* x = 2^n m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)). */
static expr logarithm(struct builder *b, expr x)
{
    static const double twice_atanh[] = {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9};
    const double bits_of_sqrt_half = 0x3F3504F3;
    expr subnormal = hold(b, ir_with(b, OP_LESS, x, FLT_MIN));
    expr bits = hold(b, bits_of(b, choose(b, subnormal, ir_with(b, OP_MULTIPLY, x, 0x1p24), x)));
    expr exponent = hold(b, ir_with(b, OP_SHIFT_RIGHT, ir_with(b, OP_SUBTRACT, bits, bits_of_sqrt_half), 23));
    expr m = hold(b, float_of(b, ir_binary(b, OP_SUBTRACT, bits, ir_with(b, OP_SHIFT_LEFT, exponent, 23))));
    expr n = ir_binary(b, OP_SUBTRACT, ir_convert(b, OP_CAST, DTYPE_F32, exponent),
                       choose(b, subnormal, ir_like(b, x, 24), ir_like(b, x, 0)));
    expr s = hold(b, ir_binary(b, OP_DIVIDE, ir_with(b, OP_SUBTRACT, m, 1), ir_with(b, OP_ADD, m, 1)));
    expr result = scale_add(
        b, n, M_LN2, multiply(b, s, polynomial(b, hold(b, multiply(b, s, s)), twice_atanh, COUNT_OF(twice_atanh))));

    result = choose(b, ir_with(b, OP_LESS, x, INFINITY), result, x);
    result = choose(b, ir_with(b, OP_EQUAL, x, 0), ir_like(b, x, -INFINITY), result);
    return choose(b, ir_with(b, OP_LESS, x, 0), ir_like(b, x, NAN), result);
}

/* An odd function: a series below `limit`, where the formula for large values would cancel. */
static expr odd_function(struct builder *b, expr x, double limit, const double series[], int count, expr large)
{
    expr small = multiply(b, x, polynomial(b, hold(b, multiply(b, x, x)), series, count));
    return choose(b, ir_with(b, OP_LESS, ir_unary(b, OP_ABS, x), limit), small, with_sign_of(b, large, x));
}

static expr hyperbolic_tangent(struct builder *b, expr x)
{
    static const double taylor[] = {1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835};
    expr decay = hold(b, exponential(b, hold(b, ir_with(b, OP_MULTIPLY, ir_unary(b, OP_ABS, x), -2))));
    expr large = ir_binary(b, OP_DIVIDE, scale_add(b, decay, -1, ir_like(b, x, 1)), ir_with(b, OP_ADD, decay, 1));
    return odd_function(b, x, 0.3, taylor, COUNT_OF(taylor), large);
}

/* Abramowitz and Stegun's formula 7.1.26 for large values. */
static expr error_function(struct builder *b, expr x)
{
    static const double taylor[] = {M_2_SQRTPI,       -M_2_SQRTPI / 3,  M_2_SQRTPI / 10,
                                    -M_2_SQRTPI / 42, M_2_SQRTPI / 216, -M_2_SQRTPI / 1320};
    static const double tail[] = {0, -0.254829592, 0.284496736, -1.421413741, 1.453152027, -1.061405429};
    expr one = ir_like(b, x, 1);
    expr t = hold(b, ir_binary(b, OP_DIVIDE, one, scale_add(b, ir_unary(b, OP_ABS, x), 0.3275911, one)));
    expr decay = exponential(b, hold(b, ir_unary(b, OP_NEGATE, multiply(b, x, x))));
    expr large = ir_ternary(b, OP_MULTIPLY_ADD, polynomial(b, t, tail, COUNT_OF(tail)), decay, one);
    return odd_function(b, x, 0.5, taylor, COUNT_OF(taylor), large);
}

/* sin(x + shift * pi) = +-sin(r) with |r| <= pi / 2. Pi comes in three parts, whose multiples stay exact up to |x| of
 * 10^4. */
static expr sine(struct builder *b, expr x, double shift)
{
    static const double taylor[] = {1, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800};
    const double pi_high = 0x1.92p1, pi_middle = 0x1.fb4p-11;
    expr shifted = hold(b, ir_with(b, OP_ADD, scale_add(b, x, M_1_PI, ir_like(b, x, shift)), ROUNDER));
    expr n = hold(b, ir_with(b, OP_SUBTRACT, ir_with(b, OP_SUBTRACT, shifted, ROUNDER), shift));
    expr r =
        hold(b, scale_add(b, n, pi_high + pi_middle - M_PI, scale_add(b, n, -pi_middle, scale_add(b, n, -pi_high, x))));
    expr value = multiply(b, r, polynomial(b, hold(b, multiply(b, r, r)), taylor, COUNT_OF(taylor)));
    return float_of(b, ir_binary(b, OP_XOR, bits_of(b, value), ir_with(b, OP_SHIFT_LEFT, bits_of(b, shifted), 31)));
}

static expr power(struct builder *b, expr x, expr y)
{
    expr magnitude = hold(b, exponential(b, hold(b, multiply(b, y, logarithm(b, hold(b, ir_unary(b, OP_ABS, x)))))));
    expr half = hold(b, ir_with(b, OP_MULTIPLY, y, 0.5));
    expr even = ir_binary(b, OP_EQUAL, round_even(b, half), half), whole = ir_binary(b, OP_EQUAL, round_even(b, y), y);
    expr of_negative =
        choose(b, even, magnitude, choose(b, whole, ir_unary(b, OP_NEGATE, magnitude), ir_like(b, x, NAN)));
    expr result = choose(b, ir_with(b, OP_LESS, x, 0), of_negative, magnitude);
    return choose(b, ir_binary(b, OP_OR, ir_with(b, OP_EQUAL, y, 0), ir_with(b, OP_EQUAL, x, 1)), ir_like(b, x, 1),
                  result);
}

expr ir_math(struct builder *b, enum op op, const expr operands[])
{
    expr x = hold(b, operands[0]);
    switch (op) {
    case OP_ROUND:
        return round_even(b, x);
    case OP_FLOOR:
        return round_down(b, x);
    case OP_EXP:
        return exponential(b, x);
    case OP_LOG:
        return logarithm(b, x);
    case OP_TANH:
        return hyperbolic_tangent(b, x);
    case OP_ERF:
        return error_function(b, x);
    case OP_SIN:
        return sine(b, x, 0);
    case OP_COS:
        return sine(b, x, 0.5);
    case OP_POWER:
        return power(b, x, hold(b, operands[1]));
    default:
        return op_arity(op) == 1   ? ir_unary(b, op, x)
               : op_arity(op) == 2 ? ir_binary(b, op, x, operands[1])
                                   : ir_ternary(b, op, x, operands[1], operands[2]);
    }
}

expr ir_formula(struct builder *b, const struct formula *formula, const expr inputs[], int lanes)
{
    expr values[MAX_TERMS] = {0};
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        if (term->kind != TERM_APPLY) {
            values[i] = term->kind == TERM_INPUT ? hold(b, inputs[term->operands[0]])
                                                 : ir_constant(b, term->dtype, lanes, term->value);
            continue;
        }
        expr operands[] = {values[term->operands[0]], values[term->operands[1]], values[term->operands[2]]};
        values[i] = hold(b, term->op == OP_CAST ? ir_convert(b, OP_CAST, term->dtype, operands[0])
                                                : ir_math(b, term->op, operands));
    }
    return values[formula->count - 1];
}
