#include "host/op/reference.h"

#include "common/base/arena.h"
#include "common/base/clock.h"

#include <math.h>
#include <string.h>

/* Every element of y is a sum of dot products of runs that are contiguous in both x and w. */

enum { WIDTH = 8, BLOCK = 3, CACHED_WEIGHTS = 64 * 1024 };

#if defined(__x86_64__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

typedef float floats __attribute__((vector_size(WIDTH * sizeof(float)), aligned(sizeof(float))));

/* sums[i][j] += x[i] . w[j] */
WIDEST_VECTORS static void add_dot_products(const float *const x[BLOCK], const float *const w[BLOCK], int64_t length,
                                            double sums[BLOCK][BLOCK])
{
    floats partial[BLOCK][BLOCK] = {0};
    int64_t whole = length / WIDTH * WIDTH;
    for (int64_t k = 0; k < whole; k += WIDTH)
        for (int i = 0; i < BLOCK; i++)
            for (int j = 0; j < BLOCK; j++)
                partial[i][j] += *(const floats *)(x[i] + k) * *(const floats *)(w[j] + k);
    for (int i = 0; i < BLOCK; i++) {
        for (int j = 0; j < BLOCK; j++) {
            float sum = 0;
            for (int lane = 0; whole && lane < WIDTH; lane++)
                sum += partial[i][j][lane];
            for (int64_t k = whole; k < length; k++)
                sum += x[i][k] * w[j][k];
            sums[i][j] += sum;
        }
    }
}

/* Where the input channels of one output pixel and kernel tap begin, or -1 in the padding. */
static int64_t input_offset(const struct conv2d *conv, int64_t pixel, int64_t tap)
{
    const struct window *v = &conv->vertical, *h = &conv->horizontal;
    int64_t width = window_outputs(h), height = window_outputs(v), image = pixel / width / height;
    int64_t row = pixel / width % height * v->stride - v->pad_before + tap / h->size * v->dilation;
    int64_t column = pixel % width * h->stride - h->pad_before + tap % h->size * h->dilation;
    if (row < 0 || row >= v->input || column < 0 || column >= h->input)
        return -1;
    return ((image * v->input + row) * h->input + column) * conv->channels;
}

/* Up to BLOCK pixels by the filters [first, end) of one group. */
static void convolve_block(const struct conv2d *conv, const float *x, const float *w, float *y, int64_t pixel,
                           int pixels, int64_t first, int64_t end)
{
    int64_t taps = conv->vertical.size * conv->horizontal.size, run = conv->channels / conv->groups;
    const float *group = x + first / (conv->filters / conv->groups) * run;
    for (int64_t tap = 0; tap < taps; tap++) {
        const float *inputs[BLOCK], *weights[BLOCK];
        int64_t offsets[BLOCK];
        for (int i = 0; i < BLOCK; i++) {
            offsets[i] = i < pixels ? input_offset(conv, pixel + i, tap) : -1;
            inputs[i] = group + MAX(offsets[i], 0);
        }
        for (int64_t filter = first; filter < end; filter += BLOCK) {
            double sums[BLOCK][BLOCK] = {0};
            for (int j = 0; j < BLOCK; j++)
                weights[j] = w + (MIN(filter + j, end - 1) * taps + tap) * run;
            add_dot_products(inputs, weights, run, sums);
            for (int i = 0; i < BLOCK; i++)
                for (int j = 0; offsets[i] >= 0 && j < MIN(BLOCK, end - filter); j++)
                    y[(pixel + i) * conv->filters + filter + j] += (float)sums[i][j];
        }
    }
}

static void convolve_depthwise(const struct conv2d *conv, const float *x, const float *w, float *y, int64_t pixels)
{
    int64_t taps = conv->vertical.size * conv->horizontal.size, multiplier = conv->filters / conv->groups;
    for (int64_t pixel = 0; pixel < pixels && !interrupted(); pixel++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t offset = input_offset(conv, pixel, tap);
            for (int64_t channel = 0, filter = 0; offset >= 0 && channel < conv->channels; channel++)
                for (int64_t copy = 0; copy < multiplier; copy++, filter++)
                    y[pixel * conv->filters + filter] += x[offset + channel] * w[filter * taps + tap];
        }
    }
}

static void convolve(const struct conv2d *conv, const float *x, const float *w, float *y)
{
    int64_t pixels = conv->batch * window_outputs(&conv->vertical) * window_outputs(&conv->horizontal);
    if (conv->groups == conv->channels) {
        convolve_depthwise(conv, x, w, y, pixels);
        return;
    }
    int64_t per_group = conv->filters / conv->groups;
    int64_t depth = conv->vertical.size * conv->horizontal.size * conv->channels / conv->groups;
    int64_t cached = BLOCK * divide_up(CACHED_WEIGHTS / BLOCK, depth);
    for (int64_t first = 0, end; first < conv->filters; first = end) {
        end = MIN(first + cached, (first / per_group + 1) * per_group);
        for (int64_t pixel = 0; pixel < pixels && !interrupted(); pixel += BLOCK)
            convolve_block(conv, x, w, y, pixel, (int)MIN(BLOCK, pixels - pixel), first, end);
    }
}

static void multiply(const struct dense *dense, const float *x, const float *w, float *y)
{
    const struct window unit = {.input = 1, .size = 1, .stride = 1, .dilation = 1};
    const struct conv2d as_conv = {dense->m, dense->k, dense->n, 1, .vertical = unit, unit};
    for (int64_t i = 0; i < dense->batch; i++)
        convolve(&as_conv, x + i * dense->m * dense->k, w + i * dense->n * dense->k, y + i * dense->m * dense->n);
}

static double clamp(double x, double low, double high)
{
    return fmin(fmax(x, low), high);
}

static double activate(const struct activation *activation, double x)
{
    switch (activation->kind) {
    case ACTIVATION_RELU:
        return x > 0 ? x : 0;
    case ACTIVATION_RELU6:
        return clamp(x, 0, 6);
    case ACTIVATION_CLIP:
        return clamp(x, activation->alpha, activation->beta);
    case ACTIVATION_LEAKY_RELU:
        return x > 0 ? x : activation->alpha * x;
    case ACTIVATION_HARD_SIGMOID:
        return clamp(activation->alpha * x + activation->beta, 0, 1);
    case ACTIVATION_HARD_SWISH:
        return x * clamp(x + 3, 0, 6) / 6;
    case ACTIVATION_SIGMOID:
        return 1 / (1 + exp(-x));
    case ACTIVATION_SILU:
        return x / (1 + exp(-x));
    case ACTIVATION_TANH:
        return tanh(x);
    case ACTIVATION_GELU:
        return x * erfc(-x / sqrt(2)) / 2;
    default:
        return x;
    }
}

/* For a task with no follower, whose x and y are channels last and have no gaps. */
static void compute_layer(const struct task *task, float *const operands[OPERAND_COUNT])
{
    float *y = operands[OPERAND_Y];
    int64_t count = task_elements(task, OPERAND_Y), columns = task_columns(task);
    for (int64_t row = 0; row < count; row += columns)
        for (int64_t i = 0; i < columns; i++)
            y[row + i] = (task->epilogue.bias ? operands[OPERAND_BIAS][i] : 0) +
                         (task->epilogue.residual ? operands[OPERAND_RESIDUAL][row + i] : 0);
    if (task->kind == TASK_DENSE)
        multiply(&task->dense, operands[OPERAND_X], operands[OPERAND_W], y);
    else
        convolve(&task->conv, operands[OPERAND_X], operands[OPERAND_W], y);
    for (int64_t i = 0; i < count && !interrupted(); i++)
        y[i] = (float)activate(&task->epilogue.activation, y[i]);
}

static void pool_maxima(const struct conv2d *pool, const float *x, float *y)
{
    for (int64_t pixel = 0; pixel < conv_pixels(pool) && !interrupted(); pixel++, y += pool->channels) {
        for (int64_t channel = 0; channel < pool->channels; channel++)
            y[channel] = -INFINITY;
        for (int64_t tap = 0; tap < pool->vertical.size * pool->horizontal.size; tap++) {
            int64_t offset = input_offset(pool, pixel, tap);
            for (int64_t channel = 0; offset >= 0 && channel < pool->channels; channel++)
                y[channel] = MAX(y[channel], x[offset + channel]);
        }
    }
}

/* to[column][row] = from[row][column], where `from` has the given steps. */
static void transpose(float *to, const float *from, int64_t rows, int64_t row_step, int64_t columns,
                      int64_t column_step)
{
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            *to++ = from[row * row_step + column * column_step];
}

static float *channels_last(struct arena *arena, const struct conv2d *conv, float *x)
{
    if (!conv->x_planar && !conv->x_pitch)
        return x;
    struct image_steps steps = conv_x_steps(conv);
    int64_t pixels = conv->vertical.input * conv->horizontal.input, size = pixels * conv->channels;
    float *copy = ARENA_ARRAY(arena, float, conv->batch *size);
    for (int64_t image = 0; image < conv->batch; image++)
        transpose(copy + image * size, x + image * steps.image, conv->channels, steps.channel, pixels, steps.pixel);
    return copy;
}

static void compute_follower(struct arena *arena, enum follower_kind kind, const struct task *tail, float *x,
                             float *const operands[OPERAND_COUNT])
{
    if (kind == FOLLOWER_MAX_POOL) {
        pool_maxima(&tail->conv, x, operands[OPERAND_Y]);
        return;
    }
    float *w = ARENA_ARRAY(arena, float, task_elements(tail, OPERAND_W));
    transpose(w, operands[OPERAND_NEXT_W], task_depth(tail), tail->conv.channels, tail->conv.channels, 1);
    compute_layer(tail,
                  (float *const[OPERAND_COUNT]){x, w, operands[OPERAND_NEXT_BIAS], [OPERAND_Y] = operands[OPERAND_Y]});
}

/* Moves the pixels apart. NaN in the gaps is what a trial finds where nothing was written. */
static void spread_pixels(const struct conv2d *conv, int64_t pitch, float *y)
{
    for (int64_t pixel = conv_pixels(conv) - 1; pitch && pixel > 0; pixel--) {
        memmove(y + pixel * pitch, y + pixel * conv->filters, (size_t)conv->filters * sizeof *y);
        for (int64_t i = conv->filters - pitch; i < 0; i++)
            y[pixel * pitch + i] = NAN;
    }
}

static void compute_convolution(struct arena *arena, const struct task *task, float *const operands[OPERAND_COUNT])
{
    struct task whole = *task;
    whole.conv.x_planar = whole.conv.x_pitch = whole.conv.y_pitch = 0;
    struct task head = task_head(&whole), last = task->follower.kind ? task_tail(&whole) : head;
    float *x = channels_last(arena, &task->conv, operands[OPERAND_X]);
    float *y = task->follower.kind ? ARENA_ARRAY(arena, float, task_elements(&head, OPERAND_Y)) : operands[OPERAND_Y];
    compute_layer(&head, (float *const[OPERAND_COUNT]){x, operands[OPERAND_W], operands[OPERAND_BIAS],
                                                       operands[OPERAND_RESIDUAL], [OPERAND_Y] = y});
    if (task->follower.kind)
        compute_follower(arena, task->follower.kind, &last, y, operands);
    spread_pixels(&last.conv, task->conv.y_pitch, operands[OPERAND_Y]);
}

bool reference_compute(const struct task *task, float *const operands[OPERAND_COUNT], struct error *err)
{
    struct arena scratch = {0};
    if (task->kind == TASK_DENSE)
        compute_layer(task, operands);
    else
        compute_convolution(&scratch, task, operands);
    arena_free(&scratch);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}
