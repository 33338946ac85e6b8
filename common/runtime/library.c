#include "common/runtime/library.h"

#include "common/base/base.h"
#include "common/runtime/cpu.h"
#include "common/runtime/pool.h"

#include <stdlib.h>

/* One allocation: this, the workspace, and the scratch. */
struct context {
    struct pool pool;
    _Alignas(REGION_ALIGNMENT) uint8_t workspace[];
};

struct context *hone_library_create(int threads)
{
    const struct network_facts *facts = &hone_network_facts;
    if (threads < 0 || facts->cpu_features & ~cpu_features())
        return NULL;
    int cores = cpu_count();
    threads = threads ? MIN(threads, POOL_MAX_THREADS) : MIN((int)facts->threads, cores);

    uint64_t size = sizeof(struct context) + facts->workspace_bytes + facts->shared_scratch_bytes +
                    (uint64_t)threads * facts->thread_scratch_bytes;
    void *memory;
    if (size != (size_t)size || posix_memalign(&memory, REGION_ALIGNMENT, (size_t)size) != 0)
        return NULL;
    if (pool_start(memory, threads, NULL))
        return memory;
    free(memory);
    return NULL;
}

int hone_library_run(struct context *context, const void *const inputs[], void *const outputs[])
{
    const struct network_facts *facts = &hone_network_facts;
    if (!context || (!inputs && facts->input_count) || !outputs)
        return -1;
    void *regions[MAX_REGIONS];
    regions[REGION_WEIGHTS] = (void *)hone_network_weights;
    regions[REGION_WORKSPACE] = context->workspace;
    regions[REGION_SCRATCH] = context->workspace + facts->workspace_bytes;
    regions[REGION_TIMES] = NULL;
    for (uint32_t i = 0; i < facts->input_count + facts->output_count; i++) {
        regions[REGION_FIRST_PORT + i] = i < facts->input_count ? (void *)inputs[i] : outputs[i - facts->input_count];
        if (!regions[REGION_FIRST_PORT + i])
            return -1;
    }
    hone_network_run(&context->pool.services, regions);
    return 0;
}

void hone_library_destroy(struct context *context)
{
    if (context)
        pool_stop(&context->pool);
    free(context);
}
