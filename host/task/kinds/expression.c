#include "host/task/kinds/expression.h"

#include "common/base/clock.h"
#include "host/task/box.h"
#include "host/task/kinds/layer.h"

#include <stdlib.h>
#include <string.h>

static bool same_term(const struct term *a, const struct term *b)
{
    return a->kind == b->kind && a->dtype == b->dtype && a->op == b->op && a->value.integer == b->value.integer &&
           memcmp(a->operands, b->operands, sizeof a->operands) == 0;
}

int expression_add(struct expression *e, struct term term)
{
    for (int i = 0; i < term_arity(&term); i++)
        if (term.operands[i] < 0)
            return -1;
    for (int i = 0; i < e->formula.count; i++)
        if (same_term(&e->formula.terms[i], &term))
            return i;
    return e->formula.count < MAX_TERMS ? formula_term(&e->formula, term) : -1;
}

int expression_append(struct expression *e, const struct formula *formula, int x)
{
    int places[MAX_TERMS], last = x;
    for (int i = 0; i < formula->count; i++) {
        const struct term *own = &formula->terms[i];
        struct term term = {.kind = own->kind, .dtype = own->dtype, .op = own->op, .value = own->value};
        if (own->kind == TERM_CONSTANT && own->dtype == DTYPE_F32)
            term.value.real = (float)own->value.real;
        for (int j = 0; j < term_arity(own); j++)
            term.operands[j] = places[own->operands[j]];
        last = places[i] = own->kind == TERM_INPUT ? x : expression_add(e, term);
    }
    return last;
}

struct expression expression_of_conversion(const struct formula *formula, enum dtype from)
{
    struct expression e = {.shape = {1, {1}}, .input_count = 1};
    int x = formula_input(&e.formula, 0, from);
    if (formula)
        expression_append(&e, formula, x);
    return e;
}

bool formula_is_in_floats(const struct formula *formula)
{
    for (int i = 0; i < formula->count; i++)
        if (formula->terms[i].dtype != DTYPE_F32 && formula->terms[i].dtype != DTYPE_F16 &&
            formula->terms[i].dtype != DTYPE_BOOL)
            return false;
    return true;
}

bool expression_reduces(const struct expression *e)
{
    for (int i = 0; i < e->formula.count; i++)
        if (e->formula.terms[i].kind == TERM_REDUCE)
            return true;
    return false;
}

term_set expression_varying(const struct expression *e)
{
    term_set varying = 0;
    for (int i = 0; i < e->formula.count; i++) {
        const struct term *term = &e->formula.terms[i];
        bool varies = term->kind == TERM_INPUT && e->strides[term->operands[0]][REDUCED_AXIS];
        for (int j = 0; term->kind == TERM_APPLY && j < term_arity(term); j++)
            varies |= (varying & term_bit(term->operands[j])) != 0;
        varying |= varies ? term_bit(i) : 0;
    }
    return varying;
}

void expression_plain_strides(const struct expression *e, int64_t strides[MAX_RANK])
{
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool steps = axis < e->shape.rank && e->shape.sizes[axis] > 1;
        strides[axis] = steps ? shape_product(&e->shape, axis + 1, e->shape.rank) : 0;
    }
}

/* The last vector along an axis that varies is loaded through a mask, which has no stride. */
static bool check_masked_axis(const struct task *task, struct error *err)
{
    const struct expression *e = task->expression;
    bool goes_across =
        e->shape.rank > AXIS_INNER && (e->shape.sizes[AXIS_INNER] > 1 || task_varies_in(task, AXIS_INNER));
    int axis = goes_across ? AXIS_INNER : REDUCED_AXIS;
    for (int i = 0; i < e->input_count && task_varies_in(task, axis); i++)
        if (e->strides[i][axis] > 1 || e->strides[i][axis] < 0 || task_varies_in(task, stride_number(e, i, axis)))
            return error_input(err, "it reduces and its last axis varies, so %s needs a fixed stride of 0 or 1 there",
                               operand_names[expression_operand(i)]);
    return true;
}

static bool check(const struct task *task, struct error *err)
{
    const struct expression *e = task->expression;
    if (!shape_fits(&e->shape))
        return task_too_large(err, "its shape");
    if (expression_reduces(e) && e->shape.rank != 2 && e->shape.rank != 3)
        return error_input(err, "to reduce, it needs a shape of two or three axes");
    for (int i = 1; i < e->input_count; i++)
        if (task_elements(task, expression_operand(i)) >= MAX_ELEMENTS)
            return task_too_large(err, operand_names[expression_operand(i)]);
    return !expression_reduces(e) || check_masked_axis(task, err);
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    struct expression *e = (struct expression *)task->expression;
    for (int axis = 0; axis < e->shape.rank; axis++) {
        out[axis] = &e->shape.sizes[axis];
        for (int i = 0; i < e->input_count; i++)
            out[stride_number(e, i, axis)] = &e->strides[i][axis];
        out[stride_number(e, e->input_count, axis)] = &e->y_strides[axis];
    }
    return stride_number(e, e->input_count + e->has_y_strides, 0);
}

/* The strides of an input that is contiguous follow the sizes after them. */
static bool implies_varying(const struct task *task, const struct box *box, int number)
{
    const struct expression *e = task->expression;
    int rank = e->shape.rank, input = number / rank - 1;
    int64_t plain[MAX_RANK];
    expression_plain_strides(e, plain);
    if (input < 0 || input >= e->input_count || memcmp(e->strides[input], plain, sizeof plain) != 0)
        return false;

    bool follows = false;
    for (int axis = number % rank + 1; axis < rank; axis++)
        follows |= box->numbers[axis].varies;
    return follows && plain[number % rank];
}

static bool keeps_length(const struct expression *e)
{
    return !expression_reduces(e) || expression_varying(e) & term_bit(e->formula.count - 1);
}

static struct shape reach_of(const struct shape *shape, const int64_t strides[], int64_t last)
{
    int64_t reach = last;
    for (int axis = 0; axis < shape->rank; axis++)
        reach += (shape->sizes[axis] - 1) * llabs(strides[axis]);
    return (struct shape){1, {reach}};
}

enum dtype expression_input_type(const struct expression *e, int input)
{
    for (const struct term *term = e->formula.terms; term < e->formula.terms + e->formula.count; term++)
        if (term->kind == TERM_INPUT && (term->operands[0] == input || e->interleaves))
            return term->dtype;
    return DTYPE_F32;
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct expression *e = task->expression;
    if (which == OPERAND_Y) {
        struct operand_type y = {formula_dtype(&e->formula), e->shape};
        y.shape.sizes[REDUCED_AXIS] = keeps_length(e) ? e->shape.sizes[REDUCED_AXIS] : 1;
        if (e->has_y_strides)
            y.shape = reach_of(&e->shape, e->y_strides, e->interleaves ? e->input_count : 1);
        return y;
    }
    int input = which == OPERAND_X ? 0 : (int)which - OPERAND_X1 + 1;
    if (input >= e->input_count || (which != OPERAND_X && which < OPERAND_X1))
        return ABSENT_OPERAND;
    return (struct operand_type){expression_input_type(e, input), reach_of(&e->shape, e->strides[input], 1)};
}

static struct product_sizes sizes(const struct task *task)
{
    const struct shape *shape = &task->expression->shape;
    return (struct product_sizes){shape_product(shape, 0, shape->rank - 1), shape->sizes[shape->rank - 1], 1};
}

/* A copy counts as one. */
static double flops(const struct task *task)
{
    const struct expression *e = task->expression;
    term_set each = expression_reduces(e) ? expression_varying(e) : ~(term_set)0;
    int operations = 0;
    for (int i = 0; i < e->formula.count; i++)
        operations +=
            e->formula.terms[i].kind == TERM_REDUCE || (e->formula.terms[i].kind == TERM_APPLY && each & term_bit(i));
    return (double)shape_elements(&e->shape) * MAX(operations, 1);
}

struct evaluator {
    const struct expression *e;
    void *const *operands;
    int64_t position[MAX_RANK];
    union scalar values[MAX_TERMS];
};

/* The terms before `end` that are in the set. Reductions keep the values that they have. */
static void evaluate(struct evaluator *v, term_set set, int end)
{
    const struct term *terms = v->e->formula.terms;
    for (int i = 0; i < end; i++) {
        const struct term *term = &terms[i];
        if (!(set & term_bit(i)) || term->kind == TERM_REDUCE)
            continue;
        if (term->kind == TERM_INPUT) {
            int64_t offset = 0;
            for (int axis = 0; axis < v->e->shape.rank; axis++)
                offset += v->position[axis] * v->e->strides[term->operands[0]][axis];
            v->values[i] = dtype_load(term->dtype, v->operands[expression_operand(term->operands[0])], offset);
        } else if (term->kind == TERM_APPLY) {
            const int *at = term->operands;
            v->values[i] = op_evaluate(term->op, terms[at[term_arity(term) - 1]].dtype, term->dtype,
                                       (union scalar[]){v->values[at[0]], v->values[at[1]], v->values[at[2]]});
        } else {
            v->values[i] = term->value;
        }
    }
}

/* Leaves each term that does not vary with its value for the row at v->position. */
static void evaluate_row(struct evaluator *v, term_set varying)
{
    const struct expression *e = v->e;
    for (int i = 0; i < e->formula.count; i++) {
        const struct term *term = &e->formula.terms[i];
        evaluate(v, term_bit(i) & ~varying, i + 1);
        for (int64_t k = 0; term->kind == TERM_REDUCE && k < e->shape.sizes[REDUCED_AXIS]; k++) {
            v->position[REDUCED_AXIS] = k;
            evaluate(v, varying, term->operands[0] + 1);
            union scalar pair[] = {v->values[i], v->values[term->operands[0]]};
            v->values[i] = k ? op_evaluate(term->op, DTYPE_F64, DTYPE_F64, pair) : pair[1];
        }
    }
}

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct expression *e = task->expression;
    struct evaluator v = {.e = e, .operands = operands};
    int last = e->formula.count - 1;
    (void)arena;
    if (!expression_reduces(e)) {
        for (int64_t i = 0; i < shape_elements(&e->shape); i++, shape_advance(&e->shape, v.position)) {
            evaluate(&v, ~(term_set)0, last + 1);
            dtype_store(formula_dtype(&e->formula), operands[OPERAND_Y], i, v.values[last]);
        }
        return;
    }
    float *y = operands[OPERAND_Y];
    term_set varying = expression_varying(e);
    int64_t inner = shape_product(&e->shape, 2, e->shape.rank),
            length = keeps_length(e) ? e->shape.sizes[REDUCED_AXIS] : 1;
    for (int64_t row = 0; row < e->shape.sizes[0] * inner && !interrupted(); row++) {
        v.position[0] = row / inner;
        v.position[2] = row % inner;
        evaluate_row(&v, varying);
        for (int64_t k = 0; k < length; k++) {
            v.position[REDUCED_AXIS] = k;
            evaluate(&v, varying, last + 1);
            y[(row / inner * length + k) * inner + row % inner] = (float)v.values[last].real;
        }
    }
}

const struct task_kind expression_kind = {
    .name = "expression",
    .example = "expression:shape=128x384,t1=exp(x-highest(x)),y=t1/sum(t1)",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .parse = expression_parse,
    .spell = expression_spell,
    .narrow_trial_values = expression_narrow_trial_values,
    .numbers = numbers,
    .implies_varying = implies_varying,
    .check = check,
    .check_trials = expression_check_trials,
    .operand = operand,
    .sizes = sizes,
    .flops = flops,
    .compute = compute,
};
