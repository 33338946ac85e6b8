#include "host/search/search.h"

#include <string.h>

enum { SAMPLE_TRIES = 2000, FRESH_TRIES = 100, MUTATION_TRIES = 20, MAX_SCAN = 1 << 20 };

extern const struct tuner xgb_tuner, random_tuner;

const struct tuner *const tuners[] = {&xgb_tuner, &random_tuner};
const int tuner_count = COUNT_OF(tuners);

struct search search_create(struct arena *arena, const struct domain *domain, uint64_t seed)
{
    return (struct search){.arena = arena, .domain = domain, .random = {hash_mix(seed)}, .taken.arena = arena};
}

bool search_take(struct search *search, const struct candidate *candidate)
{
    void **mark = table_insert(&search->taken, candidate, sizeof *candidate);
    bool fresh = !*mark;
    *mark = search->arena;
    return fresh;
}

bool search_is_taken(const struct search *search, const struct candidate *candidate)
{
    return table_find(&search->taken, candidate, sizeof *candidate) != NULL;
}

void search_observe(struct search *search, const struct candidate *candidate, double seconds)
{
    LIST_PUSH(search->arena, search->observations, (struct observation){.candidate = *candidate, .seconds = seconds});
}

bool search_sample(struct search *search, struct candidate *out)
{
    const struct domain *domain = search->domain;
    for (int try = 0; try < SAMPLE_TRIES; try++) {
        out->family = (uint8_t)random_below(&search->random, domain->family_count);
        out->config = space_random(&domain->spaces[out->family], &search->random);
        if (domain->valid(domain, out))
            return true;
    }
    return false;
}

/* Finds the last few candidates of a nearly exhausted space, which chance would miss. */
static bool take_next_in_order(struct search *search, struct candidate *out)
{
    const struct domain *domain = search->domain;
    for (int scanned = 0; scanned < MAX_SCAN && search->scan_family < domain->family_count; scanned++) {
        const struct space *space = &domain->spaces[search->scan_family];
        *out = (struct candidate){(uint8_t)search->scan_family, space_config_at(space, search->scan_index)};
        if (++search->scan_index == space_size(space)) {
            search->scan_family++;
            search->scan_index = 0;
        }
        if (domain->valid(domain, out) && search_take(search, out))
            return true;
    }
    return false;
}

bool search_take_random(struct search *search, struct candidate *out)
{
    for (int try = 0; try < FRESH_TRIES && search_sample(search, out); try++)
        if (search_take(search, out))
            return true;
    return take_next_in_order(search, out);
}

void search_mutate(struct search *search, struct candidate *candidate)
{
    const struct domain *domain = search->domain;
    for (int try = 0; try < MUTATION_TRIES; try++) {
        struct candidate moved = *candidate;
        /* Some knobs only move together: a tile can grow taller if it also grows narrower. */
        for (int moves = 1 + (random_below(&search->random, 4) == 0); moves > 0; moves--)
            space_mutate(&domain->spaces[moved.family], &moved.config, &search->random);
        if (memcmp(&moved, candidate, sizeof moved) != 0 && domain->valid(domain, &moved)) {
            *candidate = moved;
            return;
        }
    }
}
