/* Dot instructions: each adds a few products into every lane of a vector of sums. Register tiles, the packing of
 * weights and the estimate all read one row of the table, so every type shares the same templates. */
#pragma once

#include "common/base/dtype.h"
#include "host/target/target.h"

enum dot_form {
    DOT_ARITHMETIC, /* widen, multiply and add, which LLVM matches by itself. It can stand in for any other */
    DOT_INTO_SUM,   /* intrinsic(sum, a, b) */
    DOT_THEN_ADD,   /* sum + intrinsic(a, b) */
    DOT_PAIRWISE,   /* sum + intrinsic(a * b), with products that are twice as wide as a and b */
    DOT_TWO_STEPS,  /* the same, but a tile adds the products of two steps before the intrinsic */
    DOT_IN_HALVES,  /* x86: sum + pmaddwd(intrinsic(a, b), ones) */
};

struct dot {
    const char *name;
    enum dtype a, b, sum;
    int products;      /* for each lane, of adjacent elements */
    int b_max;         /* the largest b, either way, with which it cannot overflow; 0 for any */
    uint32_t features; /* that it needs */
    uint32_t cpu_part; /* the one AArch64 core where it beats the rows below, or 0 */
    int temporaries;   /* registers that it needs besides its operands */
    double cost;       /* in fp32 multiply-adds of a vector */
    enum dot_form form;
    const char *intrinsics[3]; /* for vectors of 16, 32 and 64 bytes */
};

/* What a template can feed a dot. */
struct dot_need {
    enum dtype operands; /* the narrowest type that holds both a and b */
    bool one_product;    /* each lane has its own a and b, as in a depthwise layer */
    int b_max;           /* as in the task's w_max */
};

/* The target's fastest. There is always one. */
const struct dot *dot_find(const struct target *, struct dot_need);

/* Of a register of bytes, into sums of 16 bits that the caller keeps from overflowing. */
const struct dot *dot_into_shorts(const struct target *);

const struct dot *dot_named(const char *name);

/* Whether the relative has the same dots for operands of this type, or wider ones of its kind. */
bool dots_are_alike(const struct target *, const struct relative *, enum dtype operands);

/* Whether the target has the instruction itself, at that width. */
bool dot_is_native(const struct dot *, const struct target *, int vector_bytes);
