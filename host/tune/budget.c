#include "host/tune/budget.h"

#include "host/network/choice/course.h"
#include "host/tune/finalists.h"
#include "host/tune/proposal.h"

#include <float.h>
#include <math.h>

#define STALE_TRIALS 40.0 /* this many without a gain halve a task's hopes */
#define USUAL_GAIN 0.1    /* of its time, each time that its trials grow by a factor of e */
#define UNUSED_WEIGHT 0.3
#define UNKNOWN_SECONDS 1e-3
#define LEAST_TRIAL_SECONDS 0.02
#define RESERVE_MARGIN 1.2
#define MOST_FOR_RETIMINGS 0.2
#define MOST_FOR_CONFIRMATIONS 0.25

static const struct tunable *tunable_of(const struct tuning_task *task)
{
    return &task->setup->search_space->tunable;
}

static double latency_of(const struct tuning_task *task)
{
    double best = task->curve.best_seconds;
    return task->share.weight * (best > 0 ? best : UNKNOWN_SECONDS);
}

static bool is_of_a_network(const struct tuning_task *task)
{
    return task->setup->evicted || tunable_of(task)->alternative_uses;
}

tunable_list budget_tasks_in_use(struct arena *arena, const tuning_task_list *tasks, const model_list *models,
                                 const struct log *log)
{
    bool has_alternatives = false;
    for (int i = 0; i < tasks->count; i++)
        has_alternatives |= tunable_of(tasks->items[i])->alternative_uses > 0;
    tunable_list used = {0};
    if (!has_alternatives)
        return used;

    struct error ignored;
    const struct search_space *any = tasks->items[0]->setup->search_space;
    struct chooser chooser = chooser_create(arena, &any->target, any->problem.threads, log);
    for (int i = 0; i < models->count; i++) {
        struct course course;
        if (choose_course(&chooser, models->items[i].graph, &course, &ignored))
            tunables_add_course(arena, &used, &course);
    }
    return used;
}

/* `used` is empty where there are no alternatives to choose among. */
static void set_weight(struct tuning_task *task, const tunable_list *used)
{
    const struct tunable *tunable = tunable_of(task);
    int position = used->count ? tunables_find(used, tunable->name) : -1;
    task->share.in_use = position >= 0 || !used->count || !is_of_a_network(task);
    if (position >= 0)
        task->share.weight = used->items[position].uses;
    else
        task->share.weight = tunable_weight(tunable) * (task->share.in_use ? 1 : UNUSED_WEIGHT);
}

void budget_weigh(const tuning_task_list *tasks, const tunable_list *used)
{
    double heaviest = 0;
    for (int i = 0; i < tasks->count; i++) {
        set_weight(tasks->items[i], used);
        heaviest = fmax(heaviest, latency_of(tasks->items[i]));
    }
    for (int i = 0; i < tasks->count; i++) {
        struct tuning_task *task = tasks->items[i];
        bool is_comparable = is_of_a_network(task) && task->curve.best_seconds > 0;
        task->share.importance = is_comparable ? latency_of(task) / heaviest : 1;
    }
}

/* Seconds of latency that a second of tuning should save: by how gains usually thin out, and by the task's own recent
 * gains. Every default config comes first, since nothing is known before, and then what is required. */
static double claim_of(const struct tuning_task *task)
{
    const struct curve *curve = &task->curve;
    if (!curve->default_settled)
        return INFINITY;
    if (tuning_task_owes_trials(task))
        return DBL_MAX;
    double seconds_per_trial = LEAST_TRIAL_SECONDS + task->counts.board_seconds / MAX(task->counts.total, 1);
    double usual_gain = USUAL_GAIN / MAX(task->trials, 1) / (1 + curve->trials_since_gain / STALE_TRIALS);
    double expected_gain = usual_gain + fmin(curve->recent_gain, usual_gain);
    return latency_of(task) * expected_gain / seconds_per_trial;
}

struct tuning_task *budget_choose(const tuning_task_list *tasks)
{
    struct tuning_task *chosen = NULL;
    for (int i = 0; i < tasks->count; i++) {
        struct tuning_task *task = tasks->items[i];
        if (tuning_task_can_propose(task) && (!chosen || claim_of(task) > claim_of(chosen)))
            chosen = task;
    }
    return chosen;
}

struct reserve budget_reserve(const tuning_task_list *tasks, int models, double run_seconds, int boards)
{
    double retiming_seconds = 0, latency = 0;
    int in_use = 0;
    for (int i = 0; i < tasks->count; i++) {
        const struct tuning_task *task = tasks->items[i];
        retiming_seconds += finalists_seconds(task);
        if (task->share.in_use) {
            latency += task->share.weight * task->curve.best_seconds;
            in_use++;
        }
    }
    double retimings = RESERVE_MARGIN * retiming_seconds / MAX(boards, 1);
    double each_model = models ? confirmation_seconds(latency / models, in_use / models) : 0;
    double confirmations = RESERVE_MARGIN * models * each_model;
    return (struct reserve){
        .retimings = MIN(retimings, MOST_FOR_RETIMINGS * run_seconds),
        .confirmations = confirmations <= MOST_FOR_CONFIRMATIONS * run_seconds ? confirmations : 0,
    };
}
