/* From a planned network to machine code and packed weights. */

#include "common/wire/blob.h"
#include "host/codegen/native.h"
#include "host/compile/link.h"
#include "host/graph/view.h"
#include "host/import/mapping.h"
#include "host/network/interface.h"
#include "host/network/network.h"

#include <string.h>

static const char *const blob_entries[] = {[ENTRY_NETWORK] = "run", [ENTRY_PROFILE] = "profile", NULL};

static bool add_user_code(struct arena *arena, const struct network *network, struct bytes *object, struct error *err)
{
    int count = network->user_calls.count;
    struct bytes *objects = ARENA_ARRAY(arena, struct bytes, count + 1);
    objects[0] = *object;
    for (int i = 0; i < count; i++)
        if (!user_call_compile(arena, &network->user_calls.items[i], &objects[i + 1], err))
            return false;
    return !count || link_together(arena, objects, count + 1, object, err);
}

static void add_tables(struct arena *arena, struct module *module, const struct network *network)
{
    struct library_tables tables = network_tables(arena, network);
    module_add_data(module, "hone_network_facts", tables.facts);
    module_add_data(module, "hone_network_states", tables.states);
    module_add_data(module, "hone_network_ports", tables.ports);
    module_add_data(module, "hone_network_sizes", tables.sizes);
    module_add_data(module, "hone_network_first_slots", tables.first_slots);
    module_add_data(module, "hone_network_text", tables.text);
}

static bool compile(struct arena *arena, const struct network *network, bool for_agent, struct bytes *out,
                    struct error *err)
{
    const struct graph *graph = network->graph;
    struct sequence sequence = {network->steps.items,
                                network->steps.count,
                                graph->nodes.count,
                                port_offsets(arena, graph, &graph->inputs),
                                port_offsets(arena, graph, &graph->outputs),
                                graph->sizes->slots.count};
    struct target target = network->target;
    target.features = network->facts.cpu_features; /* no instruction that the library does not check for */
    struct module *module = module_create(&target, USE_WITH_LINKER, err);
    bool ok = module != NULL;
    for (int i = 0; ok && i < network->kernels.count; i++)
        ok = module_add_kernel(module, network->kernels.items[i].name, network->kernels.items[i].kernel, err);
    if (ok && for_agent) {
        module_add_sequence(module, blob_entries[ENTRY_NETWORK], &sequence, SEQUENCE_FOR_AGENT);
        module_add_sequence(module, blob_entries[ENTRY_PROFILE], &sequence, SEQUENCE_PROFILED);
    } else if (ok) {
        module_add_sequence(module, "hone_network_run", &sequence, SEQUENCE_FOR_LIBRARY);
        add_tables(arena, module, network);
    }
    ok = ok && module_emit(module, FORMAT_OBJECT, arena, out, err);
    module_destroy(module);
    return ok && add_user_code(arena, network, out, err);
}

bool network_blob(struct arena *arena, const struct network *network, struct bytes *out, struct error *err)
{
    return compile(arena, network, true, out, err) && link_blob(arena, &network->target, *out, blob_entries, out, err);
}

bool network_object(struct arena *arena, const struct network *network, struct bytes *out, struct error *err)
{
    return compile(arena, network, false, out, err);
}

static void pack(struct arena *scratch, const struct native_kernel *packing, const struct weight *weight, void *out)
{
    void *parameters[OPERAND_COUNT];
    for (int i = 0; i < weight->view_count; i++) {
        parameters[i] = arena_alloc(scratch, (size_t)view_bytes(&weight->views[i]), 1);
        view_read(&weight->views[i], parameters[i]);
    }
    parameters[weight->view_count] = out;
    native_run(packing, parameters);
}

static bool write_weight(const struct weight *weight, int64_t size, struct table *packers, FILE *file,
                         struct error *err)
{
    void **packer = table_insert(packers, (const void *)&weight->packing, sizeof(void *));
    if (weight->packing && !*packer)
        *packer = (void *)native_compile(packers->arena, weight->packing, err);
    if (weight->packing && !*packer)
        return false;

    struct arena scratch = {0};
    void *stored = arena_alloc(&scratch, (size_t)size, 1);
    if (weight->packing)
        pack(&scratch, *packer, weight, stored);
    else
        view_read(weight->views, stored);
    bool ok = fwrite(stored, 1, (size_t)size, file) == (size_t)size ||
              error_errno(err, ERROR_WORK, "cannot write the weights");
    arena_free(&scratch);
    release_mapped_pages();
    return ok;
}

bool network_write_weights(const struct network *network, FILE *file, struct error *err)
{
    struct arena scratch = {0};
    struct table packers = {.arena = &scratch};
    bool ok = true;
    for (int i = 0; ok && i < network->weights.list.count; i++) {
        const struct weight *weight = &network->weights.list.items[i];
        int64_t end = i + 1 < network->weights.list.count ? weight[1].offset : network->weights.bytes;
        ok = write_weight(weight, end - weight->offset, &packers, file, err);
    }
    arena_free(&scratch);
    return ok;
}
