#include "host/import/operators/elementwise.h"

#include "host/graph/flow/checks.h"

#include <math.h>

struct view import_unary(struct operation *op)
{
    return graph_unary(op->graph, (enum op)op->variant, input_of(op, 0));
}

struct view import_variadic(struct operation *op)
{
    struct view result = input_of(op, 0);
    for (int i = 1; i < op->node->inputs.count; i++)
        result = graph_binary(op->graph, (enum op)op->variant, result, input_of(op, i));
    return result;
}

struct view import_ceiling(struct operation *op)
{
    return graph_unary(op->graph, OP_NEGATE,
                       graph_unary(op->graph, OP_FLOOR, graph_unary(op->graph, OP_NEGATE, input_of(op, 0))));
}

struct view import_reciprocal(struct operation *op)
{
    struct view x = input_of(op, 0);
    return graph_divide(op->graph, OP_DIVIDE, graph_scalar(op->graph, view_dtype(&x), 1), x);
}

struct view import_sign(struct operation *op)
{
    struct view x = input_of(op, 0);
    enum dtype dtype = view_dtype(&x);
    struct formula f = {0};
    int value = formula_input(&f, 0, dtype), zero = formula_constant(&f, dtype, 0);
    int below = formula_binary(&f, OP_LESS, value, zero), above = formula_binary(&f, OP_LESS, zero, value);
    int not_above = formula_select(&f, below, formula_constant(&f, dtype, dtype_is_unsigned(dtype) ? 0 : -1), value);
    formula_select(&f, above, formula_constant(&f, dtype, 1), not_above);
    return graph_map(op->graph, &f, &x, 1);
}

struct view import_not(struct operation *op)
{
    return graph_with(op->graph, OP_EQUAL, input_of(op, 0), 0);
}

struct view import_is_nan(struct operation *op)
{
    return graph_with(op->graph, OP_EQUAL, graph_binary(op->graph, OP_EQUAL, input_of(op, 0), input_of(op, 0)), 0);
}

struct view import_select(struct operation *op)
{
    return graph_select(op->graph, input_of(op, 0), input_of(op, 1), input_of(op, 2));
}

/* As a power, the root of minus zero is plus zero, and that of minus infinity is infinity. */
static struct view power_one_half(struct graph *graph, struct view x)
{
    struct formula f = {0};
    int base = formula_input(&f, 0, view_dtype(&x));
    int root = formula_unary(&f, OP_SQRT, base), is_endless = formula_with(&f, OP_EQUAL, base, -INFINITY);
    formula_unary(&f, OP_ABS, formula_select(&f, is_endless, base, root));
    return graph_map(graph, &f, &x, 1);
}

/* A type that holds both operands. `exponent` is y's one value, or NaN. */
static enum dtype power_type(enum dtype x, enum dtype y, double exponent)
{
    if (x == y)
        return x;
    if (!dtype_is_float(x) && !dtype_is_float(y))
        return DTYPE_I64;
    bool fits_f32 = dtype_size(y) < 4 || (fabs(exponent) < 0x1p24 && (float)exponent == exponent);
    return x == DTYPE_F32 && fits_f32 ? DTYPE_F32 : DTYPE_F64;
}

struct view power_of(struct operation *op, struct view y)
{
    struct graph *graph = op->graph;
    struct view x = input_of(op, 0);
    enum dtype dtype = view_dtype(&x);
    double exponent = view_is_constant(&y) && shape_elements(&y.shape) == 1 ? input_number(op, 1) : NAN;
    struct shape shape = graph_common_shape(graph, &x.shape, &y.shape);
    if (exponent == 0.5 && dtype_is_float(dtype))
        return graph_broadcast(graph, power_one_half(graph, x), &shape);
    if (exponent == 1 || exponent == 2 || exponent == 3 || exponent == 4) {
        struct view product = x;
        for (int done = 1; done < exponent; done++)
            product = graph_binary(graph, OP_MULTIPLY, product, x);
        return graph_broadcast(graph, product, &shape);
    }
    enum dtype common = power_type(dtype, view_dtype(&y), exponent);
    if (!dtype_is_float(dtype)) {
        struct view divides_by_zero =
            graph_binary(graph, OP_AND, graph_with(graph, OP_EQUAL, x, 0), graph_with(graph, OP_LESS, y, 0));
        graph_require_none(graph, divides_by_zero, "the integer 0 is raised to a negative power");
    }
    struct view power = graph_binary(graph, OP_POWER, graph_cast(graph, x, common), graph_cast(graph, y, common));
    return graph_cast(graph, power, dtype);
}

struct view cast_to(struct operation *op, int64_t element_type)
{
    enum dtype to = op->source->format->dtype(op->graph, element_type);
    struct view result = graph_cast(op->graph, input_of(op, 0), to);
    return to == DTYPE_F16 ? graph_f32(op->graph, result) : result;
}
