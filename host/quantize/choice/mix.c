#include "host/quantize/choice/mix.h"

#include <math.h>
#include <string.h>

/* Mixes that differ by less in time are one for the user. */
#define LEAST_STEP 1.01
/* The price of error rises by this from one mix to the next, between these shares of the float network's time. */
#define PRICE_STEP 1.1
#define LEAST_PRICE 1e-4
#define HIGHEST_PRICE 1e12

struct descent {
    const struct subject *subject;
    struct overheads overheads;
    enum layer_precision *precisions;
    double price;           /* of a unit of squared error, in seconds */
    LIST(int) * made_sites; /* by layer: those that it is the source of */
};

static double squared_error_of(const struct subject_layer *layer, enum layer_precision precision)
{
    return layer->influence * layer->forms[precision].noise;
}

struct mix uniform_mix(struct arena *arena, const struct subject *subject, enum layer_precision precision)
{
    enum layer_precision *precisions = ARENA_ARRAY(arena, enum layer_precision, subject->layers.count);
    double squared_error = 0;
    for (int l = 0; l < subject->layers.count; l++) {
        precisions[l] = subject->layers.items[l].forms[precision].is_offered ? precision : LAYER_F32;
        squared_error += squared_error_of(&subject->layers.items[l], precisions[l]);
    }
    return (struct mix){precisions, .error = sqrt(squared_error)};
}

static int count_narrow_readers(const struct site *site, const enum layer_precision precisions[])
{
    int count = 0;
    for (int i = 0; i < site->readers.count; i++)
        count += precisions[site->readers.items[i]] == LAYER_I8;
    return count;
}

/* A layer that is kept wide must not get a rounded x. */
static bool is_rounded(const struct site *site, const enum layer_precision precisions[])
{
    bool is_wanted = site->readers.count ? count_narrow_readers(site, precisions) == site->readers.count
                                         : precisions[site->source] == LAYER_I8;
    return is_wanted && site->may_round && site->grid.channels;
}

struct recipe *recipe_of_mix(struct arena *arena, const struct subject *subject, const struct mix *mix)
{
    struct recipe *recipe = ARENA_NEW(arena, struct recipe);
    for (int s = 0; s < subject->sites.count; s++) {
        const struct site *site = &subject->sites.items[s];
        if (is_rounded(site, mix->precisions))
            LIST_PUSH(arena, recipe->roundings, (struct rounded_value){site->value, site->axis, site->grid});
    }
    for (int l = 0; l < subject->layers.count; l++)
        if (mix->precisions[l] != LAYER_F32)
            LIST_PUSH(arena, recipe->layers, subject->layers.items[l].forms[mix->precisions[l]].recipe);
    return recipe;
}

/* Levels of 16 bits come from an epilogue only where the next layer alone reads them. Otherwise their pass is in the
 * reader's own time. */
static bool lacks_wide_levels(const struct site *site, const enum layer_precision precisions[])
{
    return site->source != NO_LAYER && site->readers.count == 1 && !site->has_other_readers &&
           precisions[site->readers.items[0]] == LAYER_I16 && precisions[site->source] != LAYER_I16;
}

/* A site that could be rounded in its source's epilogue, and is not, takes a pass. One that never could is in its
 * readers' own times. */
static double conversion_seconds(const struct descent *d, int number)
{
    const struct site *site = &d->subject->sites.items[number];
    bool has_wide_source = site->source != NO_LAYER && d->precisions[site->source] != LAYER_I8;
    bool takes_pass = site->may_round && count_narrow_readers(site, d->precisions) &&
                      (has_wide_source || !is_rounded(site, d->precisions));
    takes_pass |= lacks_wide_levels(site, d->precisions);
    return takes_pass ? d->overheads.seconds_to_convert * (double)site->elements : 0;
}

static double cost_around(const struct descent *d, int number)
{
    const struct subject_layer *layer = &d->subject->layers.items[number];
    double cost =
        layer->forms[d->precisions[number]].seconds + d->price * squared_error_of(layer, d->precisions[number]);
    for (int i = 0; i < layer->sites.count; i++)
        cost += conversion_seconds(d, layer->sites.items[i]);
    for (int i = 0; i < d->made_sites[number].count; i++)
        cost += conversion_seconds(d, d->made_sites[number].items[i]);
    return cost;
}

/* A layer whose error could not be seen stays as it is. Returns whether it changed. */
static bool improve_layer(struct descent *d, int number)
{
    const struct subject_layer *layer = &d->subject->layers.items[number];
    enum layer_precision before = d->precisions[number], best = before;
    double least = cost_around(d, number);
    for (enum layer_precision p = 0; layer->influence > 0 && p < LAYER_PRECISIONS; p++) {
        d->precisions[number] = p;
        double cost = layer->forms[p].is_offered ? cost_around(d, number) : INFINITY;
        best = cost < least ? p : best;
        least = fmin(least, cost);
    }
    d->precisions[number] = best;
    return best != before;
}

static struct mix settle(struct arena *arena, struct descent *d)
{
    enum { MOST_SWEEPS = 32 };
    const struct subject *subject = d->subject;
    bool has_changed = true;
    for (int sweep = 0; has_changed && sweep < MOST_SWEEPS; sweep++) {
        has_changed = false;
        for (int l = 0; l < subject->layers.count; l++)
            has_changed |= improve_layer(d, l);
    }

    size_t size = (size_t)subject->layers.count * sizeof *d->precisions;
    struct mix mix = {arena_copy(arena, d->precisions, size), d->overheads.seconds};
    for (int l = 0; l < subject->layers.count; l++) {
        mix.seconds += subject->layers.items[l].forms[d->precisions[l]].seconds;
        mix.error += squared_error_of(&subject->layers.items[l], d->precisions[l]);
    }
    for (int s = 0; s < subject->sites.count; s++)
        mix.seconds += conversion_seconds(d, s);
    mix.error = sqrt(mix.error);
    return mix;
}

static struct descent begin_descent(struct arena *arena, const struct subject *subject, struct overheads overheads)
{
    struct descent d = {subject, overheads, (enum layer_precision *)uniform_mix(arena, subject, LAYER_I8).precisions};
    d.made_sites = arena_alloc(arena, (size_t)subject->layers.count, sizeof *d.made_sites);
    for (int s = 0; s < subject->sites.count; s++)
        if (subject->sites.items[s].source != NO_LAYER)
            LIST_PUSH(arena, d.made_sites[subject->sites.items[s].source], s);
    for (int l = 0; l < subject->layers.count; l++)
        if (subject->layers.items[l].influence == 0)
            d.precisions[l] = LAYER_F32;
    return d;
}

struct mix fastest_mix(struct arena *arena, const struct subject *subject, struct overheads overheads)
{
    struct descent d = begin_descent(arena, subject, overheads);
    return settle(arena, &d);
}

/* Puts a price on error, and lets each layer in turn take the form that costs least beside its neighbours. As the price
 * rises, the layers that add most error for the time that they save go wide first. */
mix_list find_frontier(struct arena *arena, const struct subject *subject, struct overheads overheads)
{
    struct descent d = begin_descent(arena, subject, overheads);
    mix_list frontier = {0};
    const struct mix fastest = settle(arena, &d);
    double step_begins = 0;
    for (struct mix mix = fastest; mix.error > 0 && d.price < HIGHEST_PRICE * fastest.seconds;
         mix = settle(arena, &d)) {
        d.price = fmax(d.price * PRICE_STEP, LEAST_PRICE * fastest.seconds);
        if (frontier.count && mix.error >= frontier.items[frontier.count - 1].error)
            continue;
        if (frontier.count && mix.seconds <= LEAST_STEP * step_begins)
            frontier.count--;
        else
            step_begins = mix.seconds;
        LIST_PUSH(arena, frontier, mix);
    }
    return frontier;
}
