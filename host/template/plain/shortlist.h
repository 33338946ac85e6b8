/* Picking out the few elements of a row that matter, and sorting only those. */
#pragma once

#include "host/template/plain/plain.h"

/* How many elements are tested at once. */
int sieve_lanes(const struct plain *);
/* The same for a piece of `count` elements. */
int sieve_lanes_for(const struct plain *, int count);
/* Opens a loop over those of the first `count` lanes that are true, in order. Returns the lane. */
expr loop_over_true_lanes(struct builder *, expr truths, int count);

/* A key is a signed integer that is greater for an element that comes earlier. NaNs count as the greatest elements. */
enum dtype key_type(enum dtype element);
expr key_of(struct builder *, expr elements, bool greatest_first);

/* Keys with their positions, in a thread's scratch. */
struct shortlist {
    const struct array *keys, *positions, *counts;
    int64_t room;
    int lanes;
    expr count;
    expr start; /* of the entries in the arrays, which sorting moves */
};

/* An empty one, for at most `most` entries. */
struct shortlist shortlist_begin(struct builder *, const struct plain *, enum dtype key, int64_t most);
void shortlist_add(struct builder *, const struct shortlist *, expr key, expr position);
/* Greatest key first. Equal keys keep their order. */
void shortlist_sort(struct builder *, const struct shortlist *);
/* As an i32. */
expr shortlist_position(struct builder *, const struct shortlist *, expr place);
/* Up to so many entries are sorted at next to no cost. */
int shortlist_few(const struct plain *);
