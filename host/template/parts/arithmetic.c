#include "host/template/parts/arithmetic.h"

enum { LEAST_LANES = 4 };

struct arithmetic arithmetic_of(const struct problem *problem, enum dot_use use)
{
    const struct types *types = task_types_of(problem->task);
    enum dtype narrowest = narrowest_operands(types);
    enum dtype wide = sums_integers(types) ? DTYPE_I16 : DTYPE_F32;
    if (types->x == DTYPE_F16 && (use != USE_LANEWISE || task_depth(problem->task) <= MOST_TAPS_IN_HALVES))
        wide = DTYPE_F16;
    /* A weight less its zero point has nine bits. */
    struct dot_need need = {use == USE_FASTEST && !problem->task->w_zero ? narrowest : wide, use == USE_LANEWISE,
                            problem->task->w_max};
    const struct dot *dot = dot_find(problem->target, need);
    return (struct arithmetic){problem->target, types, dot, problem->task->kind->sizes(problem->task).rows,
                               target_vector_bytes(problem->target) / dtype_size(dot->sum)};
}

bool arithmetic_centres(const struct arithmetic *arithmetic)
{
    return sums_integers(arithmetic->types) && dtype_size(arithmetic->dot->a) > 1;
}

bool arithmetic_needs_column_sums(const struct arithmetic *arithmetic)
{
    return sums_integers(arithmetic->types) && !arithmetic_centres(arithmetic);
}

bool arithmetic_stages(const struct arithmetic *arithmetic, int64_t channels)
{
    return arithmetic->dot->a != arithmetic->types->x || channels % arithmetic->dot->products;
}

bool arithmetic_can_split_loads(const struct arithmetic *arithmetic)
{
    const struct target *target = arithmetic->target;
    bool has_loop = arithmetic->types->w == DTYPE_F32 || arithmetic->dot->a == DTYPE_I16;
    return target->arch == ARCH_AARCH64 && target->lanes == 4 && has_loop;
}

bool arithmetic_splits_loads(const struct arithmetic *arithmetic)
{
    bool has_enough_rows = !sums_integers(arithmetic->types) || arithmetic->rows >= LEAST_SPLIT_ROWS;
    return arithmetic->target->in_order && has_enough_rows && arithmetic_can_split_loads(arithmetic);
}

int arithmetic_x_lanes(const struct arithmetic *arithmetic)
{
    return target_vector_bytes(arithmetic->target) / dtype_size(arithmetic->dot->a);
}

int arithmetic_staging_lanes(const struct arithmetic *arithmetic)
{
    enum { SIDE_BY_SIDE = 4 }; /* a small core would wait for each step of one vector's conversion */
    bool converts = arithmetic->dot->a != arithmetic->types->x && arithmetic->target->arch != ARCH_X86_64;
    return MIN((converts ? SIDE_BY_SIDE : 1) * arithmetic_x_lanes(arithmetic), MAX_LANES);
}

expr staged_x(struct builder *b, const struct arithmetic *arithmetic, expr x, expr zero)
{
    enum dtype to = arithmetic->dot->a;
    if (x->dtype == to) /* 16-bit levels have no zero point */
        return x;
    if (to == DTYPE_U8)
        return ir_convert(b, OP_REINTERPRET, to, ir_with(b, OP_XOR, x, INT8_MIN));
    x = ir_convert(b, OP_CAST, to, x);
    if (!arithmetic_centres(arithmetic))
        return x;
    return ir_binary(b, OP_SUBTRACT, x, ir_convert(b, OP_CAST, to, ir_spread(b, zero, x->lanes)));
}

expr staged_zeros(struct builder *b, const struct arithmetic *arithmetic, expr zero, int lanes)
{
    if (arithmetic_needs_column_sums(arithmetic))
        return ir_spread(b, staged_x(b, arithmetic, zero, zero), lanes);
    return ir_constant(b, arithmetic->dot->a, lanes, scalar_of(arithmetic->dot->a, 0));
}

void stage_elements(struct builder *b, const struct arithmetic *arithmetic, struct access from, expr zero, int multiple,
                    const struct array *to, expr index)
{
    int count = (int)round_up(from.count, multiple), lanes = arithmetic_staging_lanes(arithmetic);
    while (arithmetic->dot->a != DTYPE_F32 && lanes / 2 >= MAX(count, LEAST_LANES))
        lanes /= 2;
    ir_store(b, to, index, count, staged_x(b, arithmetic, ir_load_strided(b, from, lanes), zero));
}
