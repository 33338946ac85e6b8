#include "agent/run/eviction.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <stdio.h>
#include <sys/mman.h>

enum { LINE_SIZE = 64, MAX_CACHES = 5 };
/* Twice any core's own caches. Sweeping a large shared cache would take longer than most layers, so what the network
 * would push out of that is flushed instead. */
#define LARGEST_SWEEP (4 * MIB)
#define USUAL_LAST_CACHE MIB /* a Pi's, which its kernel may not report */

static int64_t last_cache_size(void)
{
    int64_t largest = 0, size;
    for (int i = 0; i < MAX_CACHES; i++) {
        char path[64], text[16];
        snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/size", i);
        if (file_peek(path, text, sizeof text) && parse_bytes(text_trim(text), &size))
            largest = MAX(largest, size);
    }
    return MAX(largest, USUAL_LAST_CACHE);
}

struct eviction eviction_prepare(uint64_t bytes, int threads)
{
    if (!bytes)
        return (struct eviction){0};
    uint64_t cache = (uint64_t)last_cache_size();
    size_t size = (size_t)MIN(bytes, MIN(2 * cache, LARGEST_SWEEP));
    void *sweep = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return (struct eviction){sweep == MAP_FAILED ? NULL : sweep, size, bytes >= cache && size < 2 * cache, threads};
}

/* A 32-bit ARM program cannot flush, but its boards have small caches. */
static void flush(const uint8_t *data, size_t size)
{
    for (const uint8_t *at = data; at < data + size; at += LINE_SIZE) {
#if defined(__x86_64__)
        __asm__ volatile(".byte 0x66; clflush %0" : : "m"(*at)); /* clflushopt, which older cores take for clflush */
#elif defined(__aarch64__)
        __asm__ volatile("dc civac, %0" : : "r"(at) : "memory");
#endif
    }
#if defined(__aarch64__)
    __asm__ volatile("dsb ish" : : : "memory");
#elif defined(__x86_64__)
    __asm__ volatile("mfence" : : : "memory");
#endif
}

static void touch(const uint8_t *data, size_t begin, size_t end)
{
    for (size_t at = begin; at < end; at += LINE_SIZE)
        (void)*(const volatile uint8_t *)&data[at];
}

/* Each thread clears its own core's caches, and then brings in its share of what the layer before has just written. */
static void sweep_and_warm(void *const *captures, int32_t begin, int32_t end, int32_t thread)
{
    const struct eviction *eviction = captures[0];
    const struct buffers *buffers = captures[1];
    (void)thread;
    touch(eviction->sweep, 0, eviction->sweep_size);
    for (const struct buffer *buffer = buffers->items; buffer < buffers->items + buffers->count; buffer++) {
        size_t share = (size_t)buffer->spec->size / (size_t)eviction->threads;
        if (buffer->spec->reuse == wire_Reuse_FRESH)
            touch(buffer->data, (size_t)begin * share, (size_t)end * share);
    }
}

void evict(const struct eviction *eviction, const struct buffers *buffers, struct services *services)
{
    for (const struct buffer *buffer = buffers->items; buffer < buffers->items + buffers->count; buffer++)
        if (eviction->flushes && buffer->spec->reuse == wire_Reuse_ONCE_A_RUN)
            flush(buffer->data, (size_t)buffer->spec->size);
    void *const captures[] = {(void *)eviction, (void *)buffers};
    services->parallel_for(services, sweep_and_warm, captures, eviction->threads, eviction->threads);
}
