#include "host/rewrite/linear_form.h"

#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"
#include "host/rewrite/rewrites.h"

/* Either may be absent, for the number that changes nothing. */
static struct view combined(struct graph *graph, enum op op, struct view a, struct view b)
{
    return !a.tensor ? b : !b.tensor ? a : graph_binary(graph, op, a, b);
}

void linear_form_scale(struct graph *graph, struct linear_form *form, struct view factor)
{
    for (int i = 0; i < form->count; i++)
        form->addends[i].factor = combined(graph, OP_MULTIPLY, form->addends[i].factor, factor);
    if (form->offset.tensor)
        form->offset = combined(graph, OP_MULTIPLY, form->offset, factor);
}

void linear_form_shift(struct graph *graph, struct linear_form *form, struct view offset)
{
    form->offset = combined(graph, OP_ADD, form->offset, offset);
}

static struct linear_form itself(struct view values)
{
    return (struct linear_form){.addends = {{.values = values}}, .count = 1};
}

static bool of_levels(struct graph *graph, struct view x, struct linear_form *out)
{
    struct quantized q;
    if (view_dtype(&x) != DTYPE_F32 || view_is_known(&x) || !graph_levels(graph, x, &q))
        return false;
    *out = itself(q.levels);
    if (!view_is_constant(&q.zero) || !view_is_all(&q.zero, 0))
        out->offset = graph_unary(graph, OP_NEGATE, graph_cast(graph, q.zero, DTYPE_F32));
    linear_form_scale(graph, out, q.scale);
    return true;
}

static struct linear_form of_input(struct graph *graph, struct view input)
{
    struct view distinct = view_without_repeats(input);
    if (view_is_constant(&input) || shape_elements(&distinct.shape) < shape_elements(&input.shape))
        return (struct linear_form){.offset = graph_cast(graph, input, DTYPE_F32)};
    struct linear_form form;
    return of_levels(graph, input, &form) ? form : itself(input);
}

static bool add_form(struct graph *graph, struct linear_form *sum, const struct linear_form *other)
{
    if (sum->count + other->count > MAX_ADDENDS)
        return false;
    for (int i = 0; i < other->count; i++)
        sum->addends[sum->count++] = other->addends[i];
    linear_form_shift(graph, sum, other->offset);
    return true;
}

/* Makes `a` the result of the operation. False if that is not linear. */
static bool apply(struct graph *graph, enum op op, struct linear_form *a, struct linear_form b)
{
    switch (op) {
    case OP_CAST:
        return true;
    case OP_NEGATE:
        linear_form_scale(graph, a, graph_scalar(graph, DTYPE_F32, -1));
        return true;
    case OP_SUBTRACT:
        linear_form_scale(graph, &b, graph_scalar(graph, DTYPE_F32, -1));
        return add_form(graph, a, &b);
    case OP_ADD:
        return add_form(graph, a, &b);
    case OP_MULTIPLY: {
        struct linear_form factor = b.count ? *a : b;
        *a = b.count ? b : *a;
        linear_form_scale(graph, a, factor.offset);
        return !factor.count;
    }
    case OP_DIVIDE:
        if (!b.count)
            linear_form_scale(graph, a, graph_binary(graph, OP_DIVIDE, graph_scalar(graph, DTYPE_F32, 1), b.offset));
        return !b.count;
    default:
        return false;
    }
}

static bool of_map(struct graph *graph, const struct node *map, const struct view *read, struct linear_form terms[])
{
    const struct formula *formula = map->map.formula;
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        struct view input;
        if (term->dtype != DTYPE_F32 && !(term->kind == TERM_INPUT && dtype_is_narrow(term->dtype)))
            return false;

        if (term->kind == TERM_CONSTANT) {
            terms[i] = (struct linear_form){.offset = graph_scalar(graph, DTYPE_F32, term->value.real)};
        } else if (term->kind == TERM_INPUT) {
            if (!view_through(&map->inputs[term->operands[0]], read, &input))
                return false;
            terms[i] = of_input(graph, input);
        } else {
            terms[i] = terms[term->operands[0]];
            if (!apply(graph, term->op, &terms[i], terms[term->operands[op_arity(term->op) - 1]]))
                return false;
        }
    }
    return terms[formula->count - 1].count > 0;
}

struct linear_form linear_form_of(struct graph *graph, struct view x)
{
    struct linear_form terms[MAX_TERMS];
    const struct node *map = x.tensor->producer;
    if (of_levels(graph, x, terms))
        return terms[0];
    bool is_private_map = map && map->kind == NODE_MAP && x.tensor->readers == 1;
    return is_private_map && of_map(graph, map, &x, terms) ? terms[map->map.formula->count - 1] : itself(x);
}
