/* Small constant matrices, applied to vectors of the loop IR. */
#pragma once

#include "host/loop/build.h"

enum { MAX_MATRIX_SIZE = 16 };

struct matrix {
    int rows, columns;
    double at[MAX_MATRIX_SIZE][MAX_MATRIX_SIZE];
};

/* out = matrix . in. Zeros and ones cost nothing, and neighbouring rows or columns that differ only in their signs
 * share their work. Each input must be cheap to use twice. */
void emit_matrix(struct builder *, const struct matrix *, const expr in[], expr out[]);

/* Which of a method's transformed weights add up to one original weight. */
struct recipe {
    int count;
    struct recipe_term {
        int point;
        double factor;
    } terms[MAX_MATRIX_SIZE];
};

/* Of the weight that takes `input` to `output`, where outputs = out . (transformed weights * (in . inputs)). */
struct recipe recipe_of(const struct matrix *in, const struct matrix *out, int input, int output);
