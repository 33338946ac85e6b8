/* Which formulas a trial can check, and with what values. The agent compares integers exactly. */
#include "host/task/kinds/expression.h"

#include <math.h>

/* What rounding may do to a term. */
struct nature {
    bool inexact;  /* generated code and the reference may round it differently */
    bool cancels;  /* and near 0 they then differ by any factor */
    bool positive; /* or 0 */
    bool counts;   /* it is 0 or 1, so that its sums are exact */
};

static bool magnifies(const struct term *term, int operand)
{
    return term->op == OP_SQRT || term->op == OP_LOG || term->op == OP_LOG1P || term->op == OP_POWER ||
           (term->op == OP_DIVIDE && operand == 1);
}

static bool has_steps(const struct term *term)
{
    return term->op == OP_CAST || term->op == OP_ROUND || term->op == OP_FLOOR || term->op == OP_SIN ||
           term->op == OP_COS || term->op == OP_LEVEL || op_compares(term->op);
}

static struct nature nature_of(const struct formula *formula, const struct term *term, const struct nature known[],
                               bool positive_inputs)
{
    if (!dtype_is_float(term->dtype) && term->dtype != DTYPE_BOOL)
        return (struct nature){.positive = term->kind == TERM_INPUT && positive_inputs};
    if (!term_arity(term))
        return (struct nature){.positive = term->kind == TERM_INPUT ? positive_inputs : term->value.real >= 0};
    struct nature all = {.positive = true};
    for (int i = 0; i < term_arity(term); i++) {
        const struct nature *own = &known[term->operands[i]];
        all = (struct nature){all.inexact || own->inexact, all.cancels || own->cancels,
                              .positive = all.positive && own->positive};
    }
    if (term->kind == TERM_REDUCE)
        return term->op == OP_ADD ? (struct nature){.inexact = !known[term->operands[0]].counts,
                                                    .cancels = !all.positive,
                                                    .positive = all.positive}
                                  : all;

    /* Every target rounds a quotient correctly, which quantizing relies on. */
    bool rounds_apart = term->op == OP_DIVIDE && formula_is_in_floats(formula);
    all.inexact |= op_is_function(term->op) || rounds_apart || term->op == OP_SQRT || term->op == OP_MULTIPLY_ADD;
    if (term->dtype == DTYPE_BOOL || (term->op == OP_CAST && formula->terms[term->operands[0]].dtype == DTYPE_BOOL))
        return (struct nature){.positive = true, .counts = true};
    switch (term->op) {
    case OP_MAX:
    case OP_AT_LEAST:
        all.positive = known[term->operands[0]].positive || known[term->operands[1]].positive;
        return all;
    case OP_EXP:
        return (struct nature){.inexact = true, .positive = true};
    case OP_ABS:
    case OP_SQRT:
        return (struct nature){all.inexact, all.cancels, .positive = true};
    case OP_MULTIPLY:
        return (struct nature){all.inexact, all.cancels,
                               .positive = all.positive || term->operands[0] == term->operands[1]};
    case OP_ADD:
    case OP_MULTIPLY_ADD:
        return (struct nature){all.inexact, all.positive ? all.cancels : all.inexact, .positive = all.positive};
    case OP_SUBTRACT:
    case OP_NEGATE:
    case OP_LOG:
    case OP_SIN:
    case OP_COS:
        return (struct nature){all.inexact, all.inexact, .positive = false};
    default:
        return all;
    }
}

/* Whether trials' inputs are, which keeps roots and logarithms real. */
static bool needs_positive_inputs(const struct formula *formula)
{
    struct nature natures[MAX_TERMS];
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        for (int j = 0; j < term_arity(term); j++)
            if (magnifies(term, j) && !natures[term->operands[j]].positive)
                return true;
        natures[i] = nature_of(formula, term, natures, false);
    }
    return false;
}

void expression_narrow_trial_values(const struct task *task, enum operand operand, struct fill *fill)
{
    (void)operand;
    if (needs_positive_inputs(&task->expression->formula))
        fill->low = dtype_is_float(fill->dtype) ? fill->high / 4 : 1;
}

/* Of a term's values in a trial. Both are NaNs if it is unknown, or if a value may be a NaN. */
struct range {
    double low, high;
};

static struct range range_of(const struct term *term, const struct range known[], bool positive_inputs)
{
    static const struct range unknown = {NAN, NAN};
    if (!dtype_is_float(term->dtype)) {
        double least = (double)reduction_identity(REDUCE_MAX, term->dtype).integer;
        double most = (double)reduction_identity(REDUCE_MIN, term->dtype).integer;
        return (struct range){term->kind == TERM_INPUT && positive_inputs ? 1 : least, most};
    }
    if (term->kind == TERM_INPUT)
        return (struct range){positive_inputs ? 0.25 : -1, 1};
    if (term->kind == TERM_CONSTANT)
        return (struct range){term->value.real, term->value.real};

    struct range a = known[term->operands[term->op == OP_SELECT]], b = known[term->operands[term_arity(term) - 1]];
    if (isnan(a.low) || isnan(b.low) || (term->op == OP_DIVIDE && b.low <= 0 && b.high >= 0))
        return unknown;
    if (term->op == OP_SELECT)
        return (struct range){fmin(a.low, b.low), fmax(a.high, b.high)};
    if (term->op == OP_ABS)
        return (struct range){0, fmax(-a.low, a.high)};
    if (term->kind == TERM_REDUCE || op_is_function(term->op) || term->op == OP_MULTIPLY_ADD)
        return unknown;

    /* The rest are monotonic in each operand. */
    struct range range = {INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        union scalar operands[] = {{.real = corner & 1 ? a.high : a.low}, {.real = corner & 2 ? b.high : b.low}};
        double value = op_evaluate(term->op, DTYPE_F32, term->dtype, operands).real;
        if (!isfinite(value))
            return unknown;
        range = (struct range){fmin(range.low, value), fmax(range.high, value)};
    }
    return range;
}

/* What a NaN, or a float beyond 32 bits, becomes as an integer differs among targets. */
static bool check_casts(const struct formula *formula, bool positive_inputs, struct range ranges[], struct error *err)
{
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        bool to_integer = !dtype_is_float(term->dtype) && term->dtype != DTYPE_BOOL;
        const struct range *from = &ranges[term->operands[0]];
        if (term->kind == TERM_APPLY && term->op == OP_CAST && to_integer &&
            !(from->low >= INT32_MIN && from->high <= INT32_MAX))
            return error_input(err, "no trial could be checked, since '%s' might meet a NaN or too large a number",
                               dtype_names[term->dtype]);
        if (term->kind == TERM_APPLY && term->op == OP_LEVEL && isnan(from->low))
            return error_input(err, "no trial could be checked, since 'level' might meet a NaN");
        ranges[i] = range_of(term, ranges, positive_inputs);
    }
    return true;
}

static bool check_rounding(const struct formula *formula, bool positive_inputs, struct error *err)
{
    struct nature natures[MAX_TERMS];
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        bool is_tolerated = term->dtype == DTYPE_F16 && i == formula->count - 1; /* see task_tolerance() */
        for (int j = 0; j < term_arity(term) && !is_tolerated; j++) {
            const struct nature *own = &natures[term->operands[j]];
            if ((has_steps(term) && own->inexact) || (magnifies(term, j) && own->cancels))
                return error_input(err, "no trial could be checked, since '%s' would magnify a rounding error",
                                   expression_function_name(formula, term));
        }
        natures[i] = nature_of(formula, term, natures, positive_inputs);
    }
    return true;
}

static bool takes(const struct formula *formula, const struct term *term, int operand)
{
    enum dtype dtype = formula->terms[term->operands[operand]].dtype;
    enum dtype last = formula->terms[term->operands[term_arity(term) - 1]].dtype;
    if (term->op == OP_CAST)
        return dtype != term->dtype;
    if (term->op == OP_SELECT)
        return operand ? dtype == last && dtype != DTYPE_BOOL : dtype == DTYPE_BOOL;
    if (term->op == OP_LEVEL)
        return operand ? dtype == last && (dtype == DTYPE_I8 || dtype == DTYPE_I16) : dtype == DTYPE_F32;
    bool is_unspelled = term->op == OP_REINTERPRET || term->op == OP_SATURATE || term->op == OP_REMAINDER ||
                        (term->op >= OP_SHIFT_LEFT && term->op <= OP_NARROW_SUM);
    if (is_unspelled || dtype != last || dtype == DTYPE_F16)
        return false;
    if (term->op == OP_AND || term->op == OP_OR || term->op == OP_XOR)
        return dtype != DTYPE_F32;
    bool needs_floats = op_is_function(term->op) || term->op == OP_SQRT || term->op == OP_ROUND;
    return dtype == DTYPE_F32 || (dtype != DTYPE_BOOL && !needs_floats);
}

static bool check_type(const struct formula *formula, const struct term *term, struct error *err)
{
    if (dtype_is_storable(term->dtype))
        return true;
    if (term->kind == TERM_INPUT || term == &formula->terms[formula->count - 1])
        return error_input(err, "its inputs and y must be " STORABLE_TYPES);
    return term->dtype == DTYPE_I32 || (term->dtype == DTYPE_BOOL && term_arity(term)) ||
           error_input(err, "it cannot compute in %s", dtype_names[term->dtype]);
}

static bool check_terms(const struct expression *e, struct error *err)
{
    const struct formula *formula = &e->formula;
    term_set used = term_bit(formula->count - 1), varying = expression_varying(e);
    int inputs = 0;
    for (int i = formula->count - 1; i >= 0; i--) {
        const struct term *term = &formula->terms[i];
        if (!(used & term_bit(i)))
            return error_input(err, "y does not depend on all of its terms");
        if (!check_type(formula, term, err))
            return false;
        if (term->kind == TERM_REDUCE && (!formula_is_in_floats(formula) || formula_dtype(formula) != DTYPE_F32))
            return error_input(err, "to reduce, it needs f32 throughout");
        if (term->kind == TERM_REDUCE && !(varying & term_bit(term->operands[0])))
            return error_input(err, "it reduces a term that does not vary along the second axis");
        for (int j = 0; j < term_arity(term); j++) {
            if (!takes(formula, term, j))
                return error_input(err, "'%s' does not take an operand of that type",
                                   expression_function_name(formula, term));
            used |= term_bit(term->operands[j]);
        }
        inputs += term->kind == TERM_INPUT;
    }
    return (inputs && inputs == e->input_count) ||
           error_input(err, "y must depend on x, and on each input up to the last");
}

bool expression_check_trials(const struct task *task, struct error *err)
{
    const struct expression *e = task->expression;
    bool steps_back = false;
    for (int i = 0; i < e->input_count * MAX_RANK; i++)
        steps_back |= e->strides[i / MAX_RANK][i % MAX_RANK] < 0;
    if (e->has_y_strides || steps_back || e->input_count > MAX_SPELLED_INPUTS)
        return error_input(err, "it has nothing to tune");
    if (!check_terms(e, err))
        return false;
    if (formula_is_tabled(&e->formula)) /* its table is made as the reference is */
        return true;
    bool positive_inputs = needs_positive_inputs(&e->formula);
    return check_rounding(&e->formula, positive_inputs, err) &&
           check_casts(&e->formula, positive_inputs, (struct range[MAX_TERMS]){0}, err);
}

bool conversions_check_trials(const struct conversions *conversions, bool sums, struct error *err)
{
    if (!dtype_is_storable(conversions->x) || !dtype_is_storable(loaded_type(conversions)))
        return error_input(err, "x must be " STORABLE_TYPES ", and be loaded as one of those");
    if (sums && loaded_type(conversions) != DTYPE_F32)
        return error_input(err, "it sums in f32, so x needs a load that gives that");
    if (sums && conversions->store)
        return error_input(err, "no trial could be checked, since its store would magnify the rounding of a sum");

    /* What is only picked goes through one conversion and then the other. */
    struct expression e = expression_of_conversion(conversions->load, conversions->x);
    struct range ranges[MAX_TERMS] = {0};
    int loaded = e.formula.count - 1;
    if (conversions->store && expression_append(&e, conversions->store, loaded) < 0)
        return error_input(err, "its load and store have more than %d terms", MAX_TERMS);
    if (!check_terms(&e, err) || !check_rounding(&e.formula, false, err) ||
        !check_casts(&e.formula, false, ranges, err))
        return false;
    return !isnan(ranges[loaded].low) || error_input(err, "no trial could be checked, since its load might give a NaN");
}
