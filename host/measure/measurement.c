#include "host/measure/measurement.h"

#include "common/base/text.h"
#include "host/measure/limits.h"
#include "host/target/core_names.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { STRIKES_TO_BLAME = 3 };

struct origin origin_of(const struct board *board)
{
    struct origin origin = {.emulated = board->emulated};
    TEXT_COPY(origin.board, board->name);
    const wire_Greeting *greeting = &board->greeting;
    if (board->emulated && board->local.command[0])
        TEXT_COPY(origin.cpu, "QEMU");
    else if (greeting->other_cores)
        snprintf(origin.cpu, sizeof origin.cpu, "%s, %s", greeting->cpu_model, label_cores(greeting->cpu_part).text);
    else
        TEXT_COPY(origin.cpu, greeting->cpu_model);
    return origin;
}

static wire_Timing timing_of(const struct measurement *m)
{
    wire_Timing timing = m->timing;
    timing.cutoff *= m->slowness > 0 ? m->slowness : 1;
    timing.second_cutoff *= m->slowness > 0 ? m->slowness : 1;
    return timing;
}

struct measurement measurement_create(const struct setup *setup, const struct candidate *candidate,
                                      double default_seconds)
{
    bool is_default = setup_is_default(setup, candidate);
    struct measurement m = {.candidate = *candidate,
                            .artifact = is_default ? setup->default_code : (struct artifact){0},
                            .timing = policy_timing(setup->policy, setup->key.emulated),
                            .limit_seconds = setup_run_limit(setup, is_default ? 0 : default_seconds)};
    m.timing.evict_bytes = (uint64_t)setup->evicted;
    return m;
}

struct measurement measurement_of_shortage(const struct setup *setup, const struct candidate *candidate,
                                           const struct measurer *measurer)
{
    struct measurement m = {
        .candidate = *candidate, .origin = origin_of(&measurer->board), .status = STATUS_OUT_OF_MEMORY};
    TEXT_COPY(m.message, measurer_shortage(measurer, setup->bytes).text);
    return m;
}

bool measurement_compile(struct arena *arena, struct worker *worker, const struct setup *setup, struct measurement *m,
                         struct error *err)
{
    if (m->artifact.blob.size)
        return true;
    struct artifact_request request = {setup->search_space, m->candidate, PRODUCE_BLOB};
    double limit_seconds = policy_compile_limit(setup->policy);
    enum work_outcome outcome = setup->backend->compile(worker, &request, limit_seconds, arena, &m->artifact, err);
    if (outcome == WORK_FAILED || outcome == WORK_TIMED_OUT) {
        m->status = outcome == WORK_FAILED ? STATUS_COMPILE_ERROR : STATUS_COMPILE_TIMEOUT;
        m->limit_seconds = limit_seconds;
        TEXT_COPY(m->message, err->text);
    }
    return outcome != WORK_LOST;
}

static void take_verdict(struct measurement *m, double limit_seconds)
{
    static const enum status statuses[] = {
        [wire_Verdict_Outcome_OK] = STATUS_OK,
        [wire_Verdict_Outcome_TOO_SLOW] = STATUS_TOO_SLOW,
        [wire_Verdict_Outcome_WRONG_RESULT] = STATUS_WRONG_RESULT,
        [wire_Verdict_Outcome_CRASHED] = STATUS_CRASHED,
        [wire_Verdict_Outcome_TIMEOUT] = STATUS_RUN_TIMEOUT,
        [wire_Verdict_Outcome_OUT_OF_MEMORY] = STATUS_OUT_OF_MEMORY,
    };
    m->status = statuses[m->verdict.outcome];
    m->limit_seconds = limit_seconds;
    TEXT_COPY(m->message, m->verdict.message);
    if (m->status == STATUS_RUN_TIMEOUT)
        snprintf(m->message, sizeof m->message,
                 "still running after %s, the limit for one trial; --run-timeout raises it",
                 label_seconds(limit_seconds).text);
    if (m->status == STATUS_TOO_SLOW) {
        wire_Timing timing = timing_of(m);
        double cutoff = timing.second_cutoff > 0 ? timing.second_cutoff : timing.cutoff;
        snprintf(m->message, sizeof m->message, "cut short: one call took %s, and a contender takes under %s",
                 label_seconds(m->verdict.seconds[0]).text, label_seconds(cutoff).text);
    }
    if (status_failed(m->status))
        m->verdict.seconds_count = 0;
}

static wire_Job with_limit(wire_Job job, double seconds)
{
    job.timeout_ms = (uint64_t)ceil(seconds * 1e3);
    return job;
}

/* A user's kernel gets its answers from the board, so its code may fail here. */
static bool load(struct measurer *measurer, const struct test_case *test_case, double answer_seconds,
                 struct measurement *m, struct error *err)
{
    if (measurer->loaded == test_case || test_case->is_layer)
        return measurer_load(measurer, test_case, err);
    wire_Job job = with_limit(test_case_answering_job(test_case, &test_case->known_good), answer_seconds);
    if (!measurer_load(measurer, test_case, err) ||
        !measurer_run(measurer, &job, test_case->known_good.blob, &m->verdict, &(bool){0}, err)) {
        measurer->loaded = NULL;
        return false;
    }
    m->reference_failed = m->verdict.outcome != wire_Verdict_Outcome_OK;
    measurer->loaded = m->reference_failed ? NULL : test_case;
    return true;
}

static bool board_is_sound(struct measurer *measurer, const struct test_case *test_case, double limit_seconds,
                           struct error *err)
{
    wire_Job job = with_limit(test_case_job(test_case, &test_case->known_good), limit_seconds);
    wire_Verdict verdict;
    return !test_case->known_good.blob.size ||
           measurer_run(measurer, &job, test_case->known_good.blob, &verdict, &(bool){0}, err);
}

static bool send_job(struct measurer *measurer, const struct test_case *test_case, const struct measurement *m,
                     struct error *err)
{
    wire_Job job = with_limit(test_case_job(test_case, &m->artifact), m->limit_seconds);
    job.has_timing = true;
    job.timing = timing_of(m);
    return measurer_send(measurer, &job, m->artifact.blob, err);
}

static bool run_candidate(struct measurer *measurer, const struct test_case *test_case, struct measurement *m,
                          const struct measurement *next, struct error *err)
{
    enum early_job own = measurer->early;
    bool suspect = false;
    measurer->early = EARLY_NONE;
    if (own == EARLY_NONE && !send_job(measurer, test_case, m, err))
        return false;
    if (next && !send_job(measurer, test_case, next, err))
        return false;
    measurer->early = next ? EARLY_SENT : EARLY_NONE;
    if (own == EARLY_ANSWERED)
        m->verdict = measurer->early_verdict;
    bool ok = own == EARLY_ANSWERED || measurer_await(measurer, &m->verdict, &suspect, err);
    m->strikes += suspect;
    return ok;
}

/* A job that comes between two of a row has to wait for the one that was sent early. */
bool measure(struct measurer *measurer, const struct setup *setup, struct measurement *m, struct error *err)
{
    bool interrupts = measurer->early != EARLY_NONE;
    if (measurer->early == EARLY_SENT && !measurer_await(measurer, &measurer->early_verdict, &(bool){0}, err))
        return false;
    measurer->early = EARLY_NONE;
    bool ok = measure_in_turn(measurer, setup, m, NULL, err);
    measurer->early = interrupts ? EARLY_ANSWERED : EARLY_NONE;
    return ok;
}

bool measure_in_turn(struct measurer *measurer, const struct setup *setup, struct measurement *m,
                     const struct measurement *next, struct error *err)
{
    const struct test_case *test_case = &setup->test_case;
    double answer_seconds = setup_answer_limit(setup);
    if (test_case->compile_failure) {
        m->reference_failed = true;
        m->status = STATUS_COMPILE_ERROR;
        TEXT_COPY(m->message, test_case->compile_failure);
        return true;
    }
    if (!measurer_connect(measurer, err) || !load(measurer, test_case, answer_seconds, m, err))
        return false;
    if (m->reference_failed) {
        take_verdict(m, answer_seconds);
        return true;
    }
    if (m->strikes && !board_is_sound(measurer, test_case, answer_seconds, err)) {
        m->strikes = 1; /* a board that fails under any code accuses none */
        return false;
    }

    if (m->strikes >= STRIKES_TO_BLAME) {
        m->verdict = (wire_Verdict){.outcome = wire_Verdict_Outcome_CRASHED};
        snprintf(m->verdict.message, sizeof m->verdict.message,
                 "it took the board down %d times, while the default config runs there", m->strikes);
    } else if (!run_candidate(measurer, test_case, m, next, err)) {
        return false;
    }
    take_verdict(m, m->limit_seconds);
    m->busy = measurer_busy_share(measurer, &m->verdict);
    measurer_succeeded(measurer);
    return true;
}

double measurement_seconds(const struct measurement *m)
{
    return median(m->verdict.seconds, m->verdict.seconds_count);
}

struct record *measurement_record(struct arena *arena, const struct measurement *m, const struct setup *setup)
{
    const struct search_space *search_space = setup->search_space;
    bool timed_out = m->status == STATUS_COMPILE_TIMEOUT || m->status == STATUS_RUN_TIMEOUT;
    const wire_Verdict *verdict = &m->verdict;
    struct record *record = ARENA_NEW(arena, struct record);
    *record = (struct record){
        .key = search_space_key(search_space, m->origin.emulated),
        .id = record_new_id(arena),
        .board = arena_printf(arena, "%s", m->origin.board),
        .cpu = arena_printf(arena, "%s", m->origin.cpu),
        .baseline_seconds = verdict->seconds_count ? m->baseline_seconds : 0,
        .busy = verdict->seconds_count ? (float)m->busy : 0,
        .status = m->status,
        .message = arena_printf(arena, "%s", m->message),
        .seconds = arena_copy(arena, verdict->seconds, verdict->seconds_count * sizeof *verdict->seconds),
        .repeat = verdict->seconds_count,
        .number = (int)verdict->number,
        .evicted = (int)m->timing.evict_bytes,
        .limit = timed_out ? m->limit_seconds : 0,
        .time = (double)time(NULL),
        .celsius = verdict->health.millidegrees / 1e3,
        .megahertz = verdict->health.clock_khz / 1e3,
        .under_voltage = verdict->health.under_voltage,
        .soft_limit = verdict->health.soft_limit,
    };
    search_space_describe(arena, search_space, &m->candidate, record);
    return record;
}
