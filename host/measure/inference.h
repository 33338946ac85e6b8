#pragma once

#include "host/measure/measurer.h"
#include "host/network/network.h"

/* One run of a whole network on a board. */
struct inference {
    const struct network *network;
    const void **inputs;  /* dense at the sizes in force; or NULL, for seeded values */
    const int64_t *slots; /* with those sizes, or NULL */
    bool profile;

    /* Filled in. */
    const void **outputs;
    struct shape *output_shapes;
    double seconds;
    double *layer_seconds; /* of a profile */
};

MUST_USE bool infer(struct arena *, struct measurer *, struct inference *, struct error *);

/* The buffers are the network's regions, in their order, with no weights yet. */
void test_case_describe_network(struct arena *, struct test_case *, const struct inference *);
/* Each layer's seconds in one run of an answering job, after a run that brings the caches to their usual state, and so
 * many more. */
MUST_USE bool profile_once(struct measurer *, const wire_Job *, struct bytes blob, int earlier_calls, double out[],
                           wire_Verdict *, struct error *);
/* The slots after such a run. Fails if the run did, with the check's reason. */
const int64_t *fetch_slots(struct arena *, struct measurer *, const wire_Job *, const struct network *, struct error *);
