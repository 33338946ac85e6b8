#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/what.h"
#include "host/report/results.h"
#include "host/tune/shard.h"

#include <limits.h>
#include <string.h>

static bool choose_tuner(struct context *context, struct goal *goal, struct error *err)
{
    const char *name = context->arguments.tuner ? context->arguments.tuner : tuners[0]->name;
    struct text names = {.arena = context->arena};
    for (int i = 0; i < tuner_count; i++) {
        goal->tuner = text_equal(name, tuners[i]->name) ? tuners[i] : goal->tuner;
        text_join(&names, " or ", tuners[i]->name);
    }
    goal->seed = (uint64_t)context->arguments.seed;
    return goal->tuner || error_input(err, "--tuner needs %s, not '%s'\nexample: --tuner %s", text_string(&names), name,
                                      tuners[0]->name);
}

static void print_results(struct context *context, const struct tuning *tuning)
{
    result_list results = {0};
    for (int i = 0; i < tuning->studies.count; i++) {
        const struct study *study = tuning->studies.items[i];
        LIST_PUSH(context->arena, results,
                  (struct result){study->group, subject_standing(study->subject, study->group),
                                  study->subject->tunable.flops});
    }
    results_print(&results, context->arguments.json, stdout);
    fflush(stdout);
}

static void print_counts(struct context *context, const struct tuning *tuning)
{
    struct text causes = {.arena = context->arena};
    int total = 0, failed = 0, cut = 0;
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        int count = 0;
        const struct record *example = NULL;
        for (int i = 0; i < tuning->studies.count; i++) {
            count += tuning->studies.items[i]->counts[status];
            example = example ? example : tuning->studies.items[i]->examples[status];
        }
        total += count;
        cut += status == STATUS_TOO_SLOW ? count : 0;
        failed += status_failed(status) ? count : 0;
        if (example && status_failed(status))
            text_add(&causes, "\n%6d %-15s see: hone replay %s --trial %s", count, status_names[status],
                     own_log_path(context), example->id);
    }
    listener_note(context->listener, "%d new trial%s in %s: %d ok, %d cut as too slow, %d failed%s", total,
                  total == 1 ? "" : "s", label_seconds(clock_now() - context->start).text, total - failed - cut, cut,
                  failed, text_string(&causes));
}

/* A task that the clock kept from its first trial has not failed, unless none had one. */
static bool check_outcome(struct context *context, const struct tuning *tuning, struct error *err)
{
    struct text failures = {.arena = context->arena};
    int untried = 0;
    for (int i = 0; i < tuning->studies.count; i++) {
        const struct study *study = tuning->studies.items[i];
        const char *title = task_title(context->arena, study->subject->tunable.name);
        if (study->best_seconds > 0 && study->failure)
            listener_note(context->listener, "%s: stopped early: %s", title, study->failure);
        else if (study->failure)
            text_join(&failures, "\n", arena_printf(context->arena, "%s: %s", title, study->failure));
        else if (study->best_seconds == 0 && study->group->records.count)
            text_join(&failures, "\n",
                      arena_printf(context->arena,
                                   "%s: no candidate was valid: every trial failed; --retry-failed measures them again",
                                   title));
        else
            untried += study->best_seconds == 0;
    }
    if (failures.length)
        return error_set(err, ERROR_WORK, "%s", failures.data);
    if (untried && untried == tuning->studies.count)
        return error_set(err, ERROR_WORK, "the time ran out before the first trial ended; raise --time");
    if (untried)
        listener_note(context->listener, "the time ran out before %d of the %d tasks had a trial; run again to go on",
                      untried, tuning->studies.count);
    return true;
}

static bool tune_on_boards(struct context *context, struct tuning *tuning, struct error *err)
{
    struct log_writer writer;
    struct stations stations;
    if (!log_writer_open(&writer, own_log_path(context), err))
        return false;
    tuning->writer = &writer;
    bool ok = open_stations(context, false, &stations, err) && tune(tuning, &stations, err);
    stations_close(&stations);
    log_writer_close(&writer);
    tuning->writer = NULL;
    return ok;
}

static bool run(struct context *context, struct error *err)
{
    struct log log;
    struct tuning tuning = {.arena = context->arena,
                            .goal = context->arguments.goal,
                            .policy = &context->arguments.policy,
                            .log = &log,
                            .observer = &context->progress.observer,
                            .start = context->start};
    const char *shard_text = context->arguments.shard;
    struct shard shard;
    if (!choose_tuner(context, &tuning.goal, err) || (shard_text && !shard_parse(shard_text, &shard, err)) ||
        !load_tunables(context, &tuning.tunables, err) || !read_own_log(context, true, &log, err))
        return false;
    int all_tasks = tuning.tunables.count;
    if (shard_text && all_tasks) {
        tuning.tunables = shard_select(context->arena, &tuning.tunables, shard);
        listener_note(context->listener, "shard %s has %d of the %d tasks", shard_text, tuning.tunables.count,
                      all_tasks);
    }
    if (!tuning.tunables.count) {
        if (!all_tasks)
            listener_note(context->listener, "there is nothing to tune: no layer is a convolution or a matrix product");
        if (all_tasks && !file_create(own_log_path(context), bytes_of(""), 0666, err)) /* for 'cat' to find */
            return false;
        print_results(context, &tuning);
        return true;
    }
    bool ok = tune_on_boards(context, &tuning, err);
    progress_finish(&context->progress);
    if (!tuning.studies.count)
        return ok;
    print_results(context, &tuning);
    print_counts(context, &tuning);
    if (!ok && err->kind != ERROR_WORK && err->kind != ERROR_INPUT)
        return error_hint(err, "finished trials are in %s; the same command resumes", own_log_path(context));
    return ok && check_outcome(context, &tuning, err);
}

const struct command tune_command = {
    .name = "tune",
    .operands = "WHAT...",
    .summary = "Search for the fastest code, appending to the log; run again, it resumes",
    .example = "hone tune conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1 --time 30s",
    .flag_groups = FLAGS_LOG | FLAGS_JSON | FLAGS_TARGET | FLAGS_MEASURING | FLAGS_SEARCH | FLAGS_COMPILE |
                   FLAGS_KERNEL | FLAGS_MODEL,
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
