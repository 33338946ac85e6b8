/* Tasks that take their elements one after another: running results, selections and scatters. */

#include "host/template/plain/shortlist.h"

struct walker {
    const struct plain *plain;
    expr x_start, y_start;
    struct slabs sizes;
};

static void run_down_columns(struct builder *b, void *context, expr column, int columns)
{
    const struct walker *w = context;
    enum reduction how = (enum reduction)w->plain->task->along.how;
    enum dtype dtype = w->plain->working;
    int lanes = columns == 1 ? 1 : plain_lanes(b, w->plain, columns);
    expr result = ir_variable(b, "result", ir_constant(b, dtype, lanes, reduction_identity(how, dtype)));

    expr place = ir_let(b, "place", ir_along(b, column, ir_loop_over(b, "k", w->sizes.length), w->sizes.inner));
    expr value = plain_load(b, w->plain, ir_step(b, w->x_start, place, 1), columns, lanes);
    ir_assign(b, result, ir_binary(b, reduction_op(how), result, value));
    plain_store(b, w->plain, ir_step(b, w->y_start, place, 1), columns, result);
    ir_end(b);
}

/* Both tensors are then walked in their own order. */
static void add_to_row_above(struct builder *b, void *context, expr column, int columns)
{
    const struct walker *w = context;
    expr place = ir_let(b, "place", ir_step(b, w->x_start, column, 1));
    expr value = plain_load(b, w->plain, place, columns, columns);
    if (w->y_start) {
        expr above = ir_load_vector(b, w->plain->output, ir_step(b, w->y_start, column, 1), columns);
        value = ir_binary(b, reduction_op((enum reduction)w->plain->task->along.how), above, value);
    }
    plain_store(b, w->plain, place, columns, value);
}

static void run_by_rows(struct builder *b, const struct plain *plain)
{
    enum { STRIP = 1024 };
    struct slabs s = loop_over_own_strips(b, plain, "running", STRIP);
    struct blocks strips = blocks_of_size(b, s.inner, STRIP);
    expr columns, first = locate_block(b, s.piece, &strips, &columns);
    expr start = ir_let(b, "start", ir_along(b, first, s.slab, extent_product(b, s.length, s.inner)));
    int64_t usual = MIN(s.inner.usual, STRIP);

    expr k = ir_loop_over(b, "k", s.length);
    struct walker w = {plain, ir_let(b, "row", ir_along(b, start, k, s.inner))};
    ir_if(b, ir_with(b, OP_EQUAL, k, 0), 1 / (double)MAX(s.length.usual, 1));
    cover_with_overlap(b, ir_index(b, 0), columns, usual, b->lanes, add_to_row_above, &w);
    ir_else(b);
    w.y_start = ir_let(b, "row_above", ir_step(b, w.x_start, s.inner.value, -1));
    cover_with_overlap(b, ir_index(b, 0), columns, usual, b->lanes, add_to_row_above, &w);
}

void lower_running(struct builder *b, const struct plain *plain)
{
    b->lanes = MIN(b->lanes * plain_vectors(b, plain, plain->working), MAX_LANES);
    if (plain_number(b, plain, AXIS_INNER).usual > 2 * (int64_t)b->lanes) {
        run_by_rows(b, plain);
        return;
    }

    struct slabs s = loop_over_own_strips(b, plain, "running", b->lanes);
    expr start = ir_let(b, "start", ir_along(b, ir_index(b, 0), s.slab, extent_product(b, s.length, s.inner)));
    ir_piece_of(b, s.piece, s.inner, b->lanes, LAST_SPLIT, run_down_columns, &(struct walker){plain, start, start, s});
}

struct selector {
    const struct plain *plain;
    expr found;
};

static void select_piece(struct builder *b, void *context, expr start, int count)
{
    const struct selector *s = context;
    expr truths = plain_load(b, s->plain, start, count, sieve_lanes_for(s->plain, count));
    expr position = ir_step(b, start, loop_over_true_lanes(b, truths, count), 1);
    ir_increase(b, s->found, ir_index(b, 1));
    ir_store(b, s->plain->output, s->found, 1, ir_cast(b, DTYPE_I32, position));
    ir_end(b);
}

void lower_selection(struct builder *b, const struct plain *plain)
{
    struct extent length = plain_number(b, plain, AXIS_LENGTH);
    ir_stage(b, "select", 1);
    struct selector s = {plain, ir_variable(b, "found", ir_index(b, 0))};
    ir_pieces_of(b, "i", length, sieve_lanes(plain), LAST_SPLIT, select_piece, &s);
    ir_store(b, plain->output, ir_index(b, 0), 1, ir_cast(b, DTYPE_I32, s.found));
}

static void update_vector(struct builder *b, void *context, expr start, int count)
{
    const struct walker *w = context;
    enum op op = (enum op)w->plain->task->scatter.op;
    int lanes = count == 1 ? 1 : plain_lanes(b, w->plain, count);
    struct access from = {w->plain->inputs[0], ir_step(b, w->x_start, start, 1), count, 1};
    struct access to = {w->plain->output, ir_step(b, w->y_start, start, 1), count, 1};
    expr value = ir_load_strided(b, from, lanes);
    ir_store_strided(b, to, op == OP_SELECT ? value : ir_binary(b, op, ir_load_strided(b, to, lanes), value));
}

/* On one thread, since indices may repeat. */
void lower_scatter(struct builder *b, const struct plain *plain)
{
    struct extent inner = plain_number(b, plain, SCATTER_INNER);
    ir_stage(b, "scatter", 1);
    expr number = ir_loop_over(b, "update", plain_number(b, plain, SCATTER_COUNT));
    expr row = ir_let(b, "row", ir_convert(b, OP_CAST, DTYPE_INDEX, ir_load_scalar(b, plain->inputs[1], number)));

    ir_if(b, ir_is_below(b, row, plain_number(b, plain, SCATTER_ROWS)), 1);
    struct walker w = {plain, ir_let(b, "x_start", ir_along(b, ir_index(b, 0), number, inner)),
                       ir_let(b, "y_start", ir_along(b, ir_index(b, 0), row, inner))};
    ir_pieces_of(b, "i", inner, b->lanes, LAST_SPLIT, update_vector, &w);
}
