#pragma once

#include "host/codegen/module.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

/* What the files of this folder share. */

struct module {
    struct target target;
    LLVMContextRef context;
    LLVMModuleRef llvm;
    LLVMTargetMachineRef machine;
    LLVMBuilderRef builder;
    LLVMTypeRef pointer, index, i32, byte, nothing;
};

/* The state of one stage's function. */
struct emitter {
    struct module *module;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LLVMBasicBlockRef entry;
    LLVMValueRef verdict;    /* in a stage: the byte that tells of an overflow */
    LLVMValueRef *arrays;    /* their addresses, by id */
    LLVMValueRef *variables; /* by id: the value, or the stack slot of one that changes */
};

/* Adds a function with the target's attributes, and puts the builder in its first block. */
LLVMValueRef begin_function(struct module *, const char *name, LLVMTypeRef result, LLVMTypeRef parameters[], int count);
LLVMValueRef add_constant(struct module *, const char *name, struct bytes);
/* Hides a function or variable from the linker. */
void make_private(LLVMValueRef global);
LLVMValueRef call_function(struct module *, LLVMValueRef function, LLVMValueRef arguments[]);
/* `types` are those that the intrinsic is overloaded on. */
LLVMValueRef call_intrinsic(struct module *, const char *name, LLVMTypeRef types[], int type_count,
                            LLVMValueRef arguments[]);
LLVMValueRef index_constant(const struct module *, int64_t value);
LLVMValueRef offset_pointer(struct module *, LLVMValueRef pointer, int64_t bytes);

LLVMTypeRef value_type(const struct module *, enum dtype, int lanes);
LLVMValueRef constant_value(const struct module *, enum dtype, int lanes, union scalar);
LLVMValueRef emit_expr(struct emitter *, expr);
LLVMValueRef cast_value(struct module *, LLVMValueRef, enum dtype from, enum dtype to, int lanes);
/* OP_LEVEL of x, low and high. */
LLVMValueRef emit_level(struct module *, int lanes, const LLVMValueRef operands[3]);
LLVMValueRef emit_narrow_sum(struct module *, enum dtype, int lanes, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_times_fraction(struct module *, enum dtype, int lanes, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef emit_saturate(struct module *, enum dtype from, enum dtype to, int lanes, LLVMValueRef x);
LLVMValueRef emit_shift_left(struct module *, enum dtype, int lanes, LLVMValueRef x, LLVMValueRef bits);
/* Lanes first, first + step, and so on. */
LLVMValueRef pick_lanes(struct module *, LLVMValueRef vector, int first, int step, int count);
LLVMValueRef join_vectors(struct module *, LLVMValueRef low, LLVMValueRef high);
/* `a` and `b` have the dot's number of products for each lane of `sum`. */
LLVMValueRef emit_dot(struct module *, const struct dot *, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum);
/* The constant part of an index is added last, so that neighbouring accesses share one register. */
struct split_address {
    LLVMValueRef base;
    int64_t bytes;
};

struct split_address emit_split_address(struct emitter *, const struct array *, expr index);
LLVMValueRef emit_address(struct emitter *, const struct array *, expr index);
/* A vector of `lanes` copies of a scalar, or of one lane of a vector. */
LLVMValueRef emit_spread(struct module *, LLVMValueRef source, int lane, int lanes);
LLVMValueRef load_elements(struct module *, enum dtype, int count, LLVMValueRef address);
LLVMValueRef emit_load(struct emitter *, const struct access *, int lanes);
LLVMValueRef emit_lookup(struct emitter *, const struct access *);
void emit_store(struct emitter *, const struct access *, expr value);
/* LLVM's numbers. */
enum prefetch_reach { INTO_OUTER_CACHES = 2, INTO_EVERY_CACHE = 3 };
void emit_prefetch(struct module *, LLVMValueRef address, enum prefetch_reach);
/* Emits no instruction, but what makes the values comes before it, and what uses them or reads memory after.
 * With `high`, they are put in ARMv7's last registers. */
void pin(struct module *, LLVMValueRef *values[], int count, bool high);
void emit_tile(struct emitter *, const struct tile *);

/* Around a stage's work. The first gives NULL where there is nothing to watch. The second sets the byte at `verdict` to
 * 1 after an overflow. */
LLVMValueRef begin_watching_overflow(struct emitter *);
void end_watching_overflow(struct emitter *, LLVMValueRef before);

/* Where a tile's first step reads. */
struct tile_addresses {
    LLVMValueRef a_rows[MAX_TILE_ROWS], b, ahead;
};

/* How many steps a round of the tile's loop takes as assembly; 0 if it has no such loop. */
int assembly_steps(const struct module *, const struct tile *);
/* Runs that many rounds, which is at least one. */
void emit_assembly(struct emitter *, const struct tile *, const struct tile_addresses *, LLVMValueRef rounds);
LLVMBasicBlockRef new_block(const struct emitter *, const char *name);
/* Blocks are laid out in the order in which they are entered. */
void enter_block(const struct emitter *, LLVMBasicBlockRef);

/* for (counter = begin; counter < end; counter += step) */
struct counted_loop {
    LLVMValueRef counter, end;
    int64_t step;
    LLVMBasicBlockRef body, exit;
};

struct counted_loop begin_loop(struct emitter *, LLVMValueRef begin, LLVMValueRef end, int64_t step);
void end_loop(struct emitter *, const struct counted_loop *);
