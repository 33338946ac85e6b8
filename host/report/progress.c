#include "host/report/progress.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "host/report/columns.h"
#include "host/tune/proposal.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define LIVE_INTERVAL_SECONDS 0.1
#define PLAIN_INTERVAL_SECONDS 5.0
enum { FAILURES_SHOWN_PER_CAUSE = 3, PLAIN_WIDTH = 100 };

const char *task_title(struct arena *arena, const char *task)
{
    const char *file = text_starts(task, KERNEL_TASK_PREFIX) ? strstr(task, ",file=") : NULL;
    if (!file)
        return task;
    const char *path = arena_string(arena, file + 1, strcspn(file + 1, ","));
    return arena_printf(arena, "%s (%.8s)", path_name(path), task + strlen(KERNEL_TASK_PREFIX));
}

static void show(struct progress *progress, const char *text, bool stays)
{
    char line[2048];
    TEXT_COPY(line, text);
    text_make_printable(line);
    pthread_mutex_lock(&progress->lock);
    fputs(progress->line_showing ? ERASE_LINE : "", stderr);
    progress->line_showing = !stays && *line;
    if (!stays)
        fputs(line, stderr);
    for (char *rest = line, *paragraph; stays && (paragraph = strsep(&rest, "\n"));)
        print_wrapped(paragraph, stderr);
    pthread_mutex_unlock(&progress->lock);
}

static void note(struct listener *listener, const char *text)
{
    show((struct progress *)listener, text, true);
}

static const char *best_so_far(struct arena *arena, const struct tuning_task *task)
{
    double seconds = task->curve.best_seconds, flops = task->setup->search_space->tunable.flops;
    if (seconds == 0)
        return "no result yet";
    if (task->group->key.emulated)
        return arena_printf(arena, "%s (emulated)", label_seconds(seconds).text);
    return flops > 0 ? arena_printf(arena, "best %s, %.1f GFLOPS", label_seconds(seconds).text, flops / seconds / 1e9)
                     : arena_printf(arena, "best %s", label_seconds(seconds).text);
}

/* A program that shows our progress says how wide its own screen is. */
static int status_width(void)
{
    const char *given = getenv("HONE_PROGRESS_WIDTH");
    int64_t width = terminal_width(stderr);
    if (width == INT_MAX && !(given && parse_integer(given, 2, INT16_MAX, &width)))
        width = PLAIN_WIDTH;
    return (int)width - 1;
}

/* The title gives way to the facts. */
static void show_status(struct progress *progress, struct arena *arena, const char *title, const char *facts)
{
    int width = status_width();
    const char *line =
        arena_printf(arena, "%s: %s", cut_to_width(arena, title, MAX(width - 2 - (int)strlen(facts), 8)), facts);
    show(progress, arena_printf(arena, "%.*s", width, line), !progress->live);
}

static void on_trial(struct observer *observer, const struct tuning_task *task, const struct record *record)
{
    struct progress *progress = (struct progress *)observer;
    struct arena scratch = {0};
    const char *title = task_title(&scratch, record->key.task);
    if (status_failed(record->status) && task->counts.by_status[record->status] <= FAILURES_SHOWN_PER_CAUSE)
        listener_note(&observer->listener, "%s: trial %s: %s: %s", title, record->id, status_names[record->status],
                      record->message);
    else if (!progress->live && task->curve.trials_since_gain == 0)
        show_status(progress, &scratch, title,
                    arena_printf(&scratch, "%s, %s",
                                 record->is_default ? "default config"
                                                    : label_count(task->trials - task->in_flight, "trial").text,
                                 best_so_far(&scratch, task)));
    arena_free(&scratch);
}

/* By the clock, or by the rate of trials so far. Negative when there is no telling. */
static double seconds_left(const struct tuning *tuning)
{
    double elapsed = clock_now() - tuning->start, done = 0, remaining = 0;
    for (int i = 0; i < tuning->tasks.count; i++) {
        const struct tuning_task *task = tuning->tasks.items[i];
        done += task->counts.total;
        remaining += (double)tuning_task_trials_left(task);
    }
    double by_rate = done > 0 ? remaining * elapsed / done : INFINITY;
    double left = tuning->goal.seconds == NOT_GIVEN ? by_rate : fmin(by_rate, fmax(tuning->goal.seconds - elapsed, 0));
    return left < 1e7 ? left : -1;
}

static bool is_time_to_show(const struct progress *progress)
{
    return clock_now() - progress->last_shown >= (progress->live ? LIVE_INTERVAL_SECONDS : PLAIN_INTERVAL_SECONDS);
}

static void on_tick(struct observer *observer, const struct tuning *tuning, const struct tuning_task *task)
{
    struct progress *progress = (struct progress *)observer;
    if (!tuning->tasks.count || !is_time_to_show(progress))
        return;
    progress->last_shown = clock_now();
    task = task ? task : tuning->tasks.items[0];

    struct arena scratch = {0};
    struct text facts = {.arena = &scratch};
    int left = (int)ceil(seconds_left(tuning));
    text_add(&facts, "%s, %s", label_count(task->trials - task->in_flight, "trial").text, best_so_far(&scratch, task));
    if (left >= 0)
        text_add(&facts, ", %d:%02d left", left / 60, left % 60);
    const char *title = task_title(&scratch, task->setup->search_space->tunable.name);
    show_status(progress, &scratch, title, text_string(&facts));
    arena_free(&scratch);
}

void progress_stage(struct progress *progress, const char *stage, int done, int total)
{
    bool is_new = !progress->stage || !text_equal(progress->stage, stage);
    if (!is_new && !is_time_to_show(progress))
        return;
    progress->stage = stage;
    progress->last_shown = clock_now();

    struct arena scratch = {0};
    const char *count = total  ? arena_printf(&scratch, ": %d of %d", done, total)
                        : done ? arena_printf(&scratch, ": %d so far", done)
                               : "";
    show(progress, arena_printf(&scratch, "%.*s", status_width(), arena_printf(&scratch, "%s%s", stage, count)),
         !progress->live);
    arena_free(&scratch);
}

void progress_start(struct progress *progress)
{
    const char *terminal = getenv("TERM");
    bool can_erase = isatty(STDERR_FILENO) && !(terminal && text_equal(terminal, "dumb"));
    *progress = (struct progress){
        .observer = {{note}, on_trial, on_tick},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .live = can_erase || getenv("HONE_PROGRESS_WIDTH"),
        .last_shown = clock_now(),
    };
}

void progress_finish(struct progress *progress)
{
    show(progress, "", false);
}
