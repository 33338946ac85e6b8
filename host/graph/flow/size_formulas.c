/* Elements that follow from sizes by steps that op/size.h has no form for, such as ceil(h / 7.0) * 7.
 *
 * The steps are gathered into one formula, which is then tried at the sizes' values. That takes no reasoning about
 * how floats round. */

#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/fold.h"
#include "host/graph/ops/ops.h"

#include <stdlib.h>

enum {
    MAX_VARIABLES = 4,
    MAX_DEPTH = 64,
    MAX_PERIOD = 512,
    LEAST_TRIES = 2 * MAX_PERIOD, /* beyond narrow bounds, so that a size gets the same form within any */
    MOST_TRIES = 1 << 20,
    GRID_TRIES_LOG2 = 16,
    TRIES_AN_ELEMENT = 16, /* of the budget for constants */
    NO_TERM = -1,
};

struct derivation {
    struct graph *graph;
    struct formula formula; /* its inputs are the variables, as i64 */
    const struct size *variables[MAX_VARIABLES];
    int count;
};

static int add_term(struct derivation *d, struct term term)
{
    return d->formula.count < MAX_TERMS ? formula_term(&d->formula, term) : NO_TERM;
}

static int add_size(struct derivation *d, const struct size *size, enum dtype dtype)
{
    enum { TERMS_OF_A_SIZE = 6 };
    if (size_is_constant(size))
        return add_term(d, (struct term){.kind = TERM_CONSTANT, .dtype = dtype, .value.integer = size->constant});

    bool is_linear = size->kind == SIZE_SUM && size->count == 1;
    const struct size *variable = is_linear ? size->terms[0].size : size;
    int number = 0;
    while (number < d->count && d->variables[number] != variable)
        number++;
    if (number == MAX_VARIABLES || d->formula.count + TERMS_OF_A_SIZE > MAX_TERMS)
        return NO_TERM;
    d->variables[number] = variable;
    d->count = MAX(d->count, number + 1);

    struct formula *f = &d->formula;
    int value = formula_input(f, number, DTYPE_I64);
    if (is_linear) {
        value = formula_with(f, OP_MULTIPLY, value, (double)size->terms[0].factor);
        value = formula_with(f, OP_ADD, value, (double)size->constant);
    }
    return formula_cast(f, value, dtype);
}

static int add_element(struct derivation *, const struct view *, int64_t index, int depth);

static int add_map(struct derivation *d, const struct node *map, int64_t index, int depth)
{
    const struct formula *formula = map->map.formula;
    int places[MAX_TERMS], last = NO_TERM;
    for (int i = 0; i < formula->count; i++) {
        struct term term = formula->terms[i];
        for (int j = 0; term.kind == TERM_APPLY && j < op_arity(term.op); j++)
            term.operands[j] = places[term.operands[j]];
        last = places[i] =
            term.kind == TERM_INPUT ? add_element(d, &map->inputs[term.operands[0]], index, depth) : add_term(d, term);
        if (last == NO_TERM)
            break;
    }
    return last;
}

static int add_piece(struct derivation *d, const struct node *concat, int64_t offset, int depth)
{
    for (int piece = 0; piece < concat->input_count; piece++)
        for (int64_t i = 0; i < shape_elements(&concat->inputs[piece].shape); i++)
            if (view_offset_of(&concat->places[piece], i) == offset)
                return add_element(d, &concat->inputs[piece], i, depth);
    return NO_TERM;
}

static int add_reduction(struct derivation *d, const struct node *node, int64_t index, int depth)
{
    const struct axis_split *split = &node->reduce.split;
    int64_t first = index / split->inner * split->length * split->inner + index % split->inner;
    int result = node->reduce.how < REDUCE_ARGMAX ? add_element(d, &node->inputs[0], first, depth) : NO_TERM;
    for (int64_t k = 1; result != NO_TERM && k < split->length; k++) {
        int next = add_element(d, &node->inputs[0], first + k * split->inner, depth);
        if (next == NO_TERM || d->formula.count == MAX_TERMS)
            return NO_TERM;
        result = formula_binary(&d->formula, reduction_op(node->reduce.how), result, next);
    }
    return result;
}

static bool is_simple(const struct node *node)
{
    if (node->kind != NODE_MAP && node->kind != NODE_CONCAT && node->kind != NODE_REDUCE)
        return false;
    return node->output->count <= MAX_FOLLOWED && !shape_varies(&node->inputs[0].shape);
}

/* Returns the formula's last term, or NO_TERM if the element depends on the data or is too involved. */
static int add_element(struct derivation *d, const struct view *view, int64_t index, int depth)
{
    enum dtype dtype = view_dtype(view);
    if (view_is_constant(view))
        return add_term(d, (struct term){.kind = TERM_CONSTANT, .dtype = dtype, .value = view_element(view, index)});

    const struct node *node = view->tensor->producer;
    const struct size *size = graph_known_size(d->graph, view, index);
    bool can_go_on = node && is_simple(node) && depth < MAX_DEPTH;
    bool is_composite = size && size->kind == SIZE_SUM && size->count > 1; /* its parts may share a variable */
    if (size && !(is_composite && can_go_on))
        return add_size(d, size, dtype);
    if (!can_go_on)
        return NO_TERM;

    int64_t offset = view_offset_of(view, index);
    if (node->kind == NODE_REDUCE)
        return add_reduction(d, node, offset, depth + 1);
    return (node->kind == NODE_MAP ? add_map : add_piece)(d, node, offset, depth + 1);
}

static bool derive(struct graph *graph, const struct view *view, int64_t index, struct derivation *out)
{
    *out = (struct derivation){.graph = graph};
    return add_element(out, view, index, 0) != NO_TERM;
}

static bool afford(struct graph *graph, int64_t tries)
{
    bool can = tries / TRIES_AN_ELEMENT <= graph->constant_budget;
    graph->constant_budget -= can ? tries / TRIES_AN_ELEMENT : 0;
    return can;
}

/* At `steps` above the least value of the one variable. */
static int64_t value_after(const struct derivation *d, int64_t steps)
{
    union scalar variable = {.integer = d->variables[0]->least + steps};
    return MAX(MIN(formula_evaluate(&d->formula, &variable).integer, SIZE_LIMIT), -SIZE_LIMIT);
}

/* first + slope * i + height * ((rise * i + phase) / period), at i steps above the variable's least value. */
struct staircase {
    int64_t first, slope, height, rise, phase, period;
};

/* The two amounts by which it changes from one value to the next give the slope and the height. */
static struct staircase measure_steps(const struct derivation *d)
{
    int64_t first = value_after(d, 0), before = first, low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 1; i <= MAX_PERIOD; i++) {
        int64_t value = value_after(d, i);
        low = MIN(low, value - before);
        high = MAX(high, value - before);
        before = value;
    }
    int64_t slope = llabs(low) < llabs(high) ? low : high;
    return (struct staircase){.first = first, .slope = slope, .height = low + high - 2 * slope};
}

/* How many stairs have been climbed, or -1 if that is no whole number. */
static int64_t stairs_after(const struct derivation *d, const struct staircase *s, int64_t steps)
{
    int64_t climbed = value_after(d, steps) - s->first - s->slope * steps;
    if (!s->height)
        return climbed ? -1 : 0;
    return climbed % s->height || llabs(climbed / s->height) > steps ? -1 : climbed / s->height;
}

static bool find_period(const struct derivation *d, struct staircase *s)
{
    int64_t stairs[LEAST_TRIES];
    for (int64_t i = 0; i < LEAST_TRIES; i++)
        if ((stairs[i] = stairs_after(d, s, i)) < 0)
            return false;

    for (s->period = 1; s->period <= MAX_PERIOD; s->period++) {
        s->rise = stairs[s->period];
        s->phase = 0;
        for (int64_t i = 0; i < s->period; i++)
            s->phase = MAX(s->phase, s->period * stairs[i] - s->rise * i);

        int64_t matched = 0;
        while (matched < LEAST_TRIES && stairs[matched] == (s->rise * matched + s->phase) / s->period)
            matched++;
        if (matched == LEAST_TRIES)
            return true;
    }
    return false;
}

const struct size *graph_fitted_size(struct graph *graph, const struct view *view, int64_t index)
{
    struct derivation d;
    if (!derive(graph, view, index, &d) || d.count != 1)
        return NULL;
    const struct size *variable = d.variables[0];
    int64_t tries = variable->most - variable->least + 1;
    if (tries > MOST_TRIES || llabs(variable->least) > INT32_MAX || !afford(graph, tries + 2 * (int64_t)LEAST_TRIES))
        return NULL;

    struct staircase s = measure_steps(&d);
    if (MAX(llabs(s.first), MAX(llabs(s.slope), llabs(s.height))) > INT32_MAX || !find_period(&d, &s))
        return NULL;
    for (int64_t i = LEAST_TRIES; i < tries; i++)
        if (stairs_after(&d, &s, i) != (s.rise * i + s.phase) / s.period)
            return NULL;

    struct sizes *sizes = graph->sizes;
    const struct size *steps = size_offset(sizes, variable, -variable->least);
    const struct size *stairs =
        size_divide(sizes, size_offset(sizes, size_scale(sizes, steps, s.rise), s.phase), s.period);
    return size_step(sizes, size_offset(sizes, size_scale(sizes, steps, s.slope), s.first), stairs, s.height);
}

struct bounds {
    int64_t least, most;
};

/* Over an even grid of the variables' values, with their bounds among them. */
static struct bounds bounds_on_grid(const struct derivation *d)
{
    int bits = GRID_TRIES_LOG2 / d->count;
    int64_t last = ((int64_t)1 << bits) - 1;
    struct bounds bounds = {SIZE_LIMIT, -SIZE_LIMIT};
    for (int64_t point = 0; point < (int64_t)1 << bits * d->count; point++) {
        union scalar values[MAX_VARIABLES];
        for (int i = 0; i < d->count; i++) {
            const struct size *variable = d->variables[i];
            values[i].integer =
                variable->least + (variable->most - variable->least) * (point >> bits * i & last) / last;
        }
        int64_t value = MAX(MIN(formula_evaluate(&d->formula, values).integer, MAX_ELEMENTS), -MAX_ELEMENTS);
        bounds = (struct bounds){MIN(bounds.least, value), MAX(bounds.most, value)};
    }
    return bounds;
}

const struct size *graph_derived_size(struct graph *graph, const struct view *view, int64_t index)
{
    const struct size *known = graph_known_size(graph, view, index);
    struct derivation d;
    if (known || dtype_is_float(view_dtype(view)) || !derive(graph, view, index, &d))
        return known;
    if (!d.count)
        return size_constant(graph->sizes, formula_evaluate(&d.formula, NULL).integer);
    if (view_dtype(view) == DTYPE_BOOL)
        return graph_size_at(graph, view, index, 0, 1);
    if (!afford(graph, 1 << GRID_TRIES_LOG2))
        return NULL;

    /* Between the grid's points, rounding may give one more or less. Anything further out fails the run. */
    static const char reason[] = "a size that follows from others has left its bounds; narrow those of --shape";
    struct bounds bounds = bounds_on_grid(&d);
    bounds = (struct bounds){bounds.least - (bounds.least != 0), bounds.most + 1};
    const struct size *size = graph_size_at(graph, view, index, bounds.least - 1, bounds.most + 1);
    graph_require_at_most(graph, size_constant(graph->sizes, bounds.least), size, reason);
    graph_require_at_most(graph, size, size_constant(graph->sizes, bounds.most), reason);
    size_narrow(size, bounds.most);
    return size;
}

struct view graph_element(struct graph *graph, const struct view *view, int64_t index)
{
    struct derivation d;
    if (!derive(graph, view, index, &d) || d.count)
        return (struct view){view->tensor, .offset = view_offset_of(view, index)};
    void *data = graph_allocate(graph, view_dtype(view), 1);
    dtype_store(view_dtype(view), data, 0, formula_evaluate(&d.formula, NULL));
    return graph_constant(graph, view_dtype(view), &(struct shape){0}, data);
}
