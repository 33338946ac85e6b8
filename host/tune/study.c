#include "host/tune/study.h"

#include "common/base/text.h"

#include <math.h>
#include <string.h>

enum {
    LONGEST_STREAK = 16,
    REFERENCE_CONFIG_TRIES = 8,
};
#define NO_ANSWERS "there are no right answers to check against, since "
#define LEAST_PATIENCE 24.0
#define MOST_PATIENCE 100.0
#define PATIENCE_SECONDS 10.0 /* of single calls */
#define REAL_GAIN 0.99
/* A candidate whose warm call is this much slower than the best is not worth timing with care. */
#define CUTOFF_RATIO 2.0
#define CUTOFF_SLACK_SECONDS 5e-6

bool study_is_default(const struct study *study, const struct candidate *candidate)
{
    return memcmp(candidate, &study->subject->defaults[0], sizeof *candidate) == 0;
}

static void learn(struct study *study, const struct candidate *candidate, const struct record *record)
{
    double seconds = status_failed(record->status) ? INFINITY : scaled_seconds(study->group, record);
    bool emulated = study->group->key.emulated, ok = record->status == STATUS_OK;
    if (!emulated)
        search_observe(&study->search, candidate, seconds);
    if (study_is_default(study, candidate)) {
        study->default_settled = true;
        study->default_seconds = ok ? seconds : study->default_seconds;
    }
    bool first = study->best_seconds == 0;
    study->trials_since_gain =
        ok && (first || (seconds < REAL_GAIN * study->best_seconds && !emulated)) ? 0 : study->trials_since_gain + 1;
    if (ok && (first || (seconds < study->best_seconds && !emulated)))
        study->best_seconds = seconds;
}

static void resume(struct study *study)
{
    struct arena scratch = {0};
    struct table latest = {.arena = &scratch}; /* by candidate: its last record, unless one has succeeded */
    LIST(struct candidate) order = {0};
    for (int i = 0; i < study->group->records.count; i++) {
        const struct record *record = study->group->records.items[i];
        struct candidate candidate;
        if (!subject_recognize(study->subject, record, &candidate))
            continue;
        const struct record **known = (const struct record **)table_insert(&latest, &candidate, sizeof candidate);
        if (!*known)
            LIST_PUSH(&scratch, order, candidate);
        if (!*known || status_failed((*known)->status))
            *known = record;
    }
    for (int i = 0; i < order.count; i++) {
        const struct record *record = table_find(&latest, &order.items[i], sizeof order.items[i]);
        search_take(&study->search, &order.items[i]);
        learn(study, &order.items[i], record);
        if (status_failed(record->status))
            LIST_PUSH(study->arena, study->retries, (struct retry){order.items[i], record});
    }
    study->trials = order.count;
    arena_free(&scratch);
}

static double run_limit(const struct study *study, bool by_size_alone)
{
    struct workload_size size = {study->subject->tunable.flops, (double)study->bytes,
                                 by_size_alone ? 0 : study->default_seconds, study->group->key.emulated};
    return policy_run_limit(study->policy, &size);
}

static bool deserves_retry(const struct study *study, const struct retry *retry)
{
    const struct record *record = retry->record;
    double limit = record->status == STATUS_RUN_TIMEOUT ? run_limit(study, record->is_default)
                                                        : policy_compile_limit(study->policy);
    bool timed_out = record->status == STATUS_RUN_TIMEOUT || record->status == STATUS_COMPILE_TIMEOUT;
    return study->goal->retry_failed || (timed_out && limit > 1.001 * record->limit) ||
           (record->status == STATUS_OUT_OF_MEMORY && record->is_default); /* this board may be a larger one */
}

/* The position of the next failure to try again, or -1. The default config's comes first. */
static int next_retry(const struct study *study)
{
    int found = -1;
    for (int i = study->retries.count - 1; i >= 0; i--) {
        if (!deserves_retry(study, &study->retries.items[i]))
            continue;
        if (study_is_default(study, &study->retries.items[i].candidate))
            return i;
        found = i;
    }
    return found;
}

struct study *study_create(struct arena *arena, const struct subject *subject, bool emulated, struct log *log,
                           const struct goal *goal, const struct policy *policy)
{
    struct study *study = ARENA_NEW(arena, struct study);
    struct record_key key = subject_key(subject, emulated);
    study->arena = arena;
    study->subject = subject;
    study->goal = goal;
    study->policy = policy;
    study->group = log_group(log, &key);
    study->logged_paces = study->group->paces; /* a list only grows, and leaves its old items in place */
    study->search = search_create(arena, &subject->domain, goal->seed);
    exam_describe(&study->exam, subject);
    struct artifact sizes = artifact_sizes(subject, &subject->defaults[0]);
    study->bytes = exam_bytes(&study->exam, &sizes);
    resume(study);
    int retry = next_retry(study);
    study->default_settled &= retry < 0 || !study_is_default(study, &study->retries.items[retry].candidate);
    return study;
}

/* A user's reference does not depend on the knobs, so any config that compiles can supply it. */
static enum work_outcome build_known_good(struct study *study, struct worker *worker, struct error *err)
{
    struct artifact_request request = {study->subject, study->subject->defaults[0], PRODUCE_REFERENCE_BLOB};
    struct artifact *built = &study->exam.known_good;
    double limit = policy_compile_limit(study->policy);
    enum work_outcome outcome = artifact_build(worker, &request, limit, study->arena, built, err);

    struct search others = search_create(study->arena, &study->subject->domain, 0);
    struct error ignored;
    search_take(&others, &request.candidate);
    for (int try = 0; outcome == WORK_FAILED && !study->exam.is_layer && try < REFERENCE_CONFIG_TRIES; try++) {
        if (!search_take_random(&others, &request.candidate) ||
            artifact_build(worker, &request, limit, study->arena, built, &ignored) != WORK_DONE)
            continue;
        if (built->is_reference)
            return WORK_DONE;
        *built = (struct artifact){0};
        break;
    }
    return outcome;
}

bool study_prepare(struct study *study, struct error *err)
{
    if (study->prepared)
        return true;
    study->prepared = true;
    struct worker worker = {0};
    enum work_outcome outcome = build_known_good(study, &worker, err);
    study->default_code = study->exam.known_good;
    if (study->exam.known_good.is_reference) {
        struct artifact_request request = {study->subject, study->subject->defaults[0], PRODUCE_BLOB};
        struct error ignored; /* its own trial tells why it does not compile */
        if (artifact_build(&worker, &request, policy_compile_limit(study->policy), study->arena, &study->default_code,
                           &ignored) != WORK_DONE)
            study->default_code = (struct artifact){0};
    }
    worker_stop(&worker);
    if (outcome == WORK_LOST)
        return false;
    if (study->exam.is_layer)
        return exam_compute_answers(study->arena, &study->exam, study->subject->tunable.task, err);
    if (outcome != WORK_DONE && study->default_settled) /* if not, the default's own trial is about to show why */
        study->failure = arena_printf(study->arena, NO_ANSWERS "the default config does not compile: %s", err->text);
    study->exam.compile_failure = outcome == WORK_DONE ? NULL : arena_printf(study->arena, "%s", err->text);
    return true;
}

/* How many trials without a gain end a task that was given no other end: fewer, where each takes long. */
static int64_t default_patience(const struct study *study)
{
    double affordable = PATIENCE_SECONDS / MAX(study->default_seconds, 1e-9);
    return (int64_t)MAX(MIN(affordable, MOST_PATIENCE), LEAST_PATIENCE);
}

static int64_t new_configs_wanted(const struct study *study)
{
    const struct goal *goal = study->goal;
    bool unbounded = goal->trials == NOT_GIVEN && goal->seconds == NOT_GIVEN;
    int64_t patience = goal->early_stop == NOT_GIVEN && unbounded ? default_patience(study) : goal->early_stop;
    int64_t by_count = goal->trials == NOT_GIVEN ? INT32_MAX : goal->trials - study->trials;
    int64_t by_patience = patience == NOT_GIVEN ? INT32_MAX : patience - study->trials_since_gain - study->in_flight;
    return study->exhausted || study->failure ? 0 : MAX(MIN(by_count, by_patience), 0);
}

int64_t study_trials_left(const struct study *study)
{
    return study->in_flight + new_configs_wanted(study);
}

int study_finished_trials(const struct study *study)
{
    int finished = 0;
    for (int status = 0; status < STATUS_COUNT; status++)
        finished += study->counts[status];
    return finished;
}

bool study_has_work(const struct study *study)
{
    return !study->failure && (new_configs_wanted(study) || next_retry(study) >= 0);
}

bool study_can_propose(const struct study *study)
{
    return !study->stranded && (study->default_settled || !study->in_flight) && study_has_work(study);
}

void study_withdraw(struct study *study)
{
    study->in_flight--;
}

struct measurement study_shortage(const struct study *study, const struct station *station)
{
    struct measurement m = {
        .candidate = study->subject->defaults[0], .origin = origin_of(&station->board), .status = STATUS_OUT_OF_MEMORY};
    TEXT_COPY(m.message, station_shortage(station, study->bytes).text);
    return m;
}

static bool propose_one_known(struct study *study, struct candidate *out)
{
    const struct subject *subject = study->subject;
    int retry = search_is_taken(&study->search, &subject->defaults[0]) ? next_retry(study) : -1;
    if (retry >= 0) {
        *out = study->retries.items[retry].candidate;
        study->retries.items[retry] = study->retries.items[--study->retries.count];
        return true;
    }
    for (int i = 0; i < subject->default_count && (i == 0 || new_configs_wanted(study)); i++) {
        *out = subject->defaults[i];
        if (search_take(&study->search, out)) {
            study->trials++;
            return true;
        }
    }
    return false;
}

bool study_propose(struct study *study, struct candidate out[], int *count, struct error *err)
{
    const struct goal *goal = study->goal;
    int room = study->failure ? 0 : study->default_settled ? *count : 1;
    for (*count = 0; *count < room && propose_one_known(study, &out[*count]); ++*count)
        study->in_flight++;
    int64_t wanted = MIN(new_configs_wanted(study), room - *count);
    if (wanted <= 0)
        return true;

    int fresh = (int)wanted;
    if (!goal->tuner->propose(&study->search, &out[*count], &fresh, err))
        return false;
    study->exhausted = fresh < wanted;
    study->trials += fresh;
    study->in_flight += fresh;
    *count += fresh;
    return true;
}

struct measurement study_measurement(const struct study *study, const struct candidate *candidate)
{
    bool emulated = study->group->key.emulated, is_baseline = study_is_default(study, candidate);
    struct measurement m = {.candidate = *candidate,
                            .timing = policy_timing(study->policy, emulated),
                            .limit_seconds = run_limit(study, is_baseline)};
    if (study->best_seconds > 0 && !emulated && !is_baseline)
        m.timing.cutoff = CUTOFF_RATIO * study->best_seconds + CUTOFF_SLACK_SECONDS;
    return m;
}

double study_answer_limit(const struct study *study)
{
    /* A reference is often far slower than any candidate, so a limit chosen for those may only raise its own. */
    struct policy derived = *study->policy;
    derived.run_seconds = NOT_GIVEN;
    struct workload_size size = {study->subject->tunable.flops, (double)study->bytes, 0, study->group->key.emulated};
    double own = study->exam.known_good.is_reference ? policy_run_limit(&derived, &size) : 0,
           general = run_limit(study, true);
    return MAX(own, general);
}

bool study_blames_default(const struct study *study, const struct measurement *m)
{
    return study_is_default(study, &m->candidate) && !study->exam.known_good.is_reference &&
           !study->exam.compile_failure;
}

const char *study_explain_reference(const struct study *study, const struct measurement *m)
{
    bool is_reference = study->exam.known_good.is_reference || (m->reference_failed && study->exam.compile_failure);
    return arena_printf(study->arena, NO_ANSWERS "%s ended in %s: %s",
                        is_reference ? "the function 'reference'" : "the default config", status_names[m->status],
                        m->message);
}

void study_observe(struct study *study, const struct candidate *candidate, const struct record *record,
                   double board_seconds)
{
    enum status status = record->status;
    learn(study, candidate, record);
    study->in_flight--;
    study->counts[status]++;
    study->examples[status] = study->examples[status] ? study->examples[status] : record;
    study->board_seconds += board_seconds;
    study->ok_board_seconds += status == STATUS_OK ? board_seconds : 0;
    study->streak = status_failed(status) && status == study->streak_status ? study->streak + 1 : 1;
    study->streak_status = status;
    if (study->streak >= LONGEST_STREAK && !study->failure)
        study->failure = arena_printf(study->arena, "%d trials in a row ended in %s, the last with: %s", study->streak,
                                      status_names[status], record->message);
}

static bool is_among(const struct study *study, const struct record *record, const struct record *const list[],
                     int count)
{
    struct candidate candidate, other;
    subject_recognize(study->subject, record, &candidate);
    for (int i = 0; i < count; i++)
        if (subject_recognize(study->subject, list[i], &other) && memcmp(&candidate, &other, sizeof other) == 0)
            return true;
    return false;
}

int study_finalists(const struct study *study, const struct record *out[MAX_FINALISTS])
{
    const struct group *group = study->group;
    struct standing standing = subject_standing(study->subject, group);
    if (group->key.emulated || !study->counts[STATUS_OK] || !standing.best)
        return 0;
    int count = 0;
    if (standing.baseline)
        out[count++] = standing.baseline;
    if (!is_among(study, standing.best, out, count))
        out[count++] = standing.best;
    while (count < MAX_FINALISTS) {
        const struct record *next = NULL;
        double least = INFINITY;
        for (int i = 0; i < group->records.count; i++) {
            const struct record *record = group->records.items[i];
            double seconds = scaled_seconds(group, record);
            if (record->status == STATUS_OK && seconds < least &&
                subject_recognize(study->subject, record, &(struct candidate){0}) &&
                !is_among(study, record, out, count))
                next = record, least = seconds;
        }
        if (!next)
            break;
        out[count++] = next;
    }
    return count > 1 ? count : 0;
}
