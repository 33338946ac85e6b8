#include "host/network/choice/clusters.h"

/* In each offer one member leads with one of its options, and the others follow by one of these rules. */
enum rule { SHARE_OR_SMALLEST, SHARE_OR_FASTEST, FASTEST, RULE_COUNT };

static struct member *member_for(struct arena *arena, struct cluster *cluster, const struct search_space *search_space)
{
    for (int i = 0; i < cluster->members.count; i++)
        if (cluster->members.items[i].search_space == search_space)
            return &cluster->members.items[i];
    LIST_PUSH(arena, cluster->members, (struct member){.search_space = search_space});
    return &cluster->members.items[cluster->members.count - 1];
}

cluster_list clusters_of(struct arena *arena, const struct network *network)
{
    cluster_list clusters = {0};
    struct table known = {.arena = arena};
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct search_space *search_space = network->layers[i].search_space;
        const void *source = network->weight_sources[i], *key = source ? source : search_space;
        if (!search_space)
            continue;
        void **cluster = table_insert(&known, (const void *)&key, sizeof key);
        if (!*cluster) {
            *cluster = arena_copy(arena, &(struct cluster){.is_stored = source != NULL}, sizeof(struct cluster));
            LIST_PUSH(arena, clusters, *cluster);
        }
        struct member *member = member_for(arena, *cluster, search_space);
        LIST_PUSH(arena, member->layers, i);
    }
    return clusters;
}

static bool is_preferred(const struct option *a, const struct option *b, const void *packing, enum rule rule)
{
    int64_t a_bytes = a->footprint.bytes[PART_PACKED], b_bytes = b->footprint.bytes[PART_PACKED];
    if (rule != FASTEST && (a->packing == packing) != (b->packing == packing))
        return a->packing == packing;
    return rule == SHARE_OR_SMALLEST && a_bytes != b_bytes ? a_bytes < b_bytes : a->seconds < b->seconds;
}

/* An offer's number counts through the rules, then the leaders, and then the leader's options. */
const struct option *cluster_option(const struct cluster *cluster, const struct offer *offer, int member)
{
    int leader = offer->number / RULE_COUNT % cluster->members.count;
    const struct option *lead =
        &cluster->members.items[leader].usable.items[offer->number / RULE_COUNT / cluster->members.count];
    if (member == leader)
        return lead;
    const option_list *usable = &cluster->members.items[member].usable;
    const struct option *best = usable->items;
    for (const struct option *option = best + 1; option < usable->items + usable->count; option++)
        if (is_preferred(option, best, lead->packing, (enum rule)(offer->number % RULE_COUNT)))
            best = option;
    return best;
}

/* `packings` has room for one of each member. */
static struct offer offer_of(const struct cluster *cluster, int number, const void *packings[])
{
    struct offer offer = {.number = number};
    for (int i = 0; i < cluster->members.count; i++) {
        const struct option *option = cluster_option(cluster, &offer, i);
        bool adds_bytes = cluster->is_stored;
        for (int j = 0; j < i; j++)
            adds_bytes &= packings[j] != option->packing;
        packings[i] = option->packing;
        offer.bytes += adds_bytes ? round_up(option->footprint.bytes[PART_PACKED], REGION_ALIGNMENT) : 0;
        offer.seconds += option->seconds * cluster->members.items[i].layers.count;
    }
    return offer;
}

struct lot cluster_lot(struct arena *arena, const struct cluster *cluster)
{
    enum { MOST_LEADERS = 8 };
    int members = cluster->members.count, rules = members > 1 ? RULE_COUNT : 1;
    const void **packings = ARENA_ARRAY(arena, const void *, members);
    struct lot lot = {0};
    for (int leader = 0; leader < MIN(members, MOST_LEADERS); leader++)
        for (int option = 0; option < cluster->members.items[leader].usable.count; option++)
            for (int rule = 0; rule < rules; rule++)
                LIST_PUSH(arena, lot.offers,
                          offer_of(cluster, (option * members + leader) * RULE_COUNT + rule, packings));
    return lot;
}
