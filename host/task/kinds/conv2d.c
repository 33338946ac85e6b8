#include "host/task/kinds/layer.h"
#include "host/task/reference.h"

#define AT(member) offsetof(struct task, conv.member)

const struct task_field conv_fields[] = {
    {"n", 1, {AT(batch)}},
    {"c", REQUIRED, {AT(channels)}},
    {"h", REQUIRED, {AT(vertical.input)}},
    {"w", REQUIRED, {AT(horizontal.input)}},
    {"o", REQUIRED, {AT(filters)}},
    WINDOW_FIELD_LIST(AT),
    {"groups", 1, {AT(groups)}},
    {"x_planar", 0, {AT(x_planar)}},
    {"x_pitch", 0, {AT(x_pitch)}},
    {"y_pitch", 0, {AT(y_pitch)}},
};
static bool in_range(int64_t value, int64_t least)
{
    return value >= least && value < MAX_ELEMENTS;
}

static bool check_window(const struct window *window, const char *axis, struct error *err)
{
    if (!in_range(window->input, 1) || !in_range(window->size, 1) || !in_range(window->stride, 1) ||
        !in_range(window->dilation, 1) || !in_range(window->pad_before, 0) || !in_range(window->pad_after, 0))
        return error_input(
            err, "along %s, the size, kernel, stride and dilation must be positive, and padding not negative", axis);
    return window_outputs(window) > 0 ||
           error_input(err, "the kernel (k, dilation) spans %lld, more than %s=%lld and its padding",
                       (long long)window_reach(window), axis, (long long)window->input);
}

static bool check_conv(const struct conv2d *conv, struct error *err)
{
    const struct window *v = &conv->vertical, *h = &conv->horizontal;
    if (!check_window(v, "h", err) || !check_window(h, "w", err))
        return false;
    if (conv->groups < 1 || conv->channels % conv->groups || conv->filters % conv->groups)
        return error_input(err, "groups=%lld must divide both c=%lld and o=%lld", (long long)conv->groups,
                           (long long)conv->channels, (long long)conv->filters);
    struct shape padded = {4,
                           {conv->batch, v->input + v->pad_before + v->pad_after,
                            h->input + h->pad_before + h->pad_after, conv->channels}};
    return shape_elements(&padded) < MAX_ELEMENTS || task_too_large(err, "x with its padding");
}

static bool check_layout(const struct task *task, struct error *err)
{
    const struct conv2d *conv = &task->conv;
    if (conv->x_planar > 1 || (conv->x_planar && (conv->groups > 1 || task->box)))
        return error_input(err, "x_planar is 0 or 1, and goes with neither groups nor varying");
    if (conv->x_planar && conv->x_pitch && conv->x_pitch <= conv->vertical.input * conv->horizontal.input)
        return error_input(err, "with x_planar, x_pitch must be more than h times w; leave it out if it is equal");
    bool has_narrow_x = !conv->x_planar && conv->x_pitch && conv->x_pitch <= conv->channels;
    if (has_narrow_x || (conv->y_pitch && conv->y_pitch <= conv->filters))
        return error_input(err, "x_pitch must be more than c, and y_pitch more than o; leave out one that is equal");
    return !conv->y_pitch || !task->epilogue.residual || error_input(err, "y_pitch does not go with a residual");
}

static bool check(const struct task *task, struct error *err)
{
    const struct types *types = task_types_of(task);
    if (!check_conv(&task->conv, err) || !check_layout(task, err))
        return false;
    if (expands_weights(types) && conv_is_depthwise(&task->conv))
        return error_input(err, "a depthwise layer has too few weights for type=%s to pay; leave it out", types->name);
    return layer_check(task, err);
}

static struct product_sizes sizes(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    int64_t taps = checked_product(conv->vertical.size, conv->horizontal.size);
    return (struct product_sizes){conv_pixels(conv), conv->filters,
                                  checked_product(taps, conv->channels / conv->groups)};
}

/* With a pitch: from the first element to the last. */
static struct shape image_shape(struct shape shape, int64_t pitch)
{
    int64_t span = checked_product(shape_product(&shape, 0, 3), pitch) - (pitch - shape.sizes[3]);
    return pitch ? (struct shape){1, {span}} : shape;
}

static struct operand_type operand(const struct task *task, enum operand which)
{
    const struct conv2d *conv = &task->conv;
    const struct window *v = &conv->vertical, *h = &conv->horizontal;
    struct shape x = {4, {conv->batch, v->input, h->input, conv->channels}};
    struct shape planes = {4, {conv->batch, conv->channels, v->input, h->input}};
    if (conv->x_pitch)
        planes = (struct shape){4, {conv->batch, conv->channels, 1, checked_product(v->input, h->input)}};
    struct shape y = {4, {conv->batch, window_outputs(v), window_outputs(h), conv->filters}};
    struct layer_shapes shapes = {.x = image_shape(conv->x_planar ? planes : x, conv->x_pitch),
                                  .w = {4, {conv->filters, v->size, h->size, conv->channels / conv->groups}},
                                  .y = image_shape(y, conv->y_pitch),
                                  .blocks = 1,
                                  .scaled_rows = 1};
    return layer_operand(task, &shapes, which);
}

static const float *channels_last(struct arena *arena, const struct conv2d *conv, const float *x)
{
    if (!conv->x_planar && !conv->x_pitch)
        return x;
    struct image_steps steps = conv_x_steps(conv);
    int64_t pixels = conv->vertical.input * conv->horizontal.input, count = conv->batch * pixels * conv->channels;
    float *copy = ARENA_ARRAY(arena, float, count), *to = copy;
    for (int64_t image = 0; image < conv->batch; image++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            for (int64_t channel = 0; channel < conv->channels; channel++)
                *to++ = x[image * steps.image + pixel * steps.pixel + channel * steps.channel];
    return copy;
}

static void compute(struct arena *arena, const struct task *task, void *const operands[OPERAND_COUNT])
{
    const struct conv2d *conv = &task->conv;
    const float *x = channels_last(arena, conv, reference_inputs(arena, task, operands));
    double *sums = ARENA_ARRAY(arena, double, conv_pixels(conv) * conv->filters);
    reference_convolve(task_types_of(task), conv, x, reference_weights(arena, task, operands), sums);
    reference_finish(task, operands, sums, conv_y_pitch(conv));
}

static bool takes_prologue(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    bool strides = conv->vertical.stride > 1 || conv->horizontal.stride > 1;
    return conv_is_pointwise(conv) && !strides && conv->groups == 1 && !conv->x_planar && !conv->x_pitch && !task->box;
}

int conv_numbers(struct conv2d *conv, int64_t *out[MAX_BOX])
{
    out[WINDOW_BATCH] = &conv->batch;
    out[WINDOW_HEIGHT] = &conv->vertical.input;
    out[WINDOW_WIDTH] = &conv->horizontal.input;
    point_at_pads(&conv->vertical, &conv->horizontal, out + WINDOW_PADS);
    return WINDOW_NUMBERS;
}

static int numbers(struct task *task, int64_t *out[MAX_BOX])
{
    return conv_numbers(&task->conv, out);
}

const struct task_kind conv2d_kind = {
    .name = "conv2d",
    .example = "conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1",
    .fields = conv_fields,
    .field_count = COUNT_OF(conv_fields),
    .takes_prologue = takes_prologue,
    .numbers = numbers,
    .check = check,
    .operand = operand,
    .sizes = sizes,
    .flops = layer_flops,
    .compute = compute,
};
