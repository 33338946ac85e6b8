#include "host/measure/inference.h"

#include "common/base/text.h"
#include "host/graph/view.h"
#include "host/measure/limits.h"
#include "host/network/interface.h"
#include "host/network/library/library.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROFILE_RUNS = 8, SLOW_PROFILE_RUNS = 2, MOST_EARLIER_CALLS = 4 };
#define SLOW_NETWORK_SECONDS 1.0

/* The reply is the weights, and then the blob. */
static bool compile_in_worker(struct arena *arena, const void *request, struct bytes *reply, struct error *err)
{
    const struct network *network = *(const struct network *const *)request;
    struct bytes blob;
    if (!network_blob(arena, network, &blob, err))
        return false;
    size_t size = (size_t)network->weights.bytes + blob.size;
    uint8_t *bytes = arena_alloc(arena, size + 1, 1);
    FILE *file = fmemopen(bytes, size + 1, "w");
    bool ok =
        file ? network_write_weights(network, file, err) : error_errno(err, ERROR_WORK, "cannot hold the weights");
    if (file)
        fclose(file);
    memcpy(bytes + network->weights.bytes, blob.data, blob.size);
    *reply = (struct bytes){bytes, size};
    return ok;
}

/* A size that must equal another does, so that a run can go through. */
static const int64_t *usual_slots(struct arena *arena, const struct graph *graph)
{
    int64_t *slots = network_first_slots(arena, graph);
    for (int i = 0; i < graph->named_sizes.count; i++) {
        const struct size *size = graph->named_sizes.items[i];
        int64_t value = size_value(size_resolve(graph->sizes, size), slots);
        value -= size->multiple ? value % size->multiple : 0;
        slots[size->constant] = MAX(MIN(value, size->most), size->least);
    }
    return slots;
}

static int64_t bytes_in_force(const struct view *port, const int64_t slots[])
{
    struct shape shape = shape_in_force(&port->shape, slots);
    return shape_elements(&shape) * dtype_size(view_dtype(port));
}

static struct bytes pack_inputs(struct arena *arena, const struct inference *inference)
{
    const struct graph *graph = inference->network->graph;
    const int64_t *offsets = port_offsets(arena, graph, &graph->inputs);
    const int64_t *slots = inference->slots ? inference->slots : usual_slots(arena, graph);
    uint8_t *packed = arena_alloc(arena, (size_t)offsets[graph->inputs.count], 1);
    memcpy(packed, slots, (size_t)graph->sizes->slots.count * sizeof *slots);
    dtype_store(DTYPE_I64, packed, SLOT_SEEDED, (union scalar){.integer = !inference->inputs && graph->inputs.count});

    for (int i = 0; i < graph->inputs.count; i++) {
        const struct view *port = &graph->inputs.items[i].view;
        enum dtype dtype = view_dtype(port);
        struct fill fill = {dtype, (uint64_t)i + 1, dtype_is_float(dtype) ? -1 : 0, dtype == DTYPE_U8 ? 255 : 1};
        if (inference->inputs)
            memcpy(packed + offsets[i], inference->inputs[i], (size_t)bytes_in_force(port, slots));
        else
            fill_values(&fill, packed + offsets[i], 0, port->tensor->count);
    }
    return (struct bytes){packed, (size_t)offsets[graph->inputs.count]};
}

void test_case_describe_network(struct arena *arena, struct test_case *test_case, const struct inference *inference)
{
    const struct network *network = inference->network;
    const struct network_facts *facts = &network->facts;
    const struct graph *graph = network->graph;
    int64_t scratch = (int64_t)(facts->shared_scratch_bytes + facts->threads * facts->thread_scratch_bytes);
    struct bytes inputs = pack_inputs(arena, inference);

    *test_case = (struct test_case){.job = {.has_call = true, .call.entry = ENTRY_NETWORK, .threads = facts->threads}};
    test_case_add_buffer(test_case, "weights", wire_Role_INPUT, DTYPE_U8, MAX(network->weights.bytes, 1));
    test_case_add_buffer(test_case, "workspace", wire_Role_SCRATCH, DTYPE_F32, (int64_t)facts->workspace_bytes);
    test_case_add_buffer(test_case, "scratch", wire_Role_SCRATCH, DTYPE_F32, MAX(scratch, (int64_t)sizeof(float)));
    test_case_add_buffer(test_case, "times", wire_Role_OUTPUT, DTYPE_F64,
                         (graph->nodes.count + 1) * (int64_t)sizeof(double));
    test_case_add_buffer(test_case, "slots", wire_Role_OUTPUT, DTYPE_I64, facts->slot_count * (int64_t)sizeof(int64_t));
    test_case_add_buffer(test_case, "inputs", wire_Role_INPUT, DTYPE_U8, (int64_t)inputs.size);
    test_case_add_buffer(test_case, "outputs", wire_Role_OUTPUT, DTYPE_U8,
                         MAX(port_offsets(arena, graph, &graph->outputs)[graph->outputs.count], 1));
    test_case->contents[REGION_INPUTS].data = inputs.data;

    call_add_argument(&test_case->job.call, wire_Argument_Kind_SERVICES, DTYPE_F32, 0);
    for (uint64_t i = 0; i < REGION_COUNT; i++)
        call_add_argument(&test_case->job.call, wire_Argument_Kind_BUFFER, DTYPE_F32, i);
}

struct inference_job {
    struct arena *arena;
    struct measurer *measurer;
    struct inference *inference;
    struct test_case test_case;
    struct artifact code;
    wire_Job job;
};

static bool run_job(struct measurer *measurer, const wire_Job *job, struct bytes blob, wire_Verdict *verdict,
                    struct error *err)
{
    if (!measurer_run(measurer, job, blob, verdict, &(bool){0}, err))
        return false;
    if (verdict->outcome == wire_Verdict_Outcome_TIMEOUT)
        return error_set(err, ERROR_WORK,
                         "timeout: the network was still running after %s; --run-timeout raises this limit",
                         label_seconds((double)job->timeout_ms / 1e3).text);
    return verdict->outcome == wire_Verdict_Outcome_OK ||
           error_set(err, ERROR_WORK, "the network failed: %s", verdict->message);
}

bool profile_once(struct measurer *measurer, const wire_Job *plain, struct bytes blob, int earlier_calls, double out[],
                  wire_Verdict *verdict, struct error *err)
{
    wire_Job job = *plain;
    job.has_prepare = true;
    job.prepare = job.call;
    job.call.entry = ENTRY_PROFILE;
    job.has_timing = true;
    job.timing.repeat = (uint32_t)earlier_calls;
    job.timing.number = 1;
    job.timing.min_repeat_ms = 0;
    job.timing.by_kernel = true;
    return run_job(measurer, &job, blob, verdict, err) &&
           measurer_fetch(measurer, &job.buffers[REGION_TIMES], out, err);
}

const int64_t *fetch_slots(struct arena *arena, struct measurer *measurer, const wire_Job *job,
                           const struct network *network, struct error *err)
{
    int64_t *slots = arena_alloc(arena, job->buffers[REGION_SLOTS].size, 1);
    if (!measurer_fetch(measurer, &job->buffers[REGION_SLOTS], slots, err))
        return NULL;

    int64_t status = slots[SLOT_STATUS];
    if (!status)
        return slots;
    (void)error_set(err, ERROR_WORK, "the run failed a check: %s",
                    status > 0 && status <= network->checks.count ? network->checks.items[status - 1]
                                                                  : "an unknown one");
    return NULL;
}

/* Another program takes the core at about the same moment of each fresh process, and so would always be charged to one
 * layer. So the runs follow different numbers of calls, and each layer keeps its least time. */
static bool profile(struct inference_job *run, struct error *err)
{
    int count = run->inference->network->graph->nodes.count + 1;
    int runs = run->inference->seconds > SLOW_NETWORK_SECONDS ? SLOW_PROFILE_RUNS : PROFILE_RUNS;
    double *times = ARENA_ARRAY(run->arena, double, count), *least = ARENA_ARRAY(run->arena, double, count);
    for (int i = 0; i < runs; i++) {
        if (!profile_once(run->measurer, &run->job, run->code.blob, i % MOST_EARLIER_CALLS, times, &(wire_Verdict){0},
                          err))
            return false;
        for (int layer = 0; layer < count; layer++)
            least[layer] = i ? MIN(least[layer], times[layer]) : times[layer];
    }
    run->inference->layer_seconds = least;
    return true;
}

static bool fetch_outputs(struct inference_job *run, struct error *err)
{
    struct inference *inference = run->inference;
    const struct graph *graph = inference->network->graph;
    const int64_t *offsets = port_offsets(run->arena, graph, &graph->outputs);
    const int64_t *slots = fetch_slots(run->arena, run->measurer, &run->job, inference->network, err);
    uint8_t *packed = arena_alloc(run->arena, run->job.buffers[REGION_OUTPUTS].size, 1);
    if (!slots || !measurer_fetch(run->measurer, &run->job.buffers[REGION_OUTPUTS], packed, err))
        return false;

    inference->outputs = ARENA_ARRAY(run->arena, const void *, graph->outputs.count);
    inference->output_shapes = ARENA_ARRAY(run->arena, struct shape, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        struct shape shape = graph->outputs.items[i].view.shape;
        memcpy((void *)shape.varying, (const void *)graph->outputs.items[i].slots, sizeof shape.varying);
        inference->outputs[i] = packed + offsets[i];
        inference->output_shapes[i] = shape_in_force(&shape, slots);
    }
    return true;
}

static bool attempt(struct inference_job *run, struct error *err)
{
    wire_Verdict verdict;
    if (!measurer_connect(run->measurer, err) || !measurer_load(run->measurer, &run->test_case, err) ||
        !run_job(run->measurer, &run->job, run->code.blob, &verdict, err))
        return false;
    run->inference->seconds = median(verdict.seconds, verdict.seconds_count);
    return fetch_outputs(run, err) && (!run->inference->profile || profile(run, err));
}

static bool compile(struct inference_job *run, struct error *err)
{
    const struct network *network = run->inference->network;
    double limit = run->measurer->policy->compile_seconds;
    struct work work = {compile_in_worker,
                        {(const uint8_t *)&network, sizeof(void *)},
                        limit == NOT_GIVEN ? DEFAULT_BUILD_SECONDS : limit};
    struct bytes built;
    if (work_once(&work, run->arena, &built, err) != WORK_DONE)
        return false;
    size_t weight_bytes = (size_t)network->weights.bytes;
    run->test_case.contents[REGION_WEIGHTS].data = built.data;
    run->code.blob = (struct bytes){built.data + weight_bytes, built.size - weight_bytes};
    return true;
}

bool infer(struct arena *arena, struct measurer *measurer, struct inference *inference, struct error *err)
{
    const struct network *network = inference->network;
    struct inference_job *run = ARENA_NEW(arena, struct inference_job);
    run->arena = arena;
    run->measurer = measurer;
    run->inference = inference;
    test_case_describe_network(arena, &run->test_case, inference);

    int64_t bytes = test_case_bytes(&run->test_case, &run->code);
    if (bytes > measurer->memory_free)
        return error_set(err, ERROR_WORK, "the network %s", measurer_shortage(measurer, bytes).text);
    if (!compile(run, err))
        return false;

    struct workload_size size = {network_flops(network), (double)bytes, 0, measurer->board.emulated};
    run->job = test_case_answering_job(&run->test_case, &run->code);
    run->job.has_timing = true;
    run->job.timing = policy_timing(measurer->policy, size.emulated);
    run->job.timeout_ms = (uint64_t)ceil(1e3 * policy_run_limit(measurer->policy, &size));

    measurer_idle(measurer); /* a long compile may have cost the link, which is no fault of the board's */
    while (!attempt(run, err))
        if (!measurer_recover(measurer, err))
            return false;
    return true;
}
