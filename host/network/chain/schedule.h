/* Which rows each layer of a chain computes in each band, and where the tensors between them lie. */
#pragma once

#include "host/network/chain/band.h"

enum { MAX_CHAIN_LENGTH = 24, MAX_BANDS = 128 };

/* What a chain needs to know of the graph around it. */
struct surroundings {
    const struct graph *graph;
    int *first_writers, *last_readers; /* the nodes' positions, by tensor */
    int64_t *rows;                     /* by position */
};

struct surroundings surroundings_of(struct arena *, const struct graph *);

/* A tensor that only the chain needs. It holds the rows in use, and slides along from band to band. */
struct ribbon {
    struct tensor *tensor;
    int writer;            /* the position of the first */
    int64_t offset, bytes; /* in the chain's memory */
    struct stretch {
        int64_t first, end; /* elements. Those before the last band's end are kept from it */
    } *stretches;           /* by band */
};

struct chain_member {
    const struct node *node;
    int position;
    struct use {
        enum operand operand;
        int ribbon; /* or -1 */
        bool is_divided;
    } *uses; /* of tensors that are no constants, with y last */
    int use_count;
    int64_t *done; /* [band]: how many rows the bands before it compute. It has one more at the end */
    int64_t rows;
    int usual; /* a band with as many rows as most have */
};

static inline int64_t member_band_rows(const struct chain_member *member, int band)
{
    return member->done[band + 1] - member->done[band];
}

struct schedule {
    int64_t height;
    int bands;
    LIST(struct chain_member) members;
    LIST(struct ribbon) ribbons;
    int64_t bytes;
};

/* The nodes [first, end) have rows, or only join pieces. Each band has `height` rows of the layer with the fewest, and
 * as large a share of the others. That must come to no more than MAX_BANDS. */
struct schedule schedule_chain(struct arena *, const struct surroundings *, int first, int end, int64_t height);
int64_t fewest_rows(const struct surroundings *, int first, int end);
/* How many of a ribbon's elements a band keeps from the one before, and moves to the start. */
int64_t ribbon_moved(const struct ribbon *, int band);
