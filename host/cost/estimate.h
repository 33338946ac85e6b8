/* The estimate: how many cycles some work takes on a target, by the costs of its profile. Templates choose their
 * defaults by it from sizes alone, and features.c applies it to a kernel's loops. */
#pragma once

#include "host/target/dot.h"

/* A loop whose loads are split takes this many steps at a time. */
enum { SPLIT_UNROLL = 4 };

/* One step of a register tile along its depth. */
struct step {
    const struct dot *dot;
    int64_t rows, vectors;
    int64_t unroll; /* how many steps of a row one load of x may bring */
    bool packed;    /* a load brings one step of several rows instead */
    bool pipelined; /* its loads are split, for an in-order core */
    int decodings;  /* instructions for each vector of weights, before the dot can take it */
};

enum misses {
    MISSES_COUNTED, /* in the work that the step is a part of */
    MISSES_USUAL,   /* there are no loops yet to count them in, so each load bears its usual share */
};

double step_x_loads(const struct target *, const struct step *);
double step_cycles(const struct target *, const struct step *, enum misses);

/* What all threads together do, from one join to the next. */
struct work {
    double tile_cycles; /* of all steps. The counts below leave those out */
    double vector_operations, index_operations, loads, stores, loop_entries, iterations;
    double l1_miss_bytes, l2_miss_bytes;
    double bus_bytes;   /* to and from main memory */
    bool fetches_ahead; /* of those */
    double items;       /* equal parts that threads take; 0 if it divides evenly */
};

/* On one core, with a memory that never keeps it waiting. */
double work_core_cycles(const struct target *, const struct work *);
/* From start to end, on threads that share the bus. */
double work_cycles(const struct target *, const struct work *, int threads);
/* What it is worth in cycles, to store so many bytes of weights less. */
double memory_price(const struct target *, int threads, double bytes, bool is_quantized);
/* Whether work is too short to be worth handing to other threads. */
bool too_short_to_share(const struct target *, double multiply_adds, double weight_bytes);

/* How much of some data is lost from a thread's share of the caches, if it touches this much between two uses.
 * What all threads read counts as divided among them. */
double share_lost(const struct target *, int threads, double bytes_between_uses);
/* How often data passes through the caches, if each of `blocks` reads all of it in one order. Threads that begin
 * together stay together, since the one that is ahead waits for memory. */
double passes_in_step(int64_t blocks, int threads);
/* What it costs the bus of a PC to read some data again. */
double large_cache_bus_bytes(const struct target *, double bytes);
/* What a layer moves over the bus, if these bytes of weights and of other tensors pass through its cores' caches. */
double layer_bus_bytes(const struct target *, int threads, double weights, double others);
