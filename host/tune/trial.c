#include "host/tune/trial.h"

#include "common/base/clock.h"

#include <stdlib.h>

enum { RACE_MIN_REPEAT_MS = 10, SLOW_RACE_ROUNDS = 3 };
#define SLOW_TRIAL_SECONDS 0.1
#define COMPILE_SECONDS 0.03

static struct trial *allocate(struct study *study)
{
    struct arena arena = {0};
    struct trial *trial = ARENA_NEW(&arena, struct trial);
    trial->arena = arena;
    trial->study = study;
    trial->answer_seconds = study_answer_limit(study);
    trial->usual_pace = study->group->key.emulated ? 0 : study->default_seconds;
    return trial;
}

struct trial *trial_create(struct study *study, const struct candidate *candidate)
{
    struct trial *trial = allocate(study);
    trial->count = trial->rounds = 1;
    trial->entries[0] = study_measurement(study, candidate);
    return trial;
}

static double seconds_per_trial(const struct study *study)
{
    return study->ok_board_seconds / MAX(study->counts[STATUS_OK], 1);
}

static int race_rounds(const struct study *study)
{
    return seconds_per_trial(study) > SLOW_TRIAL_SECONDS ? SLOW_RACE_ROUNDS : MAX_RACE_ROUNDS;
}

double race_seconds(const struct study *study)
{
    if (study->group->key.emulated || !study->counts[STATUS_OK] || study->trials < 2)
        return 0;
    return MIN(study->trials, MAX_FINALISTS) * (COMPILE_SECONDS + race_rounds(study) * 0.8 * seconds_per_trial(study));
}

struct trial *trial_create_race(struct study *study)
{
    struct trial *trial = allocate(study);
    trial->count = study_finalists(study, trial->finalists);
    trial->rounds = race_rounds(study);
    for (int i = 0; i < trial->count; i++) {
        struct candidate candidate;
        subject_recognize(study->subject, trial->finalists[i], &candidate);
        struct measurement *entry = &trial->entries[i];
        *entry = study_measurement(study, &candidate);
        entry->timing.repeat = 1;
        entry->timing.cutoff = 0;
        entry->timing.cooldown_ms = 0; /* they take turns, so heat is the same for all */
        entry->timing.min_repeat_ms = MAX(entry->timing.min_repeat_ms, RACE_MIN_REPEAT_MS);
    }
    if (trial->count)
        return trial;
    trial_free(trial);
    return NULL;
}

void trial_free(struct trial *trial)
{
    struct arena arena = trial->arena;
    arena_free(&arena);
}

bool trial_is_sound(const struct trial *trial)
{
    for (int i = 0; i < trial->count; i++)
        if (status_failed(trial->entries[i].status))
            return false;
    return true;
}

bool trial_compile(struct trial *trial, struct worker *worker, struct error *err)
{
    const struct study *study = trial->study;
    for (int i = 0; i < trial->count; i++)
        if (!measurement_compile(worker, study->subject, policy_compile_limit(study->policy), &trial->arena,
                                 &trial->entries[i], err))
            return false;
    return true;
}

static double *pace_of(struct station *station, const struct study *study)
{
    const struct exam *exam = &study->exam;
    station->paces.arena = &station->arena;
    double **pace = (double **)table_insert(&station->paces, (const void *)&exam, sizeof(void *));
    if (!*pace) {
        *pace = ARENA_NEW(&station->arena, double);
        **pace = find_pace(&study->logged_paces, origin_of(&station->board).board, origin_of(&station->board).cpu);
    }
    return *pace;
}

/* Boards of one kind can differ in clock, so a board times the default config before any other of a task. */
static bool take_pace(struct trial *trial, struct station *station, double *pace, struct error *err)
{
    const struct study *study = trial->study;
    struct measurement m = {.artifact = study->default_code,
                            .timing = policy_timing(study->policy, false),
                            .limit_seconds = trial->answer_seconds};
    m.timing.cooldown_ms = 0;
    if (*pace > 0 || trial->usual_pace == 0 || !m.artifact.blob.size)
        return true;
    if (!measure(station, &study->exam, trial->answer_seconds, &m, err))
        return false;
    *pace = m.status == STATUS_OK ? median(m.verdict.seconds, m.verdict.seconds_count) : trial->usual_pace;
    return true;
}

bool trial_measure(struct trial *trial, struct station *station, struct error *err)
{
    double start = clock_now(), *pace = pace_of(station, trial->study);
    for (int i = 0; i < trial->count; i++)
        trial->entries[i].origin = origin_of(&station->board);
    if (trial_is_sound(trial) && !take_pace(trial, station, pace, err))
        return false;
    for (int turn = 0; turn < trial->rounds * trial->count && trial_is_sound(trial); turn++) {
        struct measurement *entry = &trial->entries[turn % trial->count];
        entry->pace = *pace;
        entry->slowness = *pace > 0 && trial->usual_pace > 0 ? *pace / trial->usual_pace : 1;
        if (!measure(station, &trial->study->exam, trial->answer_seconds, entry, err))
            return false;
        trial->seconds[turn % trial->count][turn / trial->count] = entry->verdict.seconds[0];
    }
    const struct measurement *first = &trial->entries[0];
    if (*pace == 0 && first->status == STATUS_OK && study_is_default(trial->study, &first->candidate))
        *pace = median(first->verdict.seconds, first->verdict.seconds_count);
    trial->board_seconds = clock_now() - start;
    return true;
}
