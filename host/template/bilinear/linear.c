#include "host/template/bilinear/linear.h"

#include <math.h>

static expr add_term(struct builder *b, expr sum, expr x, double factor)
{
    if (!sum)
        return factor == 1 ? x : ir_with(b, OP_MULTIPLY, x, factor);
    if (fabs(factor) == 1)
        return ir_binary(b, factor > 0 ? OP_ADD : OP_SUBTRACT, sum, x);
    return ir_ternary(b, OP_MULTIPLY_ADD, x, ir_like(b, x, factor), sum);
}

/* It starts from a term whose factor is 1, if there is one, which saves a multiplication. */
static expr dot(struct builder *b, const double factors[], const expr in[], int count)
{
    int first = 0;
    while (first < count && factors[first] != 1)
        first++;
    expr sum = first < count ? in[first] : NULL;
    for (int i = 0; i < count; i++)
        if (i != first && factors[i] != 0)
            sum = add_term(b, sum, in[i], factors[i]);
    return ir_let(b, "t", sum ? sum : ir_like(b, in[0], 0));
}

/* Whether two lines differ only in signs, and have enough terms for sharing to pay. */
static bool mirrored(const double *first, const double *second, int count, ptrdiff_t step)
{
    int same = 0, opposite = 0;
    for (int i = 0; i < count; i++) {
        double x = first[i * step], y = second[i * step];
        if (fabs(x) != fabs(y))
            return false;
        same += x != 0 && x == y;
        opposite += x != y;
    }
    return same && opposite && same + opposite > 2;
}

/* Each mirrored pair of columns becomes one for the sum of their inputs, and one for the difference. */
static void merge_columns(struct builder *b, struct matrix *matrix, expr in[])
{
    for (int i = 0; i + 1 < matrix->columns; i++) {
        if (!mirrored(&matrix->at[0][i], &matrix->at[0][i + 1], matrix->rows, MAX_MATRIX_SIZE))
            continue;
        expr sum = ir_let(b, "t", ir_binary(b, OP_ADD, in[i], in[i + 1]));
        in[i + 1] = ir_let(b, "t", ir_binary(b, OP_SUBTRACT, in[i], in[i + 1]));
        in[i] = sum;
        for (int row = 0; row < matrix->rows; row++) {
            double *pair = &matrix->at[row][i], left = pair[0];
            pair[0] = (left + pair[1]) / 2;
            pair[1] = (left - pair[1]) / 2;
        }
        i++;
    }
}

static void emit_row_pair(struct builder *b, const struct matrix *matrix, int row, const expr in[], expr out[])
{
    double shared[MAX_MATRIX_SIZE], signed_part[MAX_MATRIX_SIZE], scale = 1;
    for (int i = 0; i < matrix->columns; i++) {
        shared[i] = (matrix->at[row][i] + matrix->at[row + 1][i]) / 2;
        signed_part[i] = matrix->at[row][i] - shared[i];
        scale = signed_part[i] != 0 ? signed_part[i] : scale;
    }
    for (int i = 0; i < matrix->columns && !dtype_is_float(in[0]->dtype); i++)
        scale = fmod(signed_part[i], scale) == 0 ? scale : 1;
    for (int i = 0; i < matrix->columns; i++)
        signed_part[i] /= scale;
    expr even = dot(b, shared, in, matrix->columns), odd = dot(b, signed_part, in, matrix->columns);
    out[row] = ir_let(b, "t", add_term(b, even, odd, scale));
    out[row + 1] = ir_let(b, "t", add_term(b, even, odd, -scale));
}

void emit_matrix(struct builder *b, const struct matrix *matrix, const expr in[], expr out[])
{
    struct matrix merged = *matrix;
    expr inputs[MAX_MATRIX_SIZE] = {0};
    for (int i = 0; i < matrix->columns; i++)
        inputs[i] = in[i];
    merge_columns(b, &merged, inputs);
    for (int row = 0; row < merged.rows; row++) {
        if (row + 1 < merged.rows && mirrored(merged.at[row], merged.at[row + 1], merged.columns, 1))
            emit_row_pair(b, &merged, row++, inputs, out);
        else
            out[row] = dot(b, merged.at[row], inputs, merged.columns);
    }
}

/* A weight is what the method makes of an impulse. */
struct recipe recipe_of(const struct matrix *in, const struct matrix *out, int input, int output)
{
    struct recipe recipe = {0};
    for (int point = 0; point < in->rows; point++) {
        double factor = in->at[point][input] * out->at[output][point];
        if (factor != 0)
            recipe.terms[recipe.count++] = (struct recipe_term){point, factor};
    }
    return recipe;
}
