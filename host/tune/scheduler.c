#include "host/tune/scheduler.h"

#include "common/base/text.h"
#include "host/network/choice/course.h"
#include "host/precision/half_tensors.h"
#include "host/tune/allowance.h"
#include "host/tune/budget.h"
#include "host/tune/confirmation.h"
#include "host/tune/finalists.h"
#include "host/tune/logging.h"
#include "host/tune/proposal.h"
#include "host/tune/resume.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_BATCH = 256 };
#define CLOSING_MARGIN 1.25
#define LEAST_CORRECTION 0.2
#define LEAST_SHARE_TO_SEARCH_AGAIN 0.04
#define WEIGHING_SECONDS 3.0
#define WEIGHING_SHARE 0.02 /* of the time, at most */

static const struct measurer *roomiest_of(measurer_list measurers, const struct record_key *kind)
{
    const struct measurer *roomiest = NULL;
    for (int i = 0; i < measurers.count; i++) {
        const struct measurer *measurer = measurers.items[i];
        if (same_machine(&measurer->kind, kind) && (!roomiest || measurer->memory_free > roomiest->memory_free))
            roomiest = measurer;
    }
    return roomiest;
}

/* Whether only models have the task, and on this target they all run others in its place. */
static bool is_replaced(const struct tunable *tunable, const tunable_list *as_given, const tunable_list *on_target)
{
    for (int i = 0; i < as_given->count; i++)
        if (text_equal(as_given->items[i].name, tunable->name))
            return tunable->uses <= as_given->items[i].uses && tunables_find(on_target, tunable->name) < 0;
    return false;
}

/* The run's, and those that depend on the board: the layers between 16-bit tensors, and the bands of chains. */
static bool list_tunables(const struct tuning *tuning, const struct target *target, int threads, tunable_list *out,
                          struct error *err)
{
    struct chooser chooser = chooser_create(tuning->arena, target, threads, tuning->log);
    tunable_list as_given = {0}, on_target = {0}, added = {0};
    for (int i = 0; i < tuning->models.count; i++) {
        const struct graph *graph = tuning->models.items[i].graph;
        tunables_add_graph(tuning->arena, &as_given, graph);
        tunables_add_graph(tuning->arena, &on_target, graph_for_target(graph, target));
        if (!tunables_add_bands(&chooser, &added, graph, err))
            return false;
    }
    for (int i = 0; i < on_target.count; i++)
        if (tunables_find(&as_given, on_target.items[i].name) < 0)
            LIST_PUSH(tuning->arena, added, on_target.items[i]);
    if (tuning->shard.count > 1 && added.count)
        added = shard_select(tuning->arena, &added, tuning->shard);

    *out = (tunable_list){0};
    for (int i = 0; i < tuning->tunables.count; i++)
        if (!is_replaced(&tuning->tunables.items[i], &as_given, &on_target))
            LIST_PUSH(tuning->arena, *out, tuning->tunables.items[i]);
    for (int i = 0; i < added.count; i++)
        if (tunables_find(out, added.items[i].name) < 0)
            LIST_PUSH(tuning->arena, *out, added.items[i]);
    return true;
}

static bool add_tasks(struct scheduler *scheduler, const struct measurer *roomiest, struct error *err)
{
    struct tuning *tuning = scheduler->tuning;
    struct arena *arena = tuning->arena;
    const struct record_key *kind = &scheduler->kind;
    tunable_list tunables;
    if (!list_tunables(tuning, &roomiest->board.target, kind->threads, &tunables, err))
        return false;
    const int *evictions = plan_evictions(arena, &tuning->models, &tunables);
    int carried = 0;
    for (int i = 0; i < tunables.count; i++) {
        const struct search_space *search_space =
            search_space_create(arena, &tunables.items[i], &roomiest->board.target, kind->threads, err);
        if (!search_space)
            return false;
        struct setup *setup = setup_create(arena, search_space, roomiest, times_teach(kind) ? evictions[i] : 0);
        struct tuning_task *task = tuning_task_resume(arena, setup, tuning->log, &tuning->goal);
        carried += transfer_carry_over(tuning->transfer, task);
        LIST_PUSH(arena, tuning->tasks, task);
        LIST_PUSH(arena, scheduler->tasks, task);

        task->stranded = !setup_suits(setup, roomiest);
        if (task->stranded && tuning_task_has_work(task) && !log_shortage(tuning, task, roomiest, err))
            return false;
    }
    if (carried)
        listener_note(&tuning->observer->listener,
                      "%d winner%s of older template versions or the history will be measured first", carried,
                      carried == 1 ? "" : "s");
    return true;
}

struct scheduler *scheduler_create(struct tuning *tuning, struct queue *queue, const struct record_key *kind,
                                   measurer_list measurers, struct error *err)
{
    const struct measurer *roomiest = roomiest_of(measurers, kind);
    if (!roomiest) {
        (void)error_set(err, ERROR_FAULT, "no board is of the target %s", kind->target);
        return NULL;
    }
    struct scheduler *scheduler = ARENA_NEW(tuning->arena, struct scheduler);
    *scheduler = (struct scheduler){.tuning = tuning, .queue = queue, .backend = roomiest->backend, .kind = *kind};
    if (!add_tasks(scheduler, roomiest, err))
        return NULL;
    queue_renew_workers(queue);
    return scheduler;
}

static double seconds_left(const struct scheduler *scheduler)
{
    const struct tuning *tuning = scheduler->tuning;
    return tuning->start + goal_seconds(&tuning->goal) - scheduler->backend->now();
}

static int models_to_confirm(const struct scheduler *scheduler)
{
    const struct tuning *tuning = scheduler->tuning;
    return scheduler->kind.emulated || tuning->shard.count > 1 ? 0 : tuning->models.count;
}

/* Once the last phases have run, their time corrects the estimate. */
static struct reserve reserve_of(const struct scheduler *scheduler)
{
    double run_seconds = goal_seconds(&scheduler->tuning->goal);
    int boards = queue_boards(scheduler->queue, &scheduler->kind);
    struct reserve reserve = budget_reserve(&scheduler->tasks, models_to_confirm(scheduler), run_seconds, boards);
    double estimate = reserve.retimings + reserve.confirmations;
    if (!scheduler->has_closed || estimate == 0)
        return reserve;
    double correction = fmax(CLOSING_MARGIN * scheduler->closing_seconds / estimate, LEAST_CORRECTION);
    return (struct reserve){correction * reserve.retimings, correction * reserve.confirmations};
}

static double seconds_to_search(const struct scheduler *scheduler)
{
    struct reserve reserve = reserve_of(scheduler);
    return seconds_left(scheduler) - reserve.retimings - reserve.confirmations;
}

static bool weigh(struct scheduler *scheduler, struct error *err)
{
    struct tuning *tuning = scheduler->tuning;
    struct arena scratch = {0};
    double start = scheduler->backend->now();
    tunable_list used = {0};
    if (tuning->goal.max_memory)
        tuning->cannot_fit = !allowances_assign(tuning, &scheduler->tasks, &scratch, &used, err);
    else
        used = budget_tasks_in_use(&scratch, &scheduler->tasks, &tuning->models, tuning->log);
    budget_weigh(&scheduler->tasks, &used);
    arena_free(&scratch);

    double end = scheduler->backend->now();
    scheduler->next_weighing = end + fmax(WEIGHING_SECONDS, (end - start) / WEIGHING_SHARE);
    scheduler->weighed_records = tuning->log->record_count;
    return !tuning->cannot_fit;
}

static void strand_if_unserved(struct scheduler *scheduler, struct tuning_task *task)
{
    if (task->failure || task->stranded || queue_serves(scheduler->queue, task->setup, &scheduler->loss))
        return;
    task->stranded = true;
    if (scheduler->phase == PHASE_SEARCH && (task->in_flight || tuning_task_has_work(task)))
        scheduler->lost_work = true;
}

/* Takes back the waiting jobs of tasks that have failed or lost their last board; and of all, once out of time. */
static void withdraw_jobs(struct scheduler *scheduler, bool out_of_time)
{
    for (int i = 0; i < scheduler->tasks.count; i++) {
        struct tuning_task *task = scheduler->tasks.items[i];
        strand_if_unserved(scheduler, task);
        if (out_of_time || task->failure || task->stranded)
            task->in_flight -= queue_cancel(scheduler->queue, task->setup);
    }
}

static bool submit_batch(struct scheduler *scheduler, struct tuning_task *task, bool late, bool *moved,
                         struct error *err)
{
    struct tuning *tuning = scheduler->tuning;
    int room = queue_room(scheduler->queue, &scheduler->kind);
    if (!room)
        return true;
    *moved = true;
    bool takes_advice = tuning->goal.tuner->uses_prior && task->curve.default_settled;
    if (!tuning_task_prepare(task, err) || (takes_advice && !transfer_advise(tuning->transfer, task, err)))
        return false;

    struct candidate candidates[MAX_BATCH];
    struct job *jobs[MAX_BATCH];
    int count = MIN(room, MAX_BATCH);
    if (!tuning_task_propose(task, late, candidates, &count, err))
        return false;
    for (int i = 0; i < count; i++)
        jobs[i] = tuning_task_trial(task, &candidates[i]);
    queue_submit(scheduler->queue, jobs, count);
    allowance_rotate(task);
    return true;
}

static int more_important_first(const void *first, const void *second)
{
    double a = (*(struct tuning_task *const *)first)->share.importance;
    double b = (*(struct tuning_task *const *)second)->share.importance;
    return (a < b) - (a > b);
}

/* The clock may cut the last ones off. */
static void begin_retiming(struct scheduler *scheduler)
{
    tuning_task_list *tasks = &scheduler->tasks;
    scheduler->phase = PHASE_RETIMING;
    scheduler->closing_since = scheduler->backend->now();
    qsort((void *)tasks->items, (size_t)tasks->count, sizeof(void *), more_important_first);
    for (int i = 0; i < tasks->count; i++) {
        struct tuning_task *task = tasks->items[i];
        for (int which = 0; which < tuning_task_allowances(task) && !task->stranded; which++) {
            allowance_enter(task, which);
            struct job *job = finalists_retiming(task);
            if (job)
                queue_submit(scheduler->queue, &job, 1);
        }
    }
}

/* Of those that still have a board. A network goes to a board that suits it. */
static struct tuning_task *largest_task(const struct scheduler *scheduler)
{
    struct tuning_task *largest = NULL;
    for (int i = 0; i < scheduler->tasks.count; i++) {
        struct tuning_task *task = scheduler->tasks.items[i];
        if (!task->stranded && !task->failure && (!largest || task->setup->bytes >= largest->setup->bytes))
            largest = task;
    }
    return largest;
}

void scheduler_note_cut(struct scheduler *scheduler)
{
    if (scheduler->phase == PHASE_DONE || scheduler->said_cut || !models_to_confirm(scheduler))
        return;
    scheduler->said_cut = true;
    listener_note(&scheduler->tuning->observer->listener,
                  "--time is too short to confirm the winners on the whole network");
}

static void begin_confirmation(struct scheduler *scheduler, bool has_time)
{
    struct tuning *tuning = scheduler->tuning;
    struct tuning_task *largest = largest_task(scheduler);
    int models = models_to_confirm(scheduler);
    scheduler->phase = PHASE_CONFIRMATION;
    if (models && !has_time)
        scheduler_note_cut(scheduler);
    if (tuning->shard.count > 1 && tuning->models.count && !scheduler->has_closed)
        listener_note(&tuning->observer->listener, "a shard does not confirm its winners on the whole network");
    for (int i = 0; i < models && has_time && largest; i++) {
        struct job *job = confirmation_of(tuning, &tuning->models.items[i], largest);
        if (job) {
            queue_renew_workers(scheduler->queue);
            queue_submit(scheduler->queue, &job, 1);
        }
    }
}

/* A phase ends when the last of its jobs has been collected. */
static bool is_drained(const struct scheduler *scheduler, bool *moved)
{
    bool drained = queue_jobs(scheduler->queue, &scheduler->kind) == 0;
    *moved |= drained;
    return drained;
}

static bool advance_search(struct scheduler *scheduler, bool *moved, struct error *err)
{
    if (scheduler->backend->now() >= scheduler->next_weighing && !weigh(scheduler, err))
        return false;
    double left = seconds_to_search(scheduler);
    withdraw_jobs(scheduler, left < 0);

    struct tuning_task *task = left < 0 ? NULL : budget_choose(&scheduler->tasks);
    bool late = left < FINISHING_SHARE * goal_seconds(&scheduler->tuning->goal);
    if (task)
        return submit_batch(scheduler, task, late, moved, err);
    if (!is_drained(scheduler, moved))
        return true;
    /* The latest trials may have changed what fits, and so what is left to try. */
    if (scheduler->tuning->goal.max_memory && scheduler->weighed_records != scheduler->tuning->log->record_count)
        return weigh(scheduler, err);
    begin_retiming(scheduler);
    return true;
}

static void advance_retiming(struct scheduler *scheduler, bool *moved)
{
    double reserved = reserve_of(scheduler).confirmations;
    withdraw_jobs(scheduler, seconds_left(scheduler) < reserved);
    if (is_drained(scheduler, moved))
        begin_confirmation(scheduler, reserved > 0);
}

/* The reserve is an estimate, and often a generous one. */
static bool can_search_again(const struct scheduler *scheduler)
{
    double least = LEAST_SHARE_TO_SEARCH_AGAIN * goal_seconds(&scheduler->tuning->goal);
    return isfinite(least) && seconds_to_search(scheduler) > least && budget_choose(&scheduler->tasks);
}

static void advance_confirmation(struct scheduler *scheduler, bool *moved)
{
    withdraw_jobs(scheduler, false);
    if (!is_drained(scheduler, moved))
        return;
    scheduler->has_closed = true;
    scheduler->closing_seconds = scheduler->backend->now() - scheduler->closing_since;
    scheduler->phase = can_search_again(scheduler) ? PHASE_SEARCH : PHASE_DONE;
    if (scheduler->phase == PHASE_DONE)
        queue_dismiss(scheduler->queue, &scheduler->kind);
}

bool scheduler_advance(struct scheduler *scheduler, bool *moved, struct error *err)
{
    switch (scheduler->phase) {
    case PHASE_SEARCH:
        return advance_search(scheduler, moved, err);
    case PHASE_RETIMING:
        advance_retiming(scheduler, moved);
        break;
    case PHASE_CONFIRMATION:
        advance_confirmation(scheduler, moved);
        break;
    case PHASE_DONE:
        break;
    }
    return true;
}

struct scheduler *scheduler_find(const scheduler_list *schedulers, const struct record_key *kind)
{
    for (int i = 0; i < schedulers->count; i++)
        if (same_machine(&schedulers->items[i]->kind, kind))
            return schedulers->items[i];
    return NULL;
}

bool schedulers_are_done(const scheduler_list *schedulers)
{
    for (int i = 0; i < schedulers->count; i++)
        if (schedulers->items[i]->phase != PHASE_DONE)
            return false;
    return true;
}

bool schedulers_kept_their_boards(const scheduler_list *schedulers, struct error *err)
{
    for (int i = 0; i < schedulers->count; i++) {
        if (schedulers->items[i]->lost_work) {
            *err = schedulers->items[i]->loss;
            return false;
        }
    }
    return true;
}
