#include "host/loop/math.h"

#include "host/loop/functions/functions.h"

static expr round_down(struct builder *b, expr x)
{
    expr nearest = nearest_whole(b, x);
    return choose(b, ir_binary(b, OP_LESS, x, nearest), ir_with(b, OP_SUBTRACT, nearest, 1), nearest);
}

expr ir_math(struct builder *b, enum op op, const expr operands[])
{
    static expr (*const unary[OP_COUNT])(struct builder *, expr) = {
        [OP_FLOOR] = round_down, [OP_EXP] = math_exp,   [OP_EXPM1] = math_expm1, [OP_LOG] = math_log,
        [OP_LOG1P] = math_log1p, [OP_TANH] = math_tanh, [OP_ERF] = math_erf,     [OP_ERFC] = math_erfc,
        [OP_GELU] = math_gelu,   [OP_SIN] = math_sin,   [OP_COS] = math_cos,     [OP_ATAN] = math_atan,
    };
    expr x = hold(b, operands[0]);
    if (op_arity(op) == 1)
        return unary[op] ? unary[op](b, x) : ir_unary(b, op, x);
    expr y = hold(b, operands[1]);
    if (op_arity(op) == 3)
        return ir_ternary(b, op, x, y, operands[2]);
    return op == OP_POWER ? math_power(b, x, y) : op == OP_GATE ? math_gate(b, x, y) : ir_binary(b, op, x, y);
}

static expr narrow_level(struct builder *b, enum dtype dtype, const expr operands[], int lanes)
{
    expr low = ir_convert(b, OP_CAST, DTYPE_F32, operands[1]), high = ir_convert(b, OP_CAST, DTYPE_F32, operands[2]);
    expr level = hold(b, ir_apply_as(b, OP_LEVEL, DTYPE_I32, (expr[]){operands[0], low, high}));
    expr zero = ir_constant(b, DTYPE_I32, lanes, scalar_of(DTYPE_I32, 0));
    return hold(b, ir_apply_as(b, OP_NARROW_SUM, dtype, (expr[]){level, zero}));
}

expr ir_term(struct builder *b, const struct term *term, const expr operands[], int lanes)
{
    if (term->kind == TERM_CONSTANT)
        return ir_constant(b, term->dtype, lanes, term->value);
    if (term->op == OP_LEVEL && term->dtype != DTYPE_I32)
        return narrow_level(b, term->dtype, operands, lanes);
    bool converts = term->op == OP_CAST || term->op == OP_REINTERPRET || term->op == OP_SATURATE;
    bool retypes = term->op == OP_LEVEL || term->op == OP_NARROW_SUM;
    return hold(b, converts  ? ir_convert(b, term->op, term->dtype, operands[0])
                   : retypes ? ir_apply_as(b, term->op, term->dtype, operands)
                             : ir_math(b, term->op, operands));
}

expr ir_formula(struct builder *b, const struct formula *formula, const expr inputs[], int lanes)
{
    expr values[MAX_TERMS] = {0};
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        const int *at = term->operands;
        values[i] = term->kind == TERM_INPUT
                        ? hold(b, inputs[at[0]])
                        : ir_term(b, term, (expr[]){values[at[0]], values[at[1]], values[at[2]]}, lanes);
    }
    return values[formula->count - 1];
}
