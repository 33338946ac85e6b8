/* Which of a graph's fusions and chains a network takes. */
#pragma once

#include "host/network/choice/layers.h"

struct course {
    const struct graph *graph; /* the cover */
    const struct layer *layers;
};

/* By the log where it has the times, and else by estimate. If the whole network has been timed and that choice lost, it
 * is the estimate's. */
MUST_USE bool choose_course(struct chooser *, const struct graph *, struct course *out, struct error *);
/* Makes the chains that choose_course() would, as far as another cover of the graph has their nodes. */
MUST_USE bool add_chains(struct chooser *, const struct graph *, struct course *, struct error *);
/* Tells the courses of one model apart. */
const char *course_digest(struct arena *, const struct course *);

/* Adds the distinct tasks that a course runs. A band is used as often as it takes to cover its layer. */
void tunables_add_course(struct arena *, tunable_list *, const struct course *);
/* Adds the usual bands of the chains that are on offer, as alternatives. */
MUST_USE bool tunables_add_bands(struct chooser *, tunable_list *, const struct graph *, struct error *);
