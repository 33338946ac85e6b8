#include "host/tune/showdown.h"

#include "common/base/text.h"
#include "host/tune/inference.h"
#include "host/tune/limits.h"

#include <math.h>

enum { MOST_ROUNDS = 7, LEAST_ROUNDS = 3 };
#define ROUNDS_SECONDS 2.0
#define JOB_SECONDS 0.03
#define COMPILE_SECONDS_A_TASK 0.06
#define WEIGHT_BOUND 0.03

static int rounds_for(double latency)
{
    return (int)MAX(MIN(ROUNDS_SECONDS / (4 * latency), (double)MOST_ROUNDS), (double)LEAST_ROUNDS);
}

double showdown_seconds(double latency, int tasks)
{
    return (double)SIDES * (COMPILE_SECONDS_A_TASK * (tasks + 2) + rounds_for(latency) * (JOB_SECONDS + 2.5 * latency));
}

const char *network_digest(struct arena *arena, const struct network *network)
{
    uint64_t hash = 0;
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct layer *layer = &network->layers[i];
        hash = hash_mix(hash ^ hash_text(layer->choice.record ? layer->choice.record->id : layer_title(layer)));
    }
    return arena_printf(arena, "%016llx", (unsigned long long)hash);
}

static bool is_confirmed(const struct log *log, const char *digest)
{
    for (int i = 0; i < log->confirmations.count; i++)
        if (text_equal(log->confirmations.items[i].id, digest))
            return true;
    return false;
}

/* One set of buffers, large enough for either side. */
static void describe(struct showdown *showdown)
{
    struct exam *exam = &showdown->exam, other;
    exam_describe_network(exam, showdown->networks[SIDE_TUNED]);
    exam_describe_network(&other, showdown->networks[SIDE_DEFAULT]);
    for (int i = 0; i < exam->job.buffers_count; i++)
        exam->job.buffers[i].size = MAX(exam->job.buffers[i].size, other.job.buffers[i].size);
    wire_Buffer *weights = &exam->job.buffers[REGION_WEIGHTS];
    weights->size = (uint64_t)round_up((int64_t)weights->size, sizeof(float));
    exam->contents[REGION_WEIGHTS].fill = (struct fill){DTYPE_F32, 1, -WEIGHT_BOUND, WEIGHT_BOUND};
}

struct showdown *showdown_create(struct arena *arena, const struct model_file *model, const struct target *target,
                                 int threads, const struct log *log)
{
    struct log none = log_create(arena);
    struct error ignored; /* a network that cannot be built says so when it is */
    const struct network *tuned = network_plan(arena, model->graph, target, threads, log, &ignored);
    double latency = 0;
    bool differs = false;
    for (int i = 0; tuned && i < tuned->graph->nodes.count; i++) {
        const struct choice *choice = &tuned->layers[i].choice;
        latency += choice->seconds;
        differs |= choice->record && !choice->record->is_default;
    }
    const struct network *plain = differs && !is_confirmed(log, network_digest(arena, tuned))
                                      ? network_plan(arena, model->graph, target, threads, &none, &ignored)
                                      : NULL;
    if (!plain)
        return NULL;
    struct showdown *showdown = ARENA_NEW(arena, struct showdown);
    showdown->model = model;
    showdown->networks[SIDE_DEFAULT] = plain;
    showdown->networks[SIDE_TUNED] = tuned;
    showdown->rounds = rounds_for(latency);
    describe(showdown);
    return showdown;
}

static bool compile_in_worker(struct arena *arena, const void *request, struct bytes *reply, struct error *err)
{
    return network_blob(arena, *(const struct network *const *)request, reply, err);
}

bool showdown_compile(struct showdown *showdown, struct worker *worker, double limit_seconds, struct arena *arena,
                      struct error *err)
{
    for (enum side side = 0; side < SIDES && !*showdown->failure; side++) {
        struct work work = {
            compile_in_worker, {(const uint8_t *)&showdown->networks[side], sizeof(void *)}, limit_seconds};
        enum work_outcome outcome = worker_call(worker, &work, arena, &showdown->blobs[side], err);
        if (outcome == WORK_LOST)
            return false;
        if (outcome != WORK_DONE)
            TEXT_COPY(showdown->failure, err->text);
    }
    return true;
}

static bool run_rounds(struct showdown *showdown, struct station *station, struct arena *arena, struct error *err)
{
    struct exam *exam = &showdown->exam;
    int64_t bytes = exam_bytes(exam, &(struct artifact){0});
    size_t most_layers = exam->job.buffers[REGION_TIMES].size / sizeof(double);
    if (bytes > station->memory_free)
        return error_set(err, ERROR_WORK, "it %s", station_shortage(station, bytes).text);
    wire_Job job = exam_answering_job(exam, &(struct artifact){0});
    struct workload_size size = {network_flops(showdown->networks[SIDE_DEFAULT]), (double)bytes, 0, false};
    job.timeout_ms =
        (uint64_t)ceil(1e3 * policy_run_limit(&(struct policy){1, 1, 0, 0, NOT_GIVEN, NOT_GIVEN, 0}, &size));
    if (!station_connect(station, err) || !station_load(station, exam, err))
        return false;

    double *times[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        times[side] = ARENA_ARRAY(arena, double, most_layers *(size_t)showdown->rounds);
    for (int turn = 0; turn < showdown->rounds * SIDES; turn++)
        if (!profile_once(station, &job, showdown->blobs[turn % SIDES],
                          &times[turn % SIDES][(size_t)(turn / SIDES) * most_layers], err))
            return false;
    for (enum side side = 0; side < SIDES; side++)
        showdown->layer_seconds[side] = medians_of_runs(arena, times[side], (int)most_layers, showdown->rounds);
    return true;
}

/* Only a fault is worth another try, and nothing else should cost the run. */
bool showdown_measure(struct showdown *showdown, struct station *station, struct arena *arena, struct error *err)
{
    showdown->origin = origin_of(&station->board);
    if (*showdown->failure || run_rounds(showdown, station, arena, err))
        return true;
    TEXT_COPY(showdown->failure, err->kind == ERROR_FAULT ? "" : err->text);
    return err->kind != ERROR_FAULT && err->kind != ERROR_INTERRUPTED;
}
