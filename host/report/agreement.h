#pragma once

#include "common/base/text.h"
#include "host/graph/graph.h"
#include "host/import/npy.h"

#include <jansson.h>
#include <stdio.h>

/* One output of a run, beside what the user's own framework gave. */
struct agreement {
    int output;
    const char *name, *source;
    struct npy expected;

    /* Filled in by agreement_judge(). */
    const char *mismatch; /* of shapes, or of NaNs and infinities; else NULL */
    double error;         /* in the 2-norm, relative to the expected values unless they are all zero */
    double largest_difference;
    bool in_steps; /* that difference is one of quantized levels */
    bool holds;
};

typedef LIST(struct agreement) agreement_list;

/* Each word is "[NAME=]FILE.npy". Files without a name take the remaining outputs in order. */
MUST_USE bool agreements_read(struct arena *, string_list words, const port_list *outputs, agreement_list *out,
                              struct error *);

/* A quantized output may be expected as levels, or as the real values that those stand for. */
void agreement_judge(struct arena *, struct agreement *, const struct npy *got, struct meaning, double tolerance);

void agreements_print(const agreement_list *, FILE *);
json_t *agreements_to_json(const agreement_list *);
MUST_USE bool check_agreements(const agreement_list *, double tolerance, struct error *);
