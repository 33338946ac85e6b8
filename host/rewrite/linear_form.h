/* A tensor as a sum of other tensors, each times a factor, plus an offset. Factors and offsets are constant, or repeat
 * along some axis, so arithmetic on them costs little. Combining them changes the last bits of the result. */
#pragma once

#include "host/graph/graph.h"

enum { MAX_ADDENDS = 4 };

struct linear_form {
    struct addend {
        struct view values; /* floats or levels, in the tensor's shape */
        struct view factor; /* absent for 1. It broadcasts to that shape, as the offset does */
    } addends[MAX_ADDENDS];
    int count;
    struct view offset; /* absent for 0 */
};

/* Of f32. It looks through dequantizing, and through a map that nothing else reads. At worst it is the view itself. */
struct linear_form linear_form_of(struct graph *, struct view);
/* Each does nothing if the view is absent. */
void linear_form_scale(struct graph *, struct linear_form *, struct view factor);
void linear_form_shift(struct graph *, struct linear_form *, struct view offset);
