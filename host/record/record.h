#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "host/space/space.h"

#include <jansson.h>

enum { LOG_VERSION = 1, ID_LENGTH = 12 };

enum status {
    STATUS_OK,
    STATUS_TOO_SLOW,
    STATUS_INVALID,
    STATUS_COMPILE_ERROR,
    STATUS_COMPILE_TIMEOUT,
    STATUS_WRONG_RESULT,
    STATUS_CRASHED,
    STATUS_RUN_TIMEOUT,
    STATUS_OUT_OF_MEMORY,
    STATUS_COUNT,
};
extern const char *const status_names[STATUS_COUNT];

static inline bool status_failed(enum status status)
{
    return status > STATUS_TOO_SLOW;
}

/* What a time belongs to. Times under different keys are never compared. */
struct record_key {
    const char *task, *target;
    int threads;
    bool emulated;
};

struct knob_setting {
    const char *name, *value;
};

/* One trial. */
struct record {
    struct record_key key;
    const char *id, *template, *board, *cpu;
    int template_version;
    const struct knob_setting *config;
    int knob_count;
    bool is_default;
    enum status status;
    const char *message;
    const double *seconds;
    int repeat;
    int64_t number;
    double pace;               /* the default config's seconds on the same board; 0 when unknown */
    double limit;              /* the seconds that a timeout ran into */
    double time;               /* since 1970 */
    double celsius, megahertz; /* 0 when unknown */
    bool under_voltage;
};

/* Finalists timed side by side. */
struct retiming {
    struct record_key key;
    const char *board;
    double time;
    const char **ids;
    const double *seconds;
    int count;
};

double median(const double values[], int count);
const char *record_new_id(struct arena *);
/* "tile_rows=6 tile_vectors=4 ..." */
const char *record_config_text(struct arena *, const struct record *);

void record_set_config(struct arena *, struct record *, const struct space *, const struct config *);
/* False unless the record names exactly this space's knobs, each with one of its values. */
bool record_get_config(const struct record *, const struct space *, struct config *out);

json_t *record_config_to_json(const struct record *);
json_t *record_to_json(const struct record *);
json_t *retiming_to_json(const struct retiming *);
MUST_USE bool record_from_json(struct arena *, json_t *, struct record *out, struct error *);
MUST_USE bool retiming_from_json(struct arena *, json_t *, struct retiming *out, struct error *);
/* Any bytes as a JSON string: what is not UTF-8 becomes '?'. */
json_t *json_text(const char *);
