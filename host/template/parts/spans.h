/* Covering a window's outputs along one axis, while leaving out the taps that fall in the padding. */
#pragma once

#include "host/template/parts/geometry.h"

/* Opens a loop over the taps of a window that fall inside the input, for the output position `output`.
 * Returns the tap, and sets *input to the position that it reads. */
expr loop_over_valid_taps(struct builder *, const char *name, const struct slide *, expr output, expr *input);

/* Consecutive outputs along a window's axis. */
struct span {
    expr first;
    int count;
    int64_t known_first; /* -1, unless it is at an edge whose place is known */
    bool is_checked;     /* only a run can tell which of its taps are in the padding, and which outputs exist */
};

typedef void span_emitter(struct builder *, void *context, const struct span *);

/* Covers the axis with spans of `size`. Those in the middle share one piece of code. Each at an edge has its own or,
 * where the size varies, they share a checked one. */
void emit_spans(struct builder *, const struct slide *, int size, span_emitter *, void *context);
/* How many copies of its code emit_spans would make for a fixed size. */
int64_t span_variants(const struct window *, int size);
/* False if the span's output number `output` is known to read the padding at `tap`. */
bool span_reads(const struct window *, const struct span *, int output, int64_t tap);
