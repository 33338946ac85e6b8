#include "host/task/kinds/expression.h"
#include "host/task/kinds/layer.h"
#include "host/task/reference.h"

#define AT(member) offsetof(struct task, pool.conv.member)

static const struct task_field fields[] = {
    {"n", 1, {AT(batch)}},
    {"c", REQUIRED, {AT(channels), AT(filters), AT(groups)}},
    {"h", REQUIRED, {AT(vertical.input)}},
    {"w", REQUIRED, {AT(horizontal.input)}},
    WINDOW_FIELD_LIST(AT),
    {"y_pitch", 0, {AT(y_pitch)}},
    {"mean", 0, {offsetof(struct task, pool.mean)}},
};

static struct task as_depthwise(const struct task *task)
{
    return (struct task){&conv2d_kind, .conv = task->pool.conv};
}

static bool check(const struct task *task, struct error *err)
{
    struct task conv = as_depthwise(task);
    return task->pool.mean > 1 ? error_input(err, "mean is 0 or 1") : task_check(&conv, err);
}

static bool check_trials(const struct task *task, struct error *err)
{
    return conversions_check_trials(&task->conversions, task->pool.mean, err);
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    struct task conv = as_depthwise(task);
    if (which == OPERAND_X || which == OPERAND_Y)
        return (struct operand_type){which == OPERAND_X ? task->conversions.x : task->conversions.y,
                                     task_operand(&conv, which).shape};
    if (!task->pool.mean || (which != OPERAND_X1 && which != OPERAND_X1 + 1))
        return ABSENT_OPERAND;
    const struct window *window = which == OPERAND_X1 ? &conv.conv.vertical : &conv.conv.horizontal;
    return (struct operand_type){loaded_type(&task->conversions), {1, {window_outputs(window)}}};
}

static void narrow_trial_values(const struct task *task, enum operand which, struct fill *fill)
{
    (void)task;
    fill->low = which == OPERAND_X ? fill->low : fill->high / 2;
}

static struct product_sizes sizes(const struct task *task)
{
    struct task conv = as_depthwise(task);
    return conv2d_kind.sizes(&conv);
}

static double flops(const struct task *task)
{
    return layer_flops(task) / 2;
}

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct conv2d *conv = &task->pool.conv;
    if (!task->pool.mean) {
        reference_max_pool(conv, task->conversions.x, operands[OPERAND_X], operands[OPERAND_Y]);
        return;
    }
    int64_t weights = conv->channels * task_depth(task), pixels = conv_pixels(conv);
    float *ones = ARENA_ARRAY(arena, float, weights), *y = operands[OPERAND_Y];
    for (int64_t i = 0; i < weights; i++)
        ones[i] = 1;
    double *sums = ARENA_ARRAY(arena, double, pixels * conv->channels);
    reference_convolve(task_types_of(task), conv, operands[OPERAND_X], ones, sums);

    const float *down = operands[OPERAND_X1], *across = operands[OPERAND_X1 + 1];
    int64_t height = window_outputs(&conv->vertical), width = window_outputs(&conv->horizontal);
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        for (int64_t channel = 0; channel < conv->channels; channel++)
            y[pixel * conv_y_pitch(conv) + channel] =
                (float)(*sums++ / down[pixel / width % height] / across[pixel % width]);
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    return conv_numbers(&task->pool.conv, out);
}

const struct task_kind pool_kind = {
    .name = "pool",
    .example = "pool:c=64,h=112,w=112,k=3,stride=2,pad=1",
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
    .flops = flops,
    .compute = compute,
};
