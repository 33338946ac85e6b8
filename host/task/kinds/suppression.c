#include "host/task/kinds/layer.h"

#define AT(member) offsetof(struct task, suppression.member)

static const struct task_field fields[] = {
    {"n", 1, {AT(batch)}},          {"classes", 1, {AT(classes)}}, {"boxes", REQUIRED, {AT(boxes)}},
    {"most", REQUIRED, {AT(most)}}, {"form", 0, {AT(form)}},       {"inclusive", 0, {AT(inclusive)}},
};

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    out[SUPPRESSION_BATCH] = &task->suppression.batch;
    out[SUPPRESSION_CLASSES] = &task->suppression.classes;
    out[SUPPRESSION_BOXES] = &task->suppression.boxes;
    return SUPPRESSION_NUMBERS;
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct suppression *s = &task->suppression;
    switch ((int)which) {
    case OPERAND_X:
        return (struct operand_type){DTYPE_F32, {3, {s->batch, s->classes, s->boxes}}};
    case OPERAND_X1:
        return (struct operand_type){DTYPE_F32, {3, {s->batch, s->boxes, 4}}};
    case OPERAND_X1 + 1:
    case OPERAND_X1 + 2:
        return (struct operand_type){DTYPE_F32, {1, {1}}};
    case OPERAND_X1 + 3:
        return (struct operand_type){DTYPE_I64, {1, {1}}};
    case OPERAND_Y:
        return (struct operand_type){DTYPE_I32, {2, {1 + s->batch * s->classes * s->most, 3}}};
    default:
        return ABSENT_OPERAND;
    }
}

static struct product_sizes sizes(const struct task *task)
{
    const struct suppression *s = &task->suppression;
    return (struct product_sizes){s->batch * s->classes, s->boxes, 1};
}

const struct task_kind suppression_kind = {
    .name = "suppression",
    .lacks_weights = true,
    .lacks_epilogue = true,
    .fields = fields,
    .field_count = COUNT_OF(fields),
    .numbers = numbers,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
};
