/* Weights in blocks, packed for integer dots. The layout follows from the task's type and the target alone, so that all
 * of a layer's size classes, and an embedding that is tied to it, share one copy.
 *
 * A panel is one vector of columns: [block][column] scales, then such zero points, then [step][column][product] levels.
 * A step is as many weights of a column as the dot takes at once. Nibbles of two steps share their bytes, with the
 * first in the low halves. Columns beyond the last repeat it. */
#pragma once

#include "host/template/parts/panels.h"

enum { NIBBLE_BITS = 4, NIBBLE_LEVELS = 1 << NIBBLE_BITS };

struct block_layout {
    const struct dot *dot;
    int short_steps; /* if the dot sums in 16 bits: how many steps it can take before they could overflow */
    int columns, products, bits;
    int offset; /* that is added to each level */
    int64_t block, blocks, panels;
    int scale_size;
    int64_t zeros_start, levels_start, panel_bytes;
};

struct block_layout block_layout_of(const struct problem *);
/* For declaring the packed parameter. */
struct panels block_layout_as_panels(const struct block_layout *);
void lower_block_packing(struct builder *, const struct problem *, const int64_t knobs[]);

/* Where a column begins in `packed`. */
struct packed_column {
    const struct array *packed;
    expr panel_start, column; /* the latter within the panel */
};

struct packed_column locate_column(struct builder *, const struct block_layout *, const struct array *packed,
                                   expr column);
/* Each of these gives that many columns. Scales come as f32, and zero points as i32. */
expr load_block_scales(struct builder *, const struct block_layout *, struct packed_column, expr block, int columns);
expr load_block_zeros(struct builder *, const struct block_layout *, struct packed_column, expr block, int columns);
int steps_in_a_byte(const struct block_layout *);
/* The levels of that group of so many steps, with the offset, as u8. */
void load_steps(struct builder *, const struct block_layout *, struct packed_column, expr group, int columns,
                expr steps[2]);
