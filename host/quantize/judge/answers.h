/* Class scores: rows of an output whose largest element is the answer. An answer changes once an error is as large as
 * the winner's lead over the runner-up, so the error of that lead is what counts. */
#pragma once

#include "host/import/npy.h"

/* Some rows along one axis of an output, kept to tell whether they are class scores. */
struct kept_rows {
    int axis;
    int64_t length, per_sample, count, room;
    float *values;
    bool is_only_row; /* of each sample */
};

struct class_scores {
    int axis;
    bool are_probabilities; /* whose logarithms are compared */
    double usual_lead;      /* the median */
};

struct answer_tally {
    double squares; /* of the errors of leads */
    int64_t answers, changed;
};

/* The axis must be of a fixed size. */
struct kept_rows kept_rows_create(struct arena *, const struct shape *greatest, int axis, int samples);
void kept_rows_observe(struct kept_rows *, const struct npy *);
/* `is_picked_from` says that the model itself picks among these values. */
bool find_class_scores(const struct kept_rows *, bool is_picked_from, struct class_scores *out);

/* The arrays have one shape. */
void tally_answers(const struct class_scores *, const struct npy *wanted, const struct npy *got, struct answer_tally *);
