/* Rearranging tensors, as every format does it. Each import_ function can stand in a table of operators. */
#pragma once

#include "host/import/core/operation.h"

struct view integer_vector(struct graph *, const int64_t values[], int64_t count);
struct view integer_scalar(struct graph *, int64_t value);

/* The sizes of the axes [begin, end), as i64. */
struct view shape_vector(struct graph *, const struct shape *, int begin, int end);

struct view import_range(struct operation *);
struct view import_identity(struct operation *);
struct view import_tile(struct operation *);

/* One size may be -1, and then takes what is left. */
struct view reshape_to(struct operation *, struct view, struct shape);
struct view without_axes(struct graph *, struct view, unsigned axes);
/* With no axes given, all of size 1 go. */
struct view squeeze_axes(struct operation *, struct view, struct integers axes);
/* With no order given, the axes are reversed. */
struct view permute_axes(struct operation *, struct view, struct integers order);
/* Swaps the last two axes. A vector stays as it is. */
struct view transpose_matrices(struct view);
/* Between an image's channels and blocks of its pixels. With `channels_first`, the place within a block varies
 * fastest along the channels. */
struct view move_blocks(struct operation *, struct view image, int64_t block, bool to_space, bool channels_first);
/* Concatenates `count` inputs, from number `first` on. */
struct view join_inputs(struct operation *, int first, int count, int64_t axis);
/* Into parts of these sizes, which must fill the axis. */
void split_into(struct operation *, struct view, int axis, struct size_list, struct view parts[]);
/* With no sizes given, into parts of one size but for the last. */
struct view split_among_outputs(struct operation *, struct view, int axis, struct size_list);
/* Positions may count from the end, and are clamped. */
struct view slice_axis(struct operation *, struct view, int axis, const struct size *start, const struct size *end,
                       int64_t step);
/* A negative position counts from the end. */
const struct size *position_from_start(struct sizes *, const struct size *position, const struct size *length);

struct margins {
    const struct size *amounts[MAX_RANK][2]; /* before and after each axis, or NULL for both */
};

struct view pad_by(struct graph *, struct view, const struct margins *, enum pad_mode, struct view fill);
/* Against the attribute that states it, if the node has that. */
void check_output_count(struct operation *, const char *attribute);
