#pragma once

#include "host/graph/graph.h"
#include "host/loop/build.h"
#include "host/task/expression.h"

/* Kernels for what is no product: vector and threaded. A task gives them knobs, and other nodes do not.
 * Their parameters are the tensors of the node's inputs, each from its first element, and then its output. */

const struct kernel *plain_lower(struct arena *, const struct node *, const struct target *);

/* Whether the pieces' elements take turns and fill the output, so that one pass writes them all. */
bool concat_interleaves(const struct node *concat);

/* What the files of this folder share. */

/* About how many elements are worth handing to another thread. */
enum { PLAIN_GRAIN = 8192, PLAIN_VECTORS = 4 };
/* The most terms that one running sum of floats takes. Its drift grows in proportion. */
enum { LONGEST_SUM = 64 };

struct plain {
    const struct node *node;     /* NULL for an expression */
    const struct target *target; /* the builder's lanes are more than its own if a narrow type is read or written */
    const struct array **inputs, *output;
    enum dtype working; /* the type of the first input after the prologue */
    int64_t grain;
    int vectors; /* of floats, that are worked on together */
};

/* The lanes for `count` elements: no more than it takes, but at least a vector of floats. */
int plain_lanes(const struct builder *, const struct plain *, int64_t count);
/* How many of the builder's vectors of that type make that many registers. */
int plain_vectors(const struct builder *, const struct plain *, enum dtype);
/* Adjacent elements of the first input, through the prologue; and of the output, through the epilogue. */
expr plain_load(struct builder *, const struct plain *, expr index, int count, int lanes);
void plain_store(struct builder *, const struct plain *, expr index, int count, expr value);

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
};

/* Makes `sums` the results of the steps [begin, end), of which there are at most `most`. */
void fold_terms(struct builder *, const struct folding *, expr begin, expr end, int64_t most, expr sums[]);

/* For an expression without reductions, and one with. The kept terms wait in scratch from one pass to the next. */
void lower_elements(struct builder *, const struct plain *, const struct expression *);
void lower_rows(struct builder *, const struct plain *, const struct expression *, int vectors, term_set kept);
/* One row of an expression of two axes, into the output from `start` on. It opens no stage. */
void lower_one_row(struct builder *, const struct plain *, const struct expression *, expr row, expr start);
/* Those that several passes need, and that cost more than a load. */
term_set rows_worth_keeping(const struct expression *);

void lower_map(struct builder *, const struct plain *);
void lower_concat(struct builder *, const struct plain *);
void lower_reduce(struct builder *, const struct plain *);
void lower_gather(struct builder *, const struct plain *);
void lower_pool(struct builder *, const struct plain *);
void lower_store(struct builder *, const struct plain *);
void lower_running(struct builder *, const struct plain *);
void lower_ranking(struct builder *, const struct plain *);
void lower_scatter(struct builder *, const struct plain *);

/* Opens a stage and a loop that together cover `count` rows of `work` elements each. Returns the row. */
expr loop_over_rows(struct builder *, const struct plain *, const char *stage, int64_t count, int64_t work);
