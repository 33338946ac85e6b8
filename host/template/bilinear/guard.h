/* Keeps a result from depending on inputs that are not its own.
 *
 * One row of a bilinear method gives several outputs: a patch of pixels, or two rows of a matrix. Each carries the
 * rounding errors of the loudest, and the NaNs of all. So the loudest and the quietest are noted as they are stored. If
 * they are far apart, or one is not finite, the row is done again as direct sums. Those get their weights back from u,
 * so they need no memory of their own. */
#pragma once

#include "host/template/bilinear/linear.h"
#include "host/template/bilinear/scales.h"

/* In each lane of one vector of columns, as the bits of magnitudes. */
struct extremes {
    expr loudest, quietest;
};

/* Notes one output, with its bias. Integers are exact, and have NULL. */
void note_output(struct builder *, const struct extremes *, expr sum);
/* Has the row done again if a result in halves is not finite. The direct sums then tell whether it overflowed. */
void note_if_infinite(struct builder *, const struct extremes *, expr result);

/* A row as direct sums: each of the `taps` has a matrix of weights, which it uses on `uses` runs of x. */
struct direct_form {
    int taps, uses, outputs;
    int64_t channels, channel_step; /* of a run */
    const struct array *x;
    struct scales scales;

    struct direct_tap {
        /* Its points are those of the first recipe times `across_points`, plus those of the second. */
        struct recipe down, across;
        int64_t u_channel, scale_channel; /* where its channels begin */
        int first_output;                 /* of its first use. Those of the others are `output_step` apart */
    } *tap_list;
    int across_points, output_step;

    void (*begin_row)(struct builder *, void *context, expr row); /* may be NULL */
    /* Where the run begins, or a negative number if it is padding. */
    expr (*locate)(struct builder *, void *context, expr row, expr tap, expr use);
    /* The sums have not been scaled, and lack the bias. */
    void (*store)(struct builder *, void *context, expr row, expr output, expr column, int count, expr sums);
};

struct bilinear;
struct plan;

struct guard {
    const struct bilinear *bilinear;
    const struct plan *plan;
    const struct array *totals; /* [row of the block][loudest, quietest][lane], added up over the columns */
};

struct guard guard_create(struct builder *, const struct bilinear *, const struct plan *);
/* `slot` counts the rows of the block. */
void guard_begin_row(struct builder *, const struct guard *, expr slot);
/* Around the outputs of one vector of columns. */
struct extremes guard_begin_vector(struct builder *, const struct guard *);
void guard_end_vector(struct builder *, const struct guard *, const struct extremes *, expr slot);
/* Does the row again if it must be, for the vectors of columns [first, end). */
void guard_end_row(struct builder *, const struct guard *, expr slot, expr row, expr first, expr end);
