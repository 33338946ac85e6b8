#pragma once

#include "common/base/arena.h"
#include "common/base/random.h"

enum { MAX_KNOBS = 16, MAX_KNOB_VALUES = 256 };

/* Neighbouring values should behave alike: the search likes small steps. */
struct knob {
    const char *name;
    const int64_t *values;
    int count;
    const char *const *words; /* NULL, or what each value stands for, where a user's knob is not a number */
    bool may_be_absent;       /* from records, which then mean this value */
    int64_t absent_value;
};

struct space {
    struct knob knobs[MAX_KNOBS];
    int count;
};

/* For each knob, the position of its value. Unused entries are 0. */
struct config {
    uint8_t choices[MAX_KNOBS];
};

struct knob *space_add(struct arena *, struct space *, const char *name, const int64_t values[], int count);
/* first, first + 1, ..., last */
struct knob *space_add_range(struct arena *, struct space *, const char *name, int64_t first, int64_t last);
/* Block sizes for a loop of `extent`: doublings of `smallest` below it, then `extent` itself. */
struct knob *space_add_blocks(struct arena *, struct space *, const char *name, int64_t smallest, int64_t extent);
/* For a knob that is newer than its template: the value that gives the code of a record without it. */
void knob_when_absent(struct knob *, int64_t value);

/* How many configs there are, valid or not. Saturates. */
int64_t space_size(const struct space *);
struct config space_config_at(const struct space *, int64_t index);
struct config space_random(const struct space *, struct random *);
/* Changes one knob, if any has a second value. */
void space_mutate(const struct space *, struct config *, struct random *);

int64_t config_value(const struct space *, const struct config *, int knob);
/* Picks the largest value that is at most `limit`, or else the smallest. */
void config_set_at_most(const struct space *, struct config *, int knob, int64_t limit);
/* The chosen value as text. */
const char *config_word(struct arena *, const struct space *, const struct config *, int knob);
