#include "host/measure/trial.h"

#include "common/base/text.h"

#define SUSPICIOUS_GAIN 0.98
/* What a socket takes without waiting for a busy agent to read. */
#define LARGEST_EARLY_BLOB (48 * KIB)

/* It has compiled, and no board has gone down under it. */
static bool is_routine(const struct trial *trial)
{
    return !status_failed(trial->measurement.status) && !trial->measurement.strikes;
}

static bool baseline_is_due(const struct setup *setup, struct measurer *measurer)
{
    const struct board_baseline *baseline = drift_baseline(&measurer->drift, setup);
    bool can_mend = baseline->busy > 0 && measurer->busy_streak == 0;
    return can_mend || drift_is_due(&measurer->drift, baseline, measurer->backend->now());
}

/* A row of trials must break off now and then, to let the default config in. */
bool trial_can_follow(const struct trial *trial, const struct trial *next, const struct setup *setup,
                      struct measurer *measurer)
{
    if (!is_routine(trial) || !is_routine(next) || next->measurement.artifact.blob.size > LARGEST_EARLY_BLOB)
        return false;
    return measurer->early == EARLY_NONE || !baseline_is_due(setup, measurer);
}

static bool take_baseline(struct board_baseline *baseline, const struct setup *setup, struct measurer *measurer,
                          struct error *err)
{
    struct measurement m = measurement_create(setup, &setup->search_space->defaults[0], 0);
    m.limit_seconds = setup_answer_limit(setup);
    m.timing.cooldown_ms = 0;
    if (!m.artifact.blob.size)
        return true;
    if (!measure(measurer, setup, &m, err))
        return false;
    uint32_t gear = baseline->gear;
    bool is_worse = m.busy > 0 && baseline->taken_at > 0 && baseline->busy == 0 && gear == gear_of(&m.verdict.health);
    bool keeps_last = m.status != STATUS_OK || is_worse;
    double busy = keeps_last ? baseline->busy : m.busy;
    drift_observe(&measurer->drift, baseline, keeps_last ? baseline->seconds : measurement_seconds(&m),
                  measurer->backend->now());
    baseline->busy = busy;
    baseline->gear = keeps_last ? gear : gear_of(&m.verdict.health);
    return true;
}

static bool update_baseline_before(const struct trial *trial, struct board_baseline *baseline,
                                   const struct setup *setup, struct measurer *measurer, struct error *err)
{
    if (trial->baseline.seconds == 0)
        return true;
    if (baseline->seconds == 0 && text_equal(trial->baseline.board, measurer->board.name))
        baseline->seconds = trial->baseline.seconds;
    bool is_due = is_routine(trial) && measurer->early == EARLY_NONE && baseline_is_due(setup, measurer);
    return !is_due || take_baseline(baseline, setup, measurer, err);
}

/* A new best may only mean that the board has sped up, so it counts against the faster of the baselines around it. */
static bool update_baseline_after(struct trial *trial, struct board_baseline *baseline, const struct setup *setup,
                                  struct measurer *measurer, struct error *err)
{
    struct measurement *m = &trial->measurement;
    baseline->trials_since++;
    bool is_default = setup_is_default(setup, &m->candidate);
    m->busy = is_default ? m->busy : MAX(m->busy, baseline->busy);
    if (m->status != STATUS_OK)
        return true;
    double seconds = measurement_seconds(m);
    if (is_default)
        *baseline = (struct board_baseline){.seconds = seconds,
                                            .busy = m->busy,
                                            .gear = gear_of(&m->verdict.health),
                                            .taken_at = measurer->backend->now()};

    bool is_new_best = seconds < SUSPICIOUS_GAIN * trial->best_seconds * m->slowness;
    if (trial->baseline.seconds == 0 || !is_new_best)
        return true;
    if (!take_baseline(baseline, setup, measurer, err))
        return false;
    if (baseline->gear == trial->gear)
        m->baseline_seconds = MIN(m->baseline_seconds, baseline->seconds);
    return true;
}

static void place_on_board(struct trial *trial, const struct measurer *measurer, const struct board_baseline *baseline)
{
    struct measurement *m = &trial->measurement;
    bool is_scaled = baseline->seconds > 0 && trial->baseline.seconds > 0;
    m->origin = origin_of(&measurer->board);
    m->baseline_seconds = baseline->seconds;
    trial->gear = baseline->gear;
    m->slowness = is_scaled ? baseline->seconds / trial->baseline.seconds : 1;
}

/* A time means nothing beside a baseline from another clock, so both are taken again. */
static bool follow_clock(struct trial *trial, struct board_baseline *baseline, const struct setup *setup,
                         struct measurer *measurer, struct error *err)
{
    enum { TRIES = 3 };
    struct measurement *m = &trial->measurement;
    if (trial->baseline.seconds == 0 || baseline->taken_at == 0)
        return true;
    for (int try = 0; !status_failed(m->status) && gear_of(&m->verdict.health) != trial->gear; try++) {
        if (try == TRIES)
            return error_set(err, ERROR_FAULT, "its clock keeps changing from one trial to the next");
        if (!take_baseline(baseline, setup, measurer, err))
            return false;
        place_on_board(trial, measurer, baseline);
        if (!measure(measurer, setup, m, err))
            return false;
    }
    return true;
}

bool trial_measure(struct trial *trial, const struct setup *setup, struct measurer *measurer, struct trial *next,
                   struct error *err)
{
    double start = measurer->backend->now();
    struct board_baseline *baseline = drift_baseline(&measurer->drift, setup);
    if (!update_baseline_before(trial, baseline, setup, measurer, err))
        return false;
    if (measurer->early == EARLY_NONE || trial->gear == baseline->gear) /* or else it was sent with an old cutoff */
        place_on_board(trial, measurer, baseline);
    if (next)
        place_on_board(next, measurer, baseline);

    struct measurement *m = &trial->measurement;
    if (!status_failed(m->status) && !measure_in_turn(measurer, setup, m, next ? &next->measurement : NULL, err))
        return false;
    if (!follow_clock(trial, baseline, setup, measurer, err) ||
        !update_baseline_after(trial, baseline, setup, measurer, err))
        return false;
    trial->board_seconds = measurer->backend->now() - start;
    return true;
}
