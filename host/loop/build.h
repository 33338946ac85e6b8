#pragma once

#include "host/loop/ir.h"

/* Builds a kernel in the order in which it runs. Loops, branches and stages stay open until ir_end(). */
struct builder {
    struct arena *arena;
    struct kernel *kernel;
    struct statement **tail, **prelude_tail;
    struct statement *open[2 * MAX_LOOP_DEPTH];
    int open_count, loop_depth;
    int lanes; /* elements in a full vector */
    expr live; /* see LAST_MASKED */
    const struct array *lane_numbers;
};

struct builder ir_begin(struct arena *, int lanes);
const struct array *ir_array(struct builder *, enum storage, const char *name, enum dtype, int64_t count);
const struct array *ir_table(struct builder *, const char *name, enum dtype, const void *values, int64_t count);

/* Statements. The loops return their variable. */
void ir_begin_stage(struct builder *, const char *name);
expr ir_stage(struct builder *, const char *name, int64_t count);
/* Of the stage that was begun last. */
void ir_note_rereading(struct builder *, double bytes);
expr ir_loop(struct builder *, const char *name, int64_t count);
/* `usual_trips` and `likelihood` are for the cost model. */
expr ir_loop_between(struct builder *, const char *name, expr begin, expr end, double usual_trips);
/* One that also ends once the condition is false. It reads variables as they are before each trip. */
expr ir_loop_while(struct builder *, const char *name, expr end, expr condition, double usual_trips);
/* The part of [0, total) that is block number `block`. */
expr ir_loop_in_block(struct builder *, const char *name, expr block, int64_t block_size, int64_t total);
void ir_if(struct builder *, expr condition, double likelihood);
void ir_else(struct builder *);
/* After ir_else: a kernel that reports overflows reports only those of such arms. */
void ir_watch_overflow(struct builder *);
void ir_end(struct builder *);
/* With all that is open within it. */
void ir_end_stage(struct builder *);
/* Computes a value once, here. An expression that is used twice is otherwise computed twice. */
expr ir_let(struct builder *, const char *name, expr value);
/* The same for all stages, of a value that no loop changes. */
expr ir_let_in_prelude(struct builder *, const char *name, expr value);
/* As ir_let(), and what uses the value stays behind the loads, stores and turns before it. That keeps a compiler from
 * gathering like instructions, which would idle a pipe or run out of registers. Only a hint. */
expr ir_in_turn(struct builder *, expr value);
/* As ir_let(). Where the value spans several registers, all are computed before any is used, so that they fill each
 * other's waits in a long chain of steps. Only a hint. */
expr ir_abreast(struct builder *, expr value);
expr ir_variable(struct builder *, const char *name, expr initial);
void ir_assign(struct builder *, expr variable, expr value);
void ir_increase(struct builder *, expr variable, expr amount);
void ir_store(struct builder *, const struct array *, expr index, int count, expr value);
void ir_store_strided(struct builder *, struct access, expr value);
void ir_prefetch(struct builder *, const struct array *, expr index);
void ir_tile(struct builder *, const struct tile *);

/* Calls `emit` for each piece of [0, total): in a loop for those of full size, and once for a shorter last one. */
typedef void piece_emitter(struct builder *, void *context, expr start, int count);
void ir_pieces(struct builder *, const char *name, int64_t total, int size, piece_emitter *emit, void *context);
/* The same for one piece, whose number is known only at run time. */
void ir_piece(struct builder *, expr number, int64_t total, int size, piece_emitter *emit, void *context);

/* Expressions. Arithmetic on indices is simplified, and keeps its constant part outermost. */
expr ir_constant(struct builder *, enum dtype, int lanes, union scalar);
/* A constant of the same type as `like`. */
expr ir_like(struct builder *, expr like, double value);
expr ir_zeros(struct builder *);
expr ir_index(struct builder *, int64_t value);
expr ir_unary(struct builder *, enum op, expr x);
expr ir_binary(struct builder *, enum op, expr x, expr y);
/* The second operand is a constant of the first's type. */
expr ir_with(struct builder *, enum op, expr x, double y);
expr ir_ternary(struct builder *, enum op, expr x, expr y, expr z);
/* An operation whose result has another type than its operands. */
expr ir_apply_as(struct builder *, enum op, enum dtype, const expr operands[]);
expr ir_dot(struct builder *, const struct dot *, expr a, expr b, expr sum);
/* Reinterpreting keeps the bytes, and so may change the number of lanes. */
expr ir_convert(struct builder *, enum op cast_or_reinterpret, enum dtype to, expr x);
static inline expr ir_cast(struct builder *b, enum dtype to, expr x)
{
    return ir_convert(b, OP_CAST, to, x);
}
/* base + x * factor */
expr ir_step(struct builder *, expr base, expr x, int64_t factor);
expr ir_scale(struct builder *, expr x, int64_t factor);
expr ir_offset(struct builder *, expr x, int64_t offset);
/* For an index that is never negative: (x / divisor) % modulus, where a modulus of 0 means none. */
expr ir_digit(struct builder *, expr x, int64_t divisor, int64_t modulus);
/* A full vector, of which `count` lanes are read. */
expr ir_load(struct builder *, const struct array *, expr index, int count);
expr ir_load_strided(struct builder *, struct access, int lanes);
/* That many adjacent elements. */
expr ir_load_vector(struct builder *, const struct array *, expr index, int lanes);
expr ir_load_scalar(struct builder *, const struct array *, expr index);
/* `table` has LOOKUP_ENTRIES bytes, and each lane of `bytes` picks one by its bits. */
expr ir_lookup(struct builder *, const struct array *table, expr bytes);
expr ir_spread(struct builder *, expr scalar, int lanes);
/* Picks count through both sources. */
expr ir_shuffle(struct builder *, expr first, expr second, const int picks[], int lanes);
expr ir_slice(struct builder *, expr vector, int first, int lanes);
/* Combines a vector's lanes into one, in pairs. */
expr ir_fold_lanes(struct builder *, enum op, expr vector);
