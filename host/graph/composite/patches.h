/* Layers that take the taps of a window apart. Images are [batch][channels][space...], with a window for each spatial
 * axis. */
#pragma once

#include "host/graph/composite/composite.h"

/* Where the first greatest element of each window is, as an i64 position among all elements of x. `pooled` is the
 * shape of the max pool. Within a channel, `is_column_major` lets the first spatial axis vary fastest. */
struct view graph_pool_positions(struct graph *, struct view x, const struct shape *pooled, const struct window[],
                                 enum same_padding, bool is_column_major);

/* Adds patches, as [batch][channel and tap][patch], back into their places. `image` has the spatial sizes. */
struct view graph_fold_patches(struct graph *, struct view patches, const struct shape *image, const struct window[]);

struct deformation {
    struct view offsets; /* [batch][group, tap and axis][height][width], in pixels */
    struct view mask;    /* [batch][group and tap][height][width], or absent */
    int64_t groups;      /* of channels that move together */
};

/* A 2-D convolution, each of whose taps reads the image at a place of its own. */
struct view graph_conv_deformed(struct graph *, struct view x, struct view w, int64_t groups,
                                const struct window windows[2], const struct deformation *);
