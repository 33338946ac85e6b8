#pragma once

#include "host/record/log.h"
#include "host/record/scan.h"

enum field {
    FIELD_VERSION,
    FIELD_ID,
    FIELD_TASK,
    FIELD_TARGET,
    FIELD_THREADS,
    FIELD_TEMPLATE,
    FIELD_TEMPLATE_VERSION,
    FIELD_CONFIG,
    FIELD_BOARD,
    FIELD_CPU,
    FIELD_STATUS,
    FIELD_SECONDS,
    FIELD_NUMBER,
    FIELD_DEFAULT_SECONDS,
    FIELD_DEFAULT_DIGEST,
    FIELD_EVICTED,
    FIELD_MESSAGE,
    FIELD_CELSIUS,
    FIELD_MEGAHERTZ,
    FIELD_UNDER_VOLTAGE,
    FIELD_SOFT_LIMIT,
    FIELD_TIME,
    FIELD_STARTED,
    FIELD_ELAPSED,
    FIELD_DEFAULT,
    FIELD_EMULATED,
    FIELD_LIMIT,
    FIELD_KIND,
    FIELD_TRIALS,
    FIELD_RETIMED_SECONDS,
    FIELD_IN_NETWORK,
    FIELD_MODEL,
    FIELD_TUNED_SECONDS,
    FIELD_SLOWER_FUSIONS,
    FIELD_PARTS,
    FIELD_BUSY,
    FIELD_NOISE,
    FIELD_GRAPH,
    FIELD_PATH,
    FIELD_COUNT,
};

/* One line of a log, taken apart. */
struct line {
    struct span fields[FIELD_COUNT];
};

/* False unless `text` is one whole JSON object. */
bool line_split(const char *text, struct line *out);
/* Adds what the line holds to the log. A kind of line that this hone does not know is no error. */
MUST_USE bool line_decode(struct log *, const struct line *, struct error *);
