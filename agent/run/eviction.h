#pragma once

#include "agent/run/buffers.h"
#include "common/runtime/services.h"

/* Between two timed calls of a layer, does to the caches what the rest of its network would. */
struct eviction {
    const uint8_t *sweep; /* NULL when there is nothing to do */
    size_t sweep_size;
    bool flushes;
    int threads;
};

/* Before the sandbox. Without the memory for it, nothing is evicted. */
struct eviction eviction_prepare(uint64_t bytes, int threads);
void evict(const struct eviction *, const struct buffers *, struct services *);
