#include "host/network/choice/course.h"

#include "common/base/text.h"
#include "host/network/chain/offers.h"
#include "host/network/choice/cover.h"
#include "host/precision/half_tensors.h"

#include <math.h>

/* Chains are offered on the estimate's cover, so that their bands are the same tasks whatever a log holds. */
struct offers {
    const struct graph *cover;
    offer_list list;
};

static bool find_offers(struct chooser *chooser, const struct graph *graph, struct offers *out, struct error *err)
{
    *out = (struct offers){0};
    if (chooser->target->large_cache)
        return true;
    out->cover = cover_by_estimate(chooser, graph, err);
    return out->cover && offer_chains(chooser, out->cover, &out->list, err);
}

/* What the log says of some tasks. */
struct evidence {
    double seconds, cycles; /* of those that were timed: as measured, and by estimate */
    bool is_untuned;        /* a product was not */
};

static bool add_evidence(struct chooser *chooser, const struct node *node, double repeats, struct evidence *evidence,
                         struct error *err)
{
    struct layer layer;
    if (!choose_layer(chooser, node, &layer, err))
        return false;
    evidence->is_untuned |= node_is_product(node) && !layer.choice.record;
    if (layer.choice.record) {
        evidence->seconds += repeats * layer.choice.seconds;
        layer.choice.candidate = layer.search_space->defaults[0];
        evidence->cycles +=
            repeats * (repeats > 1 ? layer_cached_cycles(chooser, &layer) : layer_cycles(chooser, &layer));
    }
    return true;
}

/* A trial sees neither the copies nor what the layers around it leave in the caches. So a price stands, but is
 * corrected by how far its tasks' times are from their own estimates. */
static bool is_better(const struct evidence *a, double a_price, const struct evidence *b, double b_price)
{
    if (a->is_untuned != b->is_untuned)
        return b->is_untuned;
    if (a->is_untuned || a->cycles == 0 || b->cycles == 0)
        return a_price < b_price;
    return a_price * a->seconds / a->cycles < b_price * b->seconds / b->cycles;
}

/* NULL for no chain. */
static bool choose_way(struct chooser *chooser, const struct chain_offer *offer, const struct way **out,
                       struct error *err)
{
    struct evidence best = {0};
    const struct schedule *any = &offer->ways[0].schedule;
    bool ok = true;
    for (int i = 0; ok && i < any->members.count; i++)
        ok = add_evidence(chooser, any->members.items[i].node, 1, &best, err);

    *out = NULL;
    for (const struct way *way = offer->ways; ok && way < offer->ways + offer->way_count; way++) {
        struct evidence own = {0};
        for (int i = 0; ok && i < way->schedule.members.count; i++) {
            const struct chain_member *member = &way->schedule.members.items[i];
            ok = add_evidence(chooser, usual_band(chooser->arena, member), usual_band_count(member), &own, err);
        }
        if (ok && is_better(&own, way->price, &best, *out ? (*out)->price : offer->unchained_price)) {
            best = own;
            *out = way;
        }
    }
    return ok;
}

/* By offer. */
static const struct way **choose_ways(struct chooser *chooser, const struct offers *offers, bool by_log,
                                      struct error *err)
{
    const struct way **ways = ARENA_ARRAY(chooser->arena, const struct way *, offers->list.count + 1);
    for (int i = 0; i < offers->list.count; i++) {
        ways[i] = offers->list.items[i].ways;
        if (by_log && !choose_way(chooser, &offers->list.items[i], &ways[i], err))
            return NULL;
    }
    return ways;
}

static bool is_same_node(const struct node *a, const struct node *b)
{
    return a == b || (a->output == b->output && a->kind == NODE_TASK && b->kind == NODE_TASK &&
                      a->task.kind == b->task.kind && a->inputs[OPERAND_X].tensor == b->inputs[OPERAND_X].tensor);
}

/* Where an offer's nodes begin in another cover, or -1 if that lacks any or has others between them. */
static int find_nodes(const struct offers *offers, const struct chain_offer *offer, const struct graph *cover)
{
    int length = offer->end - offer->first, first = 0;
    struct node *const *nodes = offers->cover->nodes.items + offer->first;
    while (first + length <= cover->nodes.count && cover->nodes.items[first]->output != nodes[0]->output)
        first++;
    for (int i = 0; i < length; i++)
        if (first + i >= cover->nodes.count || !is_same_node(cover->nodes.items[first + i], nodes[i]))
            return -1;
    return first;
}

static bool take_ways(struct chooser *chooser, const struct offers *offers, const struct way *const ways[],
                      struct course *course, struct error *err)
{
    struct arena *arena = chooser->arena;
    if (!offers->list.count)
        return true;
    struct surroundings surroundings = surroundings_of(arena, course->graph);
    struct layer *layers = arena_copy(arena, course->layers, (size_t)course->graph->nodes.count * sizeof *layers);
    course->layers = layers;
    for (int i = 0; i < offers->list.count; i++) {
        const struct chain_offer *offer = &offers->list.items[i];
        int first = ways[i] ? find_nodes(offers, offer, course->graph) : -1;
        if (first < 0)
            continue;
        struct schedule schedule =
            schedule_chain(arena, &surroundings, first, first + offer->end - offer->first, ways[i]->schedule.height);
        if (!chain_layers(chooser, &schedule, layers, err))
            return false;
    }
    return true;
}

/* By tensor: whether a chain computes it. */
static const bool *chained_tensors(struct arena *arena, const struct graph *graph, const struct offers *offers,
                                   const struct way *const ways[])
{
    bool *is_chained = ARENA_ARRAY(arena, bool, graph->tensor_count);
    for (int i = 0; i < offers->list.count; i++)
        for (int j = 0; ways[i] && j < ways[i]->schedule.members.count; j++)
            is_chained[ways[i]->schedule.members.items[j].node->output->id] = true;
    return is_chained;
}

static bool take_course(struct chooser *chooser, const struct graph *graph, const struct offers *offers, bool by_log,
                        struct course *out, struct error *err)
{
    const struct way **ways = choose_ways(chooser, offers, by_log, err);
    if (!ways)
        return false;
    out->graph = by_log ? cover_by_log(chooser, graph, chained_tensors(chooser->arena, graph, offers, ways), err)
                        : cover_by_estimate(chooser, graph, err);
    out->layers = out->graph ? choose_layers(chooser, out->graph, err) : NULL;
    return out->layers && take_ways(chooser, offers, ways, out, err);
}

static bool is_of_machine(const struct chooser *c, const struct record_key *key)
{
    bool is_of_board = text_equal(key->target, c->target->name) || text_equal(key->target, c->target->refines);
    return is_of_board && key->threads == c->threads && !key->emulated;
}

static bool has_lost(const struct chooser *chooser, const struct course *course)
{
    const struct log *log = chooser->log;
    const char *digest = log->confirmations.count ? course_digest(chooser->arena, course) : NULL;
    for (int i = 0; i < log->confirmations.count; i++) {
        const struct confirmation *confirmation = &log->confirmations.items[i];
        if (is_of_machine(chooser, &confirmation->key) && text_equal(confirmation->slower_fusions, digest))
            return true;
    }
    return false;
}

bool choose_course(struct chooser *chooser, const struct graph *graph, struct course *out, struct error *err)
{
    graph = graph_for_target(graph, chooser->target);
    struct offers offers;
    if (!find_offers(chooser, graph, &offers, err) || !take_course(chooser, graph, &offers, true, out, err))
        return false;
    return !has_lost(chooser, out) || take_course(chooser, graph, &offers, false, out, err);
}

bool add_chains(struct chooser *chooser, const struct graph *graph, struct course *course, struct error *err)
{
    struct offers offers;
    const struct way **ways =
        find_offers(chooser, graph, &offers, err) ? choose_ways(chooser, &offers, true, err) : NULL;
    return ways && take_ways(chooser, &offers, ways, course, err);
}

const char *course_digest(struct arena *arena, const struct course *course)
{
    const char *digest = fusions_digest(arena, course->graph);
    for (int i = 0; i < course->graph->nodes.count; i++) {
        const struct chain *chain = course->layers[i].chain;
        if (!chain)
            continue;
        uint64_t hash = hash_text(arena_printf(arena, "%s %d %lld", digest, i, (long long)chain->schedule.height));
        digest = arena_printf(arena, "%016llx", (unsigned long long)hash);
    }
    return digest;
}

void tunables_add_course(struct arena *arena, tunable_list *list, const struct course *course)
{
    for (const struct layer *layer = course->layers; layer < course->layers + course->graph->nodes.count; layer++) {
        const struct tunable *tunable = layer->search_space ? &layer->search_space->tunable : NULL;
        if (!tunable)
            continue;
        int position = tunable->kernel ? tunables_add_kernel(arena, list, tunable->kernel)
                                       : tunables_add_task(arena, list, tunable->task);
        list->items[position].uses += (int)lround(layer_repeats(layer)) - 1;
    }
}

bool tunables_add_bands(struct chooser *chooser, tunable_list *list, const struct graph *graph, struct error *err)
{
    graph = graph_for_target(graph, chooser->target);
    struct arena *arena = chooser->arena;
    struct offers offers;
    if (!find_offers(chooser, graph, &offers, err))
        return false;
    for (int i = 0; i < offers.list.count; i++) {
        const struct chain_offer *offer = &offers.list.items[i];
        for (const struct way *way = offer->ways; way < offer->ways + offer->way_count; way++) {
            for (int j = 0; j < way->schedule.members.count; j++) {
                const struct chain_member *member = &way->schedule.members.items[j];
                const struct node *band = usual_band(arena, member);
                if (!node_is_tunable(band))
                    continue;
                int position = tunables_add_task(arena, list, &band->task);
                list->items[position].uses--;
                list->items[position].alternative_uses += (int)lround(usual_band_count(member));
            }
        }
    }
    return true;
}
