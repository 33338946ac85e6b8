#include "host/loop/build.h"

static expr keep(struct builder *b, struct expr node)
{
    return arena_copy(b->arena, &node, sizeof node);
}

expr ir_constant(struct builder *b, enum dtype dtype, int lanes, union scalar value)
{
    return keep(b, (struct expr){EXPR_CONSTANT, dtype, lanes, .constant = value});
}

expr ir_like(struct builder *b, expr like, double value)
{
    return ir_constant(b, like->dtype, like->lanes, scalar_of(like->dtype, value));
}

expr ir_zeros(struct builder *b)
{
    return ir_constant(b, DTYPE_F32, b->lanes, (union scalar){.real = 0});
}

expr ir_index(struct builder *b, int64_t value)
{
    return ir_constant(b, DTYPE_INDEX, 1, (union scalar){.integer = value});
}

static expr apply(struct builder *b, enum op op, enum dtype dtype, expr x, expr y, expr z)
{
    uint32_t loops = x->loops | (y ? y->loops : 0) | (z ? z->loops : 0);
    return keep(b, (struct expr){EXPR_APPLY, dtype, (z ? z : x)->lanes, loops, .apply = {op, {x, y, z}, NULL}});
}

/* An index as a variable part, which may be NULL, plus a constant. */
struct affine {
    expr variable;
    int64_t constant;
};

static struct affine split(expr x)
{
    if (x->kind == EXPR_CONSTANT)
        return (struct affine){NULL, x->constant.integer};
    if (x->kind == EXPR_APPLY && x->apply.op == OP_ADD && x->apply.operands[1]->kind == EXPR_CONSTANT)
        return (struct affine){x->apply.operands[0], x->apply.operands[1]->constant.integer};
    return (struct affine){x, 0};
}

static expr join(struct builder *b, expr variable, int64_t constant)
{
    if (!variable)
        return ir_index(b, constant);
    return constant ? apply(b, OP_ADD, DTYPE_INDEX, variable, ir_index(b, constant), NULL) : variable;
}

expr ir_offset(struct builder *b, expr x, int64_t offset)
{
    struct affine parts = split(x);
    return offset ? join(b, parts.variable, parts.constant + offset) : x;
}

expr ir_scale(struct builder *b, expr x, int64_t factor)
{
    struct affine parts = split(x);
    if (factor == 1)
        return x;
    expr scaled =
        parts.variable && factor ? apply(b, OP_MULTIPLY, DTYPE_INDEX, parts.variable, ir_index(b, factor), NULL) : NULL;
    return join(b, scaled, parts.constant * factor);
}

expr ir_step(struct builder *b, expr base, expr x, int64_t factor)
{
    struct affine left = split(base), right = split(ir_scale(b, x, factor));
    expr variable = left.variable ? left.variable : right.variable;
    if (left.variable && right.variable)
        variable = apply(b, OP_ADD, DTYPE_INDEX, left.variable, right.variable, NULL);
    return join(b, variable, left.constant + right.constant);
}

expr ir_digit(struct builder *b, expr x, int64_t divisor, int64_t modulus)
{
    if (modulus == 1)
        return ir_index(b, 0);
    if (divisor > 1)
        x = ir_with(b, OP_DIVIDE, x, (double)divisor);
    return modulus ? ir_with(b, OP_REMAINDER, x, (double)modulus) : x;
}

expr ir_unary(struct builder *b, enum op op, expr x)
{
    return apply(b, op, x->dtype, x, NULL, NULL);
}

expr ir_binary(struct builder *b, enum op op, expr x, expr y)
{
    if (x->dtype == DTYPE_INDEX && (op == OP_ADD || op == OP_SUBTRACT))
        return ir_step(b, x, y, op == OP_ADD ? 1 : -1);
    if (x->dtype == DTYPE_INDEX && x->kind == EXPR_CONSTANT && y->kind == EXPR_CONSTANT && !op_compares(op))
        return ir_index(b, op_evaluate(op, DTYPE_I64, DTYPE_I64, (union scalar[]){x->constant, y->constant}).integer);
    return apply(b, op, op_compares(op) ? DTYPE_BOOL : x->dtype, x, y, NULL);
}

expr ir_with(struct builder *b, enum op op, expr x, double y)
{
    return ir_binary(b, op, x, ir_like(b, x, y));
}

expr ir_ternary(struct builder *b, enum op op, expr x, expr y, expr z)
{
    return apply(b, op, z->dtype, x, y, z);
}

expr ir_apply_as(struct builder *b, enum op op, enum dtype dtype, const expr operands[])
{
    return apply(b, op, dtype, operands[0], operands[1], op_arity(op) > 2 ? operands[2] : NULL);
}

expr ir_dot(struct builder *b, const struct dot *dot, expr x, expr y, expr sum)
{
    struct expr node = *apply(b, OP_MULTIPLY_ADD, sum->dtype, x, y, sum);
    node.apply.dot = dot;
    b->kernel->dot_features |= dot->features;
    return keep(b, node);
}

expr ir_convert(struct builder *b, enum op cast_or_reinterpret, enum dtype to, expr x)
{
    if (x->dtype == to)
        return x;
    struct expr node = {EXPR_APPLY, to, x->lanes, x->loops, .apply = {cast_or_reinterpret, {x}, NULL}};
    if (cast_or_reinterpret == OP_REINTERPRET)
        node.lanes = x->lanes * dtype_size(x->dtype) / dtype_size(to);
    return keep(b, node);
}

expr ir_load_strided(struct builder *b, struct access from, int lanes)
{
    return keep(b, (struct expr){EXPR_LOAD, from.array->dtype, lanes, from.index->loops, .load = from});
}

expr ir_load(struct builder *b, const struct array *array, expr index, int count)
{
    return ir_load_strided(b, (struct access){array, index, count, 1}, b->lanes);
}

expr ir_load_vector(struct builder *b, const struct array *array, expr index, int lanes)
{
    return ir_load_strided(b, (struct access){array, index, lanes, 1}, lanes);
}

expr ir_load_scalar(struct builder *b, const struct array *array, expr index)
{
    return ir_load_strided(b, (struct access){array, index, 1, 1}, 1);
}

expr ir_lookup(struct builder *b, const struct array *table, expr bytes)
{
    struct access from = {table, ir_convert(b, OP_REINTERPRET, DTYPE_U8, bytes), bytes->lanes, 1};
    return ir_load_strided(b, from, bytes->lanes);
}

expr ir_spread(struct builder *b, expr scalar, int lanes)
{
    return lanes == 1
               ? scalar
               : keep(b, (struct expr){EXPR_SHUFFLE, scalar->dtype, lanes, scalar->loops, .shuffle.sources = {scalar}});
}

expr ir_shuffle(struct builder *b, expr first, expr second, const int picks[], int lanes)
{
    const int *kept = arena_copy(b->arena, picks, (size_t)lanes * sizeof *picks);
    return keep(b, (struct expr){EXPR_SHUFFLE, first->dtype, lanes, first->loops | second->loops,
                                 .shuffle = {{first, second}, kept}});
}

expr ir_fold_lanes(struct builder *b, enum op op, expr vector)
{
    int picks[MAX_LANES];
    for (int i = 0; i < MAX_LANES; i++)
        picks[i] = i;
    for (int half = vector->lanes / 2; half >= 1; half /= 2) {
        expr lower = ir_shuffle(b, vector, vector, picks, half);
        expr upper = ir_shuffle(b, vector, vector, picks + half, half);
        vector = ir_let(b, "folded", ir_binary(b, op, lower, upper));
    }
    return vector;
}

expr ir_slice(struct builder *b, expr vector, int first, int lanes)
{
    int picks[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        picks[i] = first + i;
    return lanes == vector->lanes ? vector : ir_shuffle(b, vector, vector, picks, lanes);
}
