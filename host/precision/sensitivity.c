#include "host/precision/sensitivity.h"

#include "host/graph/view.h"

#include <math.h>

/* A bias below this, such as an epsilon, leaves a layer's small results small. */
#define NEGLIGIBLE_BIAS 1e-3
/* Weights that are multiples of this have short products. */
#define COARSE_WEIGHT 0x1p-8
/* Fewer squares may be the parts of one number, as in a spectrum. */
enum { SHORTEST_NORM = 16 };

/* The terms' values when `pinned` has a given one. Inputs get values with no pattern. */
static void evaluate_pinned(const struct formula *formula, int pinned, union scalar value, union scalar values[])
{
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        if (i == pinned || term->kind == TERM_CONSTANT) {
            values[i] = i == pinned ? value : term->value;
        } else if (term->kind == TERM_INPUT) {
            values[i] = scalar_of(term->dtype, 1.25 + 0.375 * i);
        } else {
            const int *at = term->operands;
            union scalar arguments[] = {values[at[0]], values[at[1]], values[at[2]]};
            enum dtype last = formula->terms[at[op_arity(term->op) - 1]].dtype;
            values[i] = op_evaluate(term->op, last, term->dtype, arguments);
        }
    }
}

/* Whether a selection's two sides meet at the constant that its condition compares with, as a leaky ReLU's do. */
static bool is_seamless(const struct formula *formula, const struct term *select)
{
    const struct term *condition = &formula->terms[select->operands[0]];
    if (condition->kind != TERM_APPLY || !op_compares(condition->op) || !dtype_is_float(select->dtype))
        return false;
    for (int side = 0; side < 2; side++) {
        const struct term *threshold = &formula->terms[condition->operands[side]];
        if (threshold->kind != TERM_CONSTANT)
            continue;
        union scalar values[MAX_TERMS] = {0};
        evaluate_pinned(formula, condition->operands[1 - side], threshold->value, values);
        return values[select->operands[1]].real == values[select->operands[2]].real;
    }
    return false;
}

/* What a term makes of its own sensitivity, for one of its operands. */
static unsigned through_term(const struct formula *formula, const struct term *term, int operand, unsigned own)
{
    switch (term->op) {
    case OP_SQRT:
    case OP_LOG:
        return own | SENSITIVE_NEAR_ZERO;
    case OP_POWER:
        return own | (operand == 0 ? SENSITIVE_NEAR_ZERO : 0);
    case OP_DIVIDE:
        return own | (operand == 1 ? SENSITIVE_NEAR_ZERO : 0);
    case OP_EXP: /* it turns a small absolute error into a small relative one */
        return own & ~(unsigned)SENSITIVE_NEAR_ZERO;
    case OP_GATE:
        return operand == 0 ? own : own & ~(unsigned)SENSITIVE_NEAR_ZERO;
    case OP_ROUND:
    case OP_FLOOR:
    case OP_REMAINDER:
    case OP_REINTERPRET:
        return own | SENSITIVE_AT_STEPS;
    case OP_CAST: {
        bool among_floats = dtype_is_float(term->dtype) && dtype_is_float(formula->terms[term->operands[0]].dtype);
        return own | (among_floats ? 0 : SENSITIVE_AT_STEPS);
    }
    case OP_LEVEL: /* only hone's own grids round so, and no tie matters on those */
        return 0;
    case OP_SELECT:
        return operand > 0 ? own : is_seamless(formula, term) ? 0 : SENSITIVE_AT_STEPS;
    default:
        return own;
    }
}

/* Every activation is continuous, whatever its formula is made of. */
static unsigned through_activation(const struct activation *activation, unsigned own)
{
    return activation->kind == ACTIVATION_SIGMOID ? own & ~(unsigned)SENSITIVE_NEAR_ZERO : own;
}

static unsigned through_formula(const struct formula *formula, int input, unsigned own)
{
    unsigned terms[MAX_TERMS] = {0}, passed = 0;
    terms[formula->count - 1] = own | (formula_dtype(formula) == DTYPE_BOOL ? SENSITIVE_AT_STEPS : 0);
    for (int i = formula->count - 1; i >= 0; i--) {
        const struct term *term = &formula->terms[i];
        if (term->kind == TERM_INPUT && term->operands[0] == input)
            passed |= terms[i];
        for (int j = 0; term->kind == TERM_APPLY && j < op_arity(term->op); j++)
            terms[term->operands[j]] |= through_term(formula, term, j, terms[i]);
    }
    return passed;
}

/* A task's absent operands have no tensor. */
static void mark(const struct view *input, unsigned sensitivity)
{
    if (input->tensor)
        tensor_owner(input->tensor)->sensitivity |= sensitivity;
}

static void mark_map(const struct node *map, unsigned own)
{
    if (map->map.activation.kind != ACTIVATION_NONE) {
        mark(&map->inputs[0], through_activation(&map->map.activation, own));
        return;
    }
    for (int i = 0; i < map->input_count; i++)
        mark(&map->inputs[i], through_formula(map->map.formula, i, own));
}

static bool is_square(const struct node *node)
{
    if (!node || node->kind != NODE_MAP)
        return false;
    const struct term *last = &node->map.formula->terms[node->map.formula->count - 1];
    return last->kind == TERM_APPLY && last->op == OP_MULTIPLY && last->operands[0] == last->operands[1];
}

static bool sums_squares(const struct node *node)
{
    bool sums = node && node->kind == NODE_REDUCE && node->reduce.how == REDUCE_SUM && node->inputs[0].tensor;
    return sums && (is_square(node->inputs[0].tensor->producer) || sums_squares(node->inputs[0].tensor->producer));
}

/* A norm's divisor is as accurate as the row that it is made of. */
static unsigned through_reduction(const struct node *node, unsigned own)
{
    if (node->reduce.how >= REDUCE_ARGMAX)
        return own | SENSITIVE_AT_STEPS;
    bool is_norm = sums_squares(node) && node->reduce.split.length >= SHORTEST_NORM;
    return is_norm ? own & ~(unsigned)SENSITIVE_NEAR_ZERO : own;
}

bool sums_may_be_exact(const struct node *task)
{
    const struct view *w = &task->inputs[OPERAND_W];
    if (!w->tensor)
        return true;
    if (!dtype_is_float(view_dtype(w)))
        return false;
    if (!view_is_constant(w))
        return true;
    struct view distinct = view_without_repeats(*w);
    for (int64_t i = 0; i < shape_elements(&distinct.shape); i++)
        if (fmod(view_element(&distinct, i).real, COARSE_WEIGHT) != 0)
            return false;
    return true;
}

static bool has_real_bias(const struct node *task)
{
    const struct view *bias = &task->inputs[OPERAND_BIAS];
    return bias->tensor && view_is_constant(bias) && view_largest_magnitude(bias) >= NEGLIGIBLE_BIAS;
}

/* Sums of integers are exact by every method. */
static unsigned of_sums(const struct node *task)
{
    if (sums_integers(task_types_of(&task->task)))
        return 0;
    return through_activation(&task->task.epilogue.activation, task->output->sensitivity);
}

/* A trained layer with a bias has no exact zeros or ties to keep, so the layers before it are free. */
static unsigned through_task(const struct node *task)
{
    unsigned own = of_sums(task);
    return own && (!has_real_bias(task) || sums_may_be_exact(task)) ? own : 0;
}

bool needs_every_weight_bit(const struct node *task)
{
    return through_task(task);
}

static void mark_inputs(const struct node *node)
{
    unsigned own = tensor_owner(node->output)->sensitivity;
    if (node->kind == NODE_MAP) {
        mark_map(node, own);
        return;
    }

    if (node->kind == NODE_USER) /* it may take a root, or round */
        own |= SENSITIVE_NEAR_ZERO | SENSITIVE_AT_STEPS;
    if (node->kind == NODE_RANKING || (node->kind == NODE_ROUTINE && node->task.kind == &suppression_kind))
        own |= SENSITIVE_AT_STEPS;
    own = node->epilogue ? through_formula(node->epilogue, 0, own) : own;
    unsigned passed = node->kind == NODE_TASK     ? through_task(node)
                      : node->kind == NODE_REDUCE ? through_reduction(node, own)
                                                  : own;
    passed |= node->prologue ? through_formula(node->prologue, 0, passed) : 0;
    for (int j = 0; j < node->input_count; j++)
        mark(&node->inputs[j], passed);
}

void mark_sensitivity(struct graph *graph)
{
    bool has_loops = false;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        has_loops |= node_is_control(node, CONTROL_BEGIN) || node->output->is_state;
        node->output->sensitivity = 0;
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j].tensor)
                node->inputs[j].tensor->sensitivity = 0;
    }

    /* The second pass reaches what one trip hands to the next. */
    for (int pass = 0; pass <= has_loops; pass++)
        for (int i = graph->nodes.count - 1; i >= 0; i--)
            mark_inputs(graph->nodes.items[i]);
}

bool has_sensitive_sums(const struct node *task)
{
    return of_sums(task);
}
