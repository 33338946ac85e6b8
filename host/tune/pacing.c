#include "host/tune/pacing.h"

#include "common/base/clock.h"

#include <math.h>

enum { LEAST_TRIALS_BETWEEN = 6 };
#define NOISE 0.06
#define SHORTEST_INTERVAL 0.75
#define LONGEST_INTERVAL 6.0
#define INTERVAL_GROWTH 1.2

struct pacing *pacing_of(struct station *station, const struct study *study)
{
    station->paces.arena = &station->arena;
    struct pacing **pacing = (struct pacing **)table_insert(&station->paces, (const void *)&study, sizeof(void *));
    if (!*pacing)
        *pacing = ARENA_NEW(&station->arena, struct pacing);
    return *pacing;
}

/* A board that keeps its pace is asked less and less often. After a pause in its trials, a study asks at once. */
bool pacing_is_due(const struct pacing *pacing, const struct station *station)
{
    double age = clock_now() - pacing->taken_at;
    return pacing->taken_at == 0 || (age > fmax(station->pace_interval, SHORTEST_INTERVAL) &&
                                     (pacing->trials_since >= LEAST_TRIALS_BETWEEN || station->last_paced != pacing));
}

bool pacing_refresh(struct pacing *pacing, struct station *station, const struct study *study, double limit_seconds,
                    struct error *err)
{
    struct measurement m = {
        .artifact = study->default_code, .timing = policy_timing(study->policy, false), .limit_seconds = limit_seconds};
    m.timing.cooldown_ms = 0;
    m.timing.evict_bytes = (uint64_t)study->evicted;
    if (!m.artifact.blob.size)
        return true;
    if (!measure(station, &study->exam, limit_seconds, &m, err))
        return false;
    double seconds = m.status == STATUS_OK ? median(m.verdict.seconds, m.verdict.seconds_count) : pacing->seconds;
    bool steady = fabs(seconds - pacing->seconds) <= NOISE * pacing->seconds;
    *pacing = (struct pacing){.seconds = steady ? pacing->seconds : seconds, .taken_at = clock_now()};
    station->pace_interval =
        steady ? fmin(INTERVAL_GROWTH * fmax(station->pace_interval, SHORTEST_INTERVAL), LONGEST_INTERVAL) : 0;
    station->last_paced = pacing;
    return true;
}
