#include "host/network/chain/price.h"

#include "host/cost/estimate.h"

#include <math.h>

/* A line that is lost after it was written crosses the bus twice: to be written, and to be written back. */
#define CROSSINGS_OF_A_WRITE 2.0
/* A band is a small task, which threads share less evenly. In hand-offs, for each of its stages. */
#define ROUGH_BAND_COST 1.5
/* A chain goes round and round its memory, so once that begins not to fit, little of it stays. */
#define FULLNESS_THAT_STAYS 0.5
#define FULLNESS_THAT_IS_LOST 1.0
#define SLIDE_BYTES_PER_CYCLE 4.0

static bool cost_of_node(struct pricer *pricer, const struct node *node, struct kernel_cost *out, struct error *err)
{
    struct chooser *chooser = pricer->chooser;
    struct layer layer;
    if (!choose_layer(chooser, node, &layer, err))
        return false;
    const struct search_space *space = layer.search_space;
    const struct kernel_cost *known = table_find(&pricer->known, (const void *)&space, sizeof(void *));
    if (known) {
        *out = *known;
        return true;
    }

    struct arena scratch = {0};
    const struct kernel *kernel = space ? search_space_lower(&scratch, space, &space->defaults[0])
                                        : lower_untuned(&scratch, node, chooser->target, chooser->threads, NULL);
    *out = cost_of_kernel(kernel, chooser->target, chooser->threads);
    arena_free(&scratch);
    if (space)
        *table_insert(&pricer->known, (const void *)&space, sizeof(void *)) =
            arena_copy(chooser->arena, out, sizeof *out);
    return true;
}

static double tensor_bytes(const struct tensor *tensor)
{
    return (double)(tensor->count * dtype_size(tensor->dtype));
}

/* Without the gaps of a pitch. */
static double touched_bytes(const struct node *node, enum operand operand)
{
    if (operand == OPERAND_Y)
        return tensor_bytes(node->output);
    const struct view *view = &node->inputs[operand];
    return fmin((double)(shape_elements(&view->shape) * dtype_size(view->tensor->dtype)), tensor_bytes(view->tensor));
}

bool pricer_create(struct chooser *chooser, const struct graph *graph, struct pricer *out, struct error *err)
{
    struct arena *arena = chooser->arena;
    *out = (struct pricer){.chooser = chooser,
                           .surroundings = surroundings_of(arena, graph),
                           .wholes = ARENA_ARRAY(arena, struct kernel_cost, graph->nodes.count),
                           .passed = ARENA_ARRAY(arena, double, graph->nodes.count + 1),
                           .known.arena = arena};
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        struct node greatest = *node;
        if (out->surroundings.rows[i])
            greatest.task.box = NULL;
        if (out->surroundings.rows[i] && !cost_of_node(out, &greatest, &out->wholes[i], err))
            return false;
        double own =
            node->kind == NODE_TASK ? tensor_bytes(node->output) + (double)task_bytes(&node->task, OPERAND_W) : 0;
        out->passed[i + 1] = out->passed[i] + own;
    }
    return true;
}

static double all_cache(const struct pricer *pricer)
{
    const struct chooser *chooser = pricer->chooser;
    return (double)(target_cache(chooser->target, chooser->threads) * chooser->threads);
}

/* What an operand moves over the bus, where it is a whole tensor. `beside` passes through the caches meanwhile. */
static double operand_bus_bytes(const struct pricer *pricer, int position, enum operand operand, double beside)
{
    const struct chooser *chooser = pricer->chooser;
    const struct node *node = pricer->surroundings.graph->nodes.items[position];
    const struct tensor *tensor = operand_owner(node, operand);
    if (!tensor || tensor->data)
        return 0;
    int writer = pricer->surroundings.first_writers[tensor->id];
    double between = writer < 0 ? INFINITY : pricer->passed[position + 1] - pricer->passed[writer];
    double lost =
        share_lost(chooser->target, chooser->threads, fmax(between, tensor_bytes(tensor) + beside) / chooser->threads);
    return lost * touched_bytes(node, operand) * (operand == OPERAND_Y ? CROSSINGS_OF_A_WRITE : 1);
}

static double overlapped(const struct pricer *pricer, double cycles, double bus_bytes, bool fetches_ahead)
{
    const struct chooser *chooser = pricer->chooser;
    struct work work = {
        .tile_cycles = cycles * chooser->threads, .bus_bytes = bus_bytes, .fetches_ahead = fetches_ahead};
    return work_cycles(chooser->target, &work, chooser->threads);
}

double layer_price(const struct pricer *pricer, int position)
{
    const struct node *node = pricer->surroundings.graph->nodes.items[position];
    const struct kernel_cost *cost = &pricer->wholes[position];
    if (!pricer->surroundings.rows[position])
        return 0;
    double bus_bytes = cost->weight_bytes + cost->reread_bytes, beside = cost->weight_bytes + cost->scratch_bytes;
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        double x = operand == OPERAND_Y ? touched_bytes(node, OPERAND_X) : 0;
        bus_bytes += operand_bus_bytes(pricer, position, operand, beside + x);
    }
    return overlapped(pricer, cost->cached_cycles, bus_bytes, cost->fetches_ahead);
}

double layer_waste(const struct pricer *pricer, int position)
{
    const struct kernel_cost *cost = &pricer->wholes[position];
    return layer_price(pricer, position) -
           overlapped(pricer, cost->cached_cycles, cost->weight_bytes, cost->fetches_ahead);
}

/* All that one band of each member touches. */
static double working_bytes(const struct schedule *schedule, const struct kernel_cost costs[])
{
    double total = (double)schedule->bytes, scratch = 0;
    for (int i = 0; i < schedule->members.count; i++) {
        const struct chain_member *member = &schedule->members.items[i];
        total += costs[i].weight_bytes;
        scratch = fmax(scratch, costs[i].scratch_bytes);
        for (const struct use *use = member->uses; use < member->uses + member->use_count; use++)
            if (use->ribbon < 0)
                total += touched_bytes(member->node, use->operand) / (use->is_divided ? usual_band_count(member) : 1);
    }
    return total + scratch;
}

static double slide_cycles(const struct pricer *pricer, const struct schedule *schedule, double lost)
{
    double cycles = 0;
    for (int i = 0; i < schedule->ribbons.count; i++) {
        const struct ribbon *ribbon = &schedule->ribbons.items[i];
        for (int band = 1; band < schedule->bands; band++) {
            int64_t kept = ribbon_moved(ribbon, band);
            if (!kept)
                continue;
            double bytes = (double)(kept * dtype_size(ribbon->tensor->dtype));
            double copies = (double)divide_up(kept, ribbon->stretches[band].first - ribbon->stretches[band - 1].first);
            cycles += overlapped(pricer, bytes / SLIDE_BYTES_PER_CYCLE / pricer->chooser->threads, lost * bytes, false);
            cycles += copies * pricer->chooser->target->costs.hand_off;
        }
    }
    return cycles;
}

/* The costs are those of one usual band of each member. */
static double price_of(const struct pricer *pricer, const struct schedule *schedule, const struct kernel_cost costs[])
{
    double working = working_bytes(schedule, costs), fullness = working / all_cache(pricer);
    double lost = fmin(fmax(fullness - FULLNESS_THAT_STAYS, 0) / (FULLNESS_THAT_IS_LOST - FULLNESS_THAT_STAYS), 1);
    double cycles = slide_cycles(pricer, schedule, lost);
    for (int i = 0; i < schedule->members.count; i++) {
        const struct chain_member *member = &schedule->members.items[i];
        double bands = usual_band_count(member);
        double bus_bytes = costs[i].weight_bytes * (1 + lost * (bands - 1)) + bands * costs[i].reread_bytes;
        for (const struct use *use = member->uses; use < member->uses + member->use_count; use++) {
            double crossings = use->operand == OPERAND_Y ? CROSSINGS_OF_A_WRITE : 1;
            bus_bytes += use->ribbon < 0 ? operand_bus_bytes(pricer, member->position, use->operand, working)
                                         : lost * crossings * touched_bytes(member->node, use->operand);
        }
        cycles += overlapped(pricer, bands * costs[i].cached_cycles, bus_bytes, costs[i].fetches_ahead);
    }
    return cycles;
}

double chain_rough_price(const struct pricer *pricer, const struct schedule *schedule)
{
    struct arena scratch = {0};
    struct kernel_cost costs[MAX_CHAIN_LENGTH];
    double hand_off = pricer->chooser->target->costs.hand_off / (pricer->chooser->threads > 1 ? 1 : 2);
    for (int i = 0; i < schedule->members.count; i++) {
        const struct chain_member *member = &schedule->members.items[i];
        struct task band =
            greatest_band_task(&scratch, member->node, member->done[member->usual], member->done[member->usual + 1]);
        double share = task_flops(&band) / task_flops(&member->node->task); /* a pair computes some rows twice */
        costs[i] = pricer->wholes[member->position];
        costs[i].cached_cycles = costs[i].cached_cycles * share + ROUGH_BAND_COST * hand_off;
        costs[i].reread_bytes = 0;
        costs[i].scratch_bytes = fmin(costs[i].scratch_bytes, all_cache(pricer) / 8);
    }
    arena_free(&scratch);
    return price_of(pricer, schedule, costs);
}

double chain_price(struct pricer *pricer, const struct schedule *schedule)
{
    struct kernel_cost costs[MAX_CHAIN_LENGTH];
    struct error ignored;
    for (int i = 0; i < schedule->members.count; i++)
        if (!cost_of_node(pricer, greatest_usual_band(pricer->chooser->arena, &schedule->members.items[i]), &costs[i],
                          &ignored))
            return INFINITY;
    return price_of(pricer, schedule, costs);
}
