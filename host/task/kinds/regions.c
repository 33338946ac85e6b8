#include "host/task/kinds/layer.h"

#define AT(member) offsetof(struct task, regions.member)

static const struct task_field fields[] = {
    {"n", 1, {AT(batch)}},
    {"c", REQUIRED, {AT(channels)}},
    {"h", REQUIRED, {AT(sizes[0])}},
    {"w", REQUIRED, {AT(sizes[1])}},
    {"count", REQUIRED, {AT(count)}},
    {"bins_h", REQUIRED, {AT(bins[0])}},
    {"bins_w", REQUIRED, {AT(bins[1])}},
    {"samples_h", REQUIRED, {AT(samples[0])}},
    {"samples_w", REQUIRED, {AT(samples[1])}},
    {"adaptive", 0, {AT(adaptive)}},
    {"largest", 0, {AT(largest)}},
    {"x_planar", 0, {AT(planar)}},
};

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[REGIONS_BATCH] = &task->regions.batch;
    out[REGIONS_HEIGHT] = &task->regions.sizes[0];
    out[REGIONS_WIDTH] = &task->regions.sizes[1];
    out[REGIONS_COUNT] = &task->regions.count;
    return REGIONS_NUMBERS;
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct regions *r = &task->regions;
    enum dtype dtype = task->conversions.x;
    switch ((int)which) {
    case OPERAND_X:
        return (struct operand_type){dtype, {4, {r->batch, r->sizes[0], r->sizes[1], r->channels}}};
    case OPERAND_X1:
        return (struct operand_type){dtype, {2, {r->count, 4}}};
    case OPERAND_X1 + 1:
        return (struct operand_type){DTYPE_I32, {1, {r->count}}};
    case OPERAND_Y:
        return (struct operand_type){dtype, {4, {r->count, r->bins[0], r->bins[1], r->channels}}};
    default:
        return ABSENT_OPERAND;
    }
}

static struct product_sizes sizes(const struct task *task)
{
    enum { USUAL_TAPS = 16 };
    const struct regions *r = &task->regions;
    return (struct product_sizes){r->count * r->bins[0] * r->bins[1], r->channels, USUAL_TAPS};
}

const struct task_kind regions_kind = {
    .name = "regions",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
};
