#include "host/import/operators/functions.h"

#include "host/graph/flow/checks.h"

#include <math.h>

static int one_minus(struct formula *f, int x)
{
    return formula_with(f, OP_ADD, formula_unary(f, OP_NEGATE, x), 1);
}

/* An odd function, from its value at the magnitude. */
static int with_sign_of(struct formula *f, int x, int y)
{
    int is_negative = formula_with(f, OP_LESS, x, 0);
    return formula_select(f, is_negative, formula_unary(f, OP_NEGATE, y), y);
}

static int spell_tan(struct formula *f, int x)
{
    int sine = formula_unary(f, OP_SIN, x);
    return formula_binary(f, OP_DIVIDE, sine, formula_unary(f, OP_COS, x));
}

static int spell_asin(struct formula *f, int x)
{
    int below = one_minus(f, x), above = formula_with(f, OP_ADD, x, 1);
    int cosine = formula_unary(f, OP_SQRT, formula_binary(f, OP_MULTIPLY, below, above));
    return formula_unary(f, OP_ATAN, formula_binary(f, OP_DIVIDE, x, cosine));
}

static int spell_acos(struct formula *f, int x)
{
    int below = one_minus(f, x), above = formula_with(f, OP_ADD, x, 1);
    int tangent_of_half = formula_unary(f, OP_SQRT, formula_binary(f, OP_DIVIDE, below, above));
    return formula_with(f, OP_MULTIPLY, formula_unary(f, OP_ATAN, tangent_of_half), 2);
}

/* e^x / 2, which is finite a little further than e^x is. */
static int half_exp(struct formula *f, int x)
{
    int root = formula_unary(f, OP_EXP, formula_with(f, OP_MULTIPLY, x, 0.5));
    return formula_binary(f, OP_MULTIPLY, formula_with(f, OP_MULTIPLY, root, 0.5), root);
}

static int spell_sinh(struct formula *f, int x)
{
    const double far = 40; /* from here on, e^-x is lost beside e^x */
    int size = formula_unary(f, OP_ABS, x), rise = formula_unary(f, OP_EXPM1, size);
    int fall = formula_binary(f, OP_DIVIDE, rise, formula_with(f, OP_ADD, rise, 1));
    int near = formula_with(f, OP_MULTIPLY, formula_binary(f, OP_ADD, rise, fall), 0.5);
    int is_near = formula_with(f, OP_LESS, size, far);
    return with_sign_of(f, x, formula_select(f, is_near, near, half_exp(f, size)));
}

static int spell_cosh(struct formula *f, int x)
{
    int rise = half_exp(f, formula_unary(f, OP_ABS, x));
    int fall = formula_binary(f, OP_DIVIDE, formula_constant(f, f->terms[x].dtype, 0.25), rise);
    return formula_binary(f, OP_ADD, rise, fall);
}

/* ln(1 + excess), or ln(2 x) where x is so large that the two agree and the first may overflow. */
static int inverse_hyperbolic(struct formula *f, int x, int excess)
{
    int is_far = formula_binary(f, OP_LESS, formula_constant(f, f->terms[x].dtype, 0x1p28), x);
    int far = formula_with(f, OP_ADD, formula_unary(f, OP_LOG, x), M_LN2);
    return formula_select(f, is_far, far, formula_unary(f, OP_LOG1P, excess));
}

static int spell_asinh(struct formula *f, int x)
{
    int size = formula_unary(f, OP_ABS, x), square = formula_binary(f, OP_MULTIPLY, x, x);
    int root = formula_unary(f, OP_SQRT, formula_with(f, OP_ADD, square, 1));
    int bend = formula_binary(f, OP_DIVIDE, square, formula_with(f, OP_ADD, root, 1));
    return with_sign_of(f, x, inverse_hyperbolic(f, size, formula_binary(f, OP_ADD, size, bend)));
}

static int spell_acosh(struct formula *f, int x)
{
    int below = formula_with(f, OP_SUBTRACT, x, 1), low_root = formula_unary(f, OP_SQRT, below);
    int root = formula_binary(f, OP_MULTIPLY, low_root, formula_unary(f, OP_SQRT, formula_with(f, OP_ADD, x, 1)));
    return inverse_hyperbolic(f, x, formula_binary(f, OP_ADD, below, root));
}

static int spell_atanh(struct formula *f, int x)
{
    int size = formula_unary(f, OP_ABS, x), twice = formula_with(f, OP_MULTIPLY, size, 2);
    int logarithm = formula_unary(f, OP_LOG1P, formula_binary(f, OP_DIVIDE, twice, one_minus(f, size)));
    return with_sign_of(f, x, formula_with(f, OP_MULTIPLY, logarithm, 0.5));
}

struct view import_function(struct operation *op)
{
    static int (*const spellings[])(struct formula *, int) = {
        [TAN] = spell_tan,   [ASIN] = spell_asin,   [ACOS] = spell_acos,   [SINH] = spell_sinh,
        [COSH] = spell_cosh, [ASINH] = spell_asinh, [ACOSH] = spell_acosh, [ATANH] = spell_atanh};
    struct view x = graph_float(op->graph, input_of(op, 0));
    struct formula f = {0};
    spellings[op->variant](&f, formula_input(&f, 0, view_dtype(&x)));
    return graph_map(op->graph, &f, &x, 1);
}

/* Of minus zero too. */
static struct view has_minus_sign(struct graph *graph, struct view x)
{
    return graph_with(graph, OP_LESS, reinterpret(graph, x, view_dtype(&x) == DTYPE_F64 ? DTYPE_I64 : DTYPE_I32), 0);
}

static struct view negated_where(struct graph *graph, struct view condition, struct view x)
{
    return graph_select(graph, condition, graph_unary(graph, OP_NEGATE, x), x);
}

struct view import_atan2(struct operation *op)
{
    struct graph *graph = op->graph;
    struct view y = graph_float(graph, input_of(op, 0)), x = graph_float(graph, input_of(op, 1));
    struct view rise = graph_unary(graph, OP_ABS, y), run = graph_unary(graph, OP_ABS, x);
    /* Two zeros and two infinities have no quotient. */
    struct view slope_of_equals = graph_cast(graph, graph_cast(graph, rise, DTYPE_BOOL), view_dtype(&y));
    struct view slope = graph_select(graph, graph_binary(graph, OP_EQUAL, rise, run), slope_of_equals,
                                     graph_binary(graph, OP_DIVIDE, rise, run));
    struct view angle = graph_unary(graph, OP_ATAN, slope);
    struct view mirrored = graph_with(graph, OP_ADD, graph_unary(graph, OP_NEGATE, angle), M_PI);
    return negated_where(graph, has_minus_sign(graph, y),
                         graph_select(graph, has_minus_sign(graph, x), mirrored, angle));
}

/* Long division in f64, with digits so short that each step is exact. */
struct view truncated_remainder(struct graph *graph, struct view x, struct view y)
{
    enum { DIGIT_BITS = 28, DIGITS = 10 };
    if (!dtype_is_float(view_dtype(&x)))
        return graph_divide(graph, OP_REMAINDER, x, y);
    GRAPH_REQUIRE_SUPPORTED(graph, view_dtype(&x) == DTYPE_F32 && view_dtype(&y) == DTYPE_F32,
                            "the remainder of doubles is not supported");

    struct view left = graph_cast(graph, graph_unary(graph, OP_ABS, x), DTYPE_F64);
    struct view divisor =
        graph_with(graph, OP_MIN, graph_cast(graph, graph_unary(graph, OP_ABS, y), DTYPE_F64), 0x1p200);
    for (int digit = DIGITS - 1; digit >= 0; digit--) {
        struct formula f = {0};
        int rest = formula_input(&f, 0, DTYPE_F64);
        int unit = formula_with(&f, OP_MULTIPLY, formula_input(&f, 1, DTYPE_F64), ldexp(1, digit * DIGIT_BITS));
        int times = formula_unary(&f, OP_FLOOR, formula_binary(&f, OP_DIVIDE, rest, unit));
        formula_binary(&f, OP_SUBTRACT, rest, formula_binary(&f, OP_MULTIPLY, times, unit));
        left = graph_map(graph, &f, (struct view[]){left, divisor}, 2);
    }
    return negated_where(graph, has_minus_sign(graph, x), graph_cast(graph, left, DTYPE_F32));
}

struct view floored_remainder(struct graph *graph, struct view x, struct view y)
{
    struct view remainder = truncated_remainder(graph, x, y);
    struct view signs_differ =
        graph_binary(graph, OP_XOR, graph_with(graph, OP_LESS, remainder, 0), graph_with(graph, OP_LESS, y, 0));
    struct view adjusted = graph_select(graph, signs_differ, graph_binary(graph, OP_ADD, remainder, y), remainder);
    return graph_select(graph, graph_with(graph, OP_EQUAL, remainder, 0), remainder, adjusted);
}

struct view is_infinite(struct graph *graph, struct view x, bool negative, bool positive)
{
    x = graph_float(graph, x);
    return graph_with(graph, OP_EQUAL, negative && positive ? graph_unary(graph, OP_ABS, x) : x,
                      positive   ? INFINITY
                      : negative ? -INFINITY
                                 : NAN);
}

static struct view integer_input(struct operation *op, int index)
{
    struct view x = input_of(op, index);
    REQUIRE_SUPPORTED(op, !dtype_is_float(view_dtype(&x)) && view_dtype(&x) != DTYPE_BOOL, "it does not work on %s",
                      dtype_names[view_dtype(&x)]);
    return x;
}

struct view import_bitwise_not(struct operation *op)
{
    struct view x = integer_input(op, 0),
                all_bits = graph_cast(op->graph, graph_scalar(op->graph, DTYPE_I64, -1), view_dtype(&x));
    return graph_binary(op->graph, OP_XOR, x, all_bits);
}

struct view shift_bits(struct operation *op, bool left)
{
    struct graph *graph = op->graph;
    struct view x = integer_input(op, 0), amount = integer_input(op, 1);
    int last_bit = 8 * dtype_size(view_dtype(&x)) - 1;
    enum op shift = left ? OP_SHIFT_LEFT : OP_SHIFT_RIGHT;
    struct view within = graph_with(graph, OP_AND, amount, last_bit);
    struct view emptied = graph_with(graph, shift, graph_with(graph, shift, x, last_bit), 1);
    return graph_select(graph, graph_binary(graph, OP_EQUAL, amount, within), graph_binary(graph, shift, x, within),
                        emptied);
}

struct view reinterpret(struct graph *graph, struct view x, enum dtype to)
{
    enum dtype from = view_dtype(&x);
    GRAPH_REQUIRE(graph, dtype_size(from) == dtype_size(to) && to != DTYPE_BOOL, "it cannot read the bits of %s as %s",
                  dtype_names[from], dtype_names[to]);
    if (from == to || (!dtype_is_float(from) && !dtype_is_float(to)))
        return graph_cast(graph, x, to);

    struct formula f = {0};
    formula_term(&f, (struct term){TERM_APPLY, to, OP_REINTERPRET, .operands = {formula_input(&f, 0, from)}});
    return graph_map(graph, &f, &x, 1);
}

struct view reinterpret_as(struct operation *op, int64_t element_type)
{
    enum dtype to = op->source->format->dtype(op->graph, element_type);
    struct view x = input_of(op, 0);
    if (view_dtype(&x) == DTYPE_F32 && dtype_size(to) == dtype_size(DTYPE_F16) &&
        op->opset) /* it is an f16, held as f32 */
        x = graph_cast(op->graph, x, DTYPE_F16);
    x = reinterpret(op->graph, x, to);
    return to == DTYPE_F16 ? graph_f32(op->graph, x) : x;
}
