#pragma once

#include "common/base/dtype.h"

/* Operations on single elements, shared by networks and the loop IR. Operands have one type,
 * but for the first of OP_SELECT and OP_LEVEL. */
enum op {
    OP_CAST,
    OP_REINTERPRET, /* the same bits as another type */
    OP_SATURATE,    /* a signed integer as the nearest of a narrower signed type */
    OP_NEGATE,
    OP_ABS,
    OP_SQRT,
    OP_ROUND, /* halves to even */
    OP_FLOOR,
    OP_EXP,
    OP_EXPM1, /* e^x - 1 */
    OP_LOG,
    OP_LOG1P, /* ln(1 + x) */
    OP_TANH,
    OP_ERF,
    OP_ERFC,
    OP_GELU, /* x erfc(-x / sqrt(2)) / 2 */
    OP_ATAN,
    OP_SIN,
    OP_COS,

    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,    /* integers round toward zero, and give 0 for a divisor of 0 */
    OP_REMAINDER, /* integers only; has the dividend's sign */
    OP_MIN,       /* a NaN in either operand comes through */
    OP_MAX,
    OP_AT_MOST, /* the same two, for a bound that is known not to be a NaN */
    OP_AT_LEAST,
    OP_POWER, /* integers wrap, and round toward zero */
    OP_GATE,  /* x / (1 + e^-y) */
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT,
    /* x y / 2^31 of two i32, rounded down; or x y / 2^15 of two i16, with halves rounded up. Not both are the least. */
    OP_TIMES_FRACTION,
    OP_SATURATING_ADD, /* of two i16 */
    OP_NARROW_SUM,     /* of two i32, as the narrower type that it is known to fit. The second is one for all lanes */
    OP_LESS,
    OP_LESS_EQUAL,
    OP_EQUAL,

    OP_SELECT,
    OP_MULTIPLY_ADD,
    /* An f32 as the nearest i32 between two whole f32, which are below 2^22. Halves go to even. In a formula, the
     * bounds may instead be i8 or i16, and the result then has their type. */
    OP_LEVEL,
    OP_COUNT,
};

extern const char *const op_names[OP_COUNT];

int op_arity(enum op);
bool op_compares(enum op);
/* Whether it is a math function, which no one instruction computes. */
bool op_is_function(enum op);

/* What generated code computes, but in double precision. `operand` is the type of the last operand. */
union scalar op_evaluate(enum op, enum dtype operand, enum dtype result, const union scalar arguments[]);
union scalar scalar_of(enum dtype, double value);
