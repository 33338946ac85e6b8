#include "host/task/kinds/expression.h"
#include "host/task/kinds/layer.h"

#define AT(member) offsetof(struct task, gather.member)

static const struct task_field fields[] = {
    {"outer", 1, {AT(outer)}}, {"length", REQUIRED, {AT(length)}},
    {"inner", 1, {AT(inner)}}, {"count", REQUIRED, {AT(count)}},
    {"taps", 1, {AT(taps)}},   {"long_indices", 0, {AT(long_indices)}},
    {"skips", 0, {AT(skips)}},
};

static bool check(const struct task *task, struct error *err)
{
    const struct gather *gather = &task->gather;
    if (gather->taps > MAX_GATHER_TAPS || gather->long_indices > 1)
        return error_input(err, "taps is at most %d, and long_indices is 0 or 1", MAX_GATHER_TAPS);
    if (gather->skips > 1 || (gather->skips && !dtype_is_float(loaded_type(&task->conversions))))
        return error_input(err, "skips is 0, or for floats 1");
    return gather->count * gather->taps < MAX_ELEMENTS || task_too_large(err, "x1");
}

static bool check_trials(const struct task *task, struct error *err)
{
    return conversions_check_trials(&task->conversions, task->gather.taps > 1, err);
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct gather *gather = &task->gather;
    struct shape table = {2, {gather->count, gather->taps}};
    if (which == OPERAND_X || which == OPERAND_Y)
        return (struct operand_type){
            which == OPERAND_X ? task->conversions.x : task->conversions.y,
            {3, {gather->outer, which == OPERAND_X ? gather->length : gather->count, gather->inner}}};
    if (which == OPERAND_X1)
        return (struct operand_type){gather->long_indices ? DTYPE_I64 : DTYPE_I32, table};
    return which == OPERAND_X1 + 1 && gather->taps > 1 ? (struct operand_type){loaded_type(&task->conversions), table}
                                                       : ABSENT_OPERAND;
}

static void narrow_trial_values(const struct task *task, enum operand which, struct fill *fill)
{
    if (which == OPERAND_X1) {
        fill->low = -(double)task->gather.length;
        fill->high = (double)task->gather.length - 1;
    }
}

static struct product_sizes sizes(const struct task *task)
{
    const struct gather *gather = &task->gather;
    return (struct product_sizes){checked_product(gather->outer, gather->count), gather->inner, gather->taps};
}

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct gather *g = &task->gather;
    const float *weights = operands[OPERAND_X1 + 1];
    enum dtype dtype = task->conversions.x, index_type = operand(task, OPERAND_X1).dtype;
    (void)arena;
    for (int64_t i = 0; i < g->outer * g->count * g->inner; i++) {
        int64_t row = i / g->inner, first = row % g->count * g->taps;
        union scalar y = {.real = 0};
        for (int64_t tap = first; tap < first + g->taps; tap++) {
            int64_t index = dtype_load(index_type, operands[OPERAND_X1], tap).integer;
            if (index < 0 && g->skips)
                continue;
            int64_t picked = (index + g->length) % g->length;
            int64_t place = (row / g->count * g->length + picked) * g->inner + i % g->inner;
            union scalar x = dtype_load(dtype, operands[OPERAND_X], place);
            y = weights ? (union scalar){.real = y.real + x.real * weights[tap]} : x;
        }
        dtype_store(dtype, operands[OPERAND_Y], i, y);
    }
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[GATHER_OUTER] = &task->gather.outer;
    out[GATHER_LENGTH] = &task->gather.length;
    out[GATHER_INNER] = &task->gather.inner;
    out[GATHER_COUNT] = &task->gather.count;
    return GATHER_NUMBERS;
}

const struct task_kind gather_kind = {
    .name = "gather",
    .example = "gather:outer=40,length=40,inner=64,count=80,taps=2",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .converts = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .narrow_trial_values = narrow_trial_values,
    .numbers = numbers,
    .check = check,
    .check_trials = check_trials,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
    .compute = compute,
};
