#include "host/quantize/runner.h"

#include "common/base/clock.h"
#include "common/wire/blob.h"
#include "host/compile/worker.h"
#include "host/graph/view.h"
#include "host/network/choice/cover.h"
#include "host/network/interface.h"
#include "host/precision/half_tensors.h"

#include <string.h>
#include <sys/mman.h>

typedef void network_entry(struct services *, void *weights, void *workspace, void *scratch, void *times, void *slots,
                           void *inputs, void *outputs);

struct runner {
    struct arena arena;
    const struct bench *bench;
    const struct network *network;
    const int64_t *input_offsets, *output_offsets;
    struct table outputs; /* from a name to its port */

    struct blob blob;
    uint8_t *code;
    uint8_t *regions[REGION_COUNT];
    size_t region_sizes[REGION_COUNT];
    bool has_started;
};

/* Integers come out the same everywhere, and floats nearly so. Sums in 16 bits do not. */
static bool take_half_layers_from_target(struct runner *runner, struct layer layers[], int count, const struct log *log,
                                         struct error *err)
{
    const struct bench *bench = runner->bench;
    struct chooser chooser = chooser_create(&runner->arena, bench->target, bench->pool->thread_count, log);
    for (int i = 0; i < count; i++) {
        const struct node *node = layers[i].node;
        if (node_is_product(node) && may_sum_in_halves(task_types_of(&node->task)) &&
            !choose_layer(&chooser, node, &layers[i], err))
            return false;
    }
    return true;
}

static bool plan(struct runner *runner, const struct graph *graph, struct error *err)
{
    struct arena *arena = &runner->arena;
    struct target *host = ARENA_NEW(arena, struct target);
    struct log *no_log = ARENA_NEW(arena, struct log);
    *no_log = log_create(arena);
    if (!target_load("native", host, err))
        return false;

    struct chooser chooser = chooser_create(arena, host, runner->bench->pool->thread_count, no_log);
    const struct graph *cover = cover_by_estimate(&chooser, graph_for_target(graph, runner->bench->target), err);
    struct layer *layers = cover ? (struct layer *)choose_layers(&chooser, cover, err) : NULL;
    if (!layers || !take_half_layers_from_target(runner, layers, cover->nodes.count, no_log, err))
        return false;
    runner->network = network_lay_out(arena, &chooser, cover, layers);
    runner->input_offsets = port_offsets(arena, cover, &cover->inputs);
    runner->output_offsets = port_offsets(arena, cover, &cover->outputs);

    runner->outputs.arena = arena;
    for (struct port *port = cover->outputs.items; port < cover->outputs.items + cover->outputs.count; port++)
        *table_insert(&runner->outputs, port->name, strlen(port->name)) = port;
    return true;
}

/* A worker writes the weights, so those are shared with it. */
static bool map_regions(struct runner *runner, struct error *err)
{
    const struct network *network = runner->network;
    const struct network_facts *facts = &network->facts;
    const uint64_t sizes[REGION_COUNT] = {
        [REGION_WEIGHTS] = (uint64_t)network->weights.bytes,
        [REGION_WORKSPACE] = facts->workspace_bytes,
        [REGION_SCRATCH] = facts->shared_scratch_bytes + facts->threads * facts->thread_scratch_bytes,
        [REGION_SLOTS] = facts->slot_count * sizeof(int64_t),
        [REGION_INPUTS] = (uint64_t)runner->input_offsets[facts->input_count],
        [REGION_OUTPUTS] = (uint64_t)runner->output_offsets[facts->output_count],
    };
    for (int i = 0; i < REGION_COUNT; i++) {
        size_t size = sizes[i] + REGION_ALIGNMENT;
        int sharing = i == REGION_WEIGHTS ? MAP_SHARED : MAP_PRIVATE;
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return error_errno(err, ERROR_WORK, "cannot take %s to run the model", label_bytes(size).text);
        runner->regions[i] = memory;
        runner->region_sizes[i] = size;
    }
    return true;
}

static bool compile_in_worker(struct arena *arena, const void *request, struct bytes *reply, struct error *err)
{
    const struct runner *runner = *(const struct runner *const *)request;
    FILE *weights = fmemopen(runner->regions[REGION_WEIGHTS], runner->region_sizes[REGION_WEIGHTS], "w");
    if (!weights)
        return error_errno(err, ERROR_WORK, "cannot write the weights");
    bool ok = network_write_weights(runner->network, weights, err);
    fclose(weights);
    return ok && network_blob(arena, runner->network, reply, err);
}

static bool compile(struct runner *runner, struct error *err)
{
    struct work work = {compile_in_worker, {(const uint8_t *)&runner, sizeof(void *)}, runner->bench->compile_seconds};
    struct bytes bytes;
    if (work_once(&work, &runner->arena, &bytes, err) != WORK_DONE || !blob_parse(bytes, &runner->blob, err))
        return false;
    runner->code = blob_map(&runner->blob, err);
    return runner->code != NULL;
}

struct runner *runner_open(const struct bench *bench, const struct variant *variant, struct error *err)
{
    struct arena arena = {0};
    struct runner *runner = ARENA_NEW(&arena, struct runner);
    runner->arena = arena;
    runner->bench = bench;

    struct variant judged = *variant;
    judged.shows_ends = true;
    const struct graph *graph = optimize_variant(&runner->arena, bench->subject, &judged, err);
    if (graph && plan(runner, graph, err) && map_regions(runner, err) && compile(runner, err))
        return runner;
    runner_close(runner);
    return NULL;
}

void runner_close(struct runner *runner)
{
    if (!runner)
        return;
    if (runner->code)
        blob_unmap(&runner->blob, runner->code);
    for (int i = 0; i < REGION_COUNT; i++)
        if (runner->regions[i])
            munmap(runner->regions[i], runner->region_sizes[i]);
    struct arena arena = runner->arena;
    arena_free(&arena);
}

void runner_reset(struct runner *runner)
{
    runner->has_started = false;
}

static const int64_t *slots_of(const struct runner *runner)
{
    return (const int64_t *)runner->regions[REGION_SLOTS];
}

/* Returns the run's status. */
static int64_t run_once(struct runner *runner, const struct sample *sample)
{
    const struct graph *graph = runner->network->graph;
    uint8_t *const *regions = runner->regions;
    int64_t *first_slots = (int64_t *)regions[REGION_INPUTS];
    for (int i = 0; i < graph->sizes->slots.count; i++) {
        bool is_kept = i == SLOT_STARTED || graph->sizes->slots.items[i]->is_kept;
        first_slots[i] = is_kept && runner->has_started ? slots_of(runner)[i] : sample->slots[i];
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        struct view port = graph->inputs.items[i].view;
        port.shape = shape_in_force(&port.shape, first_slots);
        if (sample->inputs[i])
            memcpy(regions[REGION_INPUTS] + runner->input_offsets[i], sample->inputs[i], (size_t)view_bytes(&port));
    }

    network_entry *entry = (network_entry *)(uintptr_t)(runner->code + runner->blob.header.entries[ENTRY_NETWORK]);
    entry(&runner->bench->pool->services, regions[REGION_WEIGHTS], regions[REGION_WORKSPACE], regions[REGION_SCRATCH],
          regions[REGION_TIMES], regions[REGION_SLOTS], regions[REGION_INPUTS], regions[REGION_OUTPUTS]);
    return slots_of(runner)[SLOT_STATUS];
}

bool runner_run_sample(struct runner *runner, const struct sample *sample, struct error *err)
{
    if (interrupted())
        return error_set(err, ERROR_INTERRUPTED, "interrupted");
    int64_t status = run_once(runner, sample);
    if (status && runner->has_started && runner->network->graph->states.count) {
        runner_reset(runner);
        status = run_once(runner, sample);
    }
    runner->has_started = !status;
    return !status ||
           error_input(err, "%s: the model fails on it: %s", sample->source, runner->network->checks.items[status - 1]);
}

bool runner_run(struct runner *runner, int index, struct error *err)
{
    struct arena scratch = {0};
    struct sample sample;
    bool ok = samples_read(&scratch, runner->bench->samples, index, runner->network->graph, &sample, err) &&
              runner_run_sample(runner, &sample, err);
    arena_free(&scratch);
    return ok;
}

void *runner_last_input(struct runner *runner)
{
    return runner->regions[REGION_INPUTS] + runner->input_offsets[runner->network->graph->inputs.count - 1];
}

struct npy runner_output(const struct runner *runner, const char *name)
{
    const struct port *port = table_find(&runner->outputs, name, strlen(name));
    int64_t offset = runner->output_offsets[port - runner->network->graph->outputs.items];
    struct npy array = {view_dtype(&port->view), shape_greatest(&port->view.shape),
                        runner->regions[REGION_OUTPUTS] + offset};
    for (int axis = 0; axis < array.shape.rank; axis++)
        if (port->slots[axis])
            array.shape.sizes[axis] = slots_of(runner)[port->slots[axis]->constant];
    return array;
}

struct npy *runner_ends(struct arena *arena, const struct runner *runner)
{
    const struct subject *subject = runner->bench->subject;
    struct npy *ends = ARENA_ARRAY(arena, struct npy, subject->ends.count);
    for (int i = 0; i < subject->ends.count; i++)
        ends[i] = runner_output(runner, end_port(arena, &subject->ends.items[i]));
    return ends;
}

double runner_flops(const struct runner *runner)
{
    return network_flops(runner->network);
}
