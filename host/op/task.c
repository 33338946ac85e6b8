#include "host/op/task.h"

#include <math.h>

const char *const operand_names[OPERAND_COUNT] = {"x", "w", "bias", "residual", "y"};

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

int64_t task_elements(const struct task *task, enum operand operand)
{
    const struct dense *dense = &task->dense;
    const struct conv2d *conv = &task->conv;
    bool is_dense = task->kind == TASK_DENSE;
    if (operand == OPERAND_X)
        return is_dense ? product_of(dense->batch, dense->m, dense->k, 1)
                        : product_of(conv->batch, conv->vertical.input, conv->horizontal.input, conv->channels);
    if (operand == OPERAND_W)
        return product_of(is_dense ? dense->batch : 1, task_columns(task), task_depth(task), 1);
    if (operand == OPERAND_BIAS)
        return task->epilogue.bias ? task_columns(task) : 0;
    if (operand == OPERAND_RESIDUAL && !task->epilogue.residual)
        return 0;
    return is_dense ? product_of(dense->batch, dense->m, dense->n, 1)
                    : product_of(conv->batch, window_outputs(&conv->vertical), window_outputs(&conv->horizontal),
                                 conv->filters);
}

double task_flops(const struct task *task)
{
    return 2.0 * (double)task_elements(task, OPERAND_Y) * (double)task_depth(task);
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

bool task_check(const struct task *task, struct error *err)
{
    if (task->kind == TASK_CONV2D && !check_conv(&task->conv, err))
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
    double bound = operand == OPERAND_W ? 4 / sqrt((double)task_depth(task)) : 1;
    return (struct fill){.dtype = DTYPE_F32, .seed = operand + 1, .low = -bound, .high = bound};
}
