#pragma once

#include "common/base/arena.h"
#include "host/op/scalar.h"
#include "host/target/dot.h"

/* The loop IR: explicit vectors, and of an instruction set only its dots.
 * A kernel is a list of stages; a stage is a parallel loop over statements. */

/* Indices have a type of their own, as wide as the target's pointers. */
#define DTYPE_INDEX DTYPE_COUNT

enum { MAX_LANES = 64, MAX_LOOP_DEPTH = 24, MAX_TILE_ROWS = 16, MAX_TILE_VECTORS = 8, SCRATCH_ALIGNMENT = 64 };

struct array {
    const char *name;
    enum dtype dtype;
    int64_t count;
    enum storage {
        STORAGE_PARAMETER,
        STORAGE_SHARED, /* scratch that passes from one stage to the next */
        STORAGE_THREAD, /* scratch of each thread's own */
        STORAGE_TABLE,  /* constants inside the code */
    } storage;
    int id;
    int64_t place; /* a parameter's position, or the offset of scratch in bytes */
    const void *table;
};

typedef const struct expr *expr;

/* `count` elements, `stride` apart. A load's other lanes are 0, and a store's are dropped. */
struct access {
    const struct array *array;
    expr index;
    int count;
    int64_t stride;
    expr step; /* NULL, or a stride that comes at run time. `stride` is then its usual value */
    expr live; /* NULL, or how many of the elements there are: any number, even below 0. Only for a stride of 1 */
};

/* A tile of integers needs this many for its loads to be split: with fewer, a step is over before they are. */
enum { LEAST_SPLIT_ROWS = 4 };

enum { LOOKUP_ENTRIES = 256 };

struct expr {
    enum expr_kind { EXPR_CONSTANT, EXPR_VARIABLE, EXPR_APPLY, EXPR_LOAD, EXPR_SHUFFLE } kind;
    enum dtype dtype;
    int lanes;
    uint32_t loops; /* bit d: the value depends on the loop at depth d */
    union {
        union scalar constant; /* in every lane */
        struct {
            const char *name;
            int id;
            bool changes;
        } variable;
        struct {
            enum op op;
            expr operands[3];
            const struct dot *dot; /* for OP_MULTIPLY_ADD on operands of a dot's types; else NULL */
        } apply;
        struct access load;
        struct {
            expr sources[2]; /* a scalar first source is spread to every lane */
            const int *picks;
        } shuffle;
    };
};

/* A load whose index is bytes: each lane picks its own entry of a table of bytes. */
static inline bool is_lookup(const struct access *from)
{
    return from->index->dtype == DTYPE_U8;
}

/* A register tile: for each step d below `depth`,
 *     sums[r][v] += dot(the group at a[a_rows[r] + d * a_step], the groups of vector v at b[b_start + d * b_step]),
 * where a group is the dot's number of products. Each target emits it in its own way. */
struct tile {
    const struct dot *dot;
    int rows, vectors;
    expr sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    const struct array *a, *b;
    expr a_rows[MAX_TILE_ROWS], b_start;
    int64_t a_step, b_step;
    /* A weight is stored in `b_bits`. It is widened to the dot's type, loses its zero point, and is scaled. */
    int b_bits;
    expr b_zeros[MAX_TILE_VECTORS], b_scales[MAX_TILE_VECTORS]; /* of that type, or NULL */
    bool a_packed; /* the rows are adjacent, and may be read as whole vectors */
    expr depth;
    int64_t usual_depth, depth_multiple;
    int unroll;
    int crossed;  /* how many of the last vectors add (a0 + b1) (a1 + b0) for each two steps; see bilinear/crossing.h */
    int prefetch; /* how many steps ahead in b; 0 for none */
    int64_t a_ahead; /* how many elements ahead each row of a is fetched; 0 for none */
    /* Unless NULL, step d also brings b[ahead + d * b_step / ahead_shares] from memory into the outer caches. */
    expr ahead;
    int64_t ahead_shares;
    bool pipelined; /* on AArch64: scheduled by hand for an in-order core; `unroll` then has no meaning */
};

/* How far a tile's fetching ahead moves on in some steps. */
static inline int64_t tile_ahead_bytes(const struct tile *tile, int steps)
{
    return divide_up(steps * tile->b_step * dtype_size(tile->b->dtype), tile->ahead_shares);
}

struct statement {
    enum statement_kind {
        STATEMENT_LOOP,
        STATEMENT_IF,
        STATEMENT_DEFINE,
        STATEMENT_ASSIGN,
        STATEMENT_STORE,
        STATEMENT_PREFETCH,
        STATEMENT_TILE
    } kind;
    struct statement *next;
    union {
        struct {
            expr variable, begin, end;
            double usual_trips;
            struct statement *body;
            expr goes_on; /* NULL, or a condition that each trip begins by testing */
        } loop;
        struct {
            expr condition;
            double likelihood;
            struct statement *then, *otherwise;
            bool watches_overflow; /* in `otherwise` */
        } branch;
        struct {
            expr variable, value;
            enum ordering { ANY_ORDER, IN_TURN, ABREAST } ordering; /* see ir_in_turn and ir_abreast */
        } set;
        struct {
            struct access to;
            expr value;
        } store; /* and prefetch, without a value */
        const struct tile *tile;
    };
};

struct stage {
    const char *name;
    struct statement *loop; /* from 0 to what the prelude knows; its iterations may run on any thread, in any order */
    double reread_bytes;    /* for the estimate: what crosses the bus again, since its blocks outgrow the caches */
};

/* Compiles to: bool entry(struct services *, each parameter..., void *scratch), which is true after an overflow. */
struct kernel {
    LIST(const struct array *) arrays;
    struct statement *prelude; /* defines the sizes that come at run time. Each stage begins with it */
    LIST(struct stage) stages;
    int parameter_count, variable_count;
    uint32_t dot_features;  /* the CPU features that its dots need */
    bool reports_overflow;  /* it computes or stores 16-bit floats. Other kernels return false */
    bool watches_only_arms; /* for that: those that say so, and not its whole stages */
    int most_threads;       /* 0: all that the pool has */
    int64_t shared_bytes, thread_bytes;
};

/* At least 1, so that there is always a buffer to pass. */
static inline int64_t kernel_scratch_bytes(const struct kernel *kernel, int threads)
{
    return MAX(1, kernel->shared_bytes + threads * kernel->thread_bytes);
}
