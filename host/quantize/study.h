/* What the samples say of a model. These run in order. */
#pragma once

#include "host/quantize/judge/judge.h"
#include "host/quantize/runner.h"

typedef LIST(int) sample_list;

/* Hears how far a stage of the work has come. */
struct onlooker {
    void (*advance)(struct onlooker *, const char *stage, int done, int total);
};

struct study {
    struct subject *subject;
    struct bench bench;
    struct onlooker *onlooker;

    sample_list calibration, held_out; /* each in the order of the stream */
    struct runner *original;           /* the float model. Close it in any case */
    struct judge *judge;
};

/* Divides the samples, and gives each layer its forms (calibration/calibrate.c). */
MUST_USE bool calibrate(struct study *, struct error *);
/* Gives each layer its influence (influence.c). */
MUST_USE bool measure_influences(struct study *, struct error *);
