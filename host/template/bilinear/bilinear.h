/* What Winograd's and Strassen's methods share. Both turn a layer into one smaller matrix product for each of a few
 * points, m[point][rows][columns] = v[point][rows][channels] . u[point], where u comes from the weights ahead of time:
 *
 *   parallel for each block of rows and part of the columns
 *     for each row: transform x into v
 *     for each group of panels of columns
 *       for each point, each panel and each strip of rows: a register tile, into m
 *       for each row: transform m into y
 *     for each row: do it again directly, if its outputs have spoiled each other (guard.h)
 *
 * A block's v and m are scratch, and u is read once a block. Where v outgrows the cache, large groups keep a point's
 * part of it there for several panels. */
#pragma once

#include "host/loop/extents.h"
#include "host/template/bilinear/guard.h"
#include "host/template/parts/tiling.h"

enum bilinear_knob {
    BILINEAR_BLOCK_STRIPS = KNOB_TILE_VECTORS + 1,
    BILINEAR_COLUMN_PARTS,
    BILINEAR_SHARE_X, /* x is transformed in a stage of its own, and not again for each part of the columns */
    BILINEAR_UNROLL,
    BILINEAR_PREFETCH_W,
    BILINEAR_STREAM_W,
    BILINEAR_SPLIT_LOADS,
    BILINEAR_GROUP_PANELS,
    BILINEAR_PREFETCH_X, /* and v, and y */
    BILINEAR_CROSSED,    /* how many of a tile's vectors; see crossing.h */
    BILINEAR_KNOBS,
};

struct bilinear_sizes {
    struct arithmetic arithmetic;            /* v has its dot's a, and m its sums */
    int64_t points, rows, channels, columns; /* the rows are the usual ones, where they vary */
    bool columns_overlap; /* two of them lead to the same place in y, so threads cannot divide them */
    bool mixes_weights;   /* of different columns or channels */
    int64_t scale_count;  /* the layer's columns and channels together; see scales.h */
};

/* One vector of one row, at every point: the element of a point is at array[start + point * step]. */
struct point_vectors {
    const struct array *array;
    expr row, start;
    int64_t step;
    expr first; /* the vector's first channel or column */
    int count;
    int products;                    /* in u: elements from one lane to the next */
    const struct extremes *extremes; /* in m: for note_output() */
};

struct bilinear {
    struct bilinear_sizes sizes;
    struct extent rows;
    int threads;
    const int64_t *knobs;
    const struct array *u;
    const struct direct_form *direct; /* NULL for integers, which are exact */
    void *context;
    void (*begin_input_row)(struct builder *, void *context, expr row);
    void (*transform_input)(struct builder *, void *context, const struct point_vectors *v);
    void (*begin_output_row)(struct builder *, void *context, expr row); /* may be NULL */
    void (*transform_output)(struct builder *, void *context, const struct point_vectors *m);
};

/* The sizes are the largest that any setting of the template's own knobs gives. */
void bilinear_declare_knobs(struct arena *, const struct problem *, const struct bilinear_sizes *, bool crosses,
                            struct space *);
/* Returns an estimate of the cycles that the config takes, with the price of its weights, for comparing sizes. */
double bilinear_choose_default(const struct bilinear_sizes *, const struct problem *, const struct space *,
                               struct config *);
bool bilinear_valid(const struct bilinear_sizes *, const int64_t knobs[]);
/* How u is packed: its depth is [point][channel], and where steps are crossed, the fields of its balance follow the
 * channels. */
struct panels bilinear_panels(const struct bilinear_sizes *, const int64_t knobs[]);
void bilinear_lower(struct builder *, const struct bilinear *);

/* Stores a vector of floats as the weights of one point, at `index` of u. */
void bilinear_store_weights(struct builder *, const struct point_vectors *u, expr index, expr weights);

/* Writes u for one vector of columns and one channel, at every point. The vector's `row` is the channel. */
typedef void weight_transform(struct builder *, void *context, const struct point_vectors *u);
void bilinear_lower_packing(struct builder *, const struct bilinear_sizes *, const struct panels *,
                            const struct array *packed, weight_transform *, void *context);
