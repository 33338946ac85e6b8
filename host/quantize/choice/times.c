#include "host/quantize/choice/times.h"

#include "host/graph/ops/ops.h"
#include "host/precision/roundings.h"
#include "host/rewrite/optimize.h"

#include <math.h>
#include <string.h>

/* Some layers' time, in the units in which it is known. */
struct span {
    double seconds, measured_cycles; /* of those that the log has */
    double cycles;                   /* of the others */
};

static void add_layer(const struct chooser *chooser, const struct layer *layer, double trips, struct span *span)
{
    double cycles = trips * layer_cycles(chooser, layer);
    *(layer->choice.record ? &span->measured_cycles : &span->cycles) += cycles;
    span->seconds += layer->choice.record ? trips * layer->choice.seconds : 0;
}

static double seconds_of(const struct timer *timer, const struct span *span)
{
    return span->seconds + span->cycles * timer->seconds_per_cycle;
}

/* Of a layer's size classes a run takes one, and the first stands for the most rows. */
static const double *trips_of(struct arena *arena, const struct graph *graph)
{
    double *trips = graph_usual_trips(arena, graph);
    for (int i = 1; i < graph->nodes.count; i++) {
        struct node *const *nodes = graph->nodes.items;
        if (nodes[i]->branch && tensor_owner(nodes[i]->output) == tensor_owner(nodes[i - 1]->output))
            trips[i] = 0;
    }
    return trips;
}

static struct chooser chooser_for(struct arena *arena, const struct timer *timer)
{
    return chooser_create(arena, timer->request.target, timer->request.threads, timer->request.log);
}

static struct graph *graph_of_mix(struct arena *arena, const struct subject *subject, const struct mix *mix,
                                  struct error *err)
{
    return optimize_variant(arena, subject, &(struct variant){.recipe = recipe_of_mix(arena, subject, mix)}, err);
}

/* Nodes keep the name of the model's node that they came from, and its layers share them evenly. */
static void charge_node(const struct subject *subject, const struct chooser *chooser, const struct layer *node,
                        double trips, struct span spans[])
{
    int sharers = 0;
    for (int l = 0; l < subject->layers.count; l++)
        sharers += text_equal(subject->layers.items[l].node, node->node->name);
    for (int l = 0; sharers && l < subject->layers.count; l++)
        if (text_equal(subject->layers.items[l].node, node->node->name))
            add_layer(chooser, node, trips / sharers, &spans[l]);
    if (!sharers)
        add_layer(chooser, node, trips, &spans[subject->layers.count]);
}

/* `spans` is by layer, with one more for the rest of the network. */
static bool time_uniform(const struct timer *timer, enum layer_precision precision, struct span spans[],
                         struct error *err)
{
    struct arena scratch = {0};
    struct chooser chooser = chooser_for(&scratch, timer);
    struct mix mix = uniform_mix(&scratch, timer->subject, precision);
    const struct graph *graph = graph_of_mix(&scratch, timer->subject, &mix, err);
    const struct layer *layers = graph ? choose_layers(&chooser, graph, err) : NULL;
    const double *trips = layers ? trips_of(&scratch, graph) : NULL;
    for (int i = 0; layers && i < graph->nodes.count; i++)
        charge_node(timer->subject, &chooser, &layers[i], trips[i], spans);
    arena_free(&scratch);
    return layers != NULL;
}

enum { CONVERTED_ROWS = 1024, CONVERTED_CHANNELS = 64 };

static void build_conversion(struct graph *graph, void *context)
{
    (void)context;
    struct view x = graph_add_input(graph, "x", DTYPE_F32, &(struct shape){2, {CONVERTED_ROWS, CONVERTED_CHANNELS}});
    struct view levels =
        graph_quantize_coarsely(graph, x, graph_scalar(graph, DTYPE_F32, 1), graph_scalar(graph, DTYPE_I8, 0));
    graph_add_output(graph, "y", levels);
}

static bool time_conversion(struct timer *timer, struct error *err)
{
    struct arena scratch = {0};
    struct chooser chooser = chooser_for(&scratch, timer);
    struct graph *graph = graph_create(&scratch, 0);
    bool is_built = graph_try(graph, build_conversion, NULL, err) && graph_optimize(graph, err);
    const struct layer *layers = is_built ? choose_layers(&chooser, graph, err) : NULL;
    struct span span = {0};
    for (int i = 0; layers && i < graph->nodes.count; i++)
        add_layer(&chooser, &layers[i], 1 / (double)(CONVERTED_ROWS * CONVERTED_CHANNELS), &span);
    timer->overheads.seconds_to_convert = seconds_of(timer, &span);
    arena_free(&scratch);
    return layers != NULL;
}

static bool is_offered_anywhere(const struct subject *subject, enum layer_precision precision)
{
    bool is_offered = false;
    for (int l = 0; l < subject->layers.count; l++)
        is_offered |= subject->layers.items[l].forms[precision].is_offered;
    return is_offered;
}

/* Estimates stand beside measurements in the ratio that the measured layers show. */
static void settle_times(struct timer *timer, struct span *const spans[LAYER_PRECISIONS])
{
    struct subject *subject = timer->subject;
    struct span all = {0};
    for (int i = 0; i < LAYER_PRECISIONS * subject->layers.count; i++) {
        all.seconds += spans[i % LAYER_PRECISIONS][i / LAYER_PRECISIONS].seconds;
        all.measured_cycles += spans[i % LAYER_PRECISIONS][i / LAYER_PRECISIONS].measured_cycles;
    }
    timer->has_measurements = all.measured_cycles > 0;
    timer->seconds_per_cycle =
        timer->has_measurements ? all.seconds / all.measured_cycles : 1 / target_hertz(timer->request.target);

    for (enum layer_precision p = 0; p < LAYER_PRECISIONS; p++)
        for (int l = 0; l < subject->layers.count; l++)
            subject->layers.items[l].forms[p].seconds = seconds_of(timer, &spans[p][l]);
    timer->overheads.seconds = seconds_of(timer, &spans[LAYER_F32][subject->layers.count]);
}

bool time_forms(struct timer *timer, struct error *err)
{
    struct arena scratch = {0};
    struct span *spans[LAYER_PRECISIONS];
    bool ok = true;
    for (enum layer_precision p = 0; p < LAYER_PRECISIONS; p++) {
        spans[p] = ARENA_ARRAY(&scratch, struct span, timer->subject->layers.count + 1);
        ok = ok && (!is_offered_anywhere(timer->subject, p) || time_uniform(timer, p, spans[p], err));
    }
    if (ok)
        settle_times(timer, spans);
    arena_free(&scratch);
    return ok && time_conversion(timer, err);
}

bool list_likely_tasks(struct arena *arena, struct timer *timer, tunable_list *out, struct error *err)
{
    if (!time_forms(timer, err))
        return false;
    struct mix mixes[] = {fastest_mix(arena, timer->subject, timer->overheads),
                          uniform_mix(arena, timer->subject, LAYER_F32)};
    for (int i = 0; i < COUNT_OF(mixes); i++) {
        const struct graph *graph = graph_of_mix(arena, timer->subject, &mixes[i], err);
        if (!graph)
            return false;
        tunables_add_graph(arena, out, graph);
    }
    return true;
}

bool time_mix(const struct timer *timer, const struct mix *mix, struct library_cost *out, struct error *err)
{
    struct arena scratch = {0};
    struct chooser chooser = chooser_for(&scratch, timer);
    const struct graph *graph = graph_of_mix(&scratch, timer->subject, mix, err);
    const struct network *network = graph ? network_plan(&scratch, graph, &timer->request, err) : NULL;
    if (network) {
        struct span span = {0};
        const double *trips = trips_of(&scratch, network->graph);
        for (int i = 0; i < network->graph->nodes.count; i++)
            add_layer(&chooser, &network->layers[i], trips[i], &span);
        *out = (struct library_cost){seconds_of(timer, &span), network->weights.bytes};
    }
    arena_free(&scratch);
    return network != NULL;
}

bool fit_conversions(struct timer *timer, struct error *err)
{
    static const double factors[] = {1, 3, 10, 100};
    struct arena scratch = {0};
    const struct overheads own = timer->overheads;
    size_t mix_bytes = (size_t)timer->subject->layers.count * sizeof(enum layer_precision);
    struct mix previous = {0};
    double least_seconds = INFINITY;
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(factors); i++) {
        struct overheads tried = {own.seconds, own.seconds_to_convert * factors[i]};
        struct mix mix = fastest_mix(&scratch, timer->subject, tried);
        if (previous.precisions && memcmp(previous.precisions, mix.precisions, mix_bytes) == 0)
            continue;
        previous = mix;

        struct library_cost cost;
        ok = time_mix(timer, &mix, &cost, err);
        if (ok && cost.seconds < least_seconds) {
            least_seconds = cost.seconds;
            timer->overheads = tried;
        }
    }
    arena_free(&scratch);
    return ok;
}
