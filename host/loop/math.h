#pragma once

#include "host/loop/build.h"
#include "host/op/formula.h"

/* Applies any operation. Those that processors lack, such as OP_EXP, are spelled out in those that they have,
 * so that generated code needs no math library. They take f32 or f64; docs/operators.md bounds their errors. */
expr ir_math(struct builder *, enum op, const expr operands[]);
/* A constant, or an operation on the values of its operands. */
expr ir_term(struct builder *, const struct term *, const expr operands[], int lanes);
/* `inputs` all have `lanes` lanes. */
expr ir_formula(struct builder *, const struct formula *, const expr inputs[], int lanes);
/* e^x for an x that is not above 0, at less cost: results that are no normal numbers may be 0. */
expr ir_exp_of_negative(struct builder *, expr x);
/* The same times a fixed power of two, which keeps those that would be subnormal. It is for ratios. */
expr ir_lifted_exp_of_negative(struct builder *, expr x);
/* e^x for a rounded difference that is not above 0, with the subnormal results. */
expr ir_exp_of_difference(struct builder *, expr x);
