#include "host/cost/operations.h"

#include "host/target/dot.h"

/* In multiply-adds. */
#define DIVISION_COST 8.0
/* x86 has no upper half of a product of words: it takes two long products, and shifts and a blend. */
#define X86_WORD_FRACTION_STEPS 5.0

static double registers_of(const struct target *target, expr x)
{
    return (double)divide_up((int64_t)x->lanes * dtype_size(x->dtype), target_vector_bytes(target));
}

static double in_multiply_adds(const struct target *target, double cycles)
{
    return cycles * target->multiply_adds_per_cycle / target->lanes;
}

static double simple_cost(const struct target *target)
{
    return in_multiply_adds(target, target->costs.simple_operation);
}

static double slow_cost(const struct target *target)
{
    return in_multiply_adds(target, target->costs.slow_operation);
}

/* Of the registers that halving a vector's elements again and again makes, until they have the result's size. */
static double narrowed_registers(const struct target *target, expr from, expr to)
{
    double registers = registers_of(target, from), total = 0;
    for (int size = dtype_size(from->dtype); size > dtype_size(to->dtype); size /= 2) {
        registers = MAX(registers / 2, 1);
        total += registers;
    }
    return total;
}

static double cast_cost(const struct target *target, expr from, expr to)
{
    bool converts = dtype_is_float(from->dtype) || dtype_is_float(to->dtype);
    if (converts)
        return MAX(registers_of(target, from), registers_of(target, to)) * slow_cost(target);
    bool widens = dtype_size(to->dtype) > dtype_size(from->dtype);
    return (widens ? registers_of(target, to) : narrowed_registers(target, from, to)) * simple_cost(target);
}

/* Taking whole registers out of a vector, or joining them, is no instruction. */
static bool only_renames(const struct target *target, expr x)
{
    int lanes = MIN(target_vector_bytes(target) / dtype_size(x->dtype), x->shuffle.sources[0]->lanes);
    for (int i = 1; i < x->lanes; i++)
        if (i % lanes && x->shuffle.picks[i] != x->shuffle.picks[i - 1] + 1)
            return false;
    return true;
}

static double shuffle_cost(const struct target *target, expr x)
{
    /* A scalar is spread as it is loaded, or once for many vectors. */
    bool is_free = !x->shuffle.picks || only_renames(target, x);
    return is_free ? 0 : registers_of(target, x) * simple_cost(target);
}

double operation_cost(const struct target *target, expr x)
{
    if (x->kind == EXPR_SHUFFLE)
        return shuffle_cost(target, x);
    if (x->apply.dot)
        return x->apply.dot->cost;

    expr first = x->apply.operands[0];
    double registers = MAX(registers_of(target, x), registers_of(target, first)), simple = simple_cost(target);
    bool on_x86 = target->arch == ARCH_X86_64, real = dtype_is_float(first->dtype);
    switch (x->apply.op) {
    case OP_REINTERPRET:
        return 0;
    case OP_CAST:
        return cast_cost(target, first, x);
    case OP_SATURATE: /* NEON fills half a register at a time, and x86 must put its packs in order */
        return 2 * narrowed_registers(target, first, x) * simple;
    case OP_NARROW_SUM:
        return (narrowed_registers(target, first, x) + registers_of(target, x)) * simple;
    case OP_LEVEL:
        return registers * (1 + 2 * (on_x86 ? 1 : simple));
    case OP_TIMES_FRACTION:
        if (on_x86 && x->dtype == DTYPE_I32)
            return registers * X86_WORD_FRACTION_STEPS * simple;
        return registers * slow_cost(target);
    case OP_MULTIPLY:
    case OP_MULTIPLY_ADD:
        return registers * (real ? 1 : slow_cost(target));
    case OP_DIVIDE:
    case OP_SQRT:
        return registers * DIVISION_COST;
    default:
        return registers * (real ? 1 : simple);
    }
}
