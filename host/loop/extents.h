/* Loops over sizes that may come at run time. For a fixed size, each function here gives the code that one would write
 * for that constant, so a template is written once for both. */
#pragma once

#include "host/loop/build.h"

/* A size, a stride or a count, which no loop changes. */
struct extent {
    expr value;    /* a constant, unless it varies */
    int64_t usual; /* in a trial, and so for the estimate */
    int64_t most;  /* for scratch */
};

static inline bool extent_varies(struct extent extent)
{
    return extent.value->kind != EXPR_CONSTANT;
}

/* In every run. */
static inline bool extent_is(struct extent extent, int64_t value)
{
    return !extent_varies(extent) && extent.most == value;
}

struct extent extent_fixed(struct builder *, int64_t);
/* Of a value that reads only parameters and other extents. Each stage computes it once. */
struct extent extent_of(struct builder *, const char *name, expr value, int64_t usual, int64_t most);
struct extent extent_sum(struct builder *, struct extent, struct extent);
struct extent extent_plus(struct builder *, struct extent, int64_t);
struct extent extent_product(struct builder *, struct extent, struct extent);
struct extent extent_times(struct builder *, struct extent, int64_t);
struct extent extent_round_up(struct builder *, struct extent, int64_t multiple);
/* How many pieces of `size` cover it. */
struct extent extent_pieces(struct builder *, struct extent, int64_t size);
/* And how many fit into it. */
struct extent extent_whole_pieces(struct builder *, struct extent, int64_t size);

/* base + x * step */
expr ir_along(struct builder *, expr base, expr x, struct extent step);
/* Splits a number that is below the product of the extents into a position along each. The last moves fastest. */
void ir_unravel(struct builder *, expr number, const struct extent extents[], int count, expr positions[]);
/* Whether 0 <= position < limit. */
expr ir_is_below(struct builder *, expr position, struct extent limit);

/* `total` things, in blocks of one size but for a shorter last one. */
struct blocks {
    struct extent total, count, size;
};

struct blocks blocks_of_size(struct builder *, struct extent total, int64_t size);
struct blocks blocks_of_extent(struct builder *, struct extent total, struct extent size);
/* About `count` blocks, evened out so that the last is not short. None is larger than `most`. */
struct blocks blocks_by_count(struct builder *, struct extent total, struct extent count, int64_t most);

expr ir_stage_over(struct builder *, const char *name, struct extent count);
expr ir_loop_over(struct builder *, const char *name, struct extent count);
/* Over the things of one block. */
expr ir_loop_over_block(struct builder *, const char *name, expr block, const struct blocks *);

/* The rows of a product, in tiles of at most `size`. Where they are fixed, only the last is shorter. Where they vary,
 * they are evened out, since a tile of one or two rows takes nearly as long as a full one. */
struct strips {
    struct extent rows, count;
    int64_t size;
    expr fewest, fuller; /* the first `fuller` strips have one row more than the others */
};

struct strips strips_of(struct builder *, struct extent rows, int64_t size);
expr ir_strip_start(struct builder *, const struct strips *, expr strip);
/* There is code for each number of rows that the strip may have. */
void ir_strip(struct builder *, const struct strips *, expr strip, piece_emitter *, void *context);
/* Over the rows of one block of strips. */
expr ir_loop_over_rows(struct builder *, const struct strips *, expr block, const struct blocks *);

/* How code is made for a last piece whose length comes at run time. */
enum last_piece {
    LAST_EXACT,  /* for each length that it may have */
    LAST_SPLIT,  /* as shorter pieces, down to single elements */
    LAST_MASKED, /* as a full one, while the builder's `live` says how much of it there is */
};

/* As ir_pieces() and ir_piece(). */
void ir_pieces_of(struct builder *, const char *name, struct extent total, int size, enum last_piece, piece_emitter *,
                  void *context);
void ir_piece_of(struct builder *, expr number, struct extent total, int size, enum last_piece, piece_emitter *,
                 void *context);
/* The pieces of [begin, end), which usually has `usual` elements. The last is split. */
void ir_pieces_between(struct builder *, expr begin, expr end, double usual, int size, piece_emitter *, void *context);

/* Within a masked piece, for a vector that begins `skipped` elements into it. Elsewhere they change nothing. */
struct access ir_masked(struct builder *, struct access, int64_t skipped);
expr ir_live_lanes_or(struct builder *, expr vector, int64_t skipped, expr others);
/* 0, 1, 2 and so on, as i32. */
expr ir_lane_numbers(struct builder *, int lanes);
/* The first `count` lanes of the vector, and then those of `others`. */
expr ir_first_lanes_or(struct builder *, expr vector, expr count, expr others);
