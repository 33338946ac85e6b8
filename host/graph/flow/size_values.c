#include "host/graph/flow/control.h"
#include "host/graph/flow/varying.h"
#include "host/graph/fold.h"
#include "host/graph/ops/ops.h"

#include <stdlib.h>

struct view graph_size_vector(struct graph *graph, const struct size *const sizes[], int count)
{
    const struct size **kept = arena_copy(graph->arena, (const void *)sizes, (size_t)count * sizeof(void *));
    struct view vector = graph_new_tensor(graph, DTYPE_I64, &(struct shape){1, {count}});
    vector.tensor->sizes = kept;
    struct view simple = graph_simplify_sizes(graph, vector);
    if (view_is_constant(&simple))
        return simple;
    graph_append(graph, &(struct node){NODE_CONTROL, .output = vector.tensor, .control = {CONTROL_SIZES}});
    return vector;
}

struct view graph_size_scalar(struct graph *graph, const struct size *size, enum dtype dtype)
{
    return graph_cast(graph, graph_reshape(graph, graph_size_vector(graph, &size, 1), (struct shape){0}), dtype);
}

const struct size *graph_known_size(struct graph *graph, const struct view *view, int64_t index)
{
    if (dtype_is_float(view_dtype(view)) || view_dtype(view) == DTYPE_U64)
        return NULL;
    if (view_is_constant(view))
        return size_constant(graph->sizes, view_element(view, index).integer);
    const struct size *size = view->tensor->sizes ? view->tensor->sizes[view_offset_of(view, index)] : NULL;
    return size ? size_resolve(graph->sizes, size) : NULL;
}

const struct size *graph_size_at(struct graph *graph, const struct view *view, int64_t index, int64_t least,
                                 int64_t most)
{
    GRAPH_REQUIRE_SUPPORTED(graph, !dtype_is_float(view_dtype(view)) && !shape_varies(&view->shape),
                            "its sizes must be a fixed number of integers");
    const struct size *known = graph_known_size(graph, view, index);
    if (known)
        return size_clamp(graph->sizes, known, least, most);
    struct view element = {view->tensor, .offset = view_offset_of(view, index)};
    return graph_measure(graph, graph_cast(graph, element, DTYPE_I64), least, most);
}

struct view graph_simplify_sizes(struct graph *graph, struct view view)
{
    int64_t count = shape_elements(&view.shape), values[MAX_FOLLOWED];
    if (!view.tensor->sizes || count > MAX_FOLLOWED)
        return view;
    for (int64_t i = 0; i < count; i++) {
        const struct size *size = graph_known_size(graph, &view, i);
        if (!size || !size_is_constant(size) || llabs(size->constant) == SIZE_LIMIT)
            return view;
        values[i] = size->constant;
    }
    struct view constant =
        graph_constant(graph, DTYPE_I64, &view.shape, arena_copy(graph->arena, values, (size_t)count * sizeof *values));
    return graph_cast(graph, constant, view_dtype(&view));
}

static const struct size *compare(struct sizes *sizes, enum op op, const struct size *a, const struct size *b)
{
    bool both_saturate = MIN(a->most, b->most) == SIZE_LIMIT || MAX(a->least, b->least) == -SIZE_LIMIT;
    if (both_saturate) /* either may stand for any larger number */
        return NULL;

    bool below = size_is_at_most(sizes, size_offset(sizes, a, 1), b),
         above = size_is_at_most(sizes, size_offset(sizes, b, 1), a);
    if (op == OP_EQUAL)
        return a == b || below || above ? size_constant(sizes, a == b) : NULL;
    bool holds = op == OP_LESS ? below : size_is_at_most(sizes, a, b),
         fails = op == OP_LESS ? size_is_at_most(sizes, b, a) : above;
    return holds || fails ? size_constant(sizes, holds) : NULL;
}

static const struct size *apply_binary(struct sizes *sizes, enum op op, const struct size *a, const struct size *b)
{
    if (op_compares(op))
        return compare(sizes, op, a, b);
    if (op == OP_MIN || op == OP_MAX)
        return (op == OP_MIN ? size_lesser : size_greater)(sizes, a, b);
    if (MAX(MAX(a->most, -a->least), MAX(b->most, -b->least)) > INT32_MAX) /* it may not be what it says */
        return NULL;
    if (op == OP_ADD || op == OP_SUBTRACT)
        return size_step(sizes, a, b, op == OP_ADD ? 1 : -1);
    if (op == OP_MULTIPLY)
        return size_product(sizes, a, b);
    if ((op != OP_DIVIDE && op != OP_REMAINDER) || a->least < 0 || b->least < 1)
        return NULL;
    const struct size *quotient = size_quotient(sizes, a, b);
    return op == OP_DIVIDE ? quotient : size_step(sizes, a, size_product(sizes, quotient, b), -1);
}

static const struct size *apply(struct sizes *sizes, const struct term *term, enum dtype operand,
                                const struct size *const x[3])
{
    if (term->op == OP_SELECT)
        return x[0] && size_is_constant(x[0]) ? x[x[0]->constant ? 1 : 2] : x[1] == x[2] ? x[1] : NULL;
    union scalar values[3] = {0};
    bool are_constant = true;
    for (int i = 0; i < COUNT_OF(values) && i < op_arity(term->op); i++) {
        if (!x[i])
            return NULL;
        are_constant &= size_is_constant(x[i]) && llabs(x[i]->constant) < SIZE_LIMIT;
        values[i].integer = x[i]->constant;
    }
    if (are_constant)
        return size_constant(sizes, op_evaluate(term->op, operand, term->dtype, values).integer);
    if (term->op == OP_CAST)
        return x[0];
    if (term->op == OP_NEGATE) /* the least i64 is its own negative */
        return x[0]->least > -SIZE_LIMIT ? size_scale(sizes, x[0], -1) : NULL;
    return op_arity(term->op) == 2 ? apply_binary(sizes, term->op, x[0], x[1]) : NULL;
}

/* Whether the type holds it, so that nothing wraps. */
static bool holds(enum dtype dtype, const struct size *size)
{
    if (dtype_is_float(dtype) || dtype == DTYPE_U64)
        return false;
    return size->least >= reduction_identity(REDUCE_MAX, dtype).integer &&
           size->most <= reduction_identity(REDUCE_MIN, dtype).integer;
}

static const struct size *follow_map(struct graph *graph, const struct node *map, int64_t index)
{
    const struct formula *formula = map->map.formula;
    const struct size *values[MAX_TERMS] = {0};
    for (int i = 0; i < formula->count; i++) {
        const struct term *term = &formula->terms[i];
        const int *at = term->operands;
        if (dtype_is_float(term->dtype))
            continue;
        if (term->kind == TERM_APPLY)
            values[i] = apply(graph->sizes, term, formula->terms[at[op_arity(term->op) - 1]].dtype,
                              (const struct size *[]){values[at[0]], values[at[1]], values[at[2]]});
        else
            values[i] = term->kind == TERM_INPUT ? graph_known_size(graph, &map->inputs[at[0]], index)
                                                 : size_constant(graph->sizes, term->value.integer);
        values[i] = values[i] && holds(term->dtype, values[i]) ? values[i] : NULL;
    }
    return values[formula->count - 1];
}

static const struct size *follow_along(struct graph *graph, const struct node *node, int64_t index)
{
    if (node->kind == NODE_GATHER) {
        const struct axis_split *split = &node->gather.split;
        int64_t row = index / split->inner, picked = view_element(&node->inputs[1], row % node->gather.count).integer;
        picked += picked < 0 ? split->length : 0;
        return graph_known_size(graph, &node->inputs[0],
                                (row / node->gather.count * split->length + picked) * split->inner +
                                    index % split->inner);
    }
    const struct axis_split *split = &node->reduce.split;
    int64_t first = index / split->inner * split->length * split->inner + index % split->inner;
    const struct size *result = graph_known_size(graph, &node->inputs[0], first);
    for (int64_t k = 1; result && k < split->length; k++) {
        const struct size *next = graph_known_size(graph, &node->inputs[0], first + k * split->inner);
        result = next ? apply_binary(graph->sizes, reduction_op(node->reduce.how), result, next) : NULL;
    }
    return result && holds(node->output->dtype, result) ? result : NULL;
}

static bool can_follow(const struct node *node)
{
    struct tensor *output = node->output;
    if (dtype_is_float(output->dtype) || output->count > MAX_FOLLOWED || shape_varies(&output->shape))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (shape_varies(&node->inputs[i].shape))
            return false;
    if (node->kind == NODE_CONCAT) /* its constants are worth knowing beside any data */
        return dtype_size(output->dtype) >= dtype_size(DTYPE_I32);
    bool has_sizes = false;
    for (int i = 0; i < node->input_count; i++) {
        const struct tensor *input = node->inputs[i].tensor;
        bool may_be_sizes = input && node->kind == NODE_MAP && input->producer && dtype_is_float(input->dtype);
        has_sizes |= may_be_sizes || (input && input->sizes);
    }
    bool picks_constants = node->kind == NODE_GATHER && node->inputs[1].tensor && view_is_constant(&node->inputs[1]);
    return has_sizes && (node->kind == NODE_MAP || picks_constants ||
                         (node->kind == NODE_REDUCE && node->reduce.how < REDUCE_ARGMAX &&
                          node->reduce.split.length <= MAX_FOLLOWED));
}

void follow_sizes(struct graph *graph, const struct node *node)
{
    if (!can_follow(node))
        return;
    const struct size **sizes = ARENA_ARRAY(graph->arena, const struct size *, node->output->count);
    for (int piece = 0; node->kind == NODE_CONCAT && piece < node->input_count; piece++)
        for (int64_t i = 0; i < shape_elements(&node->inputs[piece].shape); i++)
            sizes[view_offset_of(&node->places[piece], i)] = graph_known_size(graph, &node->inputs[piece], i);
    for (int64_t i = 0; node->kind != NODE_CONCAT && i < node->output->count; i++)
        sizes[i] = (node->kind == NODE_MAP ? follow_map : follow_along)(graph, node, i);
    node->output->sizes = sizes;

    struct view output = view_contiguous(node->output, &node->output->shape);
    bool may_fit = node->kind == NODE_MAP && (node->output->dtype == DTYPE_I32 || node->output->dtype == DTYPE_I64);
    for (int64_t i = 0; may_fit && i < node->output->count; i++)
        sizes[i] = sizes[i] ? sizes[i] : graph_fitted_size(graph, &output, i);
}
