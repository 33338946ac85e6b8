/* The tuning loop. */

#include "host/tune/tune.h"

#include "common/base/clock.h"
#include "host/tune/ledger.h"
#include "host/tune/pipeline.h"

#include <math.h>

enum { MAX_BATCH = 256 };

struct run {
    struct tuning *tuning;
    struct pipeline *pipeline;
    int boards;
    const struct study *latest;
    bool lost_boards;
    struct error loss;
};

static double deadline_of(const struct tuning *tuning)
{
    return tuning->goal.seconds == NOT_GIVEN ? INFINITY : tuning->start + tuning->goal.seconds;
}

/* Sends a study's next batch on its way. */
static bool propose(struct run *run, struct study *study, struct error *err)
{
    struct candidate candidates[MAX_BATCH];
    struct trial *trials[MAX_BATCH];
    int room = pipeline_room(run->pipeline, study), count = MIN(room, MAX_BATCH);
    if (!study_prepare(study, err) || !study_propose(study, candidates, &count, err))
        return false;
    for (int i = 0; i < count; i++)
        trials[i] = trial_create(study, &candidates[i]);
    pipeline_submit(run->pipeline, trials, count);
    return true;
}

/* Logs every trial that has finished, and learns from it. */
static bool collect(struct run *run, bool wait, struct error *err)
{
    bool ok = true;
    for (struct trial *trial; ok && (trial = pipeline_collect(run->pipeline, wait)); wait = false) {
        run->latest = trial->study;
        ok = ledger_enter(run->tuning, trial, err);
        trial_free(trial);
    }
    run->tuning->observer->on_tick(run->tuning->observer, run->tuning, run->latest);
    return ok && (!interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted")) &&
           pipeline_check(run->pipeline, err);
}

/* Takes back the waiting trials of studies that have failed or lost their last board, or of all. */
static void withdraw(struct run *run, bool all)
{
    for (int i = 0; i < run->tuning->studies.count; i++) {
        struct study *study = run->tuning->studies.items[i];
        if (!study->failure && !study->stranded && !pipeline_serves(run->pipeline, study, &run->loss)) {
            study->stranded = true;
            run->lost_boards |= study->in_flight || study_has_work(study);
        }
        if (all || study->failure || study->stranded)
            pipeline_cancel(run->pipeline, study);
    }
}

static bool search(struct run *run, struct error *err)
{
    struct tuning *tuning = run->tuning;
    while (clock_now() < deadline_of(tuning)) {
        bool closing = clock_now() > deadline_of(tuning) -
                                         budget_for_races(&tuning->studies, fabs(tuning->goal.seconds), run->boards);
        withdraw(run, closing);
        struct study *study = closing ? NULL : budget_choose(&tuning->studies, run->pipeline);
        if (!study && pipeline_is_empty(run->pipeline))
            return true;
        if ((study && !propose(run, study, err)) || !collect(run, !study, err))
            return false;
    }
    return true;
}

/* Times each study's finalists side by side, so that luck does not pick the winner. */
static bool decide(struct run *run, struct error *err)
{
    const study_list *studies = &run->tuning->studies;
    for (int next = 0;
         clock_now() < deadline_of(run->tuning) && (next < studies->count || !pipeline_is_empty(run->pipeline));) {
        bool room = next < studies->count && pipeline_room(run->pipeline, studies->items[next]);
        struct trial *race = room ? trial_create_race(studies->items[next++]) : NULL;
        if (race)
            pipeline_submit(run->pipeline, &race, 1);
        withdraw(run, false);
        if (!collect(run, !room, err))
            return false;
    }
    return true;
}

static bool add_studies(struct tuning *tuning, const struct station *roomiest, struct error *err)
{
    for (int i = 0; i < tuning->tunables.count; i++) {
        const struct subject *subject = subject_create(tuning->arena, &tuning->tunables.items[i],
                                                       &roomiest->board.target, roomiest->kind.threads, err);
        if (!subject)
            return false;
        struct study *study =
            study_create(tuning->arena, subject, roomiest->board.emulated, tuning->log, &tuning->goal, tuning->policy);
        LIST_PUSH(tuning->arena, tuning->studies, study);
        if (!station_suits(roomiest, study) && study_has_work(study) &&
            !ledger_enter_shortage(tuning, study, roomiest, err))
            return false;
        study->stranded = !station_suits(roomiest, study);
    }
    return true;
}

/* One study for each tunable and each kind of board. */
static bool plan(struct tuning *tuning, station_list stations, struct error *err)
{
    for (int i = 0; i < stations.count; i++) {
        const struct station *station = stations.items[i];
        bool roomiest = true;
        for (int j = 0; j < stations.count; j++) {
            int64_t more = stations.items[j]->memory_free - station->memory_free;
            roomiest &= !same_machine(&station->kind, &stations.items[j]->kind) || more < 0 || (more == 0 && j >= i);
        }
        if (roomiest && !add_studies(tuning, station, err))
            return false;
    }
    return true;
}

bool tune(struct tuning *tuning, station_list stations, struct error *err)
{
    struct run run = {.tuning = tuning, .boards = stations.count};
    if (!plan(tuning, stations, err)) {
        stations_close(&stations);
        return false;
    }
    run.pipeline = pipeline_start(tuning->arena, stations, err);
    if (!run.pipeline)
        return false;
    bool ok = search(&run, err) && decide(&run, err);
    pipeline_stop(run.pipeline);
    if (ok && run.lost_boards)
        *err = run.loss;
    return ok && !run.lost_boards;
}
