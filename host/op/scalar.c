#include "host/op/scalar.h"

#include <limits.h>
#include <math.h>

const char *const op_names[OP_COUNT] = {
    "cast",
    "reinterpret",
    "saturate",
    "negate",
    "abs",
    "sqrt",
    "round",
    "floor",
    "exp",
    "expm1",
    "log",
    "log1p",
    "tanh",
    "erf",
    "erfc",
    "gelu",
    "atan",
    "sin",
    "cos",
    "+",
    "-",
    "*",
    "/",
    "%",
    "min",
    "max",
    "at_most",
    "at_least",
    "power",
    "gate",
    "&",
    "|",
    "^",
    "<<",
    ">>",
    "times_fraction",
    "saturating_add",
    "narrow_sum",
    "<",
    "<=",
    "==",
    "select",
    "multiply_add",
    "level",
};

int op_arity(enum op op)
{
    return op < OP_ADD ? 1 : op < OP_SELECT ? 2 : 3;
}

bool op_compares(enum op op)
{
    return op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL;
}

bool op_is_function(enum op op)
{
    return (op >= OP_FLOOR && op <= OP_COS) || op == OP_POWER || op == OP_GATE;
}

union scalar scalar_of(enum dtype dtype, double value)
{
    if (dtype_is_float(dtype))
        return (union scalar){.real = value};
    if (dtype == DTYPE_BOOL)
        return (union scalar){.integer = value != 0};
    if (dtype == DTYPE_U64 && value >= 0x1p63)
        return (union scalar){.integer = (int64_t)(value < 0x1p64 ? (uint64_t)value : UINT64_MAX)};
    return (union scalar){.integer = value >= 0x1p63 ? INT64_MAX : value > -0x1p63 ? (int64_t)value : INT64_MIN};
}

/* These two are in long double, since their tails magnify rounding, and leave a double's range on the way. */
static double gelu(double x)
{
    return (double)(x * (erfcl(-x / sqrtl(2)) / 2));
}

static double gate(double x, double y)
{
    return (double)(x / (1 + expl(-y)));
}

static double evaluate_real(enum op op, double x, double y, double z)
{
    static double (*const functions[OP_COUNT])(double) = {
        [OP_ABS] = fabs,    [OP_SQRT] = sqrt,   [OP_ROUND] = rint, [OP_FLOOR] = floor, [OP_EXP] = exp,
        [OP_LOG] = log,     [OP_TANH] = tanh,   [OP_ERF] = erf,    [OP_SIN] = sin,     [OP_COS] = cos,
        [OP_EXPM1] = expm1, [OP_LOG1P] = log1p, [OP_ERFC] = erfc,  [OP_GELU] = gelu,   [OP_ATAN] = atan,
    };
    switch (op) {
    case OP_NEGATE:
        return -x;
    case OP_ADD:
        return x + y;
    case OP_SUBTRACT:
        return x - y;
    case OP_MULTIPLY:
        return x * y;
    case OP_DIVIDE:
        return x / y;
    case OP_MIN:
    case OP_AT_MOST:
        return y < x || isnan(y) ? y : x;
    case OP_MAX:
    case OP_AT_LEAST:
        return x < y || isnan(y) ? y : x;
    case OP_POWER:
        return pow(x, y);
    case OP_GATE:
        return gate(x, y);
    case OP_LESS:
        return x < y;
    case OP_LESS_EQUAL:
        return x <= y;
    case OP_EQUAL:
        return x == y;
    case OP_MULTIPLY_ADD:
        return x * y + z;
    case OP_LEVEL:
        return fmin(fmax(rint(x), y), z);
    default:
        return functions[op] ? functions[op](x) : x;
    }
}

static uint64_t integer_power(int64_t x, int64_t y)
{
    if (y < 0 && x != 1 && x != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)x;
    for (uint64_t bits = (uint64_t)y; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return result;
}

/* In unsigned arithmetic, which wraps as generated code does. */
static uint64_t evaluate_integer(enum op op, int64_t x, int64_t y, int64_t z)
{
    uint64_t a = (uint64_t)x, b = (uint64_t)y;
    switch (op) {
    case OP_NEGATE:
        return -a;
    case OP_ABS:
        return x < 0 ? -a : a;
    case OP_ADD:
    case OP_NARROW_SUM:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return y == 0 ? 0 : y == -1 ? -a : (uint64_t)(x / y);
    case OP_REMAINDER:
        return y == 0 || y == -1 ? 0 : (uint64_t)(x % y);
    case OP_MIN:
    case OP_AT_MOST:
        return (uint64_t)MIN(x, y);
    case OP_MAX:
    case OP_AT_LEAST:
        return (uint64_t)MAX(x, y);
    case OP_POWER:
        return integer_power(x, y);
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHIFT_LEFT:
        return a << (b & 63);
    case OP_SHIFT_RIGHT:
        return (uint64_t)(x >> (b & 63));
    case OP_LESS:
        return x < y;
    case OP_LESS_EQUAL:
        return x <= y;
    case OP_EQUAL:
        return x == y;
    case OP_MULTIPLY_ADD:
        return a * b + (uint64_t)z;
    default:
        return a;
    }
}

/* Its upper half looks negative. */
static uint64_t evaluate_u64(enum op op, int64_t x, int64_t y, int64_t z)
{
    uint64_t a = (uint64_t)x, b = (uint64_t)y;
    if (op == OP_DIVIDE || op == OP_REMAINDER)
        return !b ? 0 : op == OP_DIVIDE ? a / b : a % b;
    if (op == OP_SHIFT_RIGHT || op == OP_ABS)
        return op == OP_ABS ? a : a >> (b & 63);
    if (op_compares(op))
        return evaluate_integer(op, x ^ INT64_MIN, y ^ INT64_MIN, z);
    if (op >= OP_MIN && op <= OP_AT_LEAST)
        return evaluate_integer(op, x ^ INT64_MIN, y ^ INT64_MIN, z) ^ (uint64_t)INT64_MIN;
    return evaluate_integer(op, x, y, z);
}

/* Little-endian, as every supported machine is. */
static union scalar reinterpreted(enum dtype from, enum dtype to, union scalar value)
{
    uint64_t bits = 0;
    dtype_store(from, &bits, 0, value);
    return dtype_load(to, &bits, 0);
}

static int64_t evaluate_fixed_point(enum op op, enum dtype result, int64_t x, int64_t y)
{
    int64_t one = INT64_C(1) << (CHAR_BIT * dtype_size(result) - 1);
    if (op == OP_TIMES_FRACTION)
        return (x * y + (result == DTYPE_I16 ? one / 2 : 0)) >> __builtin_ctzll((uint64_t)one);
    return MIN(MAX(op == OP_SATURATE ? x : x + y, -one), one - 1);
}

union scalar op_evaluate(enum op op, enum dtype operand, enum dtype result, const union scalar arguments[])
{
    if (op == OP_REINTERPRET)
        return reinterpreted(operand, result, arguments[0]);
    if (op == OP_SELECT)
        return arguments[arguments[0].integer ? 1 : 2];
    union scalar x = arguments[0], y = arguments[MIN(1, op_arity(op) - 1)], z = arguments[op_arity(op) - 1], value;
    if (dtype_is_float(operand))
        value = scalar_of(result, evaluate_real(op, x.real, y.real, z.real));
    else if (op == OP_SATURATE || op == OP_TIMES_FRACTION || op == OP_SATURATING_ADD)
        value.integer = evaluate_fixed_point(op, result, x.integer, y.integer);
    else if (op == OP_LEVEL)
        value = scalar_of(result, evaluate_real(op, x.real, (double)y.integer, (double)z.integer));
    else if (dtype_is_float(result) || (op == OP_CAST && result == DTYPE_BOOL))
        value = scalar_of(result, operand == DTYPE_U64 ? (double)(uint64_t)x.integer : (double)x.integer);
    else
        value.integer =
            (int64_t)(operand == DTYPE_U64 ? evaluate_u64 : evaluate_integer)(op, x.integer, y.integer, z.integer);
    return reinterpreted(result, result, value);
}
