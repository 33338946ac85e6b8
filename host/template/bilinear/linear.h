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
