#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "host/cli/outputs.h"
#include "host/cli/tuning.h"
#include "host/cli/what.h"
#include "host/measure/threads.h"
#include "host/report/results.h"
#include "host/tune/outline.h"
#include "host/tune/shard.h"

#include <limits.h>
#include <string.h>

static bool choose_tuner(struct context *context, struct goal *goal, struct error *err)
{
    const char *name = context->arguments.tuner ? context->arguments.tuner : tuners[0]->name;
    struct text names = {.arena = context->arena};
    for (int i = 0; i < tuner_count; i++) {
        goal->tuner = text_equal(name, tuners[i]->name) ? tuners[i] : goal->tuner;
        text_join(&names, i + 1 < tuner_count ? ", " : " or ", tuners[i]->name);
    }
    goal->seed = (uint64_t)context->arguments.seed;
    return goal->tuner || error_input(err, "--tuner needs %s, not '%s'\nexample: --tuner %s", text_string(&names), name,
                                      tuners[0]->name);
}

static void print_results(struct context *context, const struct tuning *tuning, const struct whats *whats)
{
    result_list results = {0};
    for (int i = 0; i < tuning->tasks.count; i++) {
        const struct tuning_task *task = tuning->tasks.items[i];
        LIST_PUSH(context->arena, results,
                  (struct result){task->group, search_space_standing(task->setup->search_space, task->group),
                                  task->setup->search_space->tunable.flops});
    }
    results_print_beside_autotvm(&results, &whats->autotvm_logs.autotvm, context->arguments.json, stdout);
    fflush(stdout);
}

static void print_counts(struct context *context, const struct tuning *tuning)
{
    struct text causes = {.arena = context->arena};
    int total = 0, failed = 0, cut = 0;
    for (enum status status = 0; status < STATUS_COUNT; status++) {
        int count = 0;
        const struct record *example = NULL;
        for (int i = 0; i < tuning->tasks.count; i++) {
            count += tuning->tasks.items[i]->counts.by_status[status];
            example = example ? example : tuning->tasks.items[i]->counts.examples[status];
        }
        total += count;
        cut += status == STATUS_TOO_SLOW ? count : 0;
        failed += status_failed(status) ? count : 0;
        if (example && status_failed(status))
            text_add(&causes, "\n%6d %-15s see: %s", count, status_names[status],
                     replay_command_of(context->arena, own_log_path(context), example));
    }
    listener_note(context->listener, "%d new trial%s in %s: %d ok, %d cut as too slow, %d failed%s", total,
                  total == 1 ? "" : "s", label_seconds(clock_now() - tuning->start).text, total - failed - cut, cut,
                  failed, text_string(&causes));
}

/* A few are usual on any machine. */
static void print_doubts(struct context *context, const struct tuning *tuning)
{
    enum { ONE_IN = 10 };
    int total = 0, busy = 0;
    for (int i = 0; i < tuning->tasks.count; i++) {
        total += tuning->tasks.items[i]->counts.total;
        busy += tuning->tasks.items[i]->counts.busy;
    }
    if (busy * ONE_IN > total)
        listener_note(context->listener,
                      "%d of them ran on a busy board, where only a wide margin wins\n"
                      "tune again when it is idle, %s, to have those timed again",
                      busy, tuning->goal.trials == NOT_GIVEN ? "with the same log" : "with --retry-failed");
}

/* A task that the clock kept from its first trial has not failed, unless none had one. */
static bool check_outcome(struct context *context, const struct tuning *tuning, struct error *err)
{
    struct text failures = {.arena = context->arena};
    int untried = 0;
    for (int i = 0; i < tuning->tasks.count; i++) {
        const struct tuning_task *task = tuning->tasks.items[i];
        const char *title = task_title(context->arena, task->setup->search_space->tunable.name);
        bool has_result = search_space_standing(task->setup->search_space, task->group).best != NULL;
        if (has_result && task->failure)
            listener_note(context->listener, "%s: stopped early: %s", title, task->failure);
        else if (task->failure)
            text_join(&failures, "\n", arena_printf(context->arena, "%s: %s", title, task->failure));
        else if (!has_result && task->group->records.count)
            text_join(&failures, "\n",
                      arena_printf(context->arena,
                                   "%s: no candidate was valid: every trial failed; --retry-failed measures them again",
                                   title));
        else
            untried += !has_result;
    }
    if (failures.length)
        return error_set(err, ERROR_WORK, "%s", failures.data);
    if (untried && untried == tuning->tasks.count)
        return error_set(err, ERROR_WORK, "the time ran out before the first trial ended; raise --time");
    if (untried)
        listener_note(context->listener, "the time ran out before %d of the %d tasks had a trial; run again to go on",
                      untried, tuning->tasks.count);
    return true;
}

static bool tune_on_boards(struct context *context, struct tuning *tuning, struct error *err)
{
    struct log_writer writer;
    struct measurers measurers;
    if (!log_writer_open(&writer, own_log_path(context), err))
        return false;
    log_writer_time_run(&writer, tuning->start);
    tuning->writer = &writer;
    bool opened = open_measurers(context, false, &measurers, err);
    struct driver *driver = opened ? threads_start(context->arena, measurers.list, err) : NULL;
    bool ok = driver && tune(tuning, &measurers, driver, err);
    if (driver)
        threads_stop(driver);
    measurers_close(&measurers);
    struct error later; /* the run's own failure says more */
    ok = log_outlines(tuning, ok ? err : &later) && ok;
    log_writer_close(&writer);
    tuning->writer = NULL;
    return ok;
}

/* Only a name that leads nowhere is an error, since that is a slip. */
static bool read_history(struct context *context, struct transfer *transfer, struct log *history, struct error *err)
{
    const string_list *paths = &context->arguments.history;
    for (int i = 0; i < paths->count; i++) {
        int skipped_before = history->skipped;
        if (log_read(history, paths->items[i], err))
            continue;
        history->skipped = skipped_before;
        if (err->kind != ERROR_INPUT || !file_exists(paths->items[i]))
            return false;
        listener_note(context->listener, "history: skipped %s", err->text);
    }
    struct tally skipped = {0};
    int64_t usable = transfer_survey(transfer, &skipped);
    if (history->skipped)
        tally_add(context->arena, &skipped,
                  arena_printf(context->arena, "damaged, first at %s", history->first_skipped), history->skipped);
    if (paths->count)
        listener_note(context->listener, "history: %lld records to learn from, %lld skipped%s%s", (long long)usable,
                      (long long)skipped.total, skipped.total ? ": " : "", tally_text(context->arena, &skipped));
    return true;
}

static bool choose_tasks(struct context *context, struct tuning *tuning, struct whats *whats, struct error *err)
{
    const char *shard_text = context->arguments.shard;
    struct shard shard = {1, 1};
    if ((shard_text && !shard_parse(shard_text, &shard, err)) || !load_whats(context, whats, err))
        return false;
    tuning->models = whats->models;
    tuning->graphs = whats->graphs;
    tuning->shard = shard;
    tuning->tunables = shard.count > 1 ? shard_select(context->arena, &whats->tunables, shard) : whats->tunables;
    if (!whats->tunables.count)
        listener_note(context->listener, "there is nothing to tune: no layer is a convolution, a matrix product, or a "
                                         "large map or reduction of floats");
    else if (shard_text)
        listener_note(context->listener, "shard %s has %d of the %d tasks", shard_text, tuning->tunables.count,
                      whats->tunables.count);
    return shard.count == 1 || file_exists(own_log_path(context)) ||
           file_create(own_log_path(context), bytes_of(""), 0666, err); /* an empty shard's too is there for 'cat' */
}

static bool run(struct context *context, struct error *err)
{
    struct log log, history = log_create(context->arena);
    struct transfer transfer = transfer_create(context->arena, &log, &history);
    struct whats whats;
    struct tuning tuning = {.arena = context->arena,
                            .goal = context->arguments.goal,
                            .log = &log,
                            .transfer = &transfer,
                            .observer = &context->progress.observer,
                            .start = context->start};
    if (!choose_tuner(context, &tuning.goal, err) || !check_log_place(own_log_path(context), err) ||
        !choose_tasks(context, &tuning, &whats, err) || !read_own_log(context, true, &log, err) ||
        !read_history(context, &transfer, &history, err))
        return false;
    if (!tuning.tunables.count) {
        print_results(context, &tuning, &whats);
        return true;
    }
    bool ok = tune_on_boards(context, &tuning, err);
    transfer_free(&transfer);
    progress_finish(&context->progress);
    if (!tuning.tasks.count || tuning.cannot_fit)
        return ok;
    print_results(context, &tuning, &whats);
    print_counts(context, &tuning);
    print_doubts(context, &tuning);
    if (!ok && err->kind != ERROR_WORK && err->kind != ERROR_INPUT)
        return error_hint(err, "finished trials are in %s; the same command resumes", own_log_path(context));
    return ok && check_outcome(context, &tuning, err);
}

bool tune_tasks(struct context *context, tunable_list tunables, struct goal goal, struct log *log, struct error *err)
{
    struct log no_history = log_create(context->arena);
    struct transfer transfer = transfer_create(context->arena, log, &no_history);
    struct tuning tuning = {.arena = context->arena,
                            .tunables = tunables,
                            .goal = goal,
                            .log = log,
                            .transfer = &transfer,
                            .observer = &context->progress.observer,
                            .start = clock_now()};
    bool ok = choose_tuner(context, &tuning.goal, err) && tune_on_boards(context, &tuning, err);
    transfer_free(&transfer);
    progress_finish(&context->progress);
    if (tuning.tasks.count)
        print_counts(context, &tuning);
    return ok && check_outcome(context, &tuning, err);
}

const struct command tune_command = {
    .name = "tune",
    .operands = "WHAT...",
    .summary = "Search for the fastest code, appending to the log; run again, it resumes",
    .example = "hone tune conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1 --time 30s",
    .flag_groups = FLAGS_LOG | FLAGS_JSON | FLAGS_TARGET | FLAGS_MEASURING | FLAGS_SEARCH | FLAGS_COMPILE |
                   FLAGS_KERNEL | FLAGS_MODEL | FLAGS_MEMORY,
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
