#include "host/network/choice/cover.h"

#include "common/base/text.h"
#include "host/candidate/records.h"
#include "host/rewrite/alternatives.h"
#include "host/task/workload.h"

struct cost {
    double task_cycles, plain_cycles; /* by estimate */
    double seconds;                   /* of the tasks, by the log */
    bool doubted;                     /* a task has been timed only on a busy board */
    bool is_untuned;                  /* a task has not been timed at all */
};

/* Different tasks are timed at different moments. A board is only ever slowed down, so their least times compare best.
 */
static void add_least_seconds(const struct chooser *c, const struct layer *layer, struct cost *total)
{
    const struct group *group = records_find(c->arena, c->log, layer->search_space);
    double least = layer->choice.seconds;
    bool is_sure = false;
    for (int i = 0; group && i < group->records.count; i++) {
        const struct record *record = group->records.items[i];
        if (record->status == STATUS_OK &&
            search_space_recognize(layer->search_space, record, &(struct candidate){0})) {
            least = MIN(least, median(record->seconds, record->repeat));
            is_sure |= record->busy == 0;
        }
    }
    total->seconds += least;
    total->doubted |= !is_sure;
}

static bool add_cost(struct chooser *c, const struct node *node, bool by_log, struct cost *total, struct error *err)
{
    struct layer layer;
    if (!choose_layer(c, node, &layer, err))
        return false;
    if (!by_log && layer.search_space)
        layer.choice = (struct choice){.candidate = layer.search_space->defaults[0]};

    bool lacks_time = !node_is_product(node) && !layer.choice.record;
    if (layer.search_space && !lacks_time) {
        total->task_cycles += layer_cycles(c, &layer);
        add_least_seconds(c, &layer, total);
        total->is_untuned |= !layer.choice.record;
    } else {
        total->plain_cycles += layer_cycles(c, &layer);
    }
    return true;
}

/* The cost of `whole`'s parts, with `fusion` made if there is one. Its parts are the first of those. */
static bool cost_of_way(struct chooser *c, const struct fusion *whole, const struct fusion *fusion, bool by_log,
                        struct cost *out, struct error *err)
{
    *out = (struct cost){0};
    bool ok = !fusion || add_cost(c, &fusion->fused, by_log, out, err);
    for (int i = fusion ? fusion->count : 0; ok && i < whole->count; i++)
        ok = add_cost(c, whole->parts[i], by_log, out, err);
    return ok;
}

/* A copy or pool that has no time is taken to miss its estimate by as much as the tasks beside it. */
static double amount_of(const struct cost *cost, bool by_log)
{
    double cycles = cost->task_cycles + cost->plain_cycles;
    return by_log ? cycles * cost->seconds / cost->task_cycles : cycles;
}

static bool is_better(const struct cost *a, const struct cost *b)
{
    if (a->is_untuned != b->is_untuned)
        return b->is_untuned;
    bool by_log = !a->is_untuned && !a->doubted && !b->doubted;
    return amount_of(a, by_log) < amount_of(b, by_log);
}

/* Of the largest tensor that the fusion keeps out of the workspace. */
static int64_t spared_bytes(const struct fusion *fusion)
{
    int64_t most = 0;
    for (int i = 0; i + 1 < fusion->count; i++)
        most = MAX(most, fusion->parts[i]->output->count * dtype_size(fusion->parts[i]->output->dtype));
    return most;
}

struct rule {
    bool ignores_log;
    const bool *by_estimate; /* NULL, or by tensor: the log has no say in a fusion that computes it */
    int64_t forced_bytes;    /* fusions that spare so much are made, whatever they cost */
};

static bool goes_by_log(const struct rule *rule, const struct fusion *whole)
{
    for (int i = 0; rule->by_estimate && i < whole->count; i++)
        if (rule->by_estimate[whole->parts[i]->output->id])
            return false;
    return !rule->ignores_log;
}

static const struct graph *fuse(struct chooser *c, const struct graph *graph, const struct rule *rule,
                                struct error *err)
{
    struct arena *arena = c->arena;
    fusion_list offered = graph_fusions(arena, graph), chosen = {0};
    bool ok = true;
    for (int first = 0, end; ok && first < offered.count; first = end) {
        for (end = first + 1; end < offered.count && offered.items[end].parts[0] == offered.items[first].parts[0];)
            end++;
        const struct fusion *whole = &offered.items[end - 1], *best = NULL;
        struct cost least, cost;
        bool by_log = goes_by_log(rule, whole);
        ok = cost_of_way(c, whole, NULL, by_log, &least, err);
        for (int i = first; ok && i < end; i++) {
            ok = cost_of_way(c, whole, &offered.items[i], by_log, &cost, err);
            bool is_credible = !offered.items[i].needs_proof || (!cost.is_untuned && !cost.doubted);
            if (ok && is_credible && is_better(&cost, &least)) {
                least = cost;
                best = &offered.items[i];
            }
        }
        best = spared_bytes(whole) >= rule->forced_bytes && !whole->needs_proof ? whole : best;
        if (best)
            LIST_PUSH(arena, chosen, *best);
    }
    return ok ? graph_with_fusions(arena, graph, &chosen) : NULL;
}

static uint64_t hash_node(struct arena *arena, const struct node *node)
{
    if (node->kind == NODE_TASK)
        return hash_text(workload_spell(arena, &node->task));
    return hash_text(node->label) ^ hash_mix((uint64_t)node->output->count);
}

static const char *digest_of(struct arena *arena, const struct graph *graph, bool only_products)
{
    uint64_t hash = 0;
    for (int i = 0; i < graph->nodes.count; i++)
        if (!only_products || node_is_product(graph->nodes.items[i]))
            hash = hash_mix(hash ^ hash_node(arena, graph->nodes.items[i]));
    return arena_printf(arena, "%016llx", (unsigned long long)hash);
}

const char *graph_digest(struct arena *arena, const struct graph *graph)
{
    return digest_of(arena, graph, false);
}

const char *fusions_digest(struct arena *arena, const struct graph *graph)
{
    return digest_of(arena, graph, true);
}

const struct graph *cover_by_log(struct chooser *chooser, const struct graph *graph, const bool by_estimate[],
                                 struct error *err)
{
    return fuse(chooser, graph, &(struct rule){.by_estimate = by_estimate, .forced_bytes = INT64_MAX}, err);
}

const struct graph *cover_by_estimate(struct chooser *chooser, const struct graph *graph, struct error *err)
{
    return fuse(chooser, graph, &(struct rule){.ignores_log = true, .forced_bytes = INT64_MAX}, err);
}

static void add_if_new(struct arena *arena, graph_list *graphs, const struct graph *graph)
{
    const char *digest = fusions_digest(arena, graph);
    for (int i = 0; i < graphs->count; i++)
        if (text_equal(fusions_digest(arena, graphs->items[i]), digest))
            return;
    LIST_PUSH(arena, *graphs, graph);
}

bool choose_lean_graphs(struct chooser *chooser, const struct graph *graph, const struct graph *fastest,
                        graph_list *out, struct error *err)
{
    enum { HALVINGS = 3 };
    struct arena *arena = chooser->arena;
    fusion_list offered = graph_fusions(arena, graph);
    int64_t most = 0;
    for (int i = 0; i < offered.count; i++)
        most = MAX(most, spared_bytes(&offered.items[i]));

    LIST_PUSH(arena, *out, fastest);
    for (int step = 0; offered.count && step <= HALVINGS; step++) {
        struct rule rule = {.forced_bytes = step < HALVINGS ? most >> step : 0};
        const struct graph *fused = fuse(chooser, graph, &rule, err);
        if (!fused)
            return false;
        add_if_new(arena, out, fused);
    }
    add_if_new(arena, out, graph);
    return true;
}
