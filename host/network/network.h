#pragma once

#include "common/runtime/library.h"
#include "host/candidate/footprint.h"
#include "host/codegen/sequence.h"
#include "host/network/choice/layers.h"
#include "host/network/weights.h"
#include "host/user_kernel/user_code.h"

#include <stdio.h>

/* A whole network, lowered and laid out in memory. `hone build` and `hone run` make the same code from it. */
struct network {
    const struct graph *graph;  /* with the fusions that were chosen */
    const struct layer *layers; /* one for each node */
    struct target target;

    LIST(struct named_kernel {
        const char *name;
        const struct kernel *kernel;
    })
    kernels;
    LIST(struct user_call) user_calls; /* the distinct ones */
    LIST(struct step) steps;
    LIST(const char *) checks; /* why a run ends with the status 1, 2 and so on: the graph's, and then overflows */
    struct weights weights;
    struct network_facts facts;
    const int64_t *state_offsets; /* in the workspace */

    /* For each layer with a task: the size of its packed weights, and which constants they are made of, or NULL. */
    int64_t *packed_sizes;
    const void **weight_sources;
    struct footprint plain_scratch; /* of the other layers */
    int64_t spare_bytes;            /* if a limit slowed it down: how far that is above the least possible */
};

/* For the chooser's target and threads. plan.h chooses the graph and the layers. */
struct network *network_lay_out(struct arena *, const struct chooser *, const struct graph *, const struct layer[]);
/* All that a context allocates, with the network's own number of threads. */
int64_t network_context_bytes(const struct network *);
/* That, and the weights. */
int64_t network_bytes(const struct network *);
/* Whether it stores any layer's in 32 bits. */
bool network_has_float_weights(const struct network *);
double network_flops(const struct network *);
/* How often a run takes each node. */
double *graph_usual_trips(struct arena *, const struct graph *);

/* These run LLVM, so they belong in a worker. */

enum { ENTRY_NETWORK, ENTRY_PROFILE };
MUST_USE bool network_blob(struct arena *, const struct network *, struct bytes *out, struct error *);
/* An object for common/runtime/library.h. */
MUST_USE bool network_object(struct arena *, const struct network *, struct bytes *out, struct error *);
/* Writes `weights.bytes` bytes. Each template's own packing kernel does the packing, compiled for this machine. */
MUST_USE bool network_write_weights(const struct network *, FILE *, struct error *);
