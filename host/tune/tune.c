/* The tuning loop. */

#include "host/tune/tune.h"

#include "common/base/clock.h"
#include "host/tune/cohort.h"
#include "host/tune/ledger.h"

#include <math.h>

enum { MAX_BATCH = 256 };
#define WEIGHING_SECONDS 3.0
#define FINISHING_SHARE 0.2 /* of the time */

struct run {
    struct tuning *tuning;
    struct stations *stations;
    struct pipeline *pipeline;
    double deadline;
    int admitted;
    LIST(struct cohort *) cohorts;
    const struct study *latest;
    bool busy; /* in this round, so that there is no need to wait */
    bool lost_boards;
    struct error loss;
};

/* Puts each new board to work. The first of a kind brings a cohort of studies into being. */
static bool admit_boards(struct run *run, struct error *err)
{
    const station_list *stations = &run->stations->list;
    bool ok = stations_admit(run->stations, err);
    for (; ok && run->admitted < stations->count; run->admitted++) {
        struct station *station = stations->items[run->admitted];
        struct cohort *cohort = NULL;
        for (int i = 0; i < run->cohorts.count; i++)
            cohort = same_machine(&run->cohorts.items[i]->kind, &station->kind) ? run->cohorts.items[i] : cohort;
        if (!cohort) {
            cohort = cohort_create(run->tuning, &station->kind, *stations, err);
            if (!cohort)
                return false;
            LIST_PUSH(run->tuning->arena, run->cohorts, cohort);
            pipeline_renew_workers(run->pipeline);
        }
        ok = pipeline_add_station(run->pipeline, station, err);
        if (cohort->phase == PHASE_DONE)
            pipeline_dismiss(run->pipeline, &cohort->kind);
    }
    return ok;
}

/* Takes back the waiting trials of studies that have failed or lost their last board, or of all. */
static void withdraw(struct run *run, const struct cohort *cohort, bool all)
{
    for (int i = 0; i < cohort->studies.count; i++) {
        struct study *study = cohort->studies.items[i];
        if (!study->failure && !study->stranded && !pipeline_serves(run->pipeline, study, &run->loss)) {
            study->stranded = true;
            run->lost_boards |= cohort->phase == PHASE_SEARCH && (study->in_flight || study_has_work(study));
        }
        if (all || study->failure || study->stranded)
            pipeline_cancel(run->pipeline, study);
    }
}

/* Sends the next batch on its way, from the study where it should gain most. */
static bool propose(struct run *run, struct cohort *cohort, struct study *study, bool finishing, struct error *err)
{
    struct candidate candidates[MAX_BATCH];
    struct trial *trials[MAX_BATCH];
    int room = pipeline_room(run->pipeline, &cohort->kind), count = MIN(room, MAX_BATCH);
    if (!count)
        return true;
    bool learns = run->tuning->goal.tuner->uses_prior && study->default_settled;
    if (!study_prepare(study, err) || (learns && !transfer_advise(run->tuning->transfer, study, err)) ||
        !study_propose(study, finishing, candidates, &count, err))
        return false;
    for (int i = 0; i < count; i++)
        trials[i] = trial_create(study, &candidates[i]);
    pipeline_submit(run->pipeline, trials, count);
    run->busy = true;
    return true;
}

/* A cohort searches while it has work and time; then it races its finalists; then it tries the winners as networks. */
static bool advance(struct run *run, struct cohort *cohort, struct error *err)
{
    struct tuning *tuning = run->tuning;
    if (cohort->phase == PHASE_SEARCH && clock_now() >= cohort->next_weighing) {
        double start = clock_now();
        budget_weigh(&cohort->studies, &tuning->models, tuning->log);
        cohort->next_weighing = clock_now() + fmax(WEIGHING_SECONDS, 50 * (clock_now() - start));
    }
    double whole = run->deadline - tuning->start, left = run->deadline - clock_now();
    struct reserve reserve = budget_reserve(&cohort->studies, cohort_showdowns(cohort, tuning), whole,
                                            pipeline_boards(run->pipeline, &cohort->kind));
    double search_left = left - reserve.races - reserve.showdowns;
    withdraw(run, cohort,
             cohort->phase == PHASE_SEARCH ? search_left < 0
                                           : cohort->phase == PHASE_RACES && left < reserve.showdowns);
    struct study *study = cohort->phase == PHASE_SEARCH && search_left >= 0 ? budget_choose(&cohort->studies) : NULL;
    if (study)
        return propose(run, cohort, study, search_left < FINISHING_SHARE * whole, err);
    if (pipeline_trials(run->pipeline, &cohort->kind))
        return true;

    run->busy = true;
    if (++cohort->phase == PHASE_RACES)
        cohort_start_races(cohort, run->pipeline);
    else if (cohort->phase == PHASE_DONE)
        pipeline_dismiss(run->pipeline, &cohort->kind);
    else if (reserve.showdowns > 0)
        cohort_start_showdowns(cohort, tuning, run->pipeline);
    else if (cohort_showdowns(cohort, tuning))
        listener_note(&tuning->observer->listener, "--time is too short to confirm the winners on the whole network");
    return true;
}

/* Logs every trial that has finished, and learns from it. */
static bool collect(struct run *run, struct error *err)
{
    bool ok = true;
    for (struct trial *trial; ok && (trial = pipeline_collect(run->pipeline, !run->busy)); run->busy = true) {
        run->latest = trial->study;
        ok = ledger_enter(run->tuning, trial, err);
        trial_free(trial);
    }
    run->tuning->observer->on_tick(run->tuning->observer, run->tuning, run->latest);
    return ok && (!interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted")) &&
           pipeline_check(run->pipeline, err);
}

static bool loop(struct run *run, struct error *err)
{
    for (int round = 0; admit_boards(run, err); round++) {
        bool done = true;
        run->busy = false;
        for (int i = 0; i < run->cohorts.count; i++) {
            struct cohort *cohort = run->cohorts.items[(round + i) % run->cohorts.count];
            if (cohort->phase != PHASE_DONE && !advance(run, cohort, err))
                return false;
            done &= cohort->phase == PHASE_DONE;
        }
        if (done)
            return true;
        if (!collect(run, err))
            return false;
        if (clock_now() >= run->deadline)
            return true;
    }
    return false;
}

bool tune(struct tuning *tuning, struct stations *stations, struct error *err)
{
    struct run run = {.tuning = tuning,
                      .stations = stations,
                      .pipeline = pipeline_start(tuning->arena, stations->list, err),
                      .deadline = tuning->goal.seconds == NOT_GIVEN ? INFINITY : tuning->start + tuning->goal.seconds};
    if (!run.pipeline)
        return false;
    bool ok = loop(&run, err);
    pipeline_stop(run.pipeline);
    if (ok && run.lost_boards)
        *err = run.loss;
    return ok && !run.lost_boards;
}
