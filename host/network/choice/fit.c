/* Stored weights add up, so they are a knapsack. The workspace and the scratch are peaks, so the knapsack is filled for
 * each cover and under each of a few caps on them, and the best result stands. */

#include "host/network/choice/fit.h"

#include "common/base/text.h"
#include "host/network/choice/clusters.h"
#include "host/network/choice/course.h"
#include "host/network/choice/cover.h"

#include <assert.h>

/* Each cap is at most this share of the one before, and lower by at least this share of the whole library. */
#define CAP_RATIO 0.75
#define CAP_GRAIN 5e-4

struct plan {
    const struct graph *graph;
    const struct layer *layers; /* NULL for no plan */
    int64_t bytes;
    double seconds;
    bool has_untuned;
};

struct fitter {
    struct chooser *chooser;
    struct catalog catalog;
    const struct network *fastest;
    int64_t limit, least;
    struct plan best;
};

/* One cover, as it is tried. */
struct attempt {
    struct arena *arena;
    const struct network *network; /* laid out with some options, for all that does not depend on which */
    cluster_list clusters;
    double plain_seconds;
    bool only_tuned;       /* as far as a task has any such option */
    struct footprint caps; /* that of packed weights is on those in the workspace */
};

typedef LIST(int64_t) cap_list;

static bool is_admitted(const struct attempt *a, const option_list *options, const struct option *option)
{
    return !a->only_tuned || option->choice.record || !options->items[0].choice.record;
}

static int64_t least_of(const struct attempt *a, const option_list *options, enum footprint_part part)
{
    int64_t least = INT64_MAX;
    for (const struct option *option = options->items; option < options->items + options->count; option++)
        least = is_admitted(a, options, option) ? MIN(least, option->footprint.bytes[part]) : least;
    return least;
}

/* The highest value of a part below `ceiling`, and the lowest cap that leaves every layer an option. */
struct spread {
    int64_t highest, floor;
};

static struct spread spread_of(struct fitter *f, const struct attempt *a, enum footprint_part part, int64_t ceiling)
{
    struct spread spread = {0};
    for (int i = 0; i < a->clusters.count; i++) {
        const struct cluster *cluster = a->clusters.items[i];
        for (int j = 0; j < cluster->members.count && !(part == PART_PACKED && cluster->is_stored); j++) {
            const option_list *options = catalog_options(&f->catalog, cluster->members.items[j].search_space);
            for (const struct option *option = options->items; option < options->items + options->count; option++)
                if (is_admitted(a, options, option) && option->footprint.bytes[part] < ceiling)
                    spread.highest = MAX(spread.highest, option->footprint.bytes[part]);
            spread.floor = MAX(spread.floor, least_of(a, options, part));
        }
    }
    return spread;
}

static cap_list caps_for(struct fitter *f, const struct attempt *a, enum footprint_part part)
{
    int64_t grain = (int64_t)(CAP_GRAIN * (double)network_bytes(f->fastest));
    cap_list caps = {0};
    struct spread spread = spread_of(f, a, part, INT64_MAX);
    while (spread.highest > spread.floor) {
        LIST_PUSH(a->arena, caps, spread.highest);
        int64_t ceiling = MIN((int64_t)(CAP_RATIO * (double)spread.highest), spread.highest - grain);
        spread = spread_of(f, a, part, ceiling);
    }
    LIST_PUSH(a->arena, caps, spread.floor);
    if (part == PART_PACKED && spread.floor) /* the workspace's peak may be at any layer, so each at its least */
        LIST_PUSH(a->arena, caps, 0);
    return caps;
}

/* The options within the caps. With `keep_layout`, weights in the workspace keep the size that it was planned for. */
static bool set_usable(struct fitter *f, const struct attempt *a, struct arena *arena, bool keep_layout)
{
    for (int i = 0; i < a->clusters.count; i++) {
        const struct cluster *cluster = a->clusters.items[i];
        for (struct member *m = cluster->members.items; m < cluster->members.items + cluster->members.count; m++) {
            const option_list *options = catalog_options(&f->catalog, m->search_space);
            struct footprint caps = a->caps;
            int64_t *most_packed = &caps.bytes[PART_PACKED];
            *most_packed = cluster->is_stored ? INT64_MAX : MAX(*most_packed, least_of(a, options, PART_PACKED));
            int64_t planned = a->network->packed_sizes[m->layers.items[0]];
            m->usable = (option_list){0};
            for (const struct option *option = options->items; option < options->items + options->count; option++) {
                bool moves_layout =
                    keep_layout && !cluster->is_stored && option->footprint.bytes[PART_PACKED] != planned;
                if (is_admitted(a, options, option) && footprint_within(option->footprint, caps) && !moves_layout)
                    LIST_PUSH(arena, m->usable, *option);
            }
            if (!m->usable.count)
                return false;
        }
    }
    return true;
}

/* All but the layers' stored weights, with this much scratch for them. */
static int64_t other_bytes(const struct network *network, struct footprint scratch)
{
    for (enum footprint_part part = PART_SHARED; part < FOOTPRINT_PARTS; part++)
        scratch.bytes[part] = MAX(scratch.bytes[part], network->plain_scratch.bytes[part]);
    return network->weights.plain_bytes + (int64_t)network->facts.workspace_bytes + CONTEXT_BYTES +
           footprint_scratch(scratch, (int)network->facts.threads);
}

/* Among the usable options. If the limit leaves no room, it is the smallest plan. */
static struct plan make_plan(const struct attempt *a, int64_t limit, struct arena *arena)
{
    const struct graph *graph = a->network->graph;
    struct lot *lots = ARENA_ARRAY(arena, struct lot, a->clusters.count);
    for (int i = 0; i < a->clusters.count; i++)
        lots[i] = cluster_lot(arena, a->clusters.items[i]);
    fill_knapsack(lots, a->clusters.count, limit - other_bytes(a->network, a->caps));

    struct layer *layers = arena_copy(arena, a->network->layers, (size_t)graph->nodes.count * sizeof *layers);
    struct plan plan = {graph, layers, .seconds = a->plain_seconds};
    struct footprint peak = {0};
    for (int i = 0; i < a->clusters.count; i++) {
        const struct cluster *cluster = a->clusters.items[i];
        plan.bytes += lots[i].taken->bytes;
        plan.seconds += lots[i].taken->seconds;
        for (int j = 0; j < cluster->members.count; j++) {
            const struct member *member = &cluster->members.items[j];
            const struct option *option = cluster_option(cluster, lots[i].taken, j);
            for (int k = 0; k < member->layers.count; k++)
                layers[member->layers.items[k]].choice = option->choice;
            for (enum footprint_part part = 0; part < FOOTPRINT_PARTS; part++)
                peak.bytes[part] = MAX(peak.bytes[part], option->footprint.bytes[part]);
            plan.has_untuned |= !option->choice.record;
        }
    }
    plan.bytes += other_bytes(a->network, peak);
    return plan;
}

static bool is_better(const struct plan *a, const struct plan *b)
{
    return !b->layers || (a->has_untuned != b->has_untuned ? b->has_untuned : a->seconds < b->seconds);
}

static void try_caps(struct fitter *f, const struct attempt *a)
{
    struct arena scratch = {0};
    if (set_usable(f, a, &scratch, true)) {
        f->least = MIN(f->least, make_plan(a, 0, &scratch).bytes);
        struct plan plan = make_plan(a, f->limit, &scratch);
        if (plan.bytes <= f->limit && is_better(&plan, &f->best)) {
            size_t size = (size_t)plan.graph->nodes.count * sizeof *plan.layers;
            plan.layers = arena_copy(f->chooser->arena, plan.layers, size);
            f->best = plan;
        }
    }
    arena_free(&scratch);
}

/* Plans the workspace anew, if the fastest options within the cap on it pack weights of other sizes there. */
static void plan_workspace(struct fitter *f, struct attempt *a)
{
    set_usable(f, a, a->arena, false);
    const struct layer *layers = make_plan(a, INT64_MAX, a->arena).layers;
    bool differs = false;
    for (int i = 0; i < a->network->graph->nodes.count && !differs; i++)
        differs =
            layers[i].search_space && !a->network->weight_sources[i] &&
            candidate_packed_bytes(layers[i].search_space, &layers[i].choice.candidate) != a->network->packed_sizes[i];
    if (differs)
        a->network = network_lay_out(a->arena, f->chooser, a->network->graph, layers);
}

static void try_all_caps(struct fitter *f, struct attempt *a)
{
    cap_list caps[FOOTPRINT_PARTS];
    for (enum footprint_part part = 0; part < FOOTPRINT_PARTS; part++)
        caps[part] = caps_for(f, a, part);
    for (int packed = 0; packed < caps[PART_PACKED].count; packed++) {
        a->caps = (struct footprint){
            {caps[PART_PACKED].items[packed], caps[PART_SHARED].items[0], caps[PART_THREAD].items[0]}};
        plan_workspace(f, a);
        for (int i = 0; i < caps[PART_SHARED].count * caps[PART_THREAD].count; i++) {
            a->caps.bytes[PART_SHARED] = caps[PART_SHARED].items[i % caps[PART_SHARED].count];
            a->caps.bytes[PART_THREAD] = caps[PART_THREAD].items[i / caps[PART_SHARED].count];
            try_caps(f, a);
        }
    }
}

static bool try_cover(struct fitter *f, const struct graph *graph, struct error *err)
{
    const struct layer *layers = choose_layers(f->chooser, graph, err);
    if (!layers)
        return false;
    struct arena scratch = {0};
    struct attempt a = {&scratch, .network = f->fastest};
    if (graph != f->fastest->graph)
        a.network = network_lay_out(&scratch, f->chooser, graph, layers);
    a.clusters = clusters_of(&scratch, a.network);

    bool has_records = false;
    for (int i = 0; i < graph->nodes.count; i++) {
        if (layers[i].node->is_untuned)
            a.plain_seconds += f->catalog.seconds_per_cycle * layer_cycles(f->chooser, &layers[i]);
        has_records |= layers[i].choice.record != NULL;
    }
    try_all_caps(f, &a);
    a.only_tuned = true;
    if (has_records)
        try_all_caps(f, &a);
    arena_free(&scratch);
    return true;
}

/* Rounded up, to what --max-memory takes. */
static void refuse(int64_t limit, int64_t least, struct error *err)
{
    bool in_mebibytes = least > 16 * MIB;
    (void)error_set(err, ERROR_WORK,
                    "the weights and workspace cannot fit in %s; the least that would is --max-memory %lld%s",
                    label_bytes((uint64_t)limit).text, (long long)divide_up(least, in_mebibytes ? MIB : KIB),
                    in_mebibytes ? "M" : "K");
}

/* The knapsack knows only whole layers. */
static const struct network *without_chains(struct chooser *chooser, const struct network *network, struct error *err)
{
    bool has_chains = false;
    for (int i = 0; i < network->graph->nodes.count; i++)
        has_chains |= network->layers[i].chain != NULL;
    if (!has_chains)
        return network;
    const struct layer *layers = choose_layers(chooser, network->graph, err);
    return layers ? network_lay_out(chooser->arena, chooser, network->graph, layers) : NULL;
}

/* Chains are added if they fit. They usually need less memory than their layers. */
static struct network *lay_out_best(const struct fitter *f, const struct graph *graph, struct error *err)
{
    struct chooser *chooser = f->chooser;
    struct course course = {f->best.graph, f->best.layers};
    if (!add_chains(chooser, graph, &course, err))
        return NULL;
    struct network *network = network_lay_out(chooser->arena, chooser, course.graph, course.layers);
    if (network_bytes(network) > f->limit)
        network = network_lay_out(chooser->arena, chooser, f->best.graph, f->best.layers);
    assert(network_bytes(network) <= f->limit);
    network->spare_bytes = f->limit - f->least;
    return network;
}

struct network *network_fit(struct chooser *chooser, const struct graph *graph, const struct network *fastest,
                            int64_t limit, struct error *err)
{
    int64_t as_it_is = network_bytes(fastest);
    fastest = without_chains(chooser, fastest, err);
    if (!fastest)
        return NULL;
    struct fitter f = {chooser, catalog_create(chooser, fastest->layers, fastest->graph->nodes.count), fastest, limit,
                       .least = MIN(as_it_is, network_bytes(fastest))};
    graph_list covers = {0};
    if (!choose_lean_graphs(chooser, graph, fastest->graph, &covers, err))
        return NULL;
    for (int i = 0; i < covers.count; i++)
        if (!try_cover(&f, covers.items[i], err))
            return NULL;
    if (!f.best.layers) {
        refuse(limit, f.least, err);
        if (graph->precision == PRECISION_USUAL && network_has_float_weights(fastest))
            (void)error_hint(err, "--precision half stores float weights in half the space");
        return NULL;
    }
    return lay_out_best(&f, graph, err);
}
