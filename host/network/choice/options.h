/* What a layer could run, where memory is short. */
#pragma once

#include "host/candidate/footprint.h"
#include "host/network/choice/layers.h"

struct option {
    struct choice choice;
    struct footprint footprint;
    double seconds;      /* measured, or else an estimate on the same scale */
    const void *packing; /* the same for all options that pack weights alike */
};

typedef LIST(struct option) option_list;

/* Lists options once for each search space. */
struct catalog {
    struct chooser *chooser;
    double seconds_per_cycle; /* of estimates, where a task has no time to go by */
    struct table lists, packings;
};

/* The layers are those of the fastest library, whose times give the scale. */
struct catalog catalog_create(struct chooser *, const struct layer[], int count);
/* The log's winner, the records that win among those that need less, and each template's lean candidates, measured
 * or not. If any has a record, the first has. */
const option_list *catalog_options(struct catalog *, const struct search_space *);
