#include "common/base/clock.h"
#include "host/task/reference.h"

#include <float.h>

/* Every element of y is a sum of dot products of runs that are contiguous in both x and w. */

enum { WIDTH = 8, BLOCK = 3, CACHED_WEIGHTS = 64 * 1024 };

#if defined(__x86_64__)
#define WIDEST_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

typedef float floats __attribute__((vector_size(WIDTH * sizeof(float)), aligned(sizeof(float))));

/* sums[i][j] += x[i] . w[j], over a range that starts on a whole vector */
WIDEST_VECTORS static void add_dot_products(const float *const x[BLOCK], const float *const w[BLOCK], int64_t start,
                                            int64_t end, double sums[BLOCK][BLOCK])
{
    floats partial[BLOCK][BLOCK] = {0};
    int64_t whole = end / WIDTH * WIDTH;
    for (int64_t k = start; k < whole; k += WIDTH)
        for (int i = 0; i < BLOCK; i++)
            for (int j = 0; j < BLOCK; j++)
                partial[i][j] += *(const floats *)(x[i] + k) * *(const floats *)(w[j] + k);
    for (int i = 0; i < BLOCK; i++) {
        for (int j = 0; j < BLOCK; j++) {
            double sum = 0;
            for (int lane = 0; whole && lane < WIDTH; lane++)
                sum += partial[i][j][lane];
            for (int64_t k = whole; k < end; k++)
                sum += x[i][k] * w[j][k];
            sums[i][j] += sum;
        }
    }
}

/* The longest run whose partial sums a float holds exactly. */
static int64_t longest_run(const struct types *types)
{
    int product_bits = 8 * (dtype_size(types->x) + dtype_size(types->w));
    return sums_integers(types) ? (int64_t)WIDTH << (FLT_MANT_DIG - product_bits) : MAX_ELEMENTS;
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
static void convolve_block(const struct conv2d *conv, const float *x, const float *w, double *y, int64_t pixel,
                           int pixels, int64_t first, int64_t end, int64_t longest)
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
            for (int64_t start = 0; start < run; start += longest)
                add_dot_products(inputs, weights, start, MIN(start + longest, run), sums);
            for (int i = 0; i < BLOCK; i++)
                for (int j = 0; offsets[i] >= 0 && j < MIN(BLOCK, end - filter); j++)
                    y[(pixel + i) * conv->filters + filter + j] += sums[i][j];
        }
    }
}

static void convolve_depthwise(const struct conv2d *conv, const float *x, const float *w, double *y, int64_t pixels)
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

void reference_convolve(const struct types *types, const struct conv2d *conv, const float *x, const float *w, double *y)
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
            convolve_block(conv, x, w, y, pixel, (int)MIN(BLOCK, pixels - pixel), first, end, longest_run(types));
    }
}

void reference_max_pool(const struct conv2d *pool, enum dtype dtype, const void *x, void *y)
{
    int64_t taps = pool->vertical.size * pool->horizontal.size;
    int64_t pitch = conv_y_pitch(pool);
    for (int64_t pixel = 0; pixel < conv_pixels(pool) && !interrupted(); pixel++) {
        for (int64_t channel = 0; channel < pool->channels; channel++) /* a window may lie wholly in the padding */
            dtype_store(dtype, y, pixel * pitch + channel, reduction_identity(REDUCE_MAX, dtype));
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t offset = input_offset(pool, pixel, tap);
            for (int64_t channel = 0; offset >= 0 && channel < pool->channels; channel++) {
                union scalar value = dtype_load(dtype, x, offset + channel);
                union scalar best = dtype_load(dtype, y, pixel * pitch + channel);
                if (dtype_is_float(dtype) ? value.real > best.real : value.integer > best.integer)
                    dtype_store(dtype, y, pixel * pitch + channel, value);
            }
        }
    }
}
