#include "host/tune/benchmark.h"

#include "common/base/text.h"
#include "host/candidate/footprint.h"
#include "host/target/support.h"
#include "host/task/workload.h"
#include "host/tune/probes.h"

#include <jansson.h>

/* `modelled` lists [target, threads, the config's digest, seconds]. */
static double find_modelled(json_t *modelled, const char *target, const struct benchmark_row *row)
{
    for (size_t i = 0; i < json_array_size(modelled); i++) {
        const char *name;
        int threads, digest;
        double seconds;
        if (json_unpack(json_array_get(modelled, i), "[siiF]", &name, &threads, &digest, &seconds) == 0 &&
            text_equal(name, target) && threads == row->threads && digest == row->config_digest)
            return seconds;
    }
    return 0;
}

static bool time_row(struct arena *arena, struct measurer *measurer, struct benchmark_row *row, struct error *err)
{
    const struct target *target = &measurer->board.target;
    struct task *task = ARENA_NEW(arena, struct task);
    if (!workload_parse(arena, row->workload, task, err))
        return false;
    struct tunable tunable = tunable_of_task(arena, task);
    const struct search_space *space = search_space_create(arena, &tunable, target, row->threads, err);
    const struct record *trial = space ? probe_default(arena, measurer, &tunable, row->threads, err) : NULL;
    if (!trial)
        return false;

    row->config_digest = space->default_digest;
    row->seconds = median(trial->seconds, trial->repeat);
    row->estimated_seconds = candidate_cycles(space, space->defaults) / target_hertz(target);
    return true;
}

static bool time_layer(struct arena *arena, struct measurer *measurer, json_t *layer, benchmark_rows *rows,
                       struct error *err)
{
    const char *name, *workload;
    json_t *modelled;
    if (json_unpack(layer, "{ss ss so}", "name", &name, "workload", &workload, "modelled", &modelled) != 0)
        return error_set(err, ERROR_WORK, "the benchmark's list is damaged; build or install hone again");

    const int thread_counts[] = {1, measurer->kind.threads};
    for (int i = 0; i < MIN(measurer->kind.threads, COUNT_OF(thread_counts)); i++) {
        struct benchmark_row row = {.name = arena_printf(arena, "%s", name),
                                    .workload = arena_printf(arena, "%s", workload),
                                    .threads = thread_counts[i]};
        if (!time_row(arena, measurer, &row, err))
            return error_wrap(err, "the benchmark's %s", name);
        row.modelled_seconds = find_modelled(modelled, measurer->board.target.name, &row);
        LIST_PUSH(arena, *rows, row);
    }
    return true;
}

bool benchmark_run(struct arena *arena, struct measurer *measurer, benchmark_rows *out, struct error *err)
{
    const char *path = support_path(arena, "boards/benchmark.json", err);
    if (!path)
        return false;
    json_error_t problem;
    json_t *layers = json_load_file(path, 0, &problem);
    bool ok = layers || error_set(err, ERROR_WORK, "%s: %s; build or install hone again", path, problem.text);
    for (size_t i = 0; ok && i < json_array_size(layers); i++)
        ok = time_layer(arena, measurer, json_array_get(layers, i), out, err);
    json_decref(layers);
    return ok;
}
