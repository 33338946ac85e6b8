#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "host/space/space.h"

#include <jansson.h>

enum { LOG_VERSION = 1, ID_LENGTH = 12 };
#define MOST_BUSY 0.99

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

/* One trial. A log may hold millions, so the fields are in an order that leaves no gaps. */
struct record {
    struct record_key key;
    const char *id, *template, *board, *cpu, *message;
    const char *knob_names, *knob_values; /* each followed by a newline */
    const char *file;                     /* that it was read from, or NULL */
    const double *seconds;
    double baseline_seconds;   /* the default config's, on the same board, at about that time; 0 when unknown */
    double limit;              /* the seconds that a timeout ran into */
    double time;               /* since 1970 */
    double celsius, megahertz; /* 0 when unknown */
    float busy;                /* the share of the time that other programs took from it or its baseline; else 0 */
    int template_version, knob_count, repeat, number;
    int default_digest; /* a digest of that default config */
    int evicted;        /* bytes of other work that stood between its calls */
    enum status status;
    bool is_default, under_voltage, soft_limit;
};

/* Finalists timed side by side. */
struct retiming {
    struct record_key key;
    const char *board;
    double time;
    const char **ids;
    const double *seconds;
    int count;
    double noise;    /* the relative uncertainty of a ratio of its times; 0 when unknown */
    bool busy;       /* the board was, so it decides nothing */
    bool in_network; /* so that only the ratio of its times can be set beside other retimings */
};

/* The layers of a network that have one task, or the same operators. */
struct network_part {
    const char *name;
    int layers;
    double seconds; /* of them all */
};

typedef LIST(struct network_part) part_list;

/* Which tasks a model has, and how often. */
struct outline {
    const char *path;
    const char *graph; /* a digest, which tells apart two models of one name */
    part_list parts;   /* without times */
};

/* A whole network, timed in turn with default and tuned configs. */
struct confirmation {
    struct record_key key; /* its task is the model's file name */
    const char *id;        /* a digest of the configs that it left standing */
    const char *graph;     /* as its outline has it; "" in older logs */
    const char *board;
    double default_seconds, tuned_seconds;
    const char *slower_fusions; /* a digest of the tuned graph if its fusions lost to the default's; else "" */
    part_list parts;            /* of the tuned network */
    double time;
};

double median(const double values[], int count);
/* Two standard errors of their mean, relative to it; 0 for fewer than two. */
double relative_noise(const double values[], int count);
/* "1.08x +-0.02"; or "none", if noise can explain it. */
struct label label_gain(double gain, double noise);
const char *record_new_id(struct arena *);
/* "tile_rows=6 tile_vectors=4 ..." */
const char *record_config_text(struct arena *, const struct record *);

/* Steps through a record's config. The texts have no NUL at their ends. */
struct knob_reader {
    const char *name, *value;
    size_t name_length, value_length;
    bool started;
};

struct knob_reader record_knobs(const struct record *);
bool knobs_next(struct knob_reader *);
/* The position of the record's value among the knob's, or -1. */
int record_choice(const struct record *, const struct knob *);

void record_set_config(struct arena *, struct record *, const struct space *, const struct config *);
/* False unless the record names this space's knobs and no others, each with one of its values. It may omit those
 * that may be absent. */
bool record_get_config(const struct record *, const struct space *, struct config *out);

json_t *record_config_to_json(const struct record *);
json_t *record_to_json(const struct record *);
json_t *retiming_to_json(const struct retiming *);
json_t *outline_to_json(const struct outline *);
json_t *confirmation_to_json(const struct confirmation *);
/* Any bytes as a JSON string: what is not UTF-8 becomes '?'. */
json_t *json_text(const char *);
