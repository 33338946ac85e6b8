/* A steady-state genetic algorithm. Its population is the fastest results so far, so the log is all the state it has.
 */

#include "host/search/search.h"

enum { POPULATION = 16, BREEDING_TRIES = 50 };
#define MUTATION_RATE 0.6
#define NEWCOMER_RATE 0.05

/* The better of two. */
static const struct candidate *pick_parent(struct search *search)
{
    int first = random_below(&search->random, POPULATION), second = random_below(&search->random, POPULATION);
    return &search->leaders.items[MIN(first, second)].candidate;
}

/* Knobs of different templates do not mix. */
static struct candidate breed(struct search *search)
{
    struct candidate child = *pick_parent(search);
    const struct candidate *mate = pick_parent(search);
    for (int knob = 0; knob < MAX_KNOBS && mate->family == child.family; knob++)
        if (random_below(&search->random, 2))
            child.config.choices[knob] = mate->config.choices[knob];
    if (search_is_taken(search, &child) || random_unit(&search->random) < MUTATION_RATE)
        search_mutate(search, &child);
    return child;
}

static bool take_child(struct search *search, struct candidate *out)
{
    bool breeds = search->leaders.count >= POPULATION && random_unit(&search->random) >= NEWCOMER_RATE;
    for (int try = 0; breeds && try < BREEDING_TRIES; try++) {
        *out = breed(search);
        if (search->domain->valid(search->domain, out) && search_take(search, out))
            return true;
    }
    return search_take_random(search, out);
}

static bool propose(struct search *search, struct candidate out[], int *count, struct error *err)
{
    (void)err;
    return search_take_each(search, take_child, out, count);
}

const struct tuner ga_tuner = {.name = "ga", .propose = propose};
