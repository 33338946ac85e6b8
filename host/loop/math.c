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

/* How a model's own quantize ends: i8(at_most(at_least(value + ROUNDER + (zero - ROUNDER), low), high)). */
struct rounding {
    int value; /* the term */
    double zero, low, high;
};

/* Moves on to the first operand of a term that applies `op` to that and a constant. */
static bool peel(const struct formula *formula, int *position, enum op op, double *constant)
{
    const struct term *term = &formula->terms[*position];
    if (term->kind != TERM_APPLY || term->op != op || term->dtype != DTYPE_F32 ||
        formula->terms[term->operands[1]].kind != TERM_CONSTANT)
        return false;
    *constant = formula->terms[term->operands[1]].value.real;
    *position = term->operands[0];
    return true;
}

static bool is_level(double value)
{
    return value >= INT8_MIN && value <= INT8_MAX && value == (int)value;
}

/* Only where no NaN is to be expected, since OP_LEVEL makes another level of that. */
static bool ends_by_rounding(const struct formula *formula, struct rounding *out)
{
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++)
        if (term->kind == TERM_INPUT && dtype_is_float(term->dtype))
            return false;
    const struct term *last = &formula->terms[formula->count - 1];
    struct formula_survey survey = formula_survey(formula);
    if (last->kind != TERM_APPLY || last->op != OP_CAST || last->dtype != DTYPE_I8 || survey.functions ||
        survey.divisions)
        return false;

    double rounder, offset;
    out->value = last->operands[0];
    if (!peel(formula, &out->value, OP_AT_MOST, &out->high) || !peel(formula, &out->value, OP_AT_LEAST, &out->low) ||
        !peel(formula, &out->value, OP_ADD, &offset) || !peel(formula, &out->value, OP_ADD, &rounder))
        return false;
    out->zero = rounder + offset;
    return rounder == rounder_of(DTYPE_F32) && is_level(out->zero) && is_level(out->low) && is_level(out->high) &&
           out->low <= out->high;
}

/* The same levels in fewer steps. */
static expr round_directly(struct builder *b, const struct rounding *rounding, expr value)
{
    expr low = ir_like(b, value, rounding->low - rounding->zero),
         high = ir_like(b, value, rounding->high - rounding->zero);
    expr steps = hold(b, ir_apply_as(b, OP_LEVEL, DTYPE_I32, (expr[]){value, low, high}));
    return hold(b, ir_apply_as(b, OP_NARROW_SUM, DTYPE_I8, (expr[]){steps, ir_like(b, steps, rounding->zero)}));
}

expr ir_formula(struct builder *b, const struct formula *formula, const expr inputs[], int lanes)
{
    expr values[MAX_TERMS] = {0};
    struct rounding rounding;
    bool rounds = ends_by_rounding(formula, &rounding);
    int result = rounds ? rounding.value : formula->count - 1;
    for (int i = 0; i <= result; i++) {
        const struct term *term = &formula->terms[i];
        const int *at = term->operands;
        values[i] = term->kind == TERM_INPUT
                        ? hold(b, inputs[at[0]])
                        : ir_term(b, term, (expr[]){values[at[0]], values[at[1]], values[at[2]]}, lanes);
    }
    return rounds ? round_directly(b, &rounding, values[result]) : values[result];
}
