/* Simulated annealing over a predicted score: the first guess, plus a model of other tasks, plus a model of what those
 * two miss on this task. */

#include "host/search/score.h"
#include "host/search/search.h"

#include <math.h>
#include <string.h>

enum { CHAINS = 32, STEPS = 14, LEAST_TRAINING_ROWS = 4, LOCAL_ROUNDS = 24, DESCENT_STARTS = 4 };
#define START_TEMPERATURE 0.1
#define RANDOM_SHARE 0.05
#define NEIGHBOUR_SHARE 0.15
#define TWIN_PENALTY 0.03

struct scored {
    struct candidate candidate;
    float score;
};

struct annealer {
    struct search *search;
    struct arena scratch;
    struct model local;
    float anchor;
    struct table seen;           /* candidate to struct scored */
    LIST(struct scored *) fresh; /* scored, and not taken */
};

static const struct features *features_of(struct search *search, struct observation *observation)
{
    if (!observation->features) {
        struct features *features = ARENA_NEW(search->arena, struct features);
        search->domain->describe(search->domain, &observation->candidate, features);
        observation->features = features;
    }
    return observation->features;
}

static bool train(struct annealer *a, struct error *err)
{
    struct search *search = a->search;
    int leaders = search->leaders.count, count = leaders + search->others.count;
    struct features *rows = ARENA_ARRAY(&a->scratch, struct features, count + 1);
    double *seconds = ARENA_ARRAY(&a->scratch, double, count);
    float *labels = ARENA_ARRAY(&a->scratch, float, count), *expected = ARENA_ARRAY(&a->scratch, float, count);
    for (int i = 0; i < count; i++) {
        struct observation *observation = i < leaders ? &search->leaders.items[i] : &search->others.items[i - leaders];
        rows[i] = *features_of(search, observation);
        seconds[i] = observation->seconds;
    }
    if (!count || isinf(seconds[0])) { /* with no time to go by, any candidate can be the anchor */
        struct candidate any;
        if (search_sample(search, &any))
            search->domain->describe(search->domain, &any, &rows[0]);
        a->anchor = rows[0].values[FEATURE_ESTIMATE];
        return true;
    }
    a->anchor = score_rows(rows, seconds, count, labels);
    if (!model_predict(search->prior, rows, count, expected, err))
        return false;
    for (int i = 0; i < count; i++)
        labels[i] -= expected[i];
    return count < LEAST_TRAINING_ROWS || model_train(&a->local, rows, labels, count, LOCAL_ROUNDS, err);
}

static bool score(struct annealer *a, struct scored batch[], int size, struct error *err)
{
    const struct domain *domain = a->search->domain;
    struct features rows[CHAINS];
    struct scored *entries[CHAINS], *unscored[CHAINS];
    float expected[CHAINS], learned[CHAINS];
    int count = 0;
    for (int i = 0; i < size; i++) {
        void **place = table_insert(&a->seen, &batch[i].candidate, sizeof batch[i].candidate);
        if (!*place) {
            *place = unscored[count] = arena_copy(&a->scratch, &batch[i], sizeof batch[i]);
            domain->describe(domain, &batch[i].candidate, &rows[count]);
            unscored[count]->score = guess_score(&rows[count], a->anchor);
            count++;
        }
        entries[i] = *place;
    }
    if (!model_predict(a->search->prior, rows, count, expected, err) ||
        !model_predict(&a->local, rows, count, learned, err))
        return false;
    for (int i = 0; i < count; i++) {
        unscored[i]->score += expected[i] + learned[i];
        if (!search_is_taken(a->search, &unscored[i]->candidate))
            LIST_PUSH(&a->scratch, a->fresh, unscored[i]);
    }
    for (int i = 0; i < size; i++)
        batch[i].score = entries[i]->score;
    return true;
}

/* Chains start from the best results so far, from what won elsewhere, and from anywhere. */
static bool start_chains(struct search *search, struct scored chains[CHAINS])
{
    int count = 0;
    for (int i = 0; i < MIN(search->leaders.count, CHAINS / 3); i++)
        chains[count++].candidate = search->leaders.items[i].candidate;
    for (int i = 0; i < MIN(search->hints.count, CHAINS / 4); i++)
        chains[count++].candidate = search->hints.items[i];
    while (count < CHAINS)
        if (!search_sample(search, &chains[count++].candidate))
            return false;
    return true;
}

static bool anneal(struct annealer *a, struct error *err)
{
    struct search *search = a->search;
    struct scored chains[CHAINS], moved[CHAINS];
    if (!start_chains(search, chains))
        return true;
    if (!score(a, chains, CHAINS, err))
        return false;
    for (int step = 0; step < STEPS; step++) {
        double temperature = START_TEMPERATURE * pow(1 - step / (double)STEPS, 2);
        memcpy(moved, chains, sizeof moved);
        for (int i = 0; i < CHAINS; i++)
            search_mutate(search, &moved[i].candidate);
        if (!score(a, moved, CHAINS, err))
            return false;
        for (int i = 0; i < CHAINS; i++)
            if (random_unit(&search->random) < exp((moved[i].score - chains[i].score) / temperature))
                chains[i] = moved[i];
    }
    return true;
}

/* Scores all that differ from `centre` in one knob. */
static bool score_around(struct annealer *a, const struct candidate *centre, struct error *err)
{
    const struct domain *domain = a->search->domain;
    const struct space *space = &domain->spaces[centre->family];
    struct scored batch[CHAINS];
    int count = 0;
    for (int knob = 0; knob < space->count; knob++) {
        for (int choice = 0; choice < space->knobs[knob].count; choice++) {
            batch[count].candidate = *centre;
            batch[count].candidate.config.choices[knob] = (uint8_t)choice;
            count += domain->valid(domain, &batch[count].candidate);
            if (count == CHAINS && !score(a, batch, count, err))
                return false;
            count %= CHAINS;
        }
    }
    return score(a, batch, count, err);
}

/* The last trials go to the best's neighbours, likeliest first; each gain moves the centre. */
static bool descend(struct annealer *a, int wanted, struct error *err)
{
    const observation_list *leaders = &a->search->leaders;
    for (int i = 0; i < MIN(leaders->count, DESCENT_STARTS) && a->fresh.count < 2 * wanted; i++)
        if (!score_around(a, &leaders->items[i].candidate, err))
            return false;
    return a->fresh.count >= wanted || anneal(a, err);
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
            merit -= TWIN_PENALTY / MAX(1, knobs_apart(&entry->candidate, &batch[j]));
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
static bool take_neighbour(struct search *search, struct candidate *out)
{
    if (!search->leaders.count)
        return false;
    *out = search->leaders.items[random_below(&search->random, MIN(3, search->leaders.count))].candidate;
    search_mutate(search, out);
    return search_take(search, out);
}

/* The first few of a batch are the model's own favourites. */
static bool take_one(struct annealer *a, struct candidate batch[], int count)
{
    struct search *search = a->search;
    double dice = search->finishing || count < 2 ? 1 : random_unit(&search->random);
    if (dice < RANDOM_SHARE)
        return search_take_random(search, &batch[count]);
    return (dice < RANDOM_SHARE + NEIGHBOUR_SHARE && take_neighbour(search, &batch[count])) ||
           take_promising(a, batch, count) || search_take_random(search, &batch[count]);
}

static bool propose(struct search *search, struct candidate out[], int *count, struct error *err)
{
    struct annealer a = {.search = search};
    a.seen.arena = &a.scratch;
    bool ok = train(&a, err) && (search->finishing ? descend(&a, *count, err) : anneal(&a, err));
    int taken = 0;
    while (ok && taken < *count && take_one(&a, out, taken))
        taken++;
    *count = taken;
    model_free(&a.local);
    arena_free(&a.scratch);
    return ok;
}

const struct tuner xgb_tuner = {.name = "xgb", .uses_prior = true, .propose = propose};
