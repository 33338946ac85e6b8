#include "host/measure/drift.h"

#include <math.h>

enum { LEAST_TRIALS_BETWEEN = 6 };
#define NOISE 0.06
#define SHORTEST_INTERVAL 0.75
#define LONGEST_INTERVAL 6.0
#define INTERVAL_GROWTH 1.2

uint32_t gear_of(const wire_Health *health)
{
    enum { STEP_KHZ = 20000 }; /* more than a measured clock wobbles */
    uint32_t step = health->clock_is_set ? (health->clock_khz + STEP_KHZ / 2) / STEP_KHZ : 0;
    return 2 * step + health->soft_limit;
}

struct board_baseline *drift_baseline(struct drift *drift, const struct setup *setup)
{
    drift->baselines.arena = &drift->arena;
    void **baseline = table_insert(&drift->baselines, (const void *)&setup, sizeof(void *));
    if (!*baseline)
        *baseline = ARENA_NEW(&drift->arena, struct board_baseline);
    return *baseline;
}

static double interval_of(const struct drift *drift)
{
    return fmax(drift->interval, SHORTEST_INTERVAL);
}

/* A task whose trials have paused for another's does not wait for a number of them. */
bool drift_is_due(const struct drift *drift, const struct board_baseline *baseline, double now)
{
    bool is_old = now - baseline->taken_at > interval_of(drift);
    bool has_paused = drift->last_taken != baseline;
    return baseline->taken_at == 0 || (is_old && (has_paused || baseline->trials_since >= LEAST_TRIALS_BETWEEN));
}

/* A steady board is asked less and less often. */
void drift_observe(struct drift *drift, struct board_baseline *baseline, double seconds, double now)
{
    bool steady = fabs(seconds - baseline->seconds) <= NOISE * baseline->seconds;
    *baseline = (struct board_baseline){.seconds = steady ? baseline->seconds : seconds, .taken_at = now};
    drift->interval = steady ? fmin(INTERVAL_GROWTH * interval_of(drift), LONGEST_INTERVAL) : 0;
    drift->last_taken = baseline;
}

void drift_free(struct drift *drift)
{
    arena_free(&drift->arena);
}
