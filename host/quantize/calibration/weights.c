/* Rounds a layer's weights one after another, so that each makes up for the errors of those before it.
 *
 * A column's errors e cost e C e', where C is the covariance of a patch. With C = L L', that is the sum over k of
 * (L[k][k] e[k] + the sum of L[j][k] e[j] for j > k)^2. So from the last weight to the first, each is rounded after
 * adding what brings its own term closest to 0. GPTQ and LDLQ do the same. */

#include "host/precision/recipe_layers.h"
#include "host/quantize/calibration/forms.h"

#include <math.h>
#include <stdlib.h>

enum { COLUMNS_AT_ONCE = 32 };
/* Of a row that was not observed: its largest magnitude, in deviations. */
#define USUAL_PEAK 4.0

/* One element of a block, as weights and patches have it. */
struct element {
    int64_t channel, position; /* in x, and in a column of w */
    int place;                 /* in the block */
    double mean, variance;
    double error, squared_error; /* the means of what LAYER_I8's grid adds */
    double urgency;
};

/* A block, ready for rounding. */
struct factored {
    int size;
    struct element *elements; /* those whose errors cost most come last, and so are rounded first */
    float *feedback;          /* [k][j] = L[j][k] / L[k][k] */
    double *costs;            /* L[k][k]^2 */
};

/* The sums for one form, by column. */
struct outcome {
    double *x_noise, *weight_noise, *bias;
};

struct rounder {
    struct subject_layer *layer;
    const struct moments_of_x *moments;
    const float *weights;
    int64_t columns, depth, width;
    double *signals; /* by column */
    struct outcome outcomes[LAYER_PRECISIONS];
};

static bool is_rounded(const struct subject_layer *layer, enum layer_precision precision)
{
    return layer->forms[precision].is_offered && has_integer_weights(precision);
}

static float x_scale(const struct layer_recipe *recipe, int64_t channel)
{
    return has_x_grid(recipe->precision) ? recipe->x.scales[channel] : 1;
}

/* The largest weight of each column takes the last level. A dead column gets a scale in which a bias still fits. */
static void choose_scales(const struct rounder *r, const struct layer_recipe *recipe)
{
    const float least_share = 0x1p-10F, least_scale = 1e-30F;
    float *scales = (float *)recipe->scales, total = 0;
    for (int64_t column = 0; column < r->columns; column++) {
        int64_t first = first_channel_of(&r->layer->task, column);
        float largest = 0;
        for (const float *tap = r->weights + column * r->depth; tap < r->weights + (column + 1) * r->depth;
             tap += r->width)
            for (int64_t c = 0; c < r->width; c++)
                largest = MAX(largest, fabsf(tap[c]) * x_scale(recipe, first + c));
        scales[column] = largest / (float)r->layer->forms[recipe->precision].largest_weight;
        total += scales[column];
    }
    for (int64_t column = 0; column < r->columns; column++)
        if (scales[column] == 0)
            scales[column] = least_share * total / (float)r->columns;
    for (int64_t column = 0; column < r->columns; column++)
        scales[column] = fmaxf(scales[column], least_scale);
}

static int by_urgency(const void *a, const void *b)
{
    const struct element *x = a, *y = b;
    return x->urgency != y->urgency ? (x->urgency > y->urgency ? 1 : -1) : x->place - y->place;
}

static struct element *elements_of(struct arena *arena, const struct rounder *r, const struct block *block)
{
    struct element *elements = ARENA_ARRAY(arena, struct element, block->size);
    double patches = r->moments ? (double)MAX(r->moments->patches, 1) : 1;
    for (int i = 0; i < block->size; i++) {
        struct element *e = &elements[i];
        int64_t channel = block->first_channel + i % block->channels;
        *e = (struct element){channel, i / block->channels * r->width + channel % r->width, i, .variance = 1};
        if (!r->moments)
            continue;
        double shift = block->sums[i] / patches;
        e->mean = r->moments->means[channel] + shift;
        e->variance = fmax(block->products[(int64_t)i * block->pitch + i] / patches - shift * shift, 0);
        e->error = block->errors[i] / patches;
        e->squared_error = block->squared_errors[i] / patches;
        e->urgency = e->variance / pow(x_scale(&r->layer->forms[LAYER_I8].recipe, channel), 2);
    }
    qsort(elements, (size_t)block->size, sizeof *elements, by_urgency);
    return elements;
}

static double covariance(const struct block *block, double patches, const struct element *a, const struct element *b)
{
    int64_t row = MAX(a->place, b->place), column = MIN(a->place, b->place);
    return (block->products[row * block->pitch + column] - block->sums[row] * block->sums[column] / patches) / patches;
}

static double dot(const double *a, const double *b, int count)
{
#pragma clang fp reassociate(on)
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Few patches make elements seem more alike than they are, so the diagonal is raised by as much. It also gets a little
 * for each channel's range, since one that calibration never saw alive may come alive. */
static void factor(struct arena *arena, const struct rounder *r, const struct block *block, struct factored *f)
{
    const double least_damping = 0.01, unseen_steps = 0.25;
    int n = f->size;
    double patches = (double)MAX(r->moments->patches, 1), damping = least_damping + n / patches;
    double *lower = ARENA_ARRAY(arena, double, (int64_t)n *n);
    for (int j = 0; j < n; j++) {
        const struct element *own = &f->elements[j];
        double *row = lower + (int64_t)j * n, step = x_scale(&r->layer->forms[LAYER_I8].recipe, own->channel);
        for (int k = 0; k < j; k++) {
            const double *earlier = lower + (int64_t)k * n;
            row[k] = (covariance(block, patches, own, &f->elements[k]) - dot(row, earlier, k)) / earlier[k];
            f->feedback[(int64_t)k * n + j] = (float)(row[k] / earlier[k]);
        }
        double raise = damping * own->variance + pow(unseen_steps * step, 2);
        f->costs[j] = raise + fmax(own->variance - dot(row, row, j), 0);
        row[j] = sqrt(f->costs[j]);
    }
}

static struct factored factor_block(struct arena *arena, const struct rounder *r, const struct block *block)
{
    struct factored f = {.size = block->size,
                         .elements = elements_of(arena, r, block),
                         .costs = ARENA_ARRAY(arena, double, block->size)};
    for (int k = 0; k < f.size; k++)
        f.costs[k] = 1;
    if (r->moments) {
        f.feedback = ARENA_ARRAY(arena, float, (int64_t)f.size *f.size);
        factor(arena, r, block, &f);
    }
    return f;
}

/* The mean square of what rounding adds to one element of x. */
static double x_noise_of(const struct rounder *r, const struct layer_recipe *recipe, const struct element *element)
{
    if (recipe->precision == LAYER_I8)
        return element->squared_error;
    double step = has_x_grid(recipe->precision) ? x_scale(recipe, element->channel) : 0;
    if (recipe->precision == LAYER_ROWS)
        step *=
            (r->moments ? sqrt(r->moments->row_peaks / (double)MAX(r->moments->patches, 1)) : USUAL_PEAK) / INT8_MAX;
    return step * step / 12;
}

/* `errors` has room for COLUMNS_AT_ONCE for each element. */
static void round_columns(struct rounder *r, const struct factored *f, const struct layer_recipe *recipe, int64_t first,
                          int count, float (*errors)[COLUMNS_AT_ONCE])
{
    const float rounder = 0x1.8p23F, largest = (float)r->layer->forms[recipe->precision].largest_weight;
    const struct outcome *outcome = &r->outcomes[recipe->precision];
    for (int k = f->size - 1; k >= 0; k--) {
        float owed[COLUMNS_AT_ONCE] = {0};
        for (int j = k + 1; f->feedback && j < f->size; j++)
            for (int i = 0; i < COLUMNS_AT_ONCE; i++)
                owed[i] += f->feedback[(int64_t)k * f->size + j] * errors[j][i];

        const struct element *element = &f->elements[k];
        double x_noise = x_noise_of(r, recipe, element), x_error = recipe->precision == LAYER_I8 ? element->error : 0;
        for (int64_t i = 0, column = first; i < count; i++, column++) {
            int64_t place = column * r->depth + element->position;
            float weight = r->weights[place], step = recipe->scales[column] / x_scale(recipe, element->channel);
            float level = MIN(MAX((weight + owed[i]) / step, -largest), largest) + rounder - rounder;
            ((int8_t *)recipe->weights)[place] = (int8_t)level;
            errors[k][i] = weight - level * step;

            double left = errors[k][i] + owed[i];
            outcome->weight_noise[column] += f->costs[k] * left * left;
            outcome->x_noise[column] += x_noise * weight * weight;
            outcome->bias[column] += errors[k][i] * element->mean - (double)level * step * x_error;
        }
    }
}

static void round_block(struct rounder *r, const struct block *block)
{
    struct arena scratch = {0};
    struct factored f = factor_block(&scratch, r, block);
    float(*errors)[COLUMNS_AT_ONCE] = arena_alloc(&scratch, (size_t)f.size, sizeof *errors);
    int64_t per_group = r->columns / (product_channels(&r->layer->task) / r->width);
    int64_t first = block->first_channel / r->width * per_group, end = first + per_group;

    for (int64_t column = first; column < end; column++)
        for (const struct element *e = f.elements; e < f.elements + f.size; e++)
            r->signals[column] += pow(r->weights[column * r->depth + e->position], 2) * e->variance;
    for (enum layer_precision p = 0; p < LAYER_PRECISIONS; p++)
        for (int64_t column = first; is_rounded(r->layer, p) && column < end; column += COLUMNS_AT_ONCE)
            round_columns(r, &f, &r->layer->forms[p].recipe, column, (int)MIN(COLUMNS_AT_ONCE, end - column), errors);
    arena_free(&scratch);
}

/* Columns that are nearly dead do not count for all that they seem to. */
static void sum_up(const struct rounder *r, struct form *form)
{
    const double least_share = 0.01;
    const struct outcome *outcome = &r->outcomes[form->recipe.precision];
    double mean_signal = 0;
    for (int64_t column = 0; column < r->columns; column++)
        mean_signal += r->signals[column] / (double)r->columns;

    for (int64_t column = 0; column < r->columns; column++) {
        double noise = outcome->x_noise[column] + outcome->weight_noise[column];
        form->noise += noise / (r->signals[column] + least_share * mean_signal + 1e-60) / (double)r->columns;
        ((float *)form->recipe.bias)[column] = (float)outcome->bias[column];
        if (form->recipe.precision == LAYER_I8)
            ((float *)r->layer->weight_noise)[column] = (float)sqrt(outcome->weight_noise[column]);
    }
}

void round_weights(struct subject_layer *layer, const struct moments_of_x *moments)
{
    struct arena scratch = {0};
    const struct task *task = &layer->task;
    struct rounder r = {.layer = layer,
                        .moments = moments,
                        .weights = subject_layer_weights(&scratch, layer),
                        .columns = task_columns(task),
                        .depth = task_depth(task),
                        .width = channels_per_column(task),
                        .signals = ARENA_ARRAY(&scratch, double, task_columns(task))};
    for (enum layer_precision p = 0; p < LAYER_PRECISIONS; p++) {
        if (!is_rounded(layer, p))
            continue;
        choose_scales(&r, &layer->forms[p].recipe);
        r.outcomes[p] = (struct outcome){.x_noise = ARENA_ARRAY(&scratch, double, r.columns),
                                         .weight_noise = ARENA_ARRAY(&scratch, double, r.columns),
                                         .bias = ARENA_ARRAY(&scratch, double, r.columns)};
    }

    for (int i = 0; moments && i < moments->blocks.count; i++)
        round_block(&r, &moments->blocks.items[i]);
    for (int64_t group = 0; !moments && group < product_channels(task); group += r.width)
        round_block(&r, &(struct block){.first_channel = group, .channels = r.width, .size = (int)r.depth});

    for (enum layer_precision p = 0; p < LAYER_PRECISIONS; p++)
        if (is_rounded(layer, p))
            sum_up(&r, &layer->forms[p]);
    arena_free(&scratch);
}
