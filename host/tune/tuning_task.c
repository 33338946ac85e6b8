#include "host/tune/tuning_task.h"

#include <math.h>
#include <string.h>

enum { LONGEST_STREAK = 16 };
#define NO_ANSWERS "there are no right answers to check against, since "
/* A candidate whose warm call is this much slower than the best is not worth timing with care. */
#define CUTOFF_RATIO 2.0
#define SECOND_CUTOFF_RATIO 1.3 /* nor, after one interval, one that is this much slower */
#define CUTOFF_SLACK_SECONDS 5e-6
#define LUCKY_RATIO 0.88 /* of the best time to the third best */

bool tuning_task_prepare(struct tuning_task *task, struct error *err)
{
    if (task->setup->prepared)
        return true;
    if (!setup_prepare(task->arena, task->setup, err))
        return false;
    const char *why = task->setup->test_case.compile_failure;
    if (why && task->curve.default_settled) /* if not, the default's own trial is about to show why */
        task->failure = arena_printf(task->arena, NO_ANSWERS "the default config does not compile: %s", why);
    return true;
}

bool tuning_task_allows(const struct tuning_task *task, const struct candidate *candidate)
{
    struct confinement *c = task->confinement;
    return !c || footprint_within(footprint_recall(&c->footprints, c->search_space, candidate), c->bounds);
}

static bool is_required(const struct tuning_task *task, const struct candidate *candidate)
{
    const candidate_list *required = &task->backlog.required;
    for (int i = 0; i < required->count; i++)
        if (memcmp(&required->items[i], candidate, sizeof *candidate) == 0)
            return true;
    return false;
}

void tuning_task_require(struct tuning_task *task, const struct candidate *candidate)
{
    if (!search_is_taken(&task->search, candidate) && !is_required(task, candidate))
        LIST_PUSH(task->arena, task->backlog.required, *candidate);
}

void tuning_task_doubt(struct tuning_task *task, const struct candidate *candidate)
{
    if (task->goal->trials == NOT_GIVEN || task->goal->retry_failed)
        LIST_PUSH(task->arena, task->backlog.doubted, *candidate);
}

double tuning_task_par_seconds(const struct tuning_task *task)
{
    const observation_list *leaders = &task->search.leaders;
    double best = task->curve.best_seconds;
    double third = leaders->count >= LEAST_PATIENCE ? leaders->items[2].seconds : INFINITY;
    return isfinite(third) && best < LUCKY_RATIO * third ? third : best;
}

struct measurement tuning_task_measurement(const struct tuning_task *task, const struct candidate *candidate)
{
    struct measurement m = measurement_create(task->setup, candidate, task->curve.default_seconds);
    const struct artifact *kept = table_find(&task->contenders, candidate, sizeof *candidate);
    if (kept)
        m.artifact = *kept;
    return m;
}

static void set_cutoffs(const struct tuning_task *task, wire_Timing *timing)
{
    double par = tuning_task_par_seconds(task);
    timing->cutoff = CUTOFF_RATIO * par + CUTOFF_SLACK_SECONDS;
    if (task->setup->policy->repeat == NOT_GIVEN)
        timing->second_cutoff = SECOND_CUTOFF_RATIO * par + CUTOFF_SLACK_SECONDS;
}

static struct baseline baseline_of(const struct tuning_task *task)
{
    const struct baseline *logged = find_baseline(task->group, task->setup->search_space->default_digest);
    return logged ? *logged : (struct baseline){.seconds = task->curve.default_seconds, .board = ""};
}

struct job *tuning_task_trial(struct tuning_task *task, const struct candidate *candidate)
{
    struct job *job = job_create(JOB_TRIAL, task->setup, task);
    struct trial *trial = &job->trial;
    trial->measurement = tuning_task_measurement(task, candidate);
    trial->best_seconds = task->curve.best_seconds;
    if (task->setup->key.emulated)
        return job;
    if (task->curve.best_seconds > 0 && !setup_is_default(task->setup, candidate) && !is_required(task, candidate))
        set_cutoffs(task, &trial->measurement.timing);
    if (task->curve.default_seconds > 0)
        trial->baseline = baseline_of(task);
    return job;
}

void tuning_task_learn(struct tuning_task *task, const struct candidate *candidate, const struct record *record)
{
    double seconds = status_failed(record->status) ? INFINITY : proven_seconds(task->group, record);
    if (setup_is_default(task->setup, candidate))
        curve_settle_default(&task->curve, record, seconds);
    if (!tuning_task_allows(task, candidate))
        return;
    if (times_teach(&task->setup->key) && record->busy == 0)
        search_observe(&task->search, candidate, seconds);
    curve_add(&task->curve, record, seconds);
}

static bool is_contender(const struct tuning_task *task, const struct record *record)
{
    const observation_list *leaders = &task->search.leaders;
    int places = MIN(leaders->count, MAX_FINALISTS);
    return record->status == STATUS_OK && places &&
           scaled_seconds(task->group, record) <= leaders->items[places - 1].seconds;
}

static void keep_artifact(struct tuning_task *task, const struct measurement *m)
{
    struct artifact *kept = arena_copy(task->arena, &m->artifact, sizeof *kept);
    kept->blob.data = arena_copy(task->arena, kept->blob.data, kept->blob.size);
    *table_insert(&task->contenders, &m->candidate, sizeof m->candidate) = kept;
}

void tuning_task_observe(struct tuning_task *task, const struct trial *trial, const struct record *record)
{
    task->in_flight--;
    tuning_task_learn(task, &trial->measurement.candidate, record);
    if (record->busy > 0 && task->goal->seconds != NOT_GIVEN)
        tuning_task_doubt(task, &trial->measurement.candidate);
    if (is_contender(task, record))
        keep_artifact(task, &trial->measurement);
    run_counts_add(&task->counts, record, trial->board_seconds);
    if (task->counts.streak >= LONGEST_STREAK && !task->failure)
        task->failure = arena_printf(task->arena, "%d trials in a row ended in %s, the last with: %s",
                                     task->counts.streak, status_names[record->status], record->message);
}

bool tuning_task_has_verdict(const struct tuning_task *task, const struct measurement *m)
{
    const struct test_case *test_case = &task->setup->test_case;
    bool default_gives_answers = !test_case->known_good.is_reference && !test_case->compile_failure;
    return !m->reference_failed || (default_gives_answers && setup_is_default(task->setup, &m->candidate));
}

const char *tuning_task_lacks_answers(const struct tuning_task *task, const struct measurement *m)
{
    const struct test_case *test_case = &task->setup->test_case;
    if (!m->reference_failed && !test_case->compile_failure)
        return NULL;
    bool is_reference = test_case->known_good.is_reference || (m->reference_failed && test_case->compile_failure);
    const char *culprit = is_reference ? "the function 'reference'" : "the default config";
    return arena_printf(task->arena, NO_ANSWERS "%s ended in %s: %s", culprit, status_names[m->status], m->message);
}
