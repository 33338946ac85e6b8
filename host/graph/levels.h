/* Quantized tensors. A level is an integer that stands for (level - zero point) * scale.
 *
 * Importers spell a quantized operator as dequantize, the float operator, and quantize. A dequantized tensor remembers
 * its levels, so an operation that can work on those does, and the floats that nothing reads are never computed. */
#pragma once

#include "host/graph/view.h"

/* Three views of one shape. Without a scale they stand for the integers level - zero, as u8 tensors do. */
struct quantized {
    struct view levels, scale, zero; /* levels and zero points are signed */
    enum dtype dtype;                /* of what they stand for */
    struct meaning meaning;          /* of those integers, which the model in turn takes for levels */
};

/* Of a scale and zero point that are single constants, if the scale is positive. Otherwise it is all zeros. */
struct meaning meaning_of(const struct view *scale, const struct view *zero);

/* The labels of the nodes that only convert. */
#define QUANTIZE_LABEL "quantize"
#define DEQUANTIZE_LABEL "dequantize"

/* What a tensor remembers. The views have the shape in which it is contiguous. */
struct origin {
    struct quantized parts;
    struct tensor *settled;
    bool lets_x_be_rounded; /* of weights in blocks: a product may round its x to 8 bits, piece by piece */
};

/* From levels (levels.c). Scales and zero points broadcast. */
struct view graph_dequantize(struct graph *, struct view levels, struct view scale, struct view zero);
/* level - zero, as i32. A convolution or matmul of two of these gives its sums as i32. */
struct view graph_centre(struct graph *, struct view levels, struct view zero);
struct view graph_expand(struct graph *, struct quantized);
/* What other levels stand for, given the scales and zero points of `like`. */
struct view graph_expand_like(struct graph *, const struct quantized *like, struct view levels);
/* A large constant stays as its levels until something needs its values. This gives those; any other view stays. */
struct view graph_settle(struct graph *, struct view);
/* Whether it is a constant, or would be if it were settled. */
bool view_is_known(const struct view *);

/* Back to levels (levels.c). Each is false if the view has none, or none of that form. */
bool graph_levels(struct graph *, struct view, struct quantized *out);
/* With one scale and one zero point, which come as scalars. */
bool graph_uniform_levels(struct graph *, struct view, struct quantized *out);
/* The same; or of a computed tensor, with constant scales and zero points that vary along none of the `axes`. Those
 * have a size of 1 wherever they do not vary. */
bool graph_levels_across(struct graph *, struct view, unsigned axes, struct quantized *out);
/* With the last axis split in two, so that scales and zero points do not vary along the new last one. */
bool graph_blocked_levels(struct graph *, struct view, struct quantized *out);
/* Of uniform levels: whether both stand for the same values. */
bool levels_agree(const struct quantized *, const struct quantized *);
/* Whether a larger level is known to stand for more. */
bool levels_ascend(const struct quantized *);
/* Of uniform levels: the one that stands for exactly this scalar. */
bool graph_level_of(struct graph *, const struct quantized *, struct view value, struct view *out);

/* To levels (quantize.c). */
struct level_range {
    enum dtype dtype; /* i32 holds unsigned levels of 16 bits */
    int low, high;
};

/* Of i8, u8 or i16. */
struct level_range level_range_of(enum dtype);
/* Rounds halves to even. `zero` has the range's type. */
struct view graph_quantize(struct graph *, struct view, struct view scale, struct view zero, struct level_range);
/* The same, to all levels of `zero`'s signed type, for constant scales and zero points that hone has chosen itself.
 * What computes the view may then err by a fraction of a step. */
struct view graph_quantize_coarsely(struct graph *, struct view, struct view scale, struct view zero);
/* To i8 at run time, with a scale for each run of the `axes` that spans its values and zero. */
struct quantized graph_quantize_to_fit(struct graph *, struct view, unsigned axes, bool symmetric);
/* The same of x * factors, symmetric and by rows, with the freedom of graph_quantize_coarsely(). */
struct quantized graph_quantize_rows_coarsely(struct graph *, struct view x, struct view factors);

/* Adds the terms that round an f32 to the nearest of all levels of i8 or i16. */
int formula_nearest_level(struct formula *, int x, enum dtype);

/* A quantize whose scales and zero points are constants, as its node records it. */
struct level_grid {
    float scale;
    int zero, low, high;
    bool
        is_coarse; /* the scale and zero point are then 0 here, and are inputs of the node, which may vary by channel */
};

enum coarse_input { COARSE_VALUES, COARSE_INVERSE_SCALES, COARSE_ZEROS, COARSE_INPUTS };
