#include "host/cost/estimate.h"

#include "host/loop/ir.h"

#include <math.h>

enum { LINE_BYTES = 64, X_PER_LOAD = 4 };

/* Of the loops that codegen writes in assembly. */
enum { SPLIT_INTEGER_VECTORS = 2, UNSPLIT_WAIT = 6 };
#define SPLIT_SUMS_IN_FLIGHT 4.0
#define TWO_STEP_SUMS_IN_FLIGHT 6.0

/* Cycles that differ too little between cores to be in their profiles. */
#define INDEX_CYCLES 0.5
#define LOOP_ENTRY_CYCLES 4.0
#define ITERATION_CYCLES 0.25
#define LEAST_LOAD_CYCLES 0.5
/* And these are in multiply-adds of a vector. */
#define DECODING_COST 0.5
#define BRANCH_COST 0.5

/* Computing and waiting for memory overlap, but for this share of the shorter. */
#define UNHIDDEN_IF_FETCHED 0.25
#define UNHIDDEN_OTHERWISE 0.625

/* Of a tensor's bytes that the caches lose: about half are written, and those cross the bus twice. */
#define CROSSINGS_PER_LOST_BYTE 1.5
/* Of a byte from a large cache, beside one from main memory. */
#define LARGE_CACHE_COST 0.25
/* Threads that read the same data in step still drift apart now and then. */
#define PASSES_OF_A_ROUND 1.25

/* A quantized model is a quarter of the size, so each added byte is four times the share of it. A small board feels
 * that. */
#define QUANTIZED_BYTE_WORTH 4.0

static double vector_cycles(const struct target *target)
{
    return (double)target->lanes / target->multiply_adds_per_cycle;
}

double step_x_loads(const struct target *target, const struct step *step)
{
    if (!target_holds_x(target))
        return (double)step->rows;
    if (step->packed)
        return (double)divide_up(step->rows, X_PER_LOAD);
    return (double)step->rows / (double)step->unroll;
}

/* In multiply-adds of a vector: a step's own, or the wait for those of the step before. */
static double arithmetic_cost(const struct target *target, const struct step *step)
{
    double rows = (double)step->rows, vectors = (double)step->vectors, sums = rows * vectors;
    if (step->dot->form == DOT_TWO_STEPS) { /* spreading x takes a pipe too, and an odd vector narrows badly */
        double spreading = rows / 2, narrowing = step->vectors % 2 ? rows / 4 : 0;
        return (MAX(sums + spreading, TWO_STEP_SUMS_IN_FLIGHT) + narrowing) * step->dot->cost;
    }
    double in_flight = step->pipelined ? SPLIT_SUMS_IN_FLIGHT : target->costs.sums_in_flight;
    return MAX(sums, in_flight) * step->dot->cost + vectors * step->decodings * DECODING_COST;
}

/* In the same unit: a step's loads with their usual misses, and its branch. */
static double streaming_cost(const struct target *target, const struct step *step, double loads)
{
    if (step->dot->form == DOT_TWO_STEPS) /* it loads well ahead */
        return BRANCH_COST / 2;

    /* AArch64 waits once for each group of loads, and a group is as large as the spare registers allow. */
    int64_t spare = target->registers - step->rows * step->vectors - step->rows, group = spare / step->vectors;
    double waits = target->arch != ARCH_AARCH64 || step->packed ? 0 : group >= 4 ? 1 : group >= 2 ? 2 : 4;
    return loads * target->costs.streamed_load + waits + BRANCH_COST;
}

static bool is_too_small_to_split(const struct step *step)
{
    return !dtype_is_float(step->dot->a) && (step->vectors != SPLIT_INTEGER_VECTORS || step->rows < LEAST_SPLIT_ROWS);
}

/* Sixteen bytes take one cycle, and run a step ahead of their use. Integers have two bytes, and weights that are
 * widened one. */
static double split_load_cycles(const struct target *target, const struct step *step)
{
    double x_loads = step_x_loads(target, step), w_loads = (double)step->vectors;
    if (dtype_is_float(step->dot->a))
        return x_loads + w_loads;
    return x_loads / 2 + w_loads / (step->decodings ? 4 : 2);
}

double step_cycles(const struct target *target, const struct step *step, enum misses misses)
{
    if (step->pipelined && is_too_small_to_split(step))
        return (double)(step->rows * step->vectors + UNSPLIT_WAIT) +
               (double)(step->rows + step->vectors) * target->costs.tile_load;

    double arithmetic = arithmetic_cost(target, step) * vector_cycles(target);
    double loads = (double)step->vectors + step_x_loads(target, step);
    if (step->pipelined)
        return arithmetic + split_load_cycles(target, step);
    if (misses == MISSES_USUAL || step->dot->form == DOT_TWO_STEPS)
        return arithmetic + streaming_cost(target, step, loads) * vector_cycles(target);
    return MAX(arithmetic, loads * LEAST_LOAD_CYCLES) + loads * target->costs.tile_load;
}

double work_core_cycles(const struct target *target, const struct work *work)
{
    const struct costs *costs = &target->costs;
    double arithmetic = work->tile_cycles + work->vector_operations * vector_cycles(target);
    double accesses = work->loads * costs->load + work->stores * costs->store;
    double control = work->index_operations * INDEX_CYCLES + work->loop_entries * LOOP_ENTRY_CYCLES +
                     work->iterations * ITERATION_CYCLES;
    double stalls = (work->l1_miss_bytes * costs->l1_miss + work->l2_miss_bytes * costs->l2_miss) / (double)LINE_BYTES;
    return arithmetic + accesses + control + stalls;
}

static double bus_cycles(const struct target *target, double bytes, int threads)
{
    return bytes / (target->memory_bytes_per_cycle * pow(threads, target->costs.bus_growth));
}

double work_cycles(const struct target *target, const struct work *work, int threads)
{
    double busiest_share = work->items > 0 ? ceil(work->items / threads) / work->items : 1.0 / threads;
    double computing = work_core_cycles(target, work) * busiest_share;
    double waiting = bus_cycles(target, work->bus_bytes, threads);
    double unhidden = work->fetches_ahead ? UNHIDDEN_IF_FETCHED : UNHIDDEN_OTHERWISE;
    double hand_off = threads > 1 && work->items > 1 ? target->costs.hand_off : 0;
    return MAX(computing, waiting) + unhidden * MIN(computing, waiting) + hand_off;
}

double memory_price(const struct target *target, int threads, double bytes, bool is_quantized)
{
    double worth = is_quantized && !target->large_cache ? QUANTIZED_BYTE_WORTH : 1;
    return target->costs.added_byte * bytes * worth / threads;
}

bool too_short_to_share(const struct target *target, double multiply_adds, double weight_bytes)
{
    double cycles = multiply_adds / target->multiply_adds_per_cycle + bus_cycles(target, weight_bytes, 1);
    return cycles < 2 * target->costs.hand_off;
}

/* Sets fill unevenly, so losses begin well before the cache is full. */
double share_lost(const struct target *target, int threads, double bytes_between_uses)
{
    double fullness = bytes_between_uses / (double)target_cache(target, threads);
    return MIN(MAX(fullness - 0.5, 0), 1);
}

double passes_in_step(int64_t blocks, int threads)
{
    return (double)divide_up(blocks, threads) * (blocks > 1 && threads > 1 ? PASSES_OF_A_ROUND : 1);
}

double large_cache_bus_bytes(const struct target *target, double bytes)
{
    return 2 * bytes > (double)target->l2 ? LARGE_CACHE_COST * bytes : 0;
}

/* Between two runs of a layer, the rest of its network pushes its weights out of the caches. The layer before has left
 * x there, and y stays for the next, as far as they fit. */
double layer_bus_bytes(const struct target *target, int threads, double weights, double others)
{
    if (target->large_cache)
        return weights;
    double passing = MIN(weights, (double)target_cache(target, 1) / 4); /* more only take each other's place */
    return weights + CROSSINGS_PER_LOST_BYTE * others * share_lost(target, threads, (others + passing) / threads);
}
