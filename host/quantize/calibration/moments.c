#include "host/quantize/calibration/moments.h"

#include "common/base/random.h"
#include "host/precision/recipe_layers.h"

#include <math.h>
#include <string.h>

enum { PATCHES_PER_ELEMENT = 32, LEAST_PATCHES = 2048, MOST_PATCHES = 8192, PATCHES_AT_ONCE = 128 };
enum { LANES = 4, TILE_ROWS = 4, TILE_VECTORS = 2, TILE_WIDTH = TILE_VECTORS * LANES };

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

static struct block block_of(struct arena *arena, int64_t first_channel, int64_t channels, int64_t taps)
{
    int size = (int)(taps * channels), pitch = (int)round_up(size, TILE_WIDTH);
    return (struct block){.first_channel = first_channel,
                          .channels = channels,
                          .size = size,
                          .pitch = pitch,
                          .products = ARENA_ARRAY(arena, float, (int64_t)pitch *pitch),
                          .sums = ARENA_ARRAY(arena, double, size),
                          .errors = ARENA_ARRAY(arena, double, size),
                          .squared_errors = ARENA_ARRAY(arena, double, size)};
}

struct moments_of_x *moments_create(struct arena *arena, const struct subject *subject,
                                    const struct subject_layer *layer, int most_size, int samples)
{
    int64_t channels = product_channels(&layer->task), width = channels_per_column(&layer->task);
    int64_t taps = task_depth(&layer->task) / width;
    int64_t per_block = divide_up(width, divide_up(width, MAX(most_size / taps, 1)));
    float *means = ARENA_ARRAY(arena, float, channels);
    for (int64_t c = 0; c < channels; c++)
        means[c] = subject->sites.items[layer->feeds[c].site].means[layer->feeds[c].channel];

    int64_t patches = MIN(MAX(PATCHES_PER_ELEMENT * taps * per_block, LEAST_PATCHES), MOST_PATCHES);
    struct moments_of_x moments = {.layer = layer, .means = means, .patches_per_sample = divide_up(patches, samples)};
    for (int64_t group = 0; group < channels; group += width)
        for (int64_t c = 0; c < width; c += per_block)
            LIST_PUSH(arena, moments.blocks, block_of(arena, group + c, MIN(per_block, width - c), taps));
    return arena_copy(arena, &moments, sizeof moments);
}

static void add_tile(float *products, const float *patches, int count, int pitch, int row, int column)
{
    vector sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (const float *patch = patches; patch < patches + (int64_t)count * pitch; patch += pitch)
        for (int r = 0; r < TILE_ROWS; r++)
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[r][v] += patch[row + r] * ((const vector *)(patch + column))[v];
    for (int r = 0; r < TILE_ROWS; r++)
        for (int v = 0; v < TILE_VECTORS; v++)
            ((vector *)(products + (int64_t)(row + r) * pitch + column))[v] += sums[r][v];
}

static void add_products(struct block *block, const float *patches, int count)
{
    for (int column = 0; column < block->size; column += TILE_WIDTH)
        for (int row = column; row < block->size; row += TILE_ROWS)
            add_tile(block->products, patches, count, block->pitch, row, column);
}

/* One tap of a patch. `pixel` is NULL in the padding. */
static void take_tap(const struct moments_of_x *moments, struct block *block, int64_t tap, const float *pixel,
                     float *patch)
{
    const float rounder = 0x1.8p23F;
    const struct channel_grid *grid = &moments->layer->forms[LAYER_I8].recipe.x;
    for (int64_t i = tap * block->channels, c = block->first_channel; i < (tap + 1) * block->channels; i++, c++) {
        float value = pixel ? pixel[c] : 0, zero = grid->zeros[c];
        float steps = MIN(MAX(value / grid->scales[c], INT8_MIN - zero), INT8_MAX - zero);
        float error = (steps + rounder - rounder) * grid->scales[c] - value;
        patch[i] = value - moments->means[c];
        block->sums[i] += patch[i];
        block->errors[i] += error;
        block->squared_errors[i] += (double)error * error;
    }
}

/* A dense layer is a convolution of one pixel, over as many images as it has rows. */
static struct conv2d geometry_of(const struct task *task, const struct shape *x)
{
    const struct window unit = {.input = 1, .size = 1, .stride = 1, .dilation = 1};
    if (task->kind == &dense_kind)
        return (struct conv2d){shape_elements(x) / task->dense.k, task->dense.k, .vertical = unit, unit};
    struct conv2d conv = task->conv;
    conv.batch = x->sizes[0];
    conv.vertical.input = x->sizes[1];
    conv.horizontal.input = x->sizes[2];
    return conv;
}

/* Where each tap of one result's window reads, or NULL. */
static void find_pixels(const struct conv2d *conv, const float *x, int64_t result, const float *pixels[])
{
    const struct window *down = &conv->vertical, *across = &conv->horizontal;
    int64_t height = window_outputs(down), width = window_outputs(across), image = result / (height * width);
    for (int64_t tap = 0; tap < down->size * across->size; tap++) {
        int64_t row = result / width % height * down->stride + tap / across->size * down->dilation - down->pad_before;
        int64_t column = result % width * across->stride + tap % across->size * across->dilation - across->pad_before;
        bool is_inside = row >= 0 && row < down->input && column >= 0 && column < across->input;
        pixels[tap] = is_inside ? x + ((image * down->input + row) * across->input + column) * conv->channels : NULL;
    }
}

static void note_row_peak(struct moments_of_x *moments, const float *row)
{
    const struct channel_grid *grid = &moments->layer->forms[LAYER_ROWS].recipe.x;
    float peak = 0;
    for (int64_t c = 0; c < grid->channels; c++)
        peak = fmaxf(peak, fabsf(row[c]) / grid->scales[c]);
    moments->row_peaks += (double)peak * peak;
}

static void add_patches(struct moments_of_x *moments, const float *pixels[], int count, int64_t taps, float *patches)
{
    for (struct block *block = moments->blocks.items; block < moments->blocks.items + moments->blocks.count; block++) {
        memset(patches, 0, (size_t)count * block->pitch * sizeof *patches);
        for (int64_t i = 0; i < count * taps; i++)
            take_tap(moments, block, i % taps, pixels[i], patches + i / taps * block->pitch);
        add_products(block, patches, count);
    }
    for (int i = 0; moments->layer->task.kind == &dense_kind && i < count; i++)
        note_row_peak(moments, pixels[i]);
    moments->patches += count;
}

void moments_observe(struct moments_of_x *moments, const struct npy *x)
{
    struct conv2d conv = geometry_of(&moments->layer->task, &x->shape);
    int64_t results = MAX(conv_pixels(&conv), 0), taps = conv.vertical.size * conv.horizontal.size;
    int64_t wanted = MIN(results, moments->patches_per_sample);

    struct arena scratch = {0};
    const float **pixels = ARENA_ARRAY(&scratch, const float *, PATCHES_AT_ONCE *taps);
    float *patches = ARENA_ARRAY(&scratch, float, (int64_t)PATCHES_AT_ONCE * moments->blocks.items[0].pitch);
    for (int64_t done = 0; done < wanted; done += PATCHES_AT_ONCE) {
        int count = (int)MIN(PATCHES_AT_ONCE, wanted - done);
        for (int i = 0; i < count; i++) { /* one at random from each of as many stretches */
            int64_t first = (done + i) * results / wanted, end = (done + i + 1) * results / wanted;
            uint64_t chance = hash_mix(moments->seed += RANDOM_STEP);
            find_pixels(&conv, x->data, first + (int64_t)(chance % (uint64_t)(end - first)), pixels + i * taps);
        }
        add_patches(moments, pixels, count, taps, patches);
    }
    arena_free(&scratch);
}
