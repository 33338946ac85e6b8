/* A precision for each layer, and the mixes that are the fastest for their error. */
#pragma once

#include "host/quantize/subject.h"

struct mix {
    const enum layer_precision *precisions;
    double seconds, error; /* as the layers' own figures predict them */
};

typedef LIST(struct mix) mix_list;

/* What the layers' own times leave out. */
struct overheads {
    double seconds;            /* of the rest of the network */
    double seconds_to_convert; /* one element, in a pass of its own */
};

/* Each layer in that precision, or if it has none such, as floats. It has no seconds. */
struct mix uniform_mix(struct arena *, const struct subject *, enum layer_precision);
/* It borrows the layers' weights. */
struct recipe *recipe_of_mix(struct arena *, const struct subject *, const struct mix *);

struct mix fastest_mix(struct arena *, const struct subject *, struct overheads);
/* From the fastest to the most accurate, without the one of floats alone. It lacks any mix that takes hardly less time
 * than one with less error. */
mix_list find_frontier(struct arena *, const struct subject *, struct overheads);
