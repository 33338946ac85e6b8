#include "host/quantize/calibration/forms.h"

#include "host/precision/recipe_layers.h"
#include "host/target/dot.h"

#include <math.h>

/* 16 bits can spare one for inputs that calibration did not have. */
#define WIDE_HEADROOM 2.0F
/* Of weights with 11 bits, and of sums that may be rounded to as few at each step. */
#define HALF_NOISE 4e-6

static const struct site *site_of(const struct subject *subject, const struct subject_layer *layer, int64_t channel)
{
    return &subject->sites.items[layer->feeds[channel].site];
}

static float magnitude_of(const struct subject *subject, const struct subject_layer *layer, int64_t channel)
{
    return site_of(subject, layer, channel)->magnitudes[layer->feeds[channel].channel];
}

/* The grid of 8 bits, from the sites that x is made of. */
static struct channel_grid static_grid(struct subject *subject, const struct subject_layer *layer)
{
    int64_t channels = product_channels(&layer->task);
    float *scales = ARENA_ARRAY(subject->arena, float, channels);
    int8_t *zeros = ARENA_ARRAY(subject->arena, int8_t, channels);
    for (int64_t c = 0; c < channels; c++) {
        scales[c] = site_of(subject, layer, c)->grid.scales[layer->feeds[c].channel];
        zeros[c] = site_of(subject, layer, c)->grid.zeros[layer->feeds[c].channel];
    }
    return (struct channel_grid){DTYPE_I8, channels, scales, zeros};
}

static struct channel_grid uniform_grid(struct arena *arena, enum dtype dtype, int64_t channels, float scale)
{
    float *scales = ARENA_ARRAY(arena, float, channels);
    for (int64_t c = 0; c < channels; c++)
        scales[c] = scale;
    return (struct channel_grid){dtype, channels, scales, ARENA_ARRAY(arena, int8_t, channels)};
}

static float largest_input(const struct subject *subject, const struct subject_layer *layer)
{
    float largest = 1e-10F;
    for (int64_t c = 0; c < product_channels(&layer->task); c++)
        largest = fmaxf(largest, magnitude_of(subject, layer, c));
    return largest;
}

/* A channel of huge values would take all of a row's levels, and all of a column's if its scale went into the weights.
 * So each side takes half of it. It does not depend on the weights, so that layers of one x can share its levels. */
static struct channel_grid smoothing_grid(struct subject *subject, const struct subject_layer *layer)
{
    const float least_share = 1e-3F;
    struct channel_grid grid = uniform_grid(subject->arena, DTYPE_I8, product_channels(&layer->task), 1);
    float largest = layer->feeds ? largest_input(subject, layer) : 0, *scales = (float *)grid.scales;
    for (int64_t c = 0; layer->feeds && c < grid.channels; c++)
        scales[c] = sqrtf(fmaxf(magnitude_of(subject, layer, c) / largest, least_share));
    return grid;
}

static void offer(struct arena *arena, struct subject_layer *layer, enum layer_precision precision,
                  struct channel_grid x)
{
    int64_t columns = task_columns(&layer->task), depth = task_depth(&layer->task);
    struct layer_recipe recipe = {.node = layer->node,
                                  .ordinal = layer->ordinal,
                                  .precision = precision,
                                  .columns = columns,
                                  .depth = depth,
                                  .x = x};
    if (has_integer_weights(precision)) {
        recipe.weights = ARENA_ARRAY(arena, int8_t, columns *depth);
        recipe.scales = ARENA_ARRAY(arena, float, columns);
        recipe.bias = ARENA_ARRAY(arena, float, columns);
    }
    layer->forms[precision] = (struct form){.is_offered = true, .recipe = recipe, .largest_weight = INT8_MAX};
}

static bool has_ordinary_weights(const struct subject_layer *layer)
{
    const float largest = 1e15F;
    struct arena scratch = {0};
    const float *weights = subject_layer_weights(&scratch, layer);
    bool is_ordinary = true;
    for (int64_t i = shape_elements(&layer->w.shape); i-- > 0;)
        is_ordinary &= fabsf(weights[i]) < largest;
    arena_free(&scratch);
    return is_ordinary;
}

/* x86 without VNNI has a faster dot for weights of 7 bits. A wider window takes Winograd's method, which has no use for
 * it. */
static int largest_weight_for_bytes(const struct target *target, const struct task *task)
{
    enum { SEVEN_BITS = 64 };
    bool is_matrix = task->kind == &dense_kind || (conv_is_pointwise(&task->conv) && !conv_is_depthwise(&task->conv));
    bool gains = dot_find(target, (struct dot_need){DTYPE_I8, .b_max = SEVEN_BITS}) !=
                 dot_find(target, (struct dot_need){DTYPE_I8, .b_max = INT8_MAX});
    return is_matrix && gains ? SEVEN_BITS : INT8_MAX;
}

void offer_forms(struct subject *subject, const struct target *target, struct subject_layer *layer)
{
    struct arena *arena = subject->arena;
    const struct task *task = &layer->task;
    const struct channel_grid none = {0};
    offer(arena, layer, LAYER_F32, none);
    for (int i = 0; i < layer->sites.count; i++)
        if (!subject->sites.items[layer->sites.items[i]].grid.channels)
            return;
    if (!has_ordinary_weights(layer))
        return;

    bool is_dense = task->kind == &dense_kind;
    offer(arena, layer, LAYER_HALF, none);
    layer->forms[LAYER_HALF].noise = HALF_NOISE;
    if (is_dense || (conv_is_pointwise(&task->conv) && !conv_is_depthwise(&task->conv)))
        offer(arena, layer, LAYER_W8, none);
    if (is_dense)
        offer(arena, layer, LAYER_ROWS, smoothing_grid(subject, layer));
    layer->forms[LAYER_ROWS].largest_weight = largest_weight_for_bytes(target, task);
    if (!layer->feeds)
        return;

    float wide_scale = WIDE_HEADROOM * largest_input(subject, layer) / INT16_MAX;
    offer(arena, layer, LAYER_I16, uniform_grid(arena, DTYPE_I16, product_channels(task), wide_scale));
    offer(arena, layer, LAYER_I8, static_grid(subject, layer));
    layer->forms[LAYER_I8].largest_weight = largest_weight_for_bytes(target, task);
    layer->weight_noise = ARENA_ARRAY(arena, float, task_columns(task));
}
