/* What plan.c, which chooses blocks, shares with bilinear.c, which emits their loops. */
#pragma once

#include "host/template/bilinear/bilinear.h"

/* The blocks and the scratch that a config comes to. */
struct plan {
    int64_t tile_rows, strips, block_strips, blocks, block_rows;
    int64_t width, panels, group_panels, groups, part_groups, parts;
    int64_t v_pitch, v_step, m_pitch, m_step;
    bool shares_v;
};

/* What crosses the bus again, because the caches have lost it between two uses. */
double bilinear_reread_bytes(const struct bilinear_sizes *, int threads, const struct plan *);
struct plan bilinear_plan(const struct bilinear_sizes *, const int64_t knobs[]);

/* How many steps of u each point has. */
int64_t bilinear_point_steps(const struct bilinear_sizes *, const int64_t knobs[]);

static inline int64_t whole_channels(const struct bilinear_sizes *sizes)
{
    return round_up(sizes->channels, sizes->arithmetic.dot->products);
}
