#include "host/op/formula.h"

#include <assert.h>

int formula_term(struct formula *formula, struct term term)
{
    assert(formula->count < MAX_TERMS);
    formula->terms[formula->count] = term;
    return formula->count++;
}

int formula_input(struct formula *formula, int input, enum dtype dtype)
{
    return formula_term(formula, (struct term){.kind = TERM_INPUT, .dtype = dtype, .operands = {input}});
}

int formula_constant(struct formula *formula, enum dtype dtype, double value)
{
    return formula_term(formula,
                        (struct term){.kind = TERM_CONSTANT, .dtype = dtype, .value = scalar_of(dtype, value)});
}

static int apply(struct formula *formula, enum op op, enum dtype dtype, int x, int y, int z)
{
    return formula_term(formula, (struct term){.kind = TERM_APPLY, .dtype = dtype, .op = op, .operands = {x, y, z}});
}

int formula_cast(struct formula *formula, int x, enum dtype to)
{
    return formula->terms[x].dtype == to ? x : apply(formula, OP_CAST, to, x, 0, 0);
}

int formula_convert(struct formula *formula, enum op op, int x, enum dtype to)
{
    return apply(formula, op, to, x, 0, 0);
}

int formula_unary(struct formula *formula, enum op op, int x)
{
    return apply(formula, op, formula->terms[x].dtype, x, 0, 0);
}

int formula_binary(struct formula *formula, enum op op, int x, int y)
{
    return apply(formula, op, op_compares(op) ? DTYPE_BOOL : formula->terms[x].dtype, x, y, 0);
}

int formula_with(struct formula *formula, enum op op, int x, double y)
{
    return formula_binary(formula, op, x, formula_constant(formula, formula->terms[x].dtype, y));
}

int formula_select(struct formula *formula, int condition, int if_true, int if_false)
{
    return apply(formula, OP_SELECT, formula->terms[if_true].dtype, condition, if_true, if_false);
}

int formula_level(struct formula *formula, int x, int low, int high)
{
    enum dtype bounds = formula->terms[high].dtype;
    return apply(formula, OP_LEVEL, dtype_is_float(bounds) ? DTYPE_I32 : bounds, x, low, high);
}

int formula_narrow_sum(struct formula *formula, int x, int y, enum dtype to)
{
    return apply(formula, OP_NARROW_SUM, to, x, y, 0);
}

enum dtype formula_dtype(const struct formula *formula)
{
    return formula->terms[formula->count - 1].dtype;
}

bool formula_rounds_to(const struct formula *formula, enum dtype dtype)
{
    const struct term *last = &formula->terms[formula->count - 1];
    return last->kind == TERM_APPLY && last->op == OP_LEVEL && last->dtype == dtype;
}

union scalar formula_evaluate(const struct formula *formula, const union scalar inputs[])
{
    union scalar values[MAX_TERMS], last = {0};
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        if (term->kind == TERM_APPLY) {
            int arity = op_arity(term->op);
            union scalar arguments[3];
            for (int j = 0; j < arity; j++)
                arguments[j] = values[term->operands[j]];
            last = op_evaluate(term->op, formula->terms[term->operands[arity - 1]].dtype, term->dtype, arguments);
        } else {
            last = term->kind == TERM_INPUT ? inputs[term->operands[0]] : term->value;
        }
        values[i] = last;
    }
    return last;
}

struct formula_survey formula_survey(const struct formula *formula)
{
    struct formula_survey survey = {0};
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++) {
        survey.widest = MAX(survey.widest, dtype_size(term->dtype));
        survey.has_floats |= dtype_is_float(term->dtype);
        if (term->kind == TERM_INPUT) {
            survey.input_count++;
            survey.input = term->dtype;
        } else if (term->kind == TERM_APPLY) {
            survey.operations++;
            survey.divisions += term->op == OP_DIVIDE || term->op == OP_REMAINDER || term->op == OP_SQRT;
            survey.functions += op_is_function(term->op);
        }
    }
    return survey;
}

static bool is_byte(enum dtype dtype)
{
    return dtype == DTYPE_I8 || dtype == DTYPE_U8;
}

bool formula_is_tabled(const struct formula *formula)
{
    enum { LONGEST_ARITHMETIC = 10 };
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++)
        if (term->kind == TERM_REDUCE)
            return false;
    struct formula_survey survey = formula_survey(formula);
    bool costly = survey.functions || survey.divisions || (survey.has_floats && survey.operations > LONGEST_ARITHMETIC);
    return costly && survey.input_count == 1 && is_byte(survey.input) && is_byte(formula_dtype(formula));
}

struct formula formula_in_halves(const struct formula *formula)
{
    struct formula halved = *formula;
    for (struct term *term = halved.terms; term < halved.terms + halved.count; term++)
        term->dtype = term->dtype == DTYPE_F32 ? DTYPE_F16 : term->dtype;
    return halved;
}
