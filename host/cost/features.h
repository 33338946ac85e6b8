#pragma once

#include "host/loop/ir.h"
#include "host/space/space.h"
#include "host/target/target.h"

/* One meaning for each position, whatever the template. Counts are logarithms of amounts per multiply-add. */
enum feature {
    FEATURE_ESTIMATE, /* the logarithm of cycles, by estimate.h */
    FEATURE_MULTIPLY_ADDS,
    FEATURE_ARITHMETIC,
    FEATURE_INDEX_ARITHMETIC,
    FEATURE_VECTOR_LOADS,
    FEATURE_SCALAR_LOADS,
    FEATURE_STORES,
    FEATURE_PREFETCHES,
    FEATURE_LOOP_ENTRIES,
    FEATURE_ITERATIONS,
    FEATURE_HALF_L1_TRAFFIC,
    FEATURE_L1_TRAFFIC,
    FEATURE_HALF_L2_TRAFFIC,
    FEATURE_L2_TRAFFIC,
    FEATURE_CODE_SIZE,
    FEATURE_SCRATCH,
    FEATURE_STAGES,
    FEATURE_PARALLEL_ITEMS,
    FEATURE_BALANCE,
    /* Of the loop that does most of the work. */
    FEATURE_TILE_ROWS,
    FEATURE_TILE_VECTORS,
    FEATURE_TILE_REGISTERS,
    FEATURE_TILE_DEPTH,
    FEATURE_TILE_SHARE,
    FEATURE_TILE_UNROLL,
    FEATURE_TILE_PREFETCH,
    FEATURE_TILE_PACKED,
    FEATURE_TILE_STREAMS,
    FEATURE_TILE_PIPELINED,
    FEATURE_TILE_CROSSED,
    FEATURE_WEIGHTS,
    FEATURE_TILE_ADDRESSES,
    FEATURE_ENCLOSING_TRIPS, /* of the four loops around it, from the inside */
    FEATURE_ENCLOSING_BYTES = FEATURE_ENCLOSING_TRIPS + 4,
    FEATURE_LANES = FEATURE_ENCLOSING_BYTES + 4,
    FEATURE_THREADS,
    FEATURE_KNOBS, /* a user's kernel has no loop IR, so its knobs stand in */
    FEATURE_COUNT = FEATURE_KNOBS + MAX_KNOBS,
};

struct features {
    float values[FEATURE_COUNT];
};

void features_of_kernel(const struct kernel *, const struct target *, int threads, struct features *out);

/* The parts of a kernel's estimate, for a caller that knows better what the caches hold. */
struct kernel_cost {
    double cached_cycles; /* if nothing crosses the bus */
    double weight_bytes, scratch_bytes;
    double reread_bytes; /* that cross it again, as its blocks outgrow the caches */
    bool fetches_ahead;
};

struct kernel_cost cost_of_kernel(const struct kernel *, const struct target *, int threads);
void features_of_config(const struct space *, const struct config *, struct features *out);
