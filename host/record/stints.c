/* How long the runs of a log took. */

#include "host/record/log.h"

#include <math.h>
#include <stdlib.h>

/* Older logs have only each line's time. A longer silence than this is taken to lie between two runs. */
#define LONGEST_GAP_SECONDS 20.0
#define LATEST_TIME 1e11

void log_add_moment(struct log *log, double time, double started, double elapsed)
{
    struct stint stint = started > 0 ? (struct stint){started, started + elapsed} : (struct stint){time, time};
    if (!(stint.start > 0 && stint.end >= stint.start && stint.end < LATEST_TIME))
        return;

    struct stint *last = log->stints.count ? &log->stints.items[log->stints.count - 1] : NULL;
    double slack = started > 0 ? 0 : LONGEST_GAP_SECONDS;
    if (last && stint.start >= last->start && stint.start <= last->end + slack)
        last->end = fmax(last->end, stint.end);
    else
        LIST_PUSH(log->arena, log->stints, stint);
}

static int earlier_first(const void *first, const void *second)
{
    const struct stint *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

double log_seconds_spent(struct arena *arena, const struct log *log)
{
    size_t count = (size_t)log->stints.count;
    if (!count)
        return 0;
    struct stint *stints = arena_copy(arena, log->stints.items, count * sizeof *stints);
    qsort(stints, count, sizeof *stints, earlier_first);

    double spent = 0, reached = 0;
    for (size_t i = 0; i < count; i++) {
        spent += fmax(stints[i].end - fmax(stints[i].start, reached), 0);
        reached = fmax(reached, stints[i].end);
    }
    return spent;
}
