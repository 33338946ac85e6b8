#include "host/cost/features.h"

#include "host/cost/estimate.h"
#include "host/cost/operations.h"

#include <math.h>

enum { HALF_L1, L1, HALF_L2, L2, CACHE_SIZES };
enum { MAX_ARRAYS = 20, ENCLOSING_LOOPS = 4, LINE_BYTES = 64 };

/* What one run of a block touches. */
struct footprint {
    struct {
        double bytes;
        uint32_t loops; /* those that its addresses depend on */
    } arrays[MAX_ARRAYS];
    double traffic[CACHE_SIZES];                           /* bytes brought into a cache of each size */
    double work;                                           /* multiply-adds */
    double trips[ENCLOSING_LOOPS], bytes[ENCLOSING_LOOPS]; /* of the loops around the busiest part */
    int nesting;
};

struct survey {
    const struct kernel *kernel;
    const struct target *target;
    double caches[CACHE_SIZES];
    double counts[FEATURE_COUNT]; /* in the positions of the features that they become */
    double tile_cycles, tile_loads, tile_work;
    const struct tile *busiest;
    double busiest_work;
};

static void touch(struct footprint *footprint, const struct array *array, uint32_t loops, double elements)
{
    double bytes = elements * dtype_size(array->dtype);
    footprint->arrays[array->id % MAX_ARRAYS].bytes += bytes;
    footprint->arrays[array->id % MAX_ARRAYS].loops |= loops;
    for (int cache = 0; cache < CACHE_SIZES; cache++)
        footprint->traffic[cache] += bytes;
}

static void survey_expr(struct survey *s, expr x, double runs, struct footprint *footprint)
{
    if (x->kind == EXPR_APPLY) {
        bool multiply_add = x->apply.op == OP_MULTIPLY_ADD;
        double instructions = x->lanes == 1 ? 1 : operation_cost(s->target, x);
        s->counts[x->lanes == 1  ? FEATURE_INDEX_ARITHMETIC
                  : multiply_add ? FEATURE_MULTIPLY_ADDS
                                 : FEATURE_ARITHMETIC] += runs * instructions;
        s->counts[FEATURE_CODE_SIZE]++;
        footprint->work += multiply_add ? runs : 0;
        for (int i = 0; i < op_arity(x->apply.op); i++)
            survey_expr(s, x->apply.operands[i], runs, footprint);
    } else if (x->kind == EXPR_SHUFFLE) {
        s->counts[FEATURE_ARITHMETIC] += runs * operation_cost(s->target, x);
        survey_expr(s, x->shuffle.sources[0], runs, footprint);
        if (x->shuffle.picks && x->shuffle.sources[1] != x->shuffle.sources[0])
            survey_expr(s, x->shuffle.sources[1], runs, footprint);
    } else if (x->kind == EXPR_LOAD) {
        bool whole = x->lanes > 1 && x->load.stride == 1;
        s->counts[whole ? FEATURE_VECTOR_LOADS : FEATURE_SCALAR_LOADS] += whole ? runs : runs * x->load.count;
        s->counts[FEATURE_CODE_SIZE]++;
        touch(footprint, x->load.array, x->loops, x->load.count);
    }
}

static struct step step_of(const struct tile *tile)
{
    enum { UNPACKING_INSTRUCTIONS = 4 };
    int widening = tile->b_bits < 8 ? UNPACKING_INSTRUCTIONS : tile->b->dtype != tile->dot->b;
    bool steps_are_adjacent = tile->a_step == tile->dot->products;
    return (struct step){.dot = tile->dot,
                         .rows = tile->rows,
                         .vectors = tile->vectors,
                         .unroll = !steps_are_adjacent ? 1
                                   : tile->pipelined   ? SPLIT_UNROLL
                                                       : tile->unroll,
                         .packed = tile->a_packed,
                         .pipelined = tile->pipelined,
                         .decodings = widening + (tile->b_zeros[0] != NULL) + (tile->b_scales[0] != NULL)};
}

static void survey_tile(struct survey *s, const struct tile *tile, double runs, struct footprint *footprint)
{
    struct step step = step_of(tile);
    double depth = (double)tile->usual_depth, steps = runs * depth, sums = tile->rows * tile->vectors;
    double a_loads = step_x_loads(s->target, &step);
    double lines_per_element = steps * dtype_size(tile->b->dtype) / (double)LINE_BYTES;
    s->counts[FEATURE_MULTIPLY_ADDS] += steps * sums;
    s->counts[FEATURE_VECTOR_LOADS] += steps * tile->vectors;
    s->counts[FEATURE_SCALAR_LOADS] += steps * a_loads;
    s->counts[FEATURE_PREFETCHES] += tile->prefetch ? lines_per_element * (double)tile->b_step : 0;
    s->counts[FEATURE_PREFETCHES] +=
        tile->ahead ? lines_per_element * (double)tile->b_step / (double)tile->ahead_shares : 0;
    s->counts[FEATURE_LOOP_ENTRIES] += runs;
    s->counts[FEATURE_ITERATIONS] += steps / tile->unroll;
    s->counts[FEATURE_CODE_SIZE] += tile->unroll * (sums + a_loads + tile->vectors);

    s->tile_cycles += steps * step_cycles(s->target, &step, MISSES_COUNTED);
    s->tile_loads += steps * (a_loads + tile->vectors);
    s->tile_work += steps * sums;
    if (steps * sums > s->busiest_work) {
        s->busiest = tile;
        s->busiest_work = steps * sums;
    }
    footprint->work += steps * sums;
    touch(footprint, tile->a, tile->a_rows[0]->loops, tile->rows * depth * tile->dot->products);
    touch(footprint, tile->b, tile->b_start->loops, (double)tile->b_step * depth);
}

static double total_bytes(const struct footprint *footprint)
{
    double total = 0;
    for (int i = 0; i < MAX_ARRAYS; i++)
        total += footprint->arrays[i].bytes;
    return total;
}

/* From one iteration to the whole loop. If an iteration fits a cache, each byte enters that cache once. */
static void repeat(const struct survey *s, struct footprint *footprint, const struct statement *loop)
{
    double trips = loop->loop.usual_trips, iteration_bytes = total_bytes(footprint);
    uint32_t own_loop = 1U << (31 - __builtin_clz(loop->loop.variable->loops));
    for (int i = 0; i < MIN(MAX_ARRAYS, s->kernel->arrays.count); i++) {
        const struct array *array = s->kernel->arrays.items[i];
        double reached = footprint->arrays[i].bytes * (footprint->arrays[i].loops & own_loop ? trips : 1);
        footprint->arrays[i].bytes = MIN(reached, (double)array->count * dtype_size(array->dtype));
    }
    for (int cache = 0; cache < CACHE_SIZES; cache++)
        footprint->traffic[cache] =
            iteration_bytes <= s->caches[cache] ? total_bytes(footprint) : trips * footprint->traffic[cache];
    if (trips > 1 && footprint->nesting < ENCLOSING_LOOPS) {
        footprint->trips[footprint->nesting] = trips;
        footprint->bytes[footprint->nesting++] = iteration_bytes;
    }
}

static void merge(struct footprint *into, const struct footprint *part, double share)
{
    for (int i = 0; i < MAX_ARRAYS; i++) {
        into->arrays[i].bytes += share * part->arrays[i].bytes;
        into->arrays[i].loops |= part->arrays[i].loops;
    }
    for (int cache = 0; cache < CACHE_SIZES; cache++)
        into->traffic[cache] += share * part->traffic[cache];
    for (int i = 0; part->work > into->work && i < ENCLOSING_LOOPS; i++) {
        into->trips[i] = part->trips[i];
        into->bytes[i] = part->bytes[i];
        into->nesting = part->nesting;
    }
    into->work += part->work;
}

static void survey_block(struct survey *s, const struct statement *statement, double runs, struct footprint *footprint);

static void survey_arm(struct survey *s, const struct statement *arm, double runs, double share,
                       struct footprint *footprint)
{
    struct footprint part = {0};
    survey_block(s, arm, runs * share, &part);
    merge(footprint, &part, share);
}

static void survey_block(struct survey *s, const struct statement *statement, double runs, struct footprint *footprint)
{
    for (; statement; statement = statement->next) {
        switch (statement->kind) {
        case STATEMENT_LOOP: {
            struct footprint body = {0};
            double trips = statement->loop.usual_trips;
            s->counts[FEATURE_LOOP_ENTRIES] += trips > 1 ? runs : 0;
            s->counts[FEATURE_ITERATIONS] += trips > 1 ? runs * trips : 0;
            survey_block(s, statement->loop.body, runs * trips, &body);
            repeat(s, &body, statement);
            merge(footprint, &body, 1);
            break;
        }
        case STATEMENT_IF:
            survey_arm(s, statement->branch.then, runs, statement->branch.likelihood, footprint);
            survey_arm(s, statement->branch.otherwise, runs, 1 - statement->branch.likelihood, footprint);
            break;
        case STATEMENT_DEFINE:
        case STATEMENT_ASSIGN:
            survey_expr(s, statement->set.value, runs, footprint);
            break;
        case STATEMENT_STORE:
            survey_expr(s, statement->store.value, runs, footprint);
            s->counts[FEATURE_STORES] += runs;
            s->counts[FEATURE_CODE_SIZE]++;
            touch(footprint, statement->store.to.array, statement->store.to.index->loops, statement->store.to.count);
            break;
        case STATEMENT_PREFETCH:
            s->counts[FEATURE_PREFETCHES] += runs;
            break;
        case STATEMENT_TILE:
            survey_tile(s, statement->tile, runs, footprint);
            break;
        }
    }
}

static double weight_bytes(const struct survey *s)
{
    return s->busiest ? (double)s->busiest->b->count * dtype_size(s->busiest->b->dtype) : 0;
}

/* All that a stage touches, but for the threads' own scratch. */
static double tensor_bytes(const struct survey *s, const struct footprint *stage)
{
    double total = 0;
    for (int i = 0; i < MIN(MAX_ARRAYS, s->kernel->arrays.count); i++)
        total += s->kernel->arrays.items[i]->storage == STORAGE_THREAD ? 0 : stage->arrays[i].bytes;
    return total;
}

/* What the survey has counted since it was `before`. Only a kernel's last stage reads weights. */
static struct work work_since(const struct survey *before, const struct survey *s, const struct footprint *stage,
                              bool is_last, int threads)
{
    double counts[FEATURE_COUNT];
    for (int i = 0; i < FEATURE_COUNT; i++)
        counts[i] = s->counts[i] - before->counts[i];
    double tile_work = s->tile_work - before->tile_work, tile_loads = s->tile_loads - before->tile_loads;
    double weights = is_last ? weight_bytes(s) : 0, others = MAX(tensor_bytes(s, stage) - weights, 0);

    return (struct work){
        .tile_cycles = s->tile_cycles - before->tile_cycles,
        .vector_operations = counts[FEATURE_MULTIPLY_ADDS] - tile_work + counts[FEATURE_ARITHMETIC],
        .index_operations = counts[FEATURE_INDEX_ARITHMETIC],
        .loads = counts[FEATURE_VECTOR_LOADS] + counts[FEATURE_SCALAR_LOADS] - tile_loads,
        .stores = counts[FEATURE_STORES],
        .loop_entries = counts[FEATURE_LOOP_ENTRIES],
        .iterations = counts[FEATURE_ITERATIONS],
        .l1_miss_bytes = stage->traffic[L1],
        .l2_miss_bytes = stage->traffic[HALF_L2],
        .bus_bytes = layer_bus_bytes(s->target, threads, weights, others),
        .fetches_ahead = s->busiest && (s->busiest->ahead || s->busiest->a_ahead),
    };
}

/* XGBoost trains several times faster on features that have few distinct values. */
static float coarse_log(double value)
{
    return (float)(round(16 * log2(MAX(value, 1e-6))) / 16);
}

static void describe_tile(const struct survey *s, float values[])
{
    const struct tile *tile = s->busiest;
    expr first = tile->a_rows[0], last = tile->a_rows[tile->rows - 1];
    values[FEATURE_TILE_ROWS] = (float)tile->rows;
    values[FEATURE_TILE_VECTORS] = (float)tile->vectors;
    values[FEATURE_TILE_REGISTERS] =
        (float)((tile->rows + 1 + (tile->crossed > 0)) * tile->vectors) / (float)s->target->registers;
    values[FEATURE_TILE_DEPTH] = coarse_log((double)tile->usual_depth);
    values[FEATURE_TILE_SHARE] = coarse_log(s->busiest_work / s->tile_work);
    values[FEATURE_TILE_UNROLL] = (float)tile->unroll;
    values[FEATURE_TILE_PREFETCH] = (float)tile->prefetch;
    values[FEATURE_TILE_PACKED] = tile->a_packed;
    values[FEATURE_TILE_STREAMS] = tile->ahead ? 1 : 0;
    values[FEATURE_TILE_PIPELINED] = tile->pipelined;
    values[FEATURE_TILE_CROSSED] = (float)tile->crossed / (float)tile->vectors;
    values[FEATURE_WEIGHTS] = coarse_log(weight_bytes(s) / s->tile_work);
    bool shared = last == first || (last->kind == EXPR_APPLY && last->apply.operands[1]->kind == EXPR_CONSTANT);
    values[FEATURE_TILE_ADDRESSES] = shared ? 1 : (float)tile->rows;
}

static struct survey begin_survey(const struct kernel *kernel, const struct target *target, int threads)
{
    double l1 = (double)target->l1, l2 = (double)target_cache(target, threads);
    return (struct survey){.kernel = kernel, .target = target, .caches = {l1 / 2, l1, l2 / 2, l2}};
}

static struct work survey_stage(struct survey *s, int number, int threads, struct footprint *footprint)
{
    const struct stage *stage = &s->kernel->stages.items[number];
    struct survey before = *s;
    survey_block(s, stage->loop, 1, footprint);
    struct work work = work_since(&before, s, footprint, number + 1 == s->kernel->stages.count, threads);
    work.items = stage->loop->loop.usual_trips;
    work.bus_bytes += s->target->large_cache ? 0 : stage->reread_bytes;
    return work;
}

struct kernel_cost cost_of_kernel(const struct kernel *kernel, const struct target *target, int threads)
{
    struct survey s = begin_survey(kernel, target, threads);
    struct kernel_cost cost = {.scratch_bytes = (double)kernel_scratch_bytes(kernel, threads)};
    for (int i = 0; i < kernel->stages.count; i++) {
        struct work work = survey_stage(&s, i, threads, &(struct footprint){0});
        work.bus_bytes = 0;
        cost.cached_cycles += work_cycles(target, &work, kernel->most_threads ? kernel->most_threads : threads);
        cost.reread_bytes += kernel->stages.items[i].reread_bytes;
        cost.fetches_ahead = work.fetches_ahead;
    }
    cost.weight_bytes = weight_bytes(&s);
    return cost;
}

void features_of_kernel(const struct kernel *kernel, const struct target *target, int threads, struct features *out)
{
    double cycles = 0, serial_cycles = 0;
    struct survey s = begin_survey(kernel, target, threads);
    struct footprint whole = {0};
    float *values = out->values;
    int pool_threads = threads; /* the layers around it divide the cache among them all */
    threads = kernel->most_threads ? kernel->most_threads : threads;
    *out = (struct features){0};
    for (int i = 0; i < kernel->stages.count; i++) {
        struct footprint stage = {0};
        struct work work = survey_stage(&s, i, pool_threads, &stage);
        merge(&whole, &stage, 1);
        cycles += work_cycles(target, &work, threads);
        serial_cycles += work_core_cycles(target, &work);
        values[FEATURE_PARALLEL_ITEMS] = coarse_log(work.items);
    }
    for (int cache = 0; cache < CACHE_SIZES; cache++)
        s.counts[FEATURE_HALF_L1_TRAFFIC + cache] = whole.traffic[cache];

    double work = MAX(s.counts[FEATURE_MULTIPLY_ADDS], 1);
    values[FEATURE_ESTIMATE] = (float)(round(128 * log2(cycles + 1)) / 128);
    values[FEATURE_MULTIPLY_ADDS] = coarse_log(work);
    for (int feature = FEATURE_ARITHMETIC; feature <= FEATURE_L2_TRAFFIC; feature++)
        values[feature] = coarse_log(s.counts[feature] / work);
    values[FEATURE_CODE_SIZE] = coarse_log(s.counts[FEATURE_CODE_SIZE]);
    values[FEATURE_SCRATCH] = coarse_log((double)kernel_scratch_bytes(kernel, 1));
    values[FEATURE_STAGES] = (float)kernel->stages.count;
    values[FEATURE_BALANCE] = coarse_log(serial_cycles / MAX(cycles * threads, 1));
    if (s.busiest)
        describe_tile(&s, values);
    for (int i = 0; i < whole.nesting; i++) {
        values[FEATURE_ENCLOSING_TRIPS + i] = coarse_log(whole.trips[i]);
        values[FEATURE_ENCLOSING_BYTES + i] = coarse_log(whole.bytes[i]);
    }
    values[FEATURE_LANES] = (float)target->lanes;
    values[FEATURE_THREADS] = (float)threads;
}

void features_of_config(const struct space *space, const struct config *config, struct features *out)
{
    *out = (struct features){0};
    for (int i = 0; i < space->count; i++)
        out->values[FEATURE_KNOBS + i] = (float)config_value(space, config, i);
}
