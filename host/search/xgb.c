/* Simulated annealing over a learned model of speed.
 *
 * A candidate's score is the logarithm of its speed over the best speed. The estimate from its loops gives a first
 * guess, and the trees learn by how much measurements differ from that. */

#include "host/search/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { CHAINS = 24, STEPS = 24, MAX_TRAINING_ROWS = 512, LEAST_TRAINING_ROWS = 4 };
#define WORST_SCORE (-1.5) /* how much slower than this a candidate is does not matter */
#define START_TEMPERATURE 0.15
#define RANDOM_SHARE 0.08
#define NEIGHBOUR_SHARE 0.25

struct scored {
    struct candidate candidate;
    float score;
};

struct annealer {
    struct search *search;
    struct arena scratch;
    struct model model;
    float best_estimate;
    struct table seen; /* candidate to struct scored */
    LIST(struct scored *) fresh;
    const struct observation **ranked; /* fastest first */
    int ranked_count;
};

static float first_guess(const struct annealer *a, const struct features *features)
{
    return fmaxf(a->best_estimate - features->values[FEATURE_ESTIMATE], (float)WORST_SCORE);
}

static int faster_first(const void *a, const void *b)
{
    const struct observation *x = *(const struct observation *const *)a, *y = *(const struct observation *const *)b;
    return x->seconds != y->seconds ? (x->seconds > y->seconds) - (x->seconds < y->seconds) : (x > y) - (x < y);
}

static const struct features *features_of(struct search *search, const struct observation *observed)
{
    struct observation *observation = &search->observations.items[observed - search->observations.items];
    if (!observation->features) {
        struct features *features = ARENA_NEW(search->arena, struct features);
        search->domain->describe(search->domain, &observation->candidate, features);
        observation->features = features;
    }
    return observation->features;
}

/* Beyond MAX_TRAINING_ROWS: the fastest half of that many, and an even sample of the rest. */
static bool train(struct annealer *a, struct error *err)
{
    struct search *search = a->search;
    int total = a->ranked_count = search->observations.count, count = MIN(total, MAX_TRAINING_ROWS), top = count / 2;
    a->ranked = ARENA_ARRAY(&a->scratch, const struct observation *, total);
    for (int i = 0; i < total; i++)
        a->ranked[i] = &search->observations.items[i];
    qsort((void *)a->ranked, (size_t)total, sizeof *a->ranked, faster_first);
    if (!total || isinf(a->ranked[0]->seconds))
        return true;
    a->best_estimate = features_of(search, a->ranked[0])->values[FEATURE_ESTIMATE];

    struct features *rows = ARENA_ARRAY(&a->scratch, struct features, count);
    float *labels = ARENA_ARRAY(&a->scratch, float, count);
    for (int i = 0; i < count; i++) {
        const struct observation *observation =
            a->ranked[i < top ? i : top + (int64_t)(i - top) * (total - top) / (count - top)];
        rows[i] = *features_of(search, observation);
        labels[i] =
            (float)fmax(log2(a->ranked[0]->seconds / observation->seconds), WORST_SCORE) - first_guess(a, &rows[i]);
    }
    return count < LEAST_TRAINING_ROWS || model_train(&a->model, rows, labels, count, err);
}

static bool score(struct annealer *a, struct scored chains[CHAINS], struct error *err)
{
    const struct domain *domain = a->search->domain;
    struct features rows[CHAINS];
    struct scored *entries[CHAINS], *unscored[CHAINS];
    float learned[CHAINS];
    int count = 0;
    for (int i = 0; i < CHAINS; i++) {
        void **place = table_insert(&a->seen, &chains[i].candidate, sizeof chains[i].candidate);
        if (!*place) {
            *place = unscored[count] = arena_copy(&a->scratch, &chains[i], sizeof chains[i]);
            domain->describe(domain, &chains[i].candidate, &rows[count++]);
        }
        entries[i] = *place;
    }
    if (!model_predict(&a->model, rows, count, learned, err))
        return false;
    for (int i = 0; i < count; i++) {
        unscored[i]->score = first_guess(a, &rows[i]) + learned[i];
        if (!search_is_taken(a->search, &unscored[i]->candidate))
            LIST_PUSH(&a->scratch, a->fresh, unscored[i]);
    }
    for (int i = 0; i < CHAINS; i++)
        chains[i].score = entries[i]->score;
    return true;
}

/* Half of the chains start from the best results so far, and half from anywhere. */
static bool anneal(struct annealer *a, struct error *err)
{
    struct search *search = a->search;
    struct scored chains[CHAINS], moved[CHAINS];
    for (int i = 0; i < CHAINS; i++) {
        if (i < MIN(CHAINS / 2, a->ranked_count))
            chains[i].candidate = a->ranked[i]->candidate;
        else if (!search_sample(search, &chains[i].candidate))
            return true;
    }
    if (!score(a, chains, err))
        return false;
    for (int step = 0; step < STEPS; step++) {
        double temperature = START_TEMPERATURE * pow(1 - step / (double)STEPS, 2);
        memcpy(moved, chains, sizeof moved);
        for (int i = 0; i < CHAINS; i++)
            search_mutate(search, &moved[i].candidate);
        if (!score(a, moved, err))
            return false;
        for (int i = 0; i < CHAINS; i++)
            if (random_unit(&search->random) < exp((moved[i].score - chains[i].score) / temperature))
                chains[i] = moved[i];
    }
    return true;
}

static int knobs_apart(const struct candidate *a, const struct candidate *b)
{
    int distance = 0;
    for (int i = 0; i < MAX_KNOBS; i++)
        distance += a->family != b->family || a->config.choices[i] != b->config.choices[i];
    return distance;
}

/* The best score, less a little for each near twin that is already in the batch. */
static bool take_promising(struct annealer *a, struct candidate batch[], int count)
{
    const struct scored *best = NULL;
    double best_merit = -INFINITY;
    for (int i = 0; i < a->fresh.count; i++) {
        const struct scored *entry = a->fresh.items[i];
        double merit = entry->score;
        for (int j = 0; j < count && merit > best_merit; j++)
            merit -= 0.03 / MAX(1, knobs_apart(&entry->candidate, &batch[j]));
        if (merit > best_merit && !search_is_taken(a->search, &entry->candidate)) {
            best = entry;
            best_merit = merit;
        }
    }
    if (best)
        batch[count] = best->candidate;
    return best && search_take(a->search, &batch[count]);
}

/* A step from one of the leaders, which finds what the features cannot tell apart. */
static bool take_neighbour(struct annealer *a, struct candidate *out)
{
    if (!a->ranked_count)
        return false;
    *out = a->ranked[random_below(&a->search->random, MIN(3, a->ranked_count))]->candidate;
    search_mutate(a->search, out);
    return search_take(a->search, out);
}

static bool propose(struct search *search, struct candidate out[], int *count, struct error *err)
{
    struct annealer a = {.search = search};
    a.seen.arena = &a.scratch;
    bool ok = train(&a, err) && anneal(&a, err);
    int taken = 0;
    for (; ok && taken < *count; taken++) {
        double dice = random_unit(&search->random);
        if (dice > 1 - NEIGHBOUR_SHARE && take_neighbour(&a, &out[taken]))
            continue;
        if ((dice < RANDOM_SHARE || !take_promising(&a, out, taken)) && !search_take_random(search, &out[taken]))
            break;
    }
    *count = taken;
    model_free(&a.model);
    arena_free(&a.scratch);
    return ok;
}

const struct tuner xgb_tuner = {.name = "xgb", .propose = propose};
