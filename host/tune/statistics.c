#include "host/tune/statistics.h"

#include <math.h>
#include <stdlib.h>

#define REAL_GAIN 0.99
#define GAIN_MEMORY 24.0 /* in trials */

bool times_teach(const struct record_key *key)
{
    return !key->emulated || getenv("HONE_MODELLED_CLOCK");
}

/* An emulated time is never a gain, except over having none. */
void curve_add(struct curve *curve, const struct record *record, double seconds)
{
    bool ok = record->status == STATUS_OK;
    bool is_first = ok && curve->best_seconds == 0;
    bool competes = ok && !is_first && times_teach(&record->key);
    bool is_real_gain = competes && seconds < REAL_GAIN * curve->best_seconds;
    double gain = competes ? fmax(1 - seconds / curve->best_seconds, 0) : 0;

    if (is_first || gain > 0)
        curve->best_seconds = seconds;
    curve->trials_since_gain = is_first || is_real_gain ? 0 : curve->trials_since_gain + 1;
    curve->recent_gain += (gain - curve->recent_gain) / GAIN_MEMORY;
}

void curve_settle_default(struct curve *curve, const struct record *record, double seconds)
{
    curve->default_settled = true;
    if (record->status == STATUS_OK)
        curve->default_seconds = seconds;
}

void run_counts_add(struct run_counts *counts, const struct record *record, double board_seconds)
{
    enum status status = record->status;
    counts->total++;
    counts->by_status[status]++;
    if (!counts->examples[status])
        counts->examples[status] = record;
    counts->board_seconds += board_seconds;
    if (status == STATUS_OK)
        counts->ok_board_seconds += board_seconds;
    counts->streak = status_failed(status) && status == counts->last_status ? counts->streak + 1 : 1;
    counts->last_status = status;
    counts->last_was_busy = record->busy > 0;
    counts->busy += counts->last_was_busy;
}
