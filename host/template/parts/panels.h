/* Packed weights. w[batch][columns][taps][channels] becomes [batch][panel][taps][steps][width][products], where a step
 * is as many channels as the dot multiplies in a lane. Real zeros fill the last step and the last vector, and the last
 * panel is only as wide as the vectors that it needs. Sizes that vary have room for their greatest, in whole panels. */
#pragma once

#include "host/template/parts/arithmetic.h"

struct panels {
    int64_t batch, columns, taps, channels;
    int width, lanes, products;
    enum dtype dtype;
    int bits;         /* of a weight; two of 4 bits share an element, the first in its low half */
    bool column_sums; /* each panel ends with the sum of each of its columns, in 32 bits */
    int64_t trailer;  /* further elements after all panels, for the template's own use */
};

/* In the task's own type of weights. */
struct panels panels_of(const struct arithmetic *, int64_t batch, int64_t columns, int64_t taps, int64_t channels,
                        int64_t vectors);

/* Of the packed array, as are all positions below. */
int64_t panels_elements(const struct panels *);
/* How many elements hold that many weights. */
int64_t panels_span(const struct panels *, int64_t weights);
/* What a panel holds for each column, in weights. */
int64_t panels_depth(const struct panels *);
/* Where the panel that begins at `column` is. */
expr panel_start(struct builder *, const struct panels *, expr batch, expr column);
/* A vector of the column sums of a panel that has `columns` columns. */
expr load_column_sums(struct builder *, const struct panels *, const struct array *packed, expr start, int columns,
                      int vector);

/* The parameters of a packing kernel. */
struct packing_operands {
    const struct array *w, *w_zero, *scale, *box, *packed; /* those between the first and the last may be NULL */
};
struct packing_operands declare_packing(struct builder *, const struct task *, const struct panels *);
void lower_panel_packing(struct builder *, const struct task *, const struct panels *);
