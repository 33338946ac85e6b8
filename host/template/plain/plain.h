/* Kernels for the tasks that are no products: vector and threaded. */
#pragma once

#include "host/task/kinds/expression.h"
#include "host/template/parts/geometry.h"
#include "host/template/template.h"

/* About how many elements are worth handing to another thread. */
enum { PLAIN_GRAIN = 8192, PLAIN_VECTORS = 4 };
/* The most terms that one running sum of floats takes. Its drift grows in proportion. */
enum { LONGEST_SUM = 64 };

struct plain {
    const struct task *task;
    const struct target *target; /* the builder's lanes are more than its own if a narrow type is read or written */
    struct geometry geometry;
    const struct array *inputs[MAX_EXPRESSION_INPUTS], *output;
    enum dtype working; /* the type of x once it is loaded */
    int64_t grain;
    int vectors; /* of floats, that are worked on together */
};

/* Declares the parameters, and sets the builder's lanes. */
struct plain plain_begin(struct builder *, const struct problem *, int vectors, int64_t grain);

static inline struct extent plain_number(struct builder *b, const struct plain *plain, int number)
{
    return geometry_number(b, &plain->geometry, number);
}

/* Opens a stage and a loop that together cover `count` rows, of usually `work` elements each. Returns the row. */
expr loop_over_rows(struct builder *, const struct plain *, const char *stage, struct extent count, int64_t work);

/* Returns where the block begins, and gives how many things it has. */
expr locate_block(struct builder *, expr number, const struct blocks *, expr *count);
/* Calls `emit` for pieces of `size` that cover [begin, end). The last overlaps the one before, so doing a thing twice
 * must be harmless. A range that is shorter than one piece goes element by element. */
void cover_with_overlap(struct builder *, expr begin, expr end, int64_t usual, int size, piece_emitter *,
                        void *context);

/* A task along an axis, by strips of its inner one. */
struct slabs {
    struct extent outer, length, inner;
    expr slab, piece; /* where the loops are */
};
void plain_axis_sizes(struct builder *, const struct plain *, struct extent sizes[AXIS_NUMBERS]);
struct slabs loop_over_strips(struct builder *, const struct plain *, const char *stage,
                              const struct extent sizes[AXIS_NUMBERS], int width);
/* The same, for a kind whose numbers are those. */
struct slabs loop_over_own_strips(struct builder *, const struct plain *, const char *stage, int width);

/* The lanes for `count` elements: no more than it takes, but at least a vector of floats. */
int plain_lanes(const struct builder *, const struct plain *, int64_t count);
/* How many of the builder's vectors of that type make that many registers. */
int plain_vectors(const struct builder *, const struct plain *, enum dtype);
/* What x's conversion makes of elements as they are stored. */
expr plain_convert(struct builder *, const struct plain *, expr stored);
/* Adjacent elements of x and of y, through their conversions. */
expr plain_load(struct builder *, const struct plain *, expr index, int count, int lanes);
void plain_store(struct builder *, const struct plain *, expr index, int count, expr value);

struct access access_by(const struct array *, expr index, int count, struct extent stride);
/* A stride of 0 gives each lane the same element. */
expr load_along(struct builder *, struct access, int lanes);
expr first_lanes_or(struct builder *, expr vector, int count, expr others);

/* Running results in several vectors. `take` combines step k with each. */
struct folding {
    enum op op;
    expr identity;
    int vectors;
    void (*take)(struct builder *, const void *context, const expr sums[], expr k);
    const void *context;
    bool adds_bytes; /* `take` then gets sums of i16, which each block of terms fits */
};

/* Makes `sums` the results of that many steps. */
void fold_terms(struct builder *, const struct folding *, struct extent steps, expr sums[]);

/* short_rows.c: rows that are too short for vectors to run along them. Each lane takes a row of its own instead. */
bool has_short_rows(const struct plain *, const struct extent sizes[AXIS_NUMBERS]);
/* Opens a stage, sets the builder's lanes, and calls `emit` for each run of as many rows or fewer. */
void emit_short_rows(struct builder *, const struct plain *, const char *stage, const struct extent sizes[AXIS_NUMBERS],
                     piece_emitter *emit, void *context);
/* Calls `take` with element k of each of those rows of x, for every k in order. */
typedef void element_taker(struct builder *, const void *context, expr k, expr elements);
void walk_short_rows(struct builder *, const struct plain *, expr first_row, int rows, int length, element_taker *take,
                     const void *context);

/* For an expression without reductions, and one with. The kept terms wait in scratch from one pass to the next. */
void lower_elements(struct builder *, const struct plain *);
void lower_rows(struct builder *, const struct plain *, term_set kept);
/* One row of an expression of two axes, into the output from `start` on. It opens no stage. */
void lower_one_row(struct builder *, const struct plain *, expr row, expr start);
/* Those that several passes need, and that cost more than a load. */
term_set rows_worth_keeping(const struct expression *);

void lower_reduction(struct builder *, const struct plain *);
void lower_gather(struct builder *, const struct plain *);
void lower_pool(struct builder *, const struct plain *);
bool pool_suits_lines(const struct builder *, const struct plain *);
void lower_pool_lines(struct builder *, const struct plain *);
void lower_running(struct builder *, const struct plain *);
void lower_ranking(struct builder *, const struct plain *);
void lower_scatter(struct builder *, const struct plain *);
void lower_selection(struct builder *, const struct plain *);
void lower_suppression(struct builder *, const struct plain *);
void lower_regions(struct builder *, const struct plain *);
void lower_fourier(struct builder *, const struct plain *);

/* Whether a tensor of that type, which is narrower than f32, sets the length of the task's vectors. */
bool fills_vectors(const struct task *, enum dtype stored);
