/* What `hone quantize` has decided for a model. It speaks of the model's own names, and not of the graph, so that it
 * holds for other shapes, and for later importers. */
#pragma once

#include "common/base/arena.h"
#include "common/base/dtype.h"

/* A level of channel c stands for (level - zeros[c]) * scales[c]. */
struct channel_grid {
    enum dtype dtype; /* i8; or i16, whose zeros are all 0 */
    int64_t channels;
    const float *scales; /* positive and normal */
    const int8_t *zeros;
};

/* A value of the model that is stored as levels, for all its readers. */
struct rounded_value {
    const char *value;
    int axis; /* of the channels */
    struct channel_grid grid;
};

/* From the widest to the narrowest. */
enum layer_precision {
    LAYER_F32,
    LAYER_HALF,
    LAYER_W8,   /* floats, with 8-bit weights */
    LAYER_I16,  /* 16-bit levels of x */
    LAYER_ROWS, /* x is divided by its grid's scales, and each row then gets 8-bit levels that fit it */
    LAYER_I8,
    LAYER_BLOCKS8, /* x is divided by its grid's scales, and each piece of it then gets 8-bit levels that fit it */
    LAYER_BLOCKS4,
    LAYER_PRECISIONS,
};

/* "f32", "half", "w8", "i16", "i8_rows", "i8", "blocks8" and "blocks4" */
extern const char *const layer_precision_names[LAYER_PRECISIONS];

static inline bool has_integer_weights(enum layer_precision precision)
{
    return precision >= LAYER_W8;
}

static inline bool has_x_grid(enum layer_precision precision)
{
    return precision >= LAYER_I16;
}

static inline bool has_blocks(enum layer_precision precision)
{
    return precision >= LAYER_BLOCKS8;
}

/* One product. With integer weights, column j is scales[j] * sum(weights[j][i] * steps[i]) + bias[j], where the steps
 * are x in units of its grid's scales, or x itself if it has no grid. In blocks there is no bias, and each block has
 * a scale of its own.  */
struct layer_recipe {
    const char *node; /* the model's name for it */
    int ordinal;      /* among the products of nodes of that name */
    enum layer_precision precision;
    int64_t columns, depth, block;

    struct channel_grid x;
    const int8_t *weights; /* [column][depth], as the task has them, from -127 to 127 */
    const float *scales;   /* [column], positive and normal; or [column][block], of any sign */
    const float *bias;     /* [column]: makes up for the mean error of the weights */
};

/* Products that it does not name stay as the model has them. */
struct recipe {
    LIST(struct rounded_value) roundings;
    LIST(struct layer_recipe) layers;
    /* Embeddings, in blocks, with a row for a column. Ordinals count only lookups. One may share a layer's arrays. */
    LIST(struct layer_recipe) tables;
};
