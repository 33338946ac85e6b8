#pragma once

#include "host/op/scalar.h"

/* One element of an output, computed from one element of each input. A term refers to earlier terms by
 * position, and the last term is the result. */

enum { MAX_TERMS = 64, MAX_FORMULA_INPUTS = 12 };

struct term {
    enum { TERM_INPUT, TERM_CONSTANT, TERM_APPLY, TERM_REDUCE /* only in task/kinds/expression.h */ } kind;
    enum dtype dtype;
    enum op op;
    int operands[3]; /* for TERM_INPUT, the first is the input's number */
    union scalar value;
};

struct formula {
    struct term terms[MAX_TERMS];
    int count;
};

/* Each adds a term, and returns its position. The caller knows that there is room. */
int formula_term(struct formula *, struct term);
int formula_input(struct formula *, int input, enum dtype);
int formula_constant(struct formula *, enum dtype, double value);
int formula_cast(struct formula *, int x, enum dtype to);
/* By OP_REINTERPRET or OP_SATURATE. */
int formula_convert(struct formula *, enum op, int x, enum dtype to);
int formula_unary(struct formula *, enum op, int x);
int formula_binary(struct formula *, enum op, int x, int y);
/* The second operand is a constant of the first's type. */
int formula_with(struct formula *, enum op, int x, double y);
int formula_select(struct formula *, int condition, int if_true, int if_false);
int formula_level(struct formula *, int x, int low, int high);
int formula_narrow_sum(struct formula *, int x, int y, enum dtype to);

enum dtype formula_dtype(const struct formula *);
/* The same steps, with f16 in place of f32. */
struct formula formula_in_halves(const struct formula *);
/* Whether its last term is an OP_LEVEL that gives that type. */
bool formula_rounds_to(const struct formula *, enum dtype);
union scalar formula_evaluate(const struct formula *, const union scalar inputs[]);

/* Whether it is one of the integer types that quantized tensors have. */
static inline bool dtype_is_narrow(enum dtype dtype)
{
    return dtype == DTYPE_I8 || dtype == DTYPE_U8 || dtype == DTYPE_I16;
}

/* What a formula costs. */
struct formula_survey {
    int input_count, operations, divisions;
    int functions;    /* see op_is_function */
    int widest;       /* the size of its largest type */
    enum dtype input; /* the type of the last input */
    bool has_floats;
};

struct formula_survey formula_survey(const struct formula *);
/* Whether it takes one byte to another, at a higher cost than looking the result up. */
bool formula_is_tabled(const struct formula *);
