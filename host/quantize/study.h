/* What the samples say of a model. */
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

void divide_samples(struct study *);
/* Runs the float model on that one of the calibration samples, and shows the judge its results. */
MUST_USE bool study_original(struct study *, const char *stage, int position, struct error *);
/* On the held-out samples, once the judge has settled. */
MUST_USE bool judge_recipe(const struct study *, const struct recipe *, struct findings *out, struct error *);
/* Among the pool's threads. `stage` may be NULL. Fails only if the user interrupts. */
MUST_USE bool share_out(const struct study *, const char *stage, void (*work_on)(void *context, int item),
                        void *context, int count, struct error *);

/* Divides the samples, and gives each layer its forms (calibration/calibrate.c). */
MUST_USE bool calibrate(struct study *, struct error *);
/* Gives each layer its influence (influence.c). */
MUST_USE bool measure_influences(struct study *, struct error *);
