#include "host/quantize/calibration/ranges.h"

#include "host/precision/recipe_layers.h"

#include <float.h>
#include <math.h>

enum { BELOW, ABOVE, SIDES };
/* With 8 bits, clipping more values than this never pays. */
enum { EXTREMES = 16 };
#define STEPS UINT8_MAX

/* A channel's largest magnitudes on one side of 0, from the largest down. */
typedef float extremes[EXTREMES];

struct ranges {
    int64_t channels, rows;
    struct fold {
        extremes *sides[SIDES];
        float *thresholds[SIDES]; /* the last of each channel's extremes */
        double *rounded;          /* how many values are not 0, which is exact on every grid */
    } folds[FOLDS];
    double *sums, *squares;
};

/* How a range is widened for the samples that calibration did not have. */
struct allowance {
    double margin;
    double floor; /* no channel's rounding matters less than the square of this, beside the mean channel's */
};

static const double margins[] = {1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3};
/* The least also keeps a reader's weights, into which the scales fold, of like sizes. */
static const double floors[] = {0.25, 0.4, 0.6, 0.8, 1};

/* A site, while its grid is chosen. */
struct choice {
    const struct ranges *ranges;
    double *importance; /* by channel: what an error's square there comes to */
    double limits[SIDES];
    double *reach[SIDES];
};

struct ranges *ranges_create(struct arena *arena, const struct site *site)
{
    struct ranges *ranges = ARENA_NEW(arena, struct ranges);
    ranges->channels = site->channels;
    ranges->sums = ARENA_ARRAY(arena, double, site->channels);
    ranges->squares = ARENA_ARRAY(arena, double, site->channels);
    for (struct fold *fold = ranges->folds; fold < ranges->folds + FOLDS; fold++) {
        fold->rounded = ARENA_ARRAY(arena, double, site->channels);
        for (int side = 0; side < SIDES; side++) {
            fold->sides[side] = ARENA_ARRAY(arena, extremes, site->channels);
            fold->thresholds[side] = ARENA_ARRAY(arena, float, site->channels);
        }
    }
    return ranges;
}

/* Returns the new last one. */
static float insert(extremes list, float value)
{
    int place = EXTREMES - 1;
    for (; place > 0 && list[place - 1] < value; place--)
        list[place] = list[place - 1];
    list[place] = value;
    return list[EXTREMES - 1];
}

void ranges_observe(struct ranges *ranges, const struct npy *tensor, int fold_number)
{
    struct fold *fold = &ranges->folds[fold_number];
    int64_t channels = ranges->channels, rows = shape_elements(&tensor->shape) / channels;
    float *lows = fold->thresholds[BELOW], *highs = fold->thresholds[ABOVE];
    ranges->rows += rows;
    for (const float *row = tensor->data; rows--; row += channels) {
        int beyond = 0;
        for (int64_t c = 0; c < channels; c++) {
            ranges->sums[c] += row[c];
            ranges->squares[c] += (double)row[c] * row[c];
            fold->rounded[c] += row[c] != 0;
            beyond |= (row[c] > highs[c]) | (-row[c] > lows[c]);
        }
        for (int64_t c = 0; beyond && c < channels; c++) {
            if (row[c] > highs[c])
                highs[c] = insert(fold->sides[ABOVE][c], row[c]);
            if (-row[c] > lows[c])
                lows[c] = insert(fold->sides[BELOW][c], -row[c]);
        }
    }
}

static double largest(const struct fold *fold, int side, int64_t c)
{
    return fold->sides[side][c][0];
}

/* False if a value was not finite, or is so large that scales would not be. */
static bool describe(struct arena *arena, struct site *site, const struct ranges *ranges)
{
    const double largest_square = 1e40;
    float *means = ARENA_ARRAY(arena, float, site->channels), *variances = ARENA_ARRAY(arena, float, site->channels);
    float *magnitudes = ARENA_ARRAY(arena, float, site->channels);
    bool is_finite = ranges->rows > 0;
    for (int64_t c = 0; is_finite && c < site->channels; c++) {
        double mean = ranges->sums[c] / (double)ranges->rows;
        is_finite = ranges->squares[c] < largest_square;
        means[c] = (float)mean;
        variances[c] = (float)fmax(ranges->squares[c] / (double)ranges->rows - mean * mean, 0);
        for (int i = 0; i < FOLDS * SIDES; i++)
            magnitudes[c] = fmaxf(magnitudes[c], (float)largest(&ranges->folds[i / SIDES], i % SIDES, c));
    }
    site->means = means;
    site->variances = variances;
    site->magnitudes = magnitudes;
    return is_finite;
}

/* An error counts by its share of the variance of each column that it reaches, which is the same however a later
 * normalization scales the columns. */
static void weigh_by_layer(const struct subject *subject, const struct subject_layer *layer, struct choice choices[])
{
    struct arena scratch = {0};
    const struct task *task = &layer->task;
    const float *weights = subject_layer_weights(&scratch, layer);
    int64_t columns = task_columns(task), depth = task_depth(task), width = channels_per_column(task);
    double *squares = ARENA_ARRAY(&scratch, double, width);
    for (int64_t column = 0; column < columns; column++) {
        const struct feed *feeds = layer->feeds + first_channel_of(task, column);
        double variance = 0;
        for (int64_t c = 0; c < width; c++) {
            squares[c] = 0;
            for (int64_t i = column * depth + c; i < (column + 1) * depth; i += width)
                squares[c] += (double)weights[i] * weights[i];
            variance += squares[c] * subject->sites.items[feeds[c].site].variances[feeds[c].channel];
        }
        for (int64_t c = 0; variance > 0 && isfinite(variance) && c < width; c++)
            choices[feeds[c].site].importance[feeds[c].channel] += squares[c] / variance / (double)columns;
    }
    arena_free(&scratch);
}

/* Where it is not known what becomes of a channel, it counts by its own variance. */
static void weigh_by_itself(const struct site *site, struct choice *choice)
{
    const double least_share = 0.1;
    double total = 0;
    for (int64_t c = 0; c < site->channels; c++)
        total += site->variances[c];
    for (int64_t c = 0; total > 0 && c < site->channels; c++)
        choice->importance[c] += 1 / (site->variances[c] * (double)site->channels + least_share * total);
}

/* A nearly dead channel would seem to matter beyond all others. */
static void temper_importance(const struct site *site, struct choice *choice)
{
    const double least_share = 1e-4;
    double total = 0;
    for (int64_t c = 0; c < site->channels; c++)
        total += site->variances[c];
    for (int64_t c = 0; c < site->channels; c++)
        choice->importance[c] = total > 0 ? fmin(choice->importance[c], 1 / (least_share * total)) : 1;
}

/* Where both folds end at one value, an activation or the input's own range has put it there. */
static double limit_of(const struct site *site, const struct ranges *ranges, int side)
{
    const double alike = 1e-3;
    double ends[FOLDS] = {0};
    for (int f = 0; f < FOLDS; f++)
        for (int64_t c = 0; c < site->channels; c++)
            ends[f] = fmax(ends[f], largest(&ranges->folds[f], side, c));
    double end = fmax(ends[0], ends[1]);
    return fmin(site->most[side], fabs(ends[0] - ends[1]) <= alike * end ? end : INFINITY);
}

/* Where clipping a little more would cost what finer steps gain: the excess above it sums to `balance`. */
static double clip_of(const extremes list, double balance)
{
    double sum = 0;
    for (int count = 1; count < EXTREMES; count++) {
        sum += list[count - 1];
        double clip = (sum - balance) / count;
        if (clip >= list[count])
            return clip;
    }
    return list[EXTREMES - 1];
}

/* From one fold, or with FOLDS from both. */
static double own_reach(const struct ranges *ranges, int fold, int side, int64_t c)
{
    extremes list = {0};
    double count = 0, spans[SIDES] = {0};
    for (const struct fold *own = ranges->folds; own < ranges->folds + FOLDS; own++) {
        if (fold != FOLDS && own != &ranges->folds[fold])
            continue;
        for (int i = 0; i < EXTREMES && own->sides[side][c][i] > list[EXTREMES - 1]; i++)
            insert(list, own->sides[side][c][i]);
        count += own->rounded[c];
        for (int s = 0; s < SIDES; s++)
            spans[s] = fmax(spans[s], largest(own, s, c));
    }
    return clip_of(list, count * (spans[BELOW] + spans[ABOVE]) / (12.0 * STEPS * STEPS));
}

/* `own` and `out` are by side, and then by channel. */
static void widen(const struct choice *choice, double *const own[SIDES], struct allowance allowance,
                  double *const out[])
{
    int64_t channels = choice->ranges->channels;
    for (int side = 0; side < SIDES; side++) {
        double mattering = 0, farthest = 0;
        for (int64_t c = 0; c < channels; c++) {
            mattering += own[side][c] * own[side][c] * choice->importance[c] / (double)channels;
            farthest = fmax(farthest, own[side][c]);
        }
        double limit = fmin(choice->limits[side], allowance.margin * farthest);
        for (int64_t c = 0; c < channels; c++) {
            double least =
                choice->importance[c] > 0 ? allowance.floor * sqrt(mattering / choice->importance[c]) : limit;
            out[side][c] = fmin(allowance.margin * fmax(own[side][c], least), limit);
        }
    }
}

static double error_on(const struct choice *choice, const struct fold *fold)
{
    double total = 0;
    for (int64_t c = 0; c < choice->ranges->channels; c++) {
        double step = (choice->reach[BELOW][c] + choice->reach[ABOVE][c]) / STEPS;
        double error = fold->rounded[c] * step * step / 12;
        for (int side = 0; side < SIDES; side++)
            for (int i = 0; i < EXTREMES && fold->sides[side][c][i] > choice->reach[side][c]; i++)
                error += pow(fold->sides[side][c][i] - choice->reach[side][c], 2);
        total += choice->importance[c] * error;
    }
    return total;
}

/* Takes the allowance with which each fold's ranges serve the other fold best. */
static void choose_reach(struct arena *scratch, const struct site *site, struct choice *choice)
{
    double *own[FOLDS + 1][SIDES];
    for (int side = 0; side < SIDES; side++) {
        choice->limits[side] = limit_of(site, choice->ranges, side);
        choice->reach[side] = ARENA_ARRAY(scratch, double, site->channels);
        for (int fold = 0; fold <= FOLDS; fold++) {
            own[fold][side] = ARENA_ARRAY(scratch, double, site->channels);
            for (int64_t c = 0; c < site->channels; c++)
                own[fold][side][c] = own_reach(choice->ranges, fold, side, c);
        }
    }

    struct allowance best = {margins[0], floors[0]};
    double least_error = INFINITY;
    for (int i = 0; i < COUNT_OF(margins) * COUNT_OF(floors); i++) {
        struct allowance allowance = {margins[i / COUNT_OF(floors)], floors[i % COUNT_OF(floors)]};
        double error = 0;
        for (int fold = 0; fold < FOLDS; fold++) {
            widen(choice, own[fold], allowance, choice->reach);
            error += error_on(choice, &choice->ranges->folds[1 - fold]);
        }
        best = error < least_error ? allowance : best;
        least_error = fmin(least_error, error);
    }
    widen(choice, own[FOLDS], best, choice->reach);
}

/* With so many levels below the zero point. */
static double scale_for(const struct choice *choice, int64_t c, int below)
{
    double low = choice->reach[BELOW][c], high = choice->reach[ABOVE][c];
    return fmax(low > 0 ? low / below : 0, high > 0 ? high / (STEPS - below) : 0);
}

static int own_levels_below(const struct choice *choice, int64_t c)
{
    double low = choice->reach[BELOW][c], high = choice->reach[ABOVE][c];
    if (low == 0 || high == 0)
        return low == 0 ? 0 : STEPS;
    return (int)fmin(fmax(rint(STEPS * low / (low + high)), 1), STEPS - 1);
}

static int group_of(const int groups[], int site)
{
    while (groups[site] != site)
        site = groups[site];
    return site;
}

/* Sites that one padded layer reads must have one zero point. Others are in the group -1. */
static int *group_by_zero(struct arena *arena, const struct subject *subject)
{
    int *links = ARENA_ARRAY(arena, int, subject->sites.count), *groups = ARENA_ARRAY(arena, int, subject->sites.count);
    bool *is_padded = ARENA_ARRAY(arena, bool, subject->sites.count);
    for (int s = 0; s < subject->sites.count; s++)
        links[s] = s;
    for (int l = 0; l < subject->layers.count; l++) {
        const struct subject_layer *layer = &subject->layers.items[l];
        for (int i = 0; product_may_pad(&layer->task) && i < layer->sites.count; i++) {
            links[group_of(links, layer->sites.items[i])] = group_of(links, layer->sites.items[0]);
            is_padded[layer->sites.items[i]] = true;
        }
    }
    for (int s = 0; s < subject->sites.count; s++)
        groups[s] = is_padded[s] ? group_of(links, s) : -1;
    return groups;
}

static int shared_levels_below(const struct subject *subject, const struct choice choices[], const int groups[],
                               int group)
{
    int best = 0;
    double least_error = INFINITY;
    for (int below = 0; below <= STEPS; below++) {
        double error = 0;
        for (int s = 0; s < subject->sites.count; s++)
            for (int64_t c = 0; groups[s] == group && choices[s].ranges && c < subject->sites.items[s].channels; c++)
                error += (choices[s].importance[c] + DBL_MIN) * pow(scale_for(&choices[s], c, below), 2);
        best = error < least_error ? below : best;
        least_error = fmin(least_error, error);
    }
    return best;
}

/* `shared_below` is negative if each channel may have its own zero point. */
static struct channel_grid grid_of(struct arena *arena, const struct choice *choice, int shared_below)
{
    const double least_scale = 1e-20;
    int64_t channels = choice->ranges->channels;
    float *scales = ARENA_ARRAY(arena, float, channels);
    int8_t *zeros = ARENA_ARRAY(arena, int8_t, channels);
    for (int64_t c = 0; c < channels; c++) {
        int below = shared_below < 0 ? own_levels_below(choice, c) : shared_below;
        scales[c] = (float)fmax(scale_for(choice, c, below), least_scale);
        zeros[c] = (int8_t)(below + INT8_MIN);
    }
    return (struct channel_grid){DTYPE_I8, channels, scales, zeros};
}

void choose_grids(struct subject *subject, struct ranges *const ranges[])
{
    struct arena scratch = {0};
    struct site *sites = subject->sites.items;
    struct choice *choices = ARENA_ARRAY(&scratch, struct choice, subject->sites.count);
    for (int s = 0; s < subject->sites.count; s++) {
        choices[s].ranges = describe(subject->arena, &sites[s], ranges[s]) ? ranges[s] : NULL;
        choices[s].importance = ARENA_ARRAY(&scratch, double, sites[s].channels);
    }
    for (int l = 0; l < subject->layers.count; l++)
        if (subject->layers.items[l].feeds)
            weigh_by_layer(subject, &subject->layers.items[l], choices);

    for (int s = 0; s < subject->sites.count; s++) {
        if (!choices[s].ranges)
            continue;
        if (sites[s].may_round && sites[s].has_other_readers)
            weigh_by_itself(&sites[s], &choices[s]);
        temper_importance(&sites[s], &choices[s]);
        choose_reach(&scratch, &sites[s], &choices[s]);
    }

    const int *groups = group_by_zero(&scratch, subject);
    for (int s = 0; s < subject->sites.count; s++) {
        if (!choices[s].ranges)
            continue;
        int below = groups[s] < 0 ? -1 : shared_levels_below(subject, choices, groups, groups[s]);
        sites[s].grid = grid_of(subject->arena, &choices[s], below);
    }
    arena_free(&scratch);
}
