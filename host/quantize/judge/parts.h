/* The parts of an output that mean different things, such as a detector's boxes and scores, and how far each varies. */
#pragma once

#include "host/import/npy.h"

enum { MAX_PARTS = 4 };

/* A cell is one position along the axes whose sizes are fixed. */
struct cells {
    struct shape shape; /* with a size of 1 along the others */
    double *sums, *squares, *counts;
    bool *leaves_unit; /* some value was not between 0 and 1 */
};

struct part {
    const char *label; /* "axis 1: 0..3", or "" for all of the output */
    double spread;     /* the mean square that an element's error is set against */
};

struct parts {
    struct part items[MAX_PARTS];
    int count;
    const uint8_t *of_cell;
};

struct cells cells_create(struct arena *, const struct shape *greatest);
/* Values that are not finite are left out. */
void cells_observe(struct cells *, const struct npy *);
/* Steps a position in an array to the next, and gives its cell. Start from cell 0. */
int64_t next_cell(const struct cells *, const struct shape *, int64_t position[], int64_t cell);

struct parts find_parts(struct arena *, const struct cells *, bool may_divide);
