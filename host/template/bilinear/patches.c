#include "host/template/bilinear/patches.h"

#include <math.h>

enum { MAX_PATCH = 7 };
#define LARGEST_INPUT 255.0 /* less its zero point */

/* Rounding errors grow with the patch and with the root of the number of channels. A trial's check would pass with far
 * more, but later layers magnify them. This is 2.5 times a direct 3x3 layer's on 256 channels. */
#define MAX_NOISE 120.0
/* Where they are magnified a hundred times or so, a layer may round no more than a direct one does, or one on 100. */
#define MAX_DEEP_NOISE 30.0
#define ROUNDINGS_IN_TRANSFORMS 16.0
/* Where transformed weights are rounded to 16 bits, that error dwarfs the others. This keeps it under 0.2%. */
#define MAX_HALF_NOISE 8.0
/* Where the sums have 16 bits too. This is 1.2 times a direct 3x3 layer's on 512 channels. */
#define MAX_NOISE_IN_HALVES 82.0

/* Under a dilation, only every so many outputs read the same pixels. */
static int64_t related_outputs(const struct window *window)
{
    return divide_up(window_outputs(window), window->dilation);
}

bool has_overlap(const struct window *window)
{
    return window->size > window->stride && related_outputs(window) > 1;
}

static double largest_weight(const struct task *task)
{
    return task->w_zero ? UINT8_MAX : task->w_max ? task->w_max : -INT8_MIN;
}

bool patch_filtering(const struct task *task, const struct window *window, int64_t patch, struct filtering *out)
{
    if (!sums_integers(task_types_of(task)))
        return filtering_create(patch, window->size, window->stride, out);
    double growth = floor(sqrt(INT16_MAX / largest_weight(task)));
    return filtering_create_whole(patch, window->size, window->stride, growth, out);
}

int64_t largest_patch(const struct task *task, const struct window *window)
{
    struct window phase = {.size = divide_up(window->size, window->stride), .stride = 1};
    struct filtering filtering;
    int64_t patch = has_overlap(window) ? MIN(related_outputs(window), MAX_PATCH) : 1;
    while (!patch_filtering(task, &phase, patch, &filtering))
        patch--;
    return patch;
}

/* A patch is pointless if a smaller one covers the axis in as many steps. */
static bool useful_filtering(const struct task *task, const struct window *window, int64_t patch, struct filtering *out)
{
    int64_t outputs = related_outputs(window);
    return divide_up(outputs, divide_up(outputs, patch)) == patch && patch_filtering(task, window, patch, out);
}

/* Sums may wrap on the way. Dividing by an odd number undoes that, but dividing by two loses the top bit. */
static bool is_exact(const struct task *task, const struct filtering *down, const struct filtering *across)
{
    int64_t divisor = down->divisor * across->divisor;
    double largest_sum = (double)task_depth(task) * LARGEST_INPUT * largest_weight(task);
    return matrix_growth(&down->in) * matrix_growth(&across->in) * LARGEST_INPUT <= INT16_MAX &&
           matrix_growth(&down->weights) * matrix_growth(&across->weights) * largest_weight(task) <= INT16_MAX &&
           largest_sum * (double)(divisor & -divisor) <= INT32_MAX;
}

static double most_noise(const struct task *task, enum dtype sum)
{
    if (sum == DTYPE_F16)
        return MAX_NOISE_IN_HALVES;
    if (task->accuracy != ACCURACY_DEEP || task->type != TYPE_F32)
        return MAX_NOISE;
    double of_direct_sums = sqrt((double)task_depth(task));
    return MIN(MAX(MAX_DEEP_NOISE, of_direct_sums), MAX_NOISE);
}

bool patches_valid(const struct task *task, enum dtype sum, const struct conv2d *conv, int64_t height, int64_t width)
{
    struct filtering down, across;
    if (height * width == 1 || !useful_filtering(task, &conv->vertical, height, &down) ||
        !useful_filtering(task, &conv->horizontal, width, &across))
        return false;
    if (sums_integers(task_types_of(task)))
        return is_exact(task, &down, &across);

    double noise = filtering_noise(&down) * filtering_noise(&across);
    if (task_types_of(task)->w == DTYPE_F16 && noise > MAX_HALF_NOISE)
        return false;
    return noise * sqrt((double)conv->channels + ROUNDINGS_IN_TRANSFORMS) <= most_noise(task, sum);
}
