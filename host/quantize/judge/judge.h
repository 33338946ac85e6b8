/* How far a variant's results lie from the float model's. docs/precision.md defines the error. */
#pragma once

#include "host/import/npy.h"
#include "host/quantize/subject.h"

struct judge;
/* The errors of some samples. */
struct tally_of_errors;

/* One part of one end. */
struct finding {
    const struct end *end;
    const char *part;
    double error;
    int64_t answers, changed; /* 0 unless it is class scores */
};

struct findings {
    LIST(struct finding) list;
    double error; /* the largest. Infinite if a result was no number, or had another shape */
};

/* Arrays below are by end. It learns from that many of the float model's results, and then settles. */
struct judge *judge_create(const struct subject *, int samples);
void judge_learn(struct judge *, const struct npy results[]);
void judge_settle(struct judge *);

struct tally_of_errors *tally_create(struct arena *, const struct judge *);
void tally_compare(struct tally_of_errors *, const struct npy wanted[], const struct npy got[]);
struct findings tally_findings(struct arena *, const struct tally_of_errors *);
