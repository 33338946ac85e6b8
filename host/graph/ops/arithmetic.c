#include "host/graph/levels.h"
#include "host/graph/ops/ops.h"

/* The result lies as the input does that has most to say: one that is computed, and repeats least. */
static const struct view *leading_input(const struct view inputs[], int count)
{
    const struct view *leader = inputs;
    int64_t best = -1;
    for (const struct view *input = inputs; input < inputs + count; input++) {
        struct view distinct = view_without_repeats(*input);
        int64_t claim =
            3 * shape_elements(&distinct.shape) + !view_is_constant(input) + (input->tensor->producer != NULL);
        if (claim > best)
            leader = input, best = claim;
    }
    return leader;
}

static struct view add_map(struct graph *graph, const struct formula *formula, struct activation activation,
                           const struct view given[], int count)
{
    struct view inputs[MAX_FORMULA_INPUTS];
    struct shape shape = given[0].shape;
    for (int i = 1; i < count; i++)
        shape = graph_common_shape(graph, &shape, &given[i].shape);
    for (int i = 0; i < count; i++)
        inputs[i] = graph_broadcast(graph, given[i], &shape);

    /* Along an axis where every input repeats, so does the result: it is computed once. */
    struct shape distinct = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool repeats = shape.sizes[axis] > 1;
        for (int i = 0; i < count; i++)
            repeats &= inputs[i].strides[axis] == 0;
        if (repeats)
            shape_fix_axis(&distinct, axis, 1);
    }
    int order[MAX_RANK];
    view_memory_order(leading_input(inputs, count), order);
    for (int i = 0; i < count; i++) {
        inputs[i].shape = distinct;
        inputs[i] = view_permute(inputs[i], order);
    }
    struct node node = {NODE_MAP, .inputs = inputs, .input_count = count,
                        .map = {(struct formula *)formula, .activation = activation}};
    return graph_broadcast(
        graph, view_unpermute(graph_add_node(graph, &node, formula_dtype(formula), &inputs[0].shape), order), &shape);
}

struct view graph_map(struct graph *graph, const struct formula *formula, const struct view inputs[], int count)
{
    return add_map(graph, formula, (struct activation){0}, inputs, count);
}

struct view graph_cast(struct graph *graph, struct view x, enum dtype dtype)
{
    if (view_dtype(&x) == dtype)
        return x;
    struct formula f = {0};
    int value = formula_input(&f, 0, view_dtype(&x));
    /* Processors convert f16 only to and from f32. */
    formula_cast(&f, dtype == DTYPE_F16 || view_dtype(&x) == DTYPE_F16 ? formula_cast(&f, value, DTYPE_F32) : value,
                 dtype);
    return graph_map(graph, &f, &x, 1);
}

struct view graph_f32(struct graph *graph, struct view x)
{
    GRAPH_REQUIRE_SUPPORTED(graph, dtype_is_float(view_dtype(&x)), "it works on floats here, and this tensor is %s",
                            dtype_names[view_dtype(&x)]);
    return graph_cast(graph, x, DTYPE_F32);
}

struct view graph_float(struct graph *graph, struct view x)
{
    return view_dtype(&x) == DTYPE_F64 ? x : graph_f32(graph, x);
}

static void check_operand(struct graph *graph, enum op op, enum dtype dtype)
{
    bool bitwise = op == OP_AND || op == OP_OR || op == OP_XOR,
         orders = op == OP_MIN || op == OP_MAX || op_compares(op);
    GRAPH_REQUIRE_SUPPORTED(
        graph, dtype == DTYPE_BOOL ? bitwise || orders : !dtype_is_float(dtype) || (!bitwise && op != OP_REMAINDER),
        "it does not work on %s", dtype_names[dtype]);
}

struct view graph_unary(struct graph *graph, enum op op, struct view x)
{
    x = op == OP_NEGATE || op == OP_ABS ? x : graph_float(graph, x);
    check_operand(graph, op, view_dtype(&x));
    struct formula f = {0};
    formula_unary(&f, op, formula_input(&f, 0, view_dtype(&x)));
    return graph_map(graph, &f, &x, 1);
}

static void unify_types(struct graph *graph, struct view pair[2])
{
    enum dtype x = view_dtype(&pair[0]), y = view_dtype(&pair[1]);
    GRAPH_REQUIRE(graph, x == y || (dtype_is_float(x) && dtype_is_float(y)), "its operands are %s and %s",
                  dtype_names[x], dtype_names[y]);
    for (int i = 0; i < 2 && x != y; i++)
        pair[i] = graph_cast(graph, pair[i], x == DTYPE_F64 || y == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
}

struct view graph_binary(struct graph *graph, enum op op, struct view x, struct view y)
{
    struct quantized q, other;
    if ((op == OP_MIN || op == OP_MAX) && x.tensor->origin && y.tensor->origin && graph_uniform_levels(graph, x, &q) &&
        graph_uniform_levels(graph, y, &other) && levels_agree(&q, &other) && levels_ascend(&q))
        return graph_expand_like(graph, &q, graph_binary(graph, op, q.levels, other.levels));

    struct view inputs[] = {x, y};
    unify_types(graph, inputs);
    enum dtype dtype = view_dtype(&inputs[0]);
    check_operand(graph, op, dtype);
    struct formula f = {0};
    int first = formula_input(&f, 0, dtype);
    formula_binary(&f, op, first, formula_input(&f, 1, dtype));
    return graph_map(graph, &f, inputs, 2);
}

struct view graph_with(struct graph *graph, enum op op, struct view x, double y)
{
    return graph_binary(graph, op, x, graph_scalar(graph, view_dtype(&x), y));
}

struct view graph_select(struct graph *graph, struct view condition, struct view if_true, struct view if_false)
{
    GRAPH_REQUIRE(graph, view_dtype(&condition) == DTYPE_BOOL, "its condition is %s, not bool",
                  dtype_names[view_dtype(&condition)]);
    struct view inputs[] = {condition, if_true, if_false};
    unify_types(graph, inputs + 1);
    struct formula f = {0};
    for (int i = 0; i < 3; i++)
        formula_input(&f, i, view_dtype(&inputs[i]));
    formula_select(&f, 0, 1, 2);
    return graph_map(graph, &f, inputs, 3);
}

struct view graph_activate(struct graph *graph, struct view x, struct activation activation)
{
    x = graph_float(graph, x);
    struct formula f = {0};
    activation_formula(&f, &activation, formula_input(&f, 0, view_dtype(&x)));
    return add_map(graph, &f, view_dtype(&x) == DTYPE_F32 ? activation : (struct activation){0}, &x, 1);
}
