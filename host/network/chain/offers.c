#include "host/network/chain/offers.h"

#include <math.h>

/* A chain has more code, and its estimate is less sure. It must take no more than this share of the layers' time. */
#define WORTHWHILE_SHARE 0.95
/* A second height is worth its trials if it is expected to take at most this much longer. */
#define CLOSE_SECOND 1.05
/* How much a height's rough price may pass the least, for its kernels to be looked at. */
#define WORTH_A_LOOK 1.15

static const int64_t heights[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};

static bool is_member(const struct surroundings *s, int position)
{
    return s->rows[position] > 0;
}

static bool may_stand_in_chain(const struct surroundings *s, int position)
{
    return is_member(s, position) || node_is_control(s->graph->nodes.items[position], CONTROL_JOIN);
}

/* INFINITY if there is no such chain. */
static double rough_price(const struct pricer *pricer, int first, int end, int64_t height)
{
    int64_t bands = divide_up(fewest_rows(&pricer->surroundings, first, end), height);
    if (bands < 2 || bands > MAX_BANDS)
        return INFINITY;
    struct arena scratch = {0};
    struct schedule schedule = schedule_chain(&scratch, &pricer->surroundings, first, end, height);
    double price = schedule.ribbons.count ? chain_rough_price(pricer, &schedule) : INFINITY;
    arena_free(&scratch);
    return price;
}

/* Prices fall as bands get lower, until those fit the cache, and then rise. */
static double least_rough_price(const struct pricer *pricer, int first, int end)
{
    double least = INFINITY;
    for (int i = COUNT_OF(heights) - 1; i >= 0; i--) {
        double price = rough_price(pricer, first, end, heights[i]);
        if (price > WORTH_A_LOOK * least)
            break;
        least = fmin(least, price);
    }
    return least;
}

/* The best way to compute the nodes before a position. It ends with a chain, or with one node alone. */
struct prefix {
    double price;
    int last_start;
};

static void try_chains_from(const struct pricer *pricer, int first, struct prefix prefixes[])
{
    const struct surroundings *s = &pricer->surroundings;
    const struct chooser *chooser = pricer->chooser;
    double room = (double)(target_cache(chooser->target, chooser->threads) * chooser->threads) / 2;
    double weights = 0, alone = 0, waste = 0;
    int last = MIN(first + MAX_CHAIN_LENGTH, s->graph->nodes.count) - 1;
    for (int i = first; i <= last && may_stand_in_chain(s, i) && weights + pricer->wholes[i].weight_bytes < room; i++) {
        weights += pricer->wholes[i].weight_bytes;
        alone += layer_price(pricer, i);
        waste += layer_waste(pricer, i);
        bool may_win = prefixes[first].price + (alone - waste) / WORTHWHILE_SHARE < prefixes[i + 1].price;
        if (i == first || !is_member(s, i) || !may_win || alone - waste > WORTHWHILE_SHARE * alone)
            continue;
        double price = prefixes[first].price + least_rough_price(pricer, first, i + 1) / WORTHWHILE_SHARE;
        if (price < prefixes[i + 1].price)
            prefixes[i + 1] = (struct prefix){price, first};
    }
}

static const struct prefix *divide_roughly(struct arena *arena, const struct pricer *pricer)
{
    int count = pricer->surroundings.graph->nodes.count;
    struct prefix *prefixes = ARENA_ARRAY(arena, struct prefix, count + 1);
    for (int i = 1; i <= count; i++)
        prefixes[i].price = INFINITY;
    for (int i = 0; i < count; i++) {
        double alone = prefixes[i].price + layer_price(pricer, i);
        if (alone <= prefixes[i + 1].price)
            prefixes[i + 1] = (struct prefix){alone, i};
        if (is_member(&pricer->surroundings, i))
            try_chains_from(pricer, i, prefixes);
    }
    return prefixes;
}

static void add_way(struct chain_offer *offer, struct way way)
{
    int place = offer->way_count;
    for (; place > 0 && offer->ways[place - 1].price > way.price; place--)
        if (place < HEIGHTS_OFFERED)
            offer->ways[place] = offer->ways[place - 1];
    if (place < HEIGHTS_OFFERED)
        offer->ways[place] = way;
    offer->way_count = MIN(offer->way_count + 1, HEIGHTS_OFFERED);
}

static struct chain_offer offer_of(struct pricer *pricer, int first, int end)
{
    struct chain_offer offer = {first, end};
    for (int i = first; i < end; i++)
        offer.unchained_price += layer_price(pricer, i);

    double least = least_rough_price(pricer, first, end);
    for (int i = 0; i < COUNT_OF(heights); i++) {
        if (rough_price(pricer, first, end, heights[i]) > WORTH_A_LOOK * least)
            continue;
        struct way way = {schedule_chain(pricer->chooser->arena, &pricer->surroundings, first, end, heights[i])};
        way.price = chain_price(pricer, &way.schedule);
        if (way.price <= WORTHWHILE_SHARE * offer.unchained_price)
            add_way(&offer, way);
    }
    while (offer.way_count > 1 && offer.ways[offer.way_count - 1].price > CLOSE_SECOND * offer.ways[0].price)
        offer.way_count--;
    return offer;
}

bool offer_chains(struct chooser *chooser, const struct graph *graph, offer_list *out, struct error *err)
{
    struct pricer pricer;
    *out = (offer_list){0};
    if (chooser->target->large_cache)
        return true;
    if (!pricer_create(chooser, graph, &pricer, err))
        return false;

    const struct prefix *prefixes = divide_roughly(chooser->arena, &pricer);
    for (int end = graph->nodes.count; end > 0; end = prefixes[end].last_start) {
        int first = prefixes[end].last_start;
        struct chain_offer offer = end - first > 1 ? offer_of(&pricer, first, end) : (struct chain_offer){0};
        if (offer.way_count)
            LIST_PUSH(chooser->arena, *out, offer);
    }
    return true;
}
