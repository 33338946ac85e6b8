#include "host/tune/proposal.h"

#include <math.h>

enum { HINTS_TRIED = 6 }; /* the rest only start the tuner's chains */
#define MOST_PATIENCE 100.0
#define PATIENCE_SECONDS 10.0 /* of single calls */

/* How many trials without a gain end a task, or NOT_GIVEN. With no other end: fewer, where each takes long or the task
 * is a small part of its network. */
static int64_t patience_of(const struct tuning_task *task)
{
    const struct goal *goal = task->goal;
    if (goal->early_stop != NOT_GIVEN || goal->trials != NOT_GIVEN || goal->seconds != NOT_GIVEN)
        return goal->early_stop;
    double affordable = PATIENCE_SECONDS / MAX(task->curve.default_seconds, 1e-9);
    double deserved = MOST_PATIENCE * sqrt(task->share.importance);
    return (int64_t)fmax(fmin(affordable, deserved), LEAST_PATIENCE);
}

static bool is_nearly_done(const struct tuning_task *task, int batch)
{
    int64_t trials = task->goal->trials, patience = patience_of(task);
    bool by_count = task->trials + batch / 2.0 > (1 - FINISHING_SHARE) * (double)trials;
    bool by_patience = task->curve.trials_since_gain + batch > (1 - 2 * FINISHING_SHARE) * (double)patience;
    return (trials != NOT_GIVEN && by_count) || (patience != NOT_GIVEN && by_patience);
}

static int64_t new_configs_wanted(const struct tuning_task *task)
{
    if (task->exhausted || task->failure)
        return 0;
    int64_t trials = task->goal->trials, patience = patience_of(task);
    int64_t without_gain = task->curve.trials_since_gain + task->in_flight;
    int64_t by_count = trials == NOT_GIVEN ? INT32_MAX : trials - task->trials;
    int64_t by_patience = patience == NOT_GIVEN ? INT32_MAX : patience - without_gain;
    return MAX(MIN(by_count, by_patience), 0);
}

int64_t tuning_task_trials_left(const struct tuning_task *task)
{
    return task->in_flight + new_configs_wanted(task);
}

bool tuning_task_owes_trials(const struct tuning_task *task)
{
    const candidate_list *required = &task->backlog.required;
    bool may_try = task->goal->trials == NOT_GIVEN || task->trials < task->goal->trials;
    for (int i = 0; may_try && i < required->count; i++)
        if (!search_is_taken(&task->search, &required->items[i]))
            return true;
    return false;
}

static bool can_settle_doubts(const struct tuning_task *task)
{
    return task->backlog.doubted.count && !task->counts.last_was_busy;
}

bool tuning_task_has_work(const struct tuning_task *task)
{
    bool repeats = task->backlog.retries.count || can_settle_doubts(task);
    return !task->failure && (new_configs_wanted(task) || repeats || tuning_task_owes_trials(task));
}

bool tuning_task_can_propose(const struct tuning_task *task)
{
    bool awaits_default = !task->curve.default_settled && task->in_flight;
    return !task->stranded && !awaits_default && tuning_task_has_work(task);
}

static bool take_first_new(struct tuning_task *task, const struct candidate candidates[], int count,
                           struct candidate *out)
{
    for (int i = 0; i < count; i++) {
        if (search_take(&task->search, &candidates[i])) {
            *out = candidates[i];
            task->trials++;
            return true;
        }
    }
    return false;
}

/* A candidate that needs no tuner, if one is left. */
static bool take_known(struct tuning_task *task, struct candidate *out)
{
    const struct search_space *search_space = task->setup->search_space;
    struct backlog *backlog = &task->backlog;
    if (take_first_new(task, search_space->defaults, 1, out))
        return true;
    if (backlog->retries.count) {
        *out = backlog->retries.items[--backlog->retries.count];
        return true;
    }
    if (can_settle_doubts(task)) {
        *out = backlog->doubted.items[--backlog->doubted.count];
        return true;
    }
    bool wants_more = new_configs_wanted(task) > 0;
    if (wants_more && take_first_new(task, backlog->carried.items, backlog->carried.count, out))
        return true;
    if (tuning_task_owes_trials(task))
        return take_first_new(task, backlog->required.items, backlog->required.count, out);
    const candidate_list *hints = &task->search.hints;
    return wants_more && (take_first_new(task, hints->items, MIN(hints->count, HINTS_TRIED), out) ||
                          take_first_new(task, search_space->defaults, search_space->default_count, out));
}

bool tuning_task_propose(struct tuning_task *task, bool late, struct candidate out[], int *count, struct error *err)
{
    int room = task->failure ? 0 : task->curve.default_settled ? *count : 1;
    for (*count = 0; *count < room && take_known(task, &out[*count]); ++*count)
        task->in_flight++;
    int wanted = (int)MIN(new_configs_wanted(task), room - *count);
    if (wanted <= 0)
        return true;

    int fresh = wanted;
    task->search.finishing = task->trials > LEAST_PATIENCE && (late || is_nearly_done(task, wanted));
    if (!task->goal->tuner->propose(&task->search, &out[*count], &fresh, err))
        return false;
    task->exhausted = fresh < wanted;
    task->trials += fresh;
    task->in_flight += fresh;
    *count += fresh;
    return true;
}
