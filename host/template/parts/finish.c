/* From sums to elements of y. */
#include "host/loop/math.h"
#include "host/template/parts/operands.h"

#include <assert.h>

enum { SIDE_BY_SIDE = 4 };
enum { LEAST_SLICE_LANES = 8 }; /* LLVM takes fewer bytes out of a vector one by one */

static expr load_input(struct builder *b, const struct operands *operands, const struct epilogue_input *input,
                       const struct run *run, int lanes)
{
    const struct array *array = operands->given[input->operand];
    if (input->extent == EXTENT_ONE || input->extent == EXTENT_ROW) {
        expr index = input->extent == EXTENT_ROW ? run->row : ir_index(b, input->element);
        return ir_spread(b, ir_convert(b, OP_CAST, input->dtype, ir_load_scalar(b, array, index)), lanes);
    }
    expr index = input->extent == EXTENT_COLUMN ? run->column : run->y_index;
    return ir_load_strided(b, ir_masked(b, (struct access){array, index, run->count, 1}, run->skipped), lanes);
}

/* `count` is a power of two. */
static expr joined(struct builder *b, const expr vectors[], int count)
{
    if (count == 1)
        return vectors[0];
    int picks[MAX_LANES], lanes = count * vectors[0]->lanes;
    for (int i = 0; i < lanes; i++)
        picks[i] = i;
    return ir_shuffle(b, joined(b, vectors, count / 2), joined(b, vectors + count / 2, count / 2), picks, lanes);
}

/* Where y is narrower than the sums, several vectors are finished as one, so that they are narrowed together: those of
 * a row, and then those of several rows. */
struct piece {
    int first, vectors, count;
    expr column;
    expr shared[MAX_EPILOGUE_INPUTS]; /* the inputs that are the same in every row, for one */
};

static int narrowing(const struct operands *operands)
{
    int size = MIN(dtype_size(operands->y->dtype), dtype_size(formula_dtype(&operands->epilogue.formula)));
    return MAX(dtype_size(operands->arithmetic.dot->sum) / size, 1);
}

static bool varies_by_row(const struct epilogue_input *input)
{
    return input->extent == EXTENT_ROW || input->extent == EXTENT_ELEMENT;
}

/* Loads what rows share, once. The compiler cannot know that a store leaves it as it is. */
static int cut_into_pieces(struct builder *b, const struct operands *operands, const struct run *run,
                           struct piece pieces[])
{
    const struct epilogue_formula *epilogue = &operands->epilogue;
    int vectors = (int)divide_up(run->count, b->lanes), together = narrowing(operands), count = 0;
    for (int first = 0; first < vectors; first += together) {
        while (first + together > vectors)
            together /= 2;
        int skipped = first * b->lanes, lanes = together * b->lanes;
        struct piece *piece = &pieces[count++];
        *piece = (struct piece){first, together, MIN(lanes, run->count - skipped),
                                .column = ir_offset(b, run->column, skipped)};
        struct run own = {.column = piece->column, .count = piece->count, .skipped = skipped};
        for (int i = 1; i < epilogue->input_count; i++)
            if (!varies_by_row(&epilogue->inputs[i]))
                piece->shared[i] = ir_let(b, "given", load_input(b, operands, &epilogue->inputs[i], &own, lanes));
    }
    return count;
}

static struct run row_of(struct builder *b, const struct run *run, const struct piece *piece, int row)
{
    int skipped = piece->first * b->lanes;
    expr index = row ? ir_step(b, run->y_index, run->row_step, row) : run->y_index;
    return (struct run){.y_index = ir_offset(b, index, skipped),
                        .row = run->row ? ir_offset(b, run->row, row) : NULL,
                        .column = piece->column,
                        .count = piece->count,
                        .rows = 1,
                        .skipped = skipped};
}

/* Sums of 16 bits are clamped as they are, before they are widened. For a y of 16 bits, so is nearly all else done. */
static bool finishes_in_halves(const struct operands *operands)
{
    const struct formula *formula = &operands->epilogue.formula;
    bool only_clamps = operands->epilogue.input_count == 1, has_steps_in_halves = true;
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++) {
        only_clamps &= term->kind != TERM_APPLY || (term->op >= OP_MIN && term->op <= OP_AT_LEAST);
        has_steps_in_halves &=
            term->kind != TERM_APPLY || !op_is_function(term->op) || term->op == OP_GATE || term->op == OP_GELU;
    }
    return only_clamps || (has_steps_in_halves && operands->y->dtype == DTYPE_F16);
}

/* Gives each of the rows from `first` its elements of y. */
static void finish_rows(struct builder *b, const struct operands *operands, const expr sums[], const struct run *run,
                        const struct piece *piece, int first, int rows, expr results[])
{
    const struct epilogue_formula *epilogue = &operands->epilogue;
    int lanes = piece->vectors * b->lanes;
    expr inputs[MAX_EPILOGUE_INPUTS] = {0}, parts[MAX_TILE_ROWS] = {0};
    assert(rows > 0 && epilogue->input_count > 0);
    for (int i = 0; i < epilogue->input_count; i++) {
        for (int r = 0; r < rows; r++) {
            struct run own = row_of(b, run, piece, first + r);
            parts[r] = i == 0 ? joined(b, sums + (int64_t)(first + r) * MAX_TILE_VECTORS + piece->first, piece->vectors)
                       : piece->shared[i] ? piece->shared[i]
                                          : load_input(b, operands, &epilogue->inputs[i], &own, lanes);
        }
        inputs[i] = joined(b, parts, rows);
    }
    bool in_halves = inputs[0]->dtype == DTYPE_F16 && finishes_in_halves(operands);
    struct formula formula = in_halves ? formula_in_halves(&epilogue->formula) : epilogue->formula;
    inputs[0] = ir_convert(b, OP_CAST, formula.terms[0].dtype, inputs[0]);
    expr result = formula.count > 1 ? ir_formula(b, &formula, inputs, rows * lanes) : inputs[0];
    result = ir_convert(b, OP_CAST, operands->y->dtype, result);
    result = narrowing(operands) > 1 ? ir_let(b, "result", result) : result;
    for (int r = 0; r < rows; r++)
        results[first + r] = ir_slice(b, result, r * lanes, lanes);
}

static void store_row(struct builder *b, const struct operands *operands, const struct run *run,
                      const struct piece *piece, int row, expr result)
{
    struct run own = row_of(b, run, piece, row);
    ir_store_strided(b, ir_masked(b, (struct access){operands->y, own.y_index, own.count, 1}, own.skipped), result);
}

/* Narrow results take few registers, and so can wait. With no store between them, their steps overlap. */
static void store_narrowed(struct builder *b, const struct operands *operands, const expr sums[], const struct run *run,
                           const struct piece pieces[], int count)
{
    expr results[MAX_TILE_VECTORS][MAX_TILE_ROWS] = {0};
    for (int i = 0; i < count; i++) {
        int together = MIN(2 * narrowing(operands), MAX_LANES / b->lanes) / pieces[i].vectors;
        if (pieces[i].vectors * b->lanes < LEAST_SLICE_LANES)
            together = 1;
        for (int row = 0; row < run->rows; row += together) {
            while (row + together > run->rows)
                together /= 2;
            finish_rows(b, operands, sums, run, &pieces[i], row, together, results[i]);
        }
    }
    for (int row = 0; row < run->rows; row++)
        for (int i = 0; i < count; i++)
            store_row(b, operands, run, &pieces[i], row, results[i][row]);
}

void store_finished(struct builder *b, const struct operands *operands, const expr sums[], const struct run *run)
{
    struct piece pieces[MAX_TILE_VECTORS];
    int count = cut_into_pieces(b, operands, run, pieces);
    if (narrowing(operands) > 1) {
        store_narrowed(b, operands, sums, run, pieces, count);
        return;
    }
    /* A math function is a long chain of steps. Those of several rows fill each other's waits. */
    int together = formula_survey(&operands->epilogue.formula).functions ? MIN(SIDE_BY_SIDE, MAX_LANES / b->lanes) : 1;
    for (int row = 0; row < run->rows; row += together) {
        while (row + together > run->rows)
            together /= 2;
        for (int i = 0; i < count; i++) {
            expr results[MAX_TILE_ROWS];
            finish_rows(b, operands, sums, run, &pieces[i], row, together, results);
            for (int r = row; r < row + together; r++)
                store_row(b, operands, run, &pieces[i], r, results[r]);
        }
    }
}
