#include "common/runtime/library.h"

#include "common/base/base.h"
#include "common/base/random.h"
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
    uint64_t seed;
    struct random keys; /* one for each run */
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

/* The system call would be a good part of a tiny model's run, and one thread has nothing to lose by a fork. */
static bool has_threads(const struct context *context)
{
    return context->threads == 1 ? context->crew->process != 0 : context->crew->process == getpid();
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
    if (facts->key_slot) {
        uint64_t key = hash_mix(context->keys.state);
        context->slots[facts->key_slot] = (uint32_t)key;
        context->slots[facts->key_slot + 1] = (uint32_t)(key >> 32);
    }
    context->is_running = true;
    hone_network_run(&context->crew->pool.services, regions);
    context->is_running = false;
    if (!context->slots[SLOT_STATUS])
        context->keys.state += RANDOM_STEP;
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
    hone_library_seed(context, context->seed);
    for (uint32_t i = 0; i < hone_network_facts.size_count; i++)
        if (hone_network_sizes[i].is_kept)
            context->slots[hone_network_sizes[i].slot] = 0;
}

void hone_library_seed(struct context *context, uint64_t seed)
{
    if (!context)
        return;
    context->seed = seed;
    context->keys.state = hash_mix(seed);
}

int hone_library_rewind(struct context *context, const char *name, int64_t size)
{
    const struct size_facts *known = size_named(name);
    if (!context || !known || !known->is_kept || size < 0 || size > context->slots[known->slot])
        return -1;
    context->slots[known->slot] = size;
    return 0;
}

/* Saved state is this, an int64_t for each named size, and the entries of each state's rows. */
struct saved_header {
    char magic[8];     /* which ends with the format's version */
    uint64_t checksum; /* of all that follows it */
    uint64_t identity, has_started, seed, keys;
};

static const char saved_magic[8] = {'h', 'o', 'n', 'e', 's', 't', 0, 1};

/* Any change to one word changes it. Four streams keep up with memory. */
static uint64_t checksum_of(const uint8_t *saved, size_t size)
{
    enum { STREAMS = 4 };
    uint64_t streams[STREAMS] = {size}, sum = 0;
    for (size_t at = offsetof(struct saved_header, identity); at < size; at += sizeof streams) {
        uint64_t words[STREAMS] = {0};
        if (size - at >= sizeof words)
            memcpy(words, saved + at, sizeof words);
        else
            memcpy(words, saved + at, size - at);
        for (int i = 0; i < STREAMS; i++)
            streams[i] = hash_mix(streams[i] ^ words[i]) + RANDOM_STEP;
    }
    for (int i = 0; i < STREAMS; i++)
        sum = hash_mix(sum ^ streams[i]);
    return sum;
}

static size_t start_of_entries(void)
{
    return sizeof(struct saved_header) + hone_network_facts.size_count * sizeof(int64_t);
}

static int64_t saved_size(const uint8_t *saved, uint32_t number)
{
    int64_t size;
    memcpy(&size, saved + sizeof(struct saved_header) + number * sizeof size, sizeof size);
    return size;
}

/* In each row: by the saved sizes, or if those are NULL by the context's. */
static size_t used_bytes(const struct context *context, const uint8_t *saved, const struct state_facts *state)
{
    if (!state->slot)
        return state->row_bytes;
    int64_t entries = context->slots[state->slot];
    for (uint32_t i = 0; saved && i < hone_network_facts.size_count; i++)
        if ((uint32_t)hone_network_sizes[i].slot == state->slot)
            entries = saved_size(saved, i);
    return (size_t)entries * state->entry_bytes;
}

/* Before the first run, a state has no values. */
static size_t saved_bytes(const struct context *context, const uint8_t *saved, bool has_started)
{
    size_t total = start_of_entries();
    for (uint32_t i = 0; has_started && i < hone_network_facts.state_count; i++)
        total += hone_network_states[i].rows * used_bytes(context, saved, &hone_network_states[i]);
    return total;
}

static void copy_entries(const struct context *context, uint8_t *saved, bool is_saving)
{
    uint8_t *next = saved + start_of_entries();
    for (uint32_t i = 0; context->slots[SLOT_STARTED] && i < hone_network_facts.state_count; i++) {
        const struct state_facts *state = &hone_network_states[i];
        size_t used = used_bytes(context, NULL, state);
        for (size_t row = 0; row < state->rows; row++, next += used) {
            uint8_t *own = (uint8_t *)context->workspace + state->offset + row * state->row_bytes;
            memcpy(is_saving ? next : own, is_saving ? own : next, used);
        }
    }
}

size_t hone_library_save_state(const struct context *context, void *bytes, size_t room)
{
    if (!context || (context->is_running && context->slots[SLOT_STARTED]))
        return 0;
    bool has_started = context->slots[SLOT_STARTED];
    size_t size = saved_bytes(context, NULL, has_started);
    if (!bytes || room < size)
        return size;

    uint8_t *saved = bytes;
    struct saved_header header = {.identity = hone_network_facts.identity,
                                  .has_started = has_started,
                                  .seed = context->seed,
                                  .keys = context->keys.state};
    memcpy(header.magic, saved_magic, sizeof header.magic);
    memcpy(saved, &header, sizeof header);
    for (uint32_t i = 0; i < hone_network_facts.size_count; i++) {
        int64_t kept = hone_network_sizes[i].is_kept ? context->slots[hone_network_sizes[i].slot] : 0;
        memcpy(saved + sizeof header + i * sizeof kept, &kept, sizeof kept);
    }
    copy_entries(context, saved, true);

    header.checksum = checksum_of(saved, size);
    memcpy(saved, &header, sizeof header);
    return size;
}

static bool is_own_state(const struct context *context, const uint8_t *saved, size_t size, struct saved_header *header)
{
    if (size < start_of_entries())
        return false;
    memcpy(header, saved, sizeof *header);
    if (memcmp(header->magic, saved_magic, sizeof saved_magic) != 0 || header->identity != hone_network_facts.identity)
        return false;

    for (uint32_t i = 0; i < hone_network_facts.size_count; i++) {
        int64_t most = header->has_started ? hone_network_sizes[i].most : 0;
        if (saved_size(saved, i) < 0 || saved_size(saved, i) > most)
            return false;
    }
    return size == saved_bytes(context, saved, header->has_started) && header->checksum == checksum_of(saved, size);
}

int hone_library_load_state(struct context *context, const void *bytes, size_t size)
{
    struct saved_header header;
    if (!context || !bytes || !is_own_state(context, bytes, size, &header))
        return -1;

    context->is_running = false;
    context->seed = header.seed;
    context->keys.state = header.keys;
    context->slots[SLOT_STARTED] = header.has_started != 0;
    for (uint32_t i = 0; i < hone_network_facts.size_count; i++)
        if (hone_network_sizes[i].is_kept)
            context->slots[hone_network_sizes[i].slot] = saved_size(bytes, i);
    copy_entries(context, (uint8_t *)bytes, false);
    return 0;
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
