/* What the steps behind samples.h share. A feed is all that the user has given for one input. */
#pragma once

#include "host/import/model.h"
#include "host/import/stored_array.h"

enum { MAX_SAMPLES = 100000 };

/* One row of an array, or all of it. */
struct piece {
    struct stored_array *array;
    int64_t row; /* or WHOLE_ARRAY */
};

/* Several pieces make a batch. */
struct feed_sample {
    int first_piece, piece_count;
    struct shape shape;
};

struct feed {
    const char *name;         /* of the input; NULL for the next that no feed names */
    const char *path;         /* as it was given */
    bool is_folder;           /* then an array is a sample, and else each of its rows is */
    stored_array_list arrays; /* in order */

    /* feeds_shape() fills in the rest. */
    LIST(struct piece) pieces;
    LIST(struct feed_sample) samples;
};

typedef LIST(struct feed) feed_list;

/* Adds the feeds of one value of --samples (sample_files.c). */
MUST_USE bool feeds_find(struct arena *, const char *given, feed_list *out, struct error *);
/* For messages: "photos.npy, sample 7", or "photos/7.npz, 'image'" */
const char *piece_source(struct arena *, struct piece);

/* Puts the feeds in the order of the inputs, and cuts each into as many samples as the others, of shapes that suit the
 * inputs (sample_shapes.c). */
MUST_USE bool feeds_shape(struct arena *, feed_list *, const struct open_input[], int count, struct error *);
/* Settles the open sizes, by adding to `options` and to the values of --shape alike. */
void feeds_add_hints(struct arena *, const feed_list *, const struct open_input[], struct import_options *options,
                     string_list *shapes);
