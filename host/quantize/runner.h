/* A network that runs in this process, on the code that a library for this machine would have. */
#pragma once

#include "common/runtime/pool.h"
#include "host/import/npy.h"
#include "host/quantize/samples.h"
#include "host/quantize/subject.h"
#include "host/target/target.h"

/* What all the runs of one quantization share. */
struct bench {
    const struct subject *subject;
    const struct samples *samples; /* or NULL */
    const struct target *target;   /* where its arithmetic differs from this machine's, its kernels are used */
    struct pool *pool;
    double compile_seconds;
};

struct runner;

/* NULL on failure. */
struct runner *runner_open(const struct bench *, const struct variant *, struct error *);
/* Takes NULL. */
void runner_close(struct runner *);

/* The next run is the first of a stream. */
void runner_reset(struct runner *);
/* A state that has grown to its bound begins again. */
MUST_USE bool runner_run(struct runner *, int sample, struct error *);
MUST_USE bool runner_run_sample(struct runner *, const struct sample *, struct error *);
/* The memory of the last input, for a variant that has added one. It keeps its values from run to run. */
void *runner_last_input(struct runner *);
/* The output of that name, until the next run. */
struct npy runner_output(const struct runner *, const char *name);
/* The same for each of the subject's ends. */
struct npy *runner_ends(struct arena *, const struct runner *);
double runner_flops(const struct runner *);
