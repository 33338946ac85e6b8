#pragma once

#include <stdint.h>

/* What generated code may call. Raise KERNEL_ABI when this struct, or how kernels are called, changes. */
enum { KERNEL_ABI = 1 };

/* Runs iterations [begin, end) of a parallel loop. `thread` is below the pool's thread count. */
typedef void parallel_body(void *const *captures, int32_t begin, int32_t end, int32_t thread);

struct services {
    /* Runs iterations [0, count) on at most `threads` threads, and returns when all are done. Does not nest. */
    void (*parallel_for)(struct services *, parallel_body *, void *const *captures, int32_t count, int32_t threads);
    /* Monotonic seconds, for profiles. Only the agent sets it. */
    double (*clock)(void);
};
