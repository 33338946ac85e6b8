/* A task that is a formula over tensors, with reductions among its terms: a map, a transposition, a softmax
 * or a norm. docs/workloads.md has its spelling. */
#pragma once

#include "host/op/formula.h"
#include "host/task/task.h"

enum { MAX_EXPRESSION_INPUTS = OPERAND_Y - OPERAND_X1 + 1, MAX_SPELLED_INPUTS = 8, REDUCED_AXIS = 1 };

struct expression {
    struct shape shape; /* [outer][length], or [outer][length][inner], if it reduces */
    int input_count;
    int64_t strides[MAX_EXPRESSION_INPUTS][MAX_RANK]; /* 0 along axes of size 1 */
    struct formula formula;

    /* Where y is a part of a larger tensor, such as a concatenation. Otherwise it is contiguous. */
    bool has_y_strides;
    int64_t y_strides[MAX_RANK];
    bool interleaves; /* each input goes through the formula alone, and the results take turns in y */
};

enum { MAX_STRANDS = 4 }; /* inputs that take turns */

static inline bool shuffles_well(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F16 || dtype_is_narrow(dtype);
}

/* The types in which a task that is tuned may store x and y. */
#define STORABLE_TYPES "f32, f16, i8, u8 or i16"
static inline bool dtype_is_storable(enum dtype dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F16 || dtype_is_narrow(dtype);
}

/* Its numbers are the sizes of its axes, and then the strides of each input. y counts as the input after the last. */
static inline int stride_number(const struct expression *e, int input, int axis)
{
    return (1 + input) * e->shape.rank + axis;
}

/* Has a bit for each of a formula's terms. */
typedef uint64_t term_set;

static inline term_set term_bit(int position)
{
    return (term_set)1 << position;
}

static inline enum operand expression_operand(int input)
{
    return input ? OPERAND_X1 + input - 1 : OPERAND_X;
}

static inline int term_arity(const struct term *term)
{
    return term->kind == TERM_APPLY ? op_arity(term->op) : term->kind == TERM_REDUCE;
}

/* The position of the term, which is added unless it is there. -1 if there is no room, or an operand is -1. */
int expression_add(struct expression *, struct term);
/* Likewise for a whole formula of one input, for which the term `x` stands. */
int expression_append(struct expression *, const struct formula *, int x);
/* A load or store as an expression of one element. NULL gives a copy. */
struct expression expression_of_conversion(const struct formula *, enum dtype from);

static inline bool expression_only_copies(const struct expression *e)
{
    return e->formula.count == 1;
}

/* Whether it has only f32 and conditions, and f16 where that is stored. */
bool formula_is_in_floats(const struct formula *);
enum dtype expression_input_type(const struct expression *, int input);
bool expression_reduces(const struct expression *);
/* The terms that vary along the reduced axis. */
term_set expression_varying(const struct expression *);
/* The strides of a tensor that is contiguous in its shape. */
void expression_plain_strides(const struct expression *, int64_t strides[MAX_RANK]);

void expression_narrow_trial_values(const struct task *, enum operand, struct fill *);
MUST_USE bool expression_check_trials(const struct task *, struct error *);
/* For a task that picks among the elements that it loads, or `sums` them. */
MUST_USE bool conversions_check_trials(const struct conversions *, bool sums, struct error *);

const char *expression_function_name(const struct formula *, const struct term *);
/* DTYPE_COUNT if there is none. */
enum dtype dtype_named(const char *name);
/* A load or store is spelled as the terms of an expression: "y=f32(x)*0.5". */
MUST_USE bool conversion_parse(struct arena *, const char *fields, enum dtype from, const struct formula **,
                               struct error *);
const char *conversion_spell(struct arena *, const struct formula *, enum dtype from);
MUST_USE bool expression_parse(struct arena *, const char *fields, struct task *, struct error *);
const char *expression_spell(struct arena *, const struct task *);
