/* Usage: retime LOG ID... Times those trials of one task again on this machine, and prints each one's time over the
 * first's.
 *
 * A shared machine changes speed within a second, so each timing stands between two of the first trial, and a figure
 * is the median of such ratios. */

#include "host/measure/measurers.h"
#include "host/task/workload.h"
#include "host/tune/resume.h"

#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 15 };

static void ignore(struct listener *listener, const char *text)
{
    (void)listener, (void)text;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool compile(struct tuning_task *task, struct worker *worker, const char *id, struct measurement *out,
                    struct error *err)
{
    struct candidate candidate;
    for (int i = 0; i < task->group->records.count; i++) {
        const struct record *record = task->group->records.items[i];
        if (text_equal(record->id, id) && search_space_recognize(task->setup->search_space, record, &candidate)) {
            *out = tuning_task_measurement(task, &candidate);
            return measurement_compile(task->arena, worker, task->setup, out, err);
        }
    }
    return error_input(err, "the log's first task has no trial %s", id);
}

static bool time_once(struct tuning_task *task, struct measurer *measurer, struct measurement *entry, double *seconds,
                      struct error *err)
{
    if (!measure(measurer, task->setup, entry, err))
        return false;
    *seconds = entry->verdict.seconds[0];
    return entry->status == STATUS_OK || error_set(err, ERROR_WORK, "%s", entry->message);
}

static bool retime(struct tuning_task *task, struct measurer *measurer, char **ids, int count, struct error *err)
{
    struct measurement *entries = ARENA_ARRAY(task->arena, struct measurement, count);
    double(*ratios)[ROUNDS] = arena_alloc(task->arena, (size_t)count, sizeof *ratios);
    struct worker worker = {0};
    bool ok = tuning_task_prepare(task, err);
    for (int i = 0; ok && i < count; i++) {
        ok = compile(task, &worker, ids[i], &entries[i], err);
        measurer_idle(measurer);
    }
    worker_stop(&worker);
    double before = 0, seconds = 0, after = 0;
    ok = ok && time_once(task, measurer, entries, &after, err);
    for (int turn = 0; ok && turn < ROUNDS * count; turn++) {
        before = after;
        ok = time_once(task, measurer, &entries[turn % count], &seconds, err) &&
             time_once(task, measurer, entries, &after, err);
        ratios[turn % count][turn / count] = seconds / sqrt(before * after);
    }
    for (int i = 0; ok && i < count; i++) {
        qsort(ratios[i], ROUNDS, sizeof(double), ascending);
        printf("%.7g\n", ratios[i][ROUNDS / 2]);
    }
    return ok;
}

static bool run(struct measurers *measurers, const char *path, char **ids, int count, struct error *err)
{
    static const struct goal goal = {.trials = NOT_GIVEN, .early_stop = NOT_GIVEN, .seconds = NOT_GIVEN};
    static struct log log;
    struct arena *arena = measurers->arena;
    struct task task;
    tunable_list tunables = {0};
    log = log_create(arena);
    if (!log_read(&log, path, err) || !(log.groups.count || error_input(err, "the log is empty")) ||
        !workload_parse(arena, log.groups.items[0]->key.task, &task, err))
        return false;
    measurers->plan.threads = log.groups.items[0]->key.threads;
    if (!measurers_open(measurers, err))
        return false;
    struct measurer *measurer = measurers->list.items[0];
    tunables_add_task(arena, &tunables, &task);
    const struct search_space *search_space =
        search_space_create(arena, tunables.items, &measurer->board.target, measurers->plan.threads, err);
    if (!search_space)
        return false;
    struct setup *setup = setup_create(arena, search_space, measurer, 0);
    return retime(tuning_task_resume(arena, setup, &log, &goal), measurer, ids, count, err);
}

int main(int argc, char **argv)
{
    static struct arena arena;
    static const struct policy policy = {NOT_GIVEN, 1, 8, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, .wait_seconds = 0};
    struct measurers measurers = {.arena = &arena, .policy = &policy, .listener = &(struct listener){ignore}};
    struct error err;
    if (argc < 3)
        return 2;
    bool ok = run(&measurers, argv[1], argv + 2, argc - 2, &err);
    measurers_close(&measurers);
    if (!ok)
        fprintf(stderr, "%s\n", err.text);
    return !ok;
}
