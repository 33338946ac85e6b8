/* Register tiles: their knobs, which sizes fit a target, and which is best by estimate. */
#pragma once

#include "host/loop/extents.h"
#include "host/template/parts/arithmetic.h"
#include "host/template/parts/operands.h"

/* The first knobs of every template that multiplies matrices. */
enum { KNOB_TILE_ROWS, KNOB_TILE_VECTORS };

struct tile_form {
    int64_t rows, vectors;
    bool packed, pipelined;
    int64_t crossed; /* vectors */
};

bool tile_fits(const struct arithmetic *, struct tile_form);
void declare_tile_knobs(struct arena *, const struct arithmetic *, int64_t rows, int64_t columns, struct space *);
/* Leaves the last of those only the value that suits many rows. */
void fix_tile_vectors(struct arena *, const struct arithmetic *, int64_t columns, struct space *);
/* Only fp32 on AArch64 has a second value for it. */
void declare_pipeline_knob(struct arena *, const struct arithmetic *, struct space *);
/* Sets the tile knobs. Returns the cycles of one step along the depth of the whole matrix. */
double choose_tile(const struct arithmetic *, int64_t rows, int64_t columns, bool packed, const struct space *,
                   struct config *);
int64_t usual_unroll(const struct arithmetic *, bool packed);

/* Steps ahead, for prefetch_w: about as many as main memory takes to answer. */
int64_t usual_prefetch(const struct arithmetic *);

/* Makes a tile fetch its share of the weights `distance` elements on. The `strips` tiles that read the same weights
 * each take one part, so that memory is busy evenly; this is number `strip`. */
void tile_stream_weights(struct builder *, struct tile *, expr distance, expr strip, struct extent strips);

/* Makes a tile fetch x early: its rows' own next lines if they are long, and else the rows of the next tile, which are
 * `next_tile` elements on. */
void tile_prefetch_rows(struct tile *, int64_t next_tile);
