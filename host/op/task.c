#include "host/op/task.h"

#include <math.h>

enum { MAX_CHAINED_REACH = 7 };

const char *const operand_names[OPERAND_COUNT] = {"x", "w", "bias", "residual", "next_w", "next_bias", "y"};

int64_t window_reach(const struct window *window)
{
    return (window->size - 1) * window->dilation + 1;
}

int64_t window_outputs(const struct window *window)
{
    int64_t slack = window->input + window->pad_before + window->pad_after - window_reach(window);
    return slack < 0 ? 0 : slack / window->stride + 1;
}

static int64_t product_of(int64_t a, int64_t b, int64_t c, int64_t d)
{
    return checked_product(checked_product(a, b), checked_product(c, d));
}

struct image_steps conv_x_steps(const struct conv2d *conv)
{
    int64_t height = conv->vertical.input, width = conv->horizontal.input, pixel = MAX(conv->x_pitch, conv->channels);
    if (conv->x_planar)
        return (struct image_steps){conv->channels * height * width, width, 1, height * width};
    return (struct image_steps){height * width * pixel, width * pixel, pixel, 1};
}

int64_t conv_y_pitch(const struct conv2d *conv)
{
    return MAX(conv->y_pitch, conv->filters);
}

int64_t conv_pixels(const struct conv2d *conv)
{
    return product_of(conv->batch, window_outputs(&conv->vertical), window_outputs(&conv->horizontal), 1);
}

bool conv_is_padded(const struct conv2d *conv)
{
    return conv->vertical.pad_before || conv->vertical.pad_after || conv->horizontal.pad_before ||
           conv->horizontal.pad_after;
}

bool conv_is_depthwise(const struct conv2d *conv)
{
    return conv->groups > 1 && conv->groups == conv->channels && conv->groups == conv->filters;
}

bool conv_is_pointwise(const struct conv2d *conv)
{
    return conv->vertical.size == 1 && conv->horizontal.size == 1 && !conv_is_padded(conv) && !conv_is_depthwise(conv);
}

struct task task_head(const struct task *task)
{
    struct task head = *task;
    if (task->follower.kind)
        head.conv.y_pitch = 0;
    head.follower = (struct follower){0};
    return head;
}

struct task task_tail(const struct task *task)
{
    const struct conv2d *head = &task->conv;
    struct task tail = {TASK_CONV2D,
                        .conv = {head->batch, head->filters, head->filters, head->filters, task->follower.vertical,
                                 task->follower.horizontal, .y_pitch = head->y_pitch},
                        .epilogue = task->follower.epilogue};
    tail.conv.vertical.input = window_outputs(&head->vertical);
    tail.conv.horizontal.input = window_outputs(&head->horizontal);
    return tail;
}

struct task task_chain(const struct task *head, enum follower_kind kind, const struct task *tail)
{
    struct task chain = *head;
    chain.conv.y_pitch = tail->conv.y_pitch;
    chain.follower = (struct follower){kind, tail->conv.vertical, tail->conv.horizontal, tail->epilogue};
    return chain;
}

int64_t task_columns(const struct task *task)
{
    return task->kind == TASK_DENSE ? task->dense.n : task->conv.filters;
}

int64_t task_depth(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    return task->kind == TASK_DENSE
               ? task->dense.k
               : product_of(conv->vertical.size, conv->horizontal.size, conv->channels / conv->groups, 1);
}

static int64_t pitched_elements(int64_t pixels, int64_t channels, int64_t pitch)
{
    return checked_product(pixels, MAX(pitch, channels)) - MAX(pitch - channels, 0);
}

int64_t task_elements(const struct task *task, enum operand operand)
{
    const struct dense *dense = &task->dense;
    const struct conv2d *conv = &task->conv;
    bool is_dense = task->kind == TASK_DENSE;
    if (operand >= OPERAND_NEXT_W && task->follower.kind) {
        struct task tail = task_tail(task);
        if (operand == OPERAND_NEXT_W)
            return task->follower.kind == FOLLOWER_DEPTHWISE ? task_elements(&tail, OPERAND_W) : 0;
        return task_elements(&tail, operand == OPERAND_Y ? OPERAND_Y : OPERAND_BIAS);
    }
    if (operand == OPERAND_X)
        return is_dense ? product_of(dense->batch, dense->m, dense->k, 1)
                        : pitched_elements(product_of(conv->batch, conv->vertical.input, conv->horizontal.input, 1),
                                           conv->channels, conv->x_pitch);
    if (operand == OPERAND_W)
        return product_of(is_dense ? dense->batch : 1, task_columns(task), task_depth(task), 1);
    if (operand == OPERAND_BIAS)
        return task->epilogue.bias ? task_columns(task) : 0;
    if (operand != OPERAND_Y && (operand != OPERAND_RESIDUAL || !task->epilogue.residual))
        return 0;
    return is_dense ? product_of(dense->batch, dense->m, dense->n, 1)
                    : pitched_elements(conv_pixels(conv), conv->filters, conv->y_pitch);
}

double task_flops(const struct task *task)
{
    int64_t rows = task->kind == TASK_DENSE ? task->dense.batch * task->dense.m : conv_pixels(&task->conv);
    double flops = 2.0 * (double)(rows * task_columns(task)) * (double)task_depth(task);
    if (task->follower.kind != FOLLOWER_DEPTHWISE)
        return flops;
    struct task tail = task_tail(task);
    return flops + task_flops(&tail);
}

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
    return product_of(conv->batch, v->input + v->pad_before + v->pad_after, h->input + h->pad_before + h->pad_after,
                      conv->channels) < MAX_ELEMENTS ||
           error_input(err, "x is too large with its padding: a tensor must stay under 2 GiB");
}

static bool check_layout(const struct task *task, struct error *err)
{
    const struct conv2d *conv = &task->conv;
    if (conv->x_planar > 1 || (conv->x_planar && (conv->groups > 1 || conv->x_pitch)))
        return error_input(err, "x_planar is 0 or 1, and goes with neither groups nor x_pitch");
    if ((conv->x_pitch && conv->x_pitch <= conv->channels) || (conv->y_pitch && conv->y_pitch <= conv->filters))
        return error_input(err, "x_pitch must be more than c, and y_pitch more than o; leave out one that is equal");
    return !conv->y_pitch || !task->epilogue.residual || error_input(err, "y_pitch does not go with a residual");
}

static bool check_chain(const struct task *task, struct error *err)
{
    const struct epilogue *after = &task->follower.epilogue;
    if (task->kind != TASK_CONV2D || task->conv.groups != 1 || task->epilogue.residual || after->residual)
        return error_input(err, "a second layer can follow only a conv2d, with no groups and no residual in either");
    if (task->follower.kind == FOLLOWER_MAX_POOL && (after->bias || after->activation.kind != ACTIVATION_NONE))
        return error_input(err, "max_pool takes no bias and no act");
    struct task head = task_head(task);
    if (!task_check(&head, err))
        return false;
    struct task tail = task_tail(task);
    if (!task_check(&tail, err))
        return false;
    const struct window *windows[] = {&head.conv.vertical, &head.conv.horizontal, &tail.conv.vertical,
                                      &tail.conv.horizontal};
    for (int i = 0; i < COUNT_OF(windows); i++)
        if (window_reach(windows[i]) > MAX_CHAINED_REACH ||
            MAX(windows[i]->pad_before, windows[i]->pad_after) > window_reach(windows[i]) / 2)
            return error_input(err, "in a pair of layers, a kernel spans at most %d, and padding at most half of it",
                               MAX_CHAINED_REACH);
    return true;
}

bool task_check(const struct task *task, struct error *err)
{
    if (task->follower.kind)
        return check_chain(task, err);
    if (task->kind == TASK_CONV2D && !(check_conv(&task->conv, err) && check_layout(task, err)))
        return false;
    static const enum operand sized[] = {OPERAND_X, OPERAND_W, OPERAND_Y};
    for (int i = 0; i < COUNT_OF(sized); i++) {
        int64_t elements = task_elements(task, sized[i]);
        if (!in_range(elements, 1))
            return error_input(err, "%s is %s", operand_names[sized[i]],
                               elements < 1 ? "empty" : "too large: a tensor must stay under 2 GiB");
    }
    return true;
}

struct fill task_fill(const struct task *task, enum operand operand)
{
    double bound = operand == OPERAND_W ? 4 / sqrt((double)task_depth(task)) : operand == OPERAND_NEXT_W ? 0.5 : 1;
    return (struct fill){.dtype = DTYPE_F32, .seed = operand + 1, .low = -bound, .high = bound};
}
