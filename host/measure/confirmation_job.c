#include "host/measure/confirmation_job.h"

#include "common/base/text.h"
#include "host/measure/inference.h"
#include "host/measure/limits.h"
#include "host/network/library/library.h"

#include <math.h>

enum { MOST_ROUNDS = 7, LEAST_ROUNDS = 3 };
#define ROUNDS_SECONDS 2.0
#define JOB_SECONDS 0.03
#define COMPILE_SECONDS_A_TASK 0.06
#define WEIGHT_BOUND 0.03

static int rounds_for(double latency)
{
    double affordable = ROUNDS_SECONDS / (4 * latency);
    return (int)fmax(fmin(affordable, MOST_ROUNDS), LEAST_ROUNDS);
}

double confirmation_seconds(double latency, int tasks)
{
    double compiling = COMPILE_SECONDS_A_TASK * (tasks + 2);
    double running = rounds_for(latency) * (JOB_SECONDS + 2.5 * latency);
    return (double)SIDES * (compiling + running);
}

/* One set of buffers, large enough for either side. */
static void describe(struct arena *arena, struct confirmation_job *job)
{
    struct test_case *test_case = &job->test_case, other;
    wire_Buffer *buffers = test_case->job.buffers;
    test_case_describe_network(arena, test_case, &(struct inference){job->networks[SIDE_TUNED]});
    test_case_describe_network(arena, &other, &(struct inference){job->networks[SIDE_DEFAULT]});
    for (int i = 0; i < test_case->job.buffers_count; i++)
        buffers[i].size = MAX(buffers[i].size, other.job.buffers[i].size);

    wire_Buffer *weights = &buffers[REGION_WEIGHTS];
    weights->size = (uint64_t)round_up((int64_t)weights->size, sizeof(float));
    test_case->contents[REGION_WEIGHTS].fill = (struct fill){DTYPE_F32, 1, -WEIGHT_BOUND, WEIGHT_BOUND};
}

struct confirmation_job *confirmation_job_create(struct arena *arena, const struct model_file *model,
                                                 const struct network *with_defaults, const struct network *tuned)
{
    double latency = 0;
    for (int i = 0; i < tuned->graph->nodes.count; i++)
        latency += tuned->layers[i].choice.seconds;

    struct confirmation_job *job = ARENA_NEW(arena, struct confirmation_job);
    job->model = model;
    job->networks[SIDE_DEFAULT] = with_defaults;
    job->networks[SIDE_TUNED] = tuned;
    job->rounds = rounds_for(latency);
    describe(arena, job);
    return job;
}

static bool compile_in_worker(struct arena *arena, const void *request, struct bytes *reply, struct error *err)
{
    return network_blob(arena, *(const struct network *const *)request, reply, err);
}

bool confirmation_job_compile(struct confirmation_job *job, struct worker *worker, struct arena *arena,
                              struct error *err)
{
    for (enum side side = 0; side < SIDES && !*job->failure; side++) {
        struct bytes request = {(const uint8_t *)&job->networks[side], sizeof(void *)};
        struct work work = {compile_in_worker, request, DEFAULT_BUILD_SECONDS};
        enum work_outcome outcome = worker_call(worker, &work, arena, &job->blobs[side], err);
        if (outcome == WORK_LOST)
            return false;
        if (outcome != WORK_DONE)
            TEXT_COPY(job->failure, err->text);
    }
    return true;
}

/* The user's limits are meant for one layer. */
static double run_limit(const struct confirmation_job *job, int64_t bytes)
{
    static const struct policy one_call = {.number = 1, .repeat = 1, .run_seconds = NOT_GIVEN};
    struct workload_size size = {.flops = network_flops(job->networks[SIDE_DEFAULT]), .bytes = (double)bytes};
    return policy_run_limit(&one_call, &size);
}

/* `times` is [runs][layers]. */
static double *medians_of_runs(struct arena *arena, const double times[], int layers, int runs)
{
    double *medians = ARENA_ARRAY(arena, double, layers), *samples = ARENA_ARRAY(arena, double, runs);
    for (int layer = 0; layer < layers; layer++) {
        for (int run = 0; run < runs; run++)
            samples[run] = times[run * layers + layer];
        medians[layer] = median(samples, runs);
    }
    return medians;
}

static bool run_rounds(struct confirmation_job *job, struct measurer *measurer, struct arena *arena, struct error *err)
{
    const struct test_case *test_case = &job->test_case;
    int64_t bytes = test_case_bytes(test_case, &(struct artifact){0});
    if (bytes > measurer->memory_free)
        return error_set(err, ERROR_WORK, "it %s", measurer_shortage(measurer, bytes).text);
    wire_Job request = test_case_answering_job(test_case, &(struct artifact){0});
    request.timeout_ms = (uint64_t)ceil(1e3 * run_limit(job, bytes));
    if (!measurer_connect(measurer, err) || !measurer_load(measurer, test_case, err))
        return false;

    int64_t most_layers = (int64_t)(test_case->job.buffers[REGION_TIMES].size / sizeof(double));
    int64_t time_count = most_layers * job->rounds;
    double *times[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        times[side] = ARENA_ARRAY(arena, double, time_count);
    double ratios[MOST_ROUNDS];
    int busy_runs = 0;
    for (int round = 0; round < job->rounds; round++) {
        double latencies[SIDES] = {0};
        for (enum side side = 0; side < SIDES; side++) {
            double *layers = &times[side][round * most_layers];
            wire_Verdict verdict;
            if (!profile_once(measurer, &request, job->blobs[side], 0, layers, &verdict, err))
                return false;
            busy_runs += measurer_busy_share(measurer, &verdict) > 0;
            for (int i = 0; i < job->networks[side]->graph->nodes.count; i++)
                latencies[side] += layers[i];
        }
        ratios[round] = latencies[SIDE_DEFAULT] / MAX(latencies[SIDE_TUNED], 1e-9);
    }
    if (job->networks[SIDE_TUNED]->checks.count &&
        !fetch_slots(arena, measurer, &request, job->networks[SIDE_TUNED], err))
        return false;
    job->noise = relative_noise(ratios, job->rounds);
    job->busy = 2 * busy_runs > SIDES * job->rounds;
    for (enum side side = 0; side < SIDES; side++)
        job->layer_seconds[side] = medians_of_runs(arena, times[side], (int)most_layers, job->rounds);
    return true;
}

/* Only a fault is worth another try, and nothing else should cost the run. */
bool confirmation_job_measure(struct confirmation_job *job, struct measurer *measurer, struct arena *arena,
                              struct error *err)
{
    job->origin = origin_of(&measurer->board);
    if (*job->failure || run_rounds(job, measurer, arena, err))
        return true;
    TEXT_COPY(job->failure, err->kind == ERROR_FAULT ? "" : err->text);
    return err->kind != ERROR_FAULT && err->kind != ERROR_INTERRUPTED;
}
