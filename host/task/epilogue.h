/* A task's epilogue as one formula, over the sum and elements of further operands. Bias, residual, activation and
 * requantization are all terms of it, so templates know none of them. */
#pragma once

#include "host/op/formula.h"
#include "host/task/task.h"

enum { MAX_EPILOGUE_INPUTS = 12 };

/* Which element of its operand an input is, for one element of y. */
enum extent_kind {
    EXTENT_ONE, /* the one numbered `element` */
    EXTENT_ROW,
    EXTENT_COLUMN,
    EXTENT_ELEMENT, /* it lies as y does */
};

struct epilogue_formula {
    struct formula formula; /* its input 0 is the sum, and the rest are these */
    struct epilogue_input {
        enum operand operand;
        enum extent_kind extent;
        int element;
        enum dtype dtype; /* one for all lanes is converted to this as it is loaded */
    } inputs[MAX_EPILOGUE_INPUTS];
    int input_count;
    bool starts_from_bias; /* the sum must, which costs nothing. Otherwise the formula adds it */
    int32_t bias_offset;   /* which is then added to an integer bias */
};

/* Where a pair's first layer keeps levels, it keeps them as distances from their zero point. The ring has 32
 * bits for those, or 16. */
enum epilogue_form { AS_STORED, AS_DISTANCE, AS_SHORT_DISTANCE };

void task_epilogue(const struct task *, enum epilogue_form, struct epilogue_formula *out);
/* From the AS_DISTANCE result of the task to its stored one. */
void task_epilogue_remainder(const struct task *, struct epilogue_formula *out);
