#include "common/runtime/library.h"

#include "common/base/base.h"
#include "common/runtime/cpu.h"
#include "common/runtime/pool.h"
#include "common/runtime/quota.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A fork copies a context without its threads. The child can tell by `process`, so no handler is registered that
 * could outlive the library. Linux also wipes these pages in a child, whose number may be a dead ancestor's. */
struct crew {
    pid_t process; /* that has the threads */
    struct pool pool;
};

/* One allocation: this, the workspace, and the scratch. */
struct context {
    struct crew *crew;
    int64_t *slots;
    int threads;
    atomic_bool is_running; /* stays set in a child that is forked meanwhile */
    _Alignas(REGION_ALIGNMENT) uint8_t workspace[];
};

_Static_assert(sizeof(struct context) + sizeof(struct crew) <= CONTEXT_BYTES, "the header promises this much");

/* On 32-bit ARM, the mmap functions of glibc and musl take offsets of different sizes. */
static struct crew *map_crew(void)
{
#if defined(__arm__)
    long call = SYS_mmap2;
#else
    long call = SYS_mmap;
#endif
    void *pages = (void *)syscall(call, NULL, sizeof(struct crew), (long)(PROT_READ | PROT_WRITE),
                                  (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L);
    if (pages == MAP_FAILED)
        return NULL;
    madvise(pages, sizeof(struct crew), MADV_WIPEONFORK);
    return pages;
}

static bool has_threads(const struct context *context)
{
    return context->crew->process == getpid();
}

static bool start_threads(struct context *context)
{
    context->crew->process = getpid();
    return pool_start(&context->crew->pool, context->threads, NULL);
}

static int usual_threads(void)
{
    int cores = usable_cores();
    return MIN((int)hone_network_facts.threads, cores);
}

struct context *hone_library_create(int threads)
{
    const struct network_facts *facts = &hone_network_facts;
    if (threads < 0 || facts->cpu_features & ~cpu_features())
        return NULL;
    if (!threads)
        threads = usual_threads();
    threads = MIN(threads, POOL_MAX_THREADS);

    uint64_t size = sizeof(struct context) + facts->workspace_bytes + facts->shared_scratch_bytes +
                    (uint64_t)threads * facts->thread_scratch_bytes;
    void *memory;
    if (size != (size_t)size || posix_memalign(&memory, REGION_ALIGNMENT, (size_t)size) != 0)
        return NULL;
    struct context *context = memory;
    *context = (struct context){.crew = map_crew(), .threads = threads};
    context->slots = (int64_t *)(context->workspace + facts->slots_offset);
    memcpy(context->slots, hone_network_first_slots, facts->slot_count * sizeof *context->slots);
    if (context->crew && start_threads(context))
        return context;
    hone_library_destroy(context);
    return NULL;
}

/* A run that a fork cut off may have written half of the state. False if that loses anything. */
static bool recover_from_fork(struct context *context)
{
    if (context->slots[SLOT_STARTED])
        return false;
    hone_library_reset(context);
    return true;
}

int hone_library_run(struct context *context, const void *const inputs[], void *const outputs[])
{
    const struct network_facts *facts = &hone_network_facts;
    if (!context || (!inputs && facts->input_count) || (!outputs && facts->output_count))
        return -1;
    for (uint32_t i = 0; i < facts->input_count + facts->output_count; i++) {
        const void *tensor = i < facts->input_count ? inputs[i] : outputs[i - facts->input_count];
        if (!tensor && !hone_network_ports[i].is_empty)
            return -1;
    }

    if (context->is_running && !recover_from_fork(context))
        return -1;

    void *regions[REGION_COUNT] = {
        [REGION_WEIGHTS] = (void *)hone_network_weights,
        [REGION_WORKSPACE] = context->workspace,
        [REGION_SCRATCH] = context->workspace + facts->workspace_bytes,
        [REGION_SLOTS] = context->slots,
        [REGION_INPUTS] = (void *)inputs,
        [REGION_OUTPUTS] = (void *)outputs,
    };
    if (!has_threads(context))
        start_threads(context); /* without them, the results are the same */
    context->is_running = true;
    hone_network_run(&context->crew->pool.services, regions);
    context->is_running = false;
    return (int)context->slots[SLOT_STATUS];
}

static const struct size_facts *size_named(const char *name)
{
    for (uint32_t i = 0; name && i < hone_network_facts.size_count; i++)
        if (strcmp(hone_network_text + hone_network_sizes[i].name, name) == 0)
            return &hone_network_sizes[i];
    return NULL;
}

int hone_library_set_size(struct context *context, const char *name, int64_t size)
{
    const struct size_facts *known = size_named(name);
    if (!context || !known || known->is_kept || size < known->least || size > known->most)
        return -1;
    context->slots[known->slot] = size;
    return 0;
}

int64_t hone_library_get_size(const struct context *context, const char *name)
{
    const struct size_facts *known = size_named(name);
    return context && known ? context->slots[known->slot] : -1;
}

int hone_library_output_shape(const struct context *context, int output, int64_t shape[])
{
    if (!context || output < 0 || (uint32_t)output >= hone_network_facts.output_count)
        return -1;

    const struct port_facts *port = &hone_network_ports[hone_network_facts.input_count + output];
    for (int axis = 0; shape && axis < port->rank; axis++)
        shape[axis] = port->slots[axis] ? context->slots[port->slots[axis]] : port->sizes[axis];
    return port->rank;
}

void hone_library_reset(struct context *context)
{
    if (!context)
        return;
    context->is_running = false;
    context->slots[SLOT_STARTED] = 0;
    for (uint32_t i = 0; i < hone_network_facts.size_count; i++)
        if (hone_network_sizes[i].is_kept)
            context->slots[hone_network_sizes[i].slot] = 0;
}

const char *hone_library_describe(void)
{
    return hone_network_text;
}

void hone_library_destroy(struct context *context)
{
    if (context && context->crew) {
        if (has_threads(context))
            pool_stop(&context->crew->pool);
        munmap(context->crew, sizeof *context->crew);
    }
    free(context);
}
