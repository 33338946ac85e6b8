/* Rows that are too short for vectors to run along them. A square of them is transposed in registers. */

#include "host/template/parts/shuffles.h"
#include "host/template/plain/plain.h"

struct walk {
    const struct plain *plain;
    expr start;
    int rows, length;
    element_taker *take;
    const void *context;
};

bool has_short_rows(const struct plain *plain, const struct extent sizes[AXIS_NUMBERS])
{
    enum dtype stored = plain->inputs[0]->dtype;
    struct extent length = sizes[AXIS_LENGTH];
    return extent_is(sizes[AXIS_INNER], 1) && !extent_varies(length) && length.most <= LONGEST_SUM &&
           sizes[AXIS_OUTER].usual >= plain->target->lanes &&
           (dtype_is_narrow(stored) || dtype_size(stored) == dtype_size(DTYPE_F32));
}

void emit_short_rows(struct builder *b, const struct plain *plain, const char *stage,
                     const struct extent sizes[AXIS_NUMBERS], piece_emitter *emit, void *context)
{
    enum dtype stored = plain->inputs[0]->dtype;
    b->lanes = dtype_is_narrow(stored) ? SHUFFLE_BYTES / dtype_size(stored) : plain->target->lanes;
    struct extent rows = sizes[AXIS_OUTER];
    expr piece = loop_over_rows(b, plain, stage, extent_pieces(b, rows, b->lanes), sizes[AXIS_LENGTH].most * b->lanes);
    ir_piece_of(b, piece, rows, b->lanes, LAST_SPLIT, emit, context);
}

/* All the rows are one load, which each k picks from. */
static void walk_strands(struct builder *b, const struct walk *w)
{
    struct access from = {w->plain->inputs[0], w->start, w->rows * w->length, 1};
    expr all = ir_let(b, "rows", ir_load_strided(b, from, b->lanes * w->length));
    for (int k = 0; k < w->length; k++) {
        int picks[MAX_LANES];
        for (int lane = 0; lane < b->lanes; lane++)
            picks[lane] = lane * w->length + k;
        expr elements = ir_let(b, "x", ir_shuffle(b, all, all, picks, b->lanes));
        w->take(b, w->context, ir_index(b, k), plain_convert(b, w->plain, elements));
    }
}

/* A last square overlaps the one before, since whole vectors load faster. */
static void walk_square(struct builder *b, void *context, expr column, int columns)
{
    const struct walk *w = context;
    const struct array *x = w->plain->inputs[0];
    int loaded = MIN(w->length, b->lanes), overlap = loaded - columns;
    enum dtype shuffled = dtype_is_narrow(x->dtype) ? x->dtype : DTYPE_F32;
    expr vectors[MAX_LANES], corner = ir_let(b, "corner", ir_step(b, w->start, column, 1));
    for (int row = 0; row < w->rows; row++) {
        expr elements = ir_load(b, x, ir_offset(b, corner, (int64_t)row * w->length - overlap), loaded);
        vectors[row] = ir_let(b, "x", ir_convert(b, OP_REINTERPRET, shuffled, elements));
    }
    transpose_vectors(b, vectors, w->rows);
    for (int i = 0; i < columns; i++) {
        expr elements = ir_convert(b, OP_REINTERPRET, x->dtype, vectors[overlap + i]);
        w->take(b, w->context, ir_offset(b, column, i), plain_convert(b, w->plain, elements));
    }
}

void walk_short_rows(struct builder *b, const struct plain *plain, expr first_row, int rows, int length,
                     element_taker *take, const void *context)
{
    struct walk w = {plain, ir_let(b, "x_start", ir_scale(b, first_row, length)), rows, length, take, context};
    if (length <= MAX_STRANDS && length * b->lanes <= MAX_LANES)
        walk_strands(b, &w);
    else
        ir_pieces(b, "square", length, b->lanes, walk_square, &w);
}
