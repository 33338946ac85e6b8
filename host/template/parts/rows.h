/* One output row of a convolution, read from the image as it lies. Taps that fall in the padding are left out of
 * the code, so each span at an edge is code of its own, with a tile for each tap that differs. A width that varies
 * can have no padding. */
#pragma once

#include "host/template/parts/nest.h"

struct rows {
    struct nest nest;
    expr image, row; /* the caller sets these, and where the nest's loops are */
};

void rows_emit_row(struct builder *, struct rows *);
