/* Whole numbers that are known only at run time: a sequence's length, a loop's counter, how many boxes were kept.
 *
 * A size is a sum of multiples of other sizes, which bottom out in slots: the numbers that a running network keeps.
 * Sizes are simplified as they are made, and each exists once, so equal pointers mean equal values. */
#pragma once

#include "common/base/arena.h"
#include "common/base/table.h"

enum { MAX_SIZE_TERMS = 16, MAX_SIZE_SLOTS = 16384 };
/* Bounds saturate here, and larger constants count as this. */
#define SIZE_LIMIT ((int64_t)1 << 40)

struct size {
    enum size_kind { SIZE_SUM, SIZE_SLOT, SIZE_PRODUCT, SIZE_QUOTIENT, SIZE_LESSER, SIZE_GREATER } kind;
    int count;        /* of terms. The last four kinds have two, whose factors are 1 */
    int64_t constant; /* of a sum; or a slot's number */
    struct size_term {
        int64_t factor;
        const struct size *size;
    } terms[MAX_SIZE_TERMS];

    /* All of the following follows from the above. */
    int id, weight;
    int64_t least, most;
    int depth;      /* in how many loops it is set */
    bool from_data; /* it is not known before a run begins */
    bool is_kept;   /* a slot that holds the size of a state, from one run to the next */
    const char *name;
    const struct size *same; /* of a slot or a quotient that has been required to equal this */
    int64_t multiple;        /* of a slot: 0, or what the model needs it to be a multiple of */
};

struct sizes {
    struct table known;
    LIST(struct size *) slots;
    int count;
    void (*refuse)(void *context); /* a size that is too involved. It must not return */
    void *context;
};

struct size *size_slot(struct sizes *, const char *name, int64_t least, int64_t most);
const struct size *size_constant(struct sizes *, int64_t);
/* a + b * factor */
const struct size *size_step(struct sizes *, const struct size *a, const struct size *b, int64_t factor);
const struct size *size_offset(struct sizes *, const struct size *, int64_t);
const struct size *size_scale(struct sizes *, const struct size *, int64_t factor);
const struct size *size_product(struct sizes *, const struct size *, const struct size *);
/* Rounds down. A divisor below 1 counts as 1. */
const struct size *size_quotient(struct sizes *, const struct size *, const struct size *divisor);
const struct size *size_divide(struct sizes *, const struct size *, int64_t divisor);
const struct size *size_lesser(struct sizes *, const struct size *, const struct size *);
const struct size *size_greater(struct sizes *, const struct size *, const struct size *);
const struct size *size_clamp(struct sizes *, const struct size *, int64_t least, int64_t most);

/* The greatest, of two numbers that are not negative. */
static inline int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

static inline bool size_is_constant(const struct size *size)
{
    return size->kind == SIZE_SUM && !size->count;
}

static inline bool size_is(const struct size *size, int64_t value)
{
    return size_is_constant(size) && size->constant == value;
}

/* Whether the user sets it before a run. */
static inline bool size_is_given(const struct size *size)
{
    return size->kind == SIZE_SLOT && !size->from_data && !size->is_kept;
}

/* Whether a <= b in every run. */
bool size_is_at_most(struct sizes *, const struct size *a, const struct size *b);
bool size_contains(const struct size *, const struct size *part);
/* For a size that is no sum, once a check has made sure of it. NULL undoes it. */
void size_equate(const struct size *, const struct size *same);
/* With each part that is the same as another size replaced by that. */
const struct size *size_resolve(struct sizes *, const struct size *);
/* A step of the slot after which all the remainders of the size's divisions by constants repeat. */
int64_t size_period(const struct size *, const struct size *slot);
/* For a bound that a check makes sure of. */
void size_narrow(const struct size *, int64_t most);

/* With these values in the slots. */
int64_t size_value(const struct size *, const int64_t slots[]);
/* "past + length" */
const char *size_text(struct arena *, const struct size *);
