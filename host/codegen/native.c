#include "host/codegen/native.h"

#include "common/runtime/library.h"
#include "common/runtime/pool.h"
#include "common/wire/blob.h"
#include "host/codegen/flatten.h"
#include "host/codegen/sequence.h"

#include <assert.h>

/* Each parameter is an input, so that one signature serves every kernel. */
struct native_kernel {
    const struct kernel *kernel;
    void (*entry)(struct services *, void *const regions[]);
};

static bool compile(struct arena *arena, const struct kernel *kernel, struct bytes *out, struct error *err)
{
    struct place *arguments = ARENA_ARRAY(arena, struct place, kernel->parameter_count);
    for (int i = 0; i < kernel->parameter_count; i++)
        arguments[i] = (struct place){REGION_INPUTS, .port = i};
    struct step call = {STEP_CALL, .kernel = "kernel", arguments, kernel->parameter_count};
    struct sequence sequence = {&call, 1};
    struct target host;
    struct module *module = target_load("native", &host, err) ? module_create(&host, USE_IN_BLOB, err) : NULL;
    bool ok = module && module_add_kernel(module, call.kernel, kernel, err);
    if (ok)
        module_add_sequence(module, "entry", &sequence, SEQUENCE_FOR_LIBRARY);
    ok = ok && module_emit(module, FORMAT_OBJECT, arena, out, err);
    module_destroy(module);
    return ok && blob_from_object(arena, &host, *out, (const char *const[]){"entry", NULL}, out, err);
}

const struct native_kernel *native_compile(struct arena *arena, const struct kernel *kernel, struct error *err)
{
    struct bytes bytes;
    struct blob blob;
    const uint8_t *base =
        compile(arena, kernel, &bytes, err) && blob_parse(bytes, &blob, err) ? blob_map(&blob, err) : NULL;
    if (!base)
        return NULL;
    struct native_kernel *native = ARENA_NEW(arena, struct native_kernel);
    native->kernel = kernel;
    native->entry = (void (*)(struct services *, void *const[]))(uintptr_t)(base + blob.header.entries[0]);
    return native;
}

void native_run(const struct native_kernel *native, void *const parameters[])
{
    static struct pool pool;
    struct arena scratch = {0};
    int64_t slots[FIRST_FREE_SLOT];
    void *regions[REGION_COUNT] = {[REGION_SLOTS] = slots, [REGION_INPUTS] = (void *)parameters};
    regions[REGION_SCRATCH] = arena_alloc(&scratch, (size_t)kernel_scratch_bytes(native->kernel, 1), 1);
    if (pool_start(&pool, 1, NULL))
        native->entry(&pool.services, regions);
    arena_free(&scratch);
}
