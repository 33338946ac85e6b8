/* Tasks that take their elements one after another: running results, rankings and scatters. */

#include "host/template/plain/plain.h"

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

void lower_running(struct builder *b, const struct plain *plain)
{
    struct slabs s = loop_over_own_strips(b, plain, "running", b->lanes);
    expr start = ir_let(b, "start", ir_along(b, ir_index(b, 0), s.slab, extent_product(b, s.length, s.inner)));
    ir_piece_of(b, s.piece, s.inner, b->lanes, LAST_SPLIT, run_down_columns, &(struct walker){plain, start, start, s});
}

/* A merge sort of positions, which keeps only as many of each run as are wanted in the end. */
struct ranker {
    const struct plain *plain;
    struct slabs sizes;
    const struct array *from, *to;
    expr x_start;
};

static expr position_at(struct builder *b, const struct ranker *r, expr place)
{
    place = ir_binary(b, OP_MIN, place, ir_offset(b, r->sizes.length.value, -1));
    return ir_let(b, "position", ir_load_scalar(b, r->from, place));
}

static expr value_at(struct builder *b, const struct ranker *r, expr position)
{
    expr index = ir_along(b, r->x_start, ir_convert(b, OP_CAST, DTYPE_INDEX, position), r->sizes.inner);
    return ir_let(b, "value", ir_load_scalar(b, r->plain->inputs[0], index));
}

/* Whether x is not below y, where a NaN is above all else. */
static expr is_not_below(struct builder *b, expr x, expr y)
{
    expr ordered = ir_binary(b, OP_LESS_EQUAL, y, x);
    return dtype_is_float(x->dtype)
               ? ir_binary(b, OP_OR, ordered, ir_with(b, OP_EQUAL, ir_binary(b, OP_EQUAL, x, x), false))
               : ordered;
}

static void merge_runs(struct builder *b, const struct ranker *r, int64_t width)
{
    const struct along_axis *along = &r->plain->task->along;
    int64_t kept = MIN(width, along->count), merged = MIN(2 * width, along->count);
    expr run = ir_loop_over(b, "run", extent_pieces(b, r->sizes.length, 2 * width)), length = r->sizes.length.value;
    expr start = ir_let(b, "start", ir_scale(b, run, 2 * width));
    expr left = ir_variable(b, "left", start), right = ir_variable(b, "right", ir_offset(b, start, width));
    expr left_end = ir_let(b, "left_end", ir_binary(b, OP_MIN, ir_offset(b, start, kept), length));
    expr right_end = ir_let(b, "right_end", ir_binary(b, OP_MIN, ir_offset(b, start, width + kept), length));

    expr end = ir_binary(b, OP_MIN, ir_offset(b, start, merged), length);
    expr place = ir_loop_between(b, "place", start, end, (double)merged);
    expr first = position_at(b, r, left), second = position_at(b, r, right);
    expr x = value_at(b, r, first), y = value_at(b, r, second);
    expr leads = along->how == REDUCE_MAX ? is_not_below(b, x, y) : is_not_below(b, y, x);
    leads = ir_binary(b, OP_AND, leads, ir_binary(b, OP_LESS, left, left_end));
    leads = ir_let(b, "leads", ir_binary(b, OP_OR, leads, ir_binary(b, OP_LESS_EQUAL, right_end, right)));
    ir_store(b, r->to, place, 1, ir_ternary(b, OP_SELECT, leads, first, second));
    ir_assign(b, left, ir_ternary(b, OP_SELECT, leads, ir_offset(b, left, 1), left));
    ir_assign(b, right, ir_ternary(b, OP_SELECT, leads, right, ir_offset(b, right, 1)));
    ir_end(b);
    ir_end(b);
}

void lower_ranking(struct builder *b, const struct plain *plain)
{
    int64_t count = plain->task->along.count;
    struct slabs s = loop_over_own_strips(b, plain, "rank", 1);
    struct ranker r = {plain, s};
    r.from = ir_array(b, STORAGE_THREAD, "positions", DTYPE_I32, s.length.most);
    r.to = ir_array(b, STORAGE_THREAD, "merged", DTYPE_I32, s.length.most);
    r.x_start = ir_let(b, "x_start", ir_along(b, s.piece, s.slab, extent_product(b, s.length, s.inner)));

    /* A merge looks one place beyond a run, so every place must hold some position. */
    expr places = ir_with(b, OP_MAX, s.length.value, (double)count);
    expr place = ir_loop_between(b, "place", ir_index(b, 0), places, (double)s.length.usual);
    ir_store(b, r.from, place, 1, ir_convert(b, OP_CAST, DTYPE_I32, place));
    ir_store(b, r.to, place, 1, ir_convert(b, OP_CAST, DTYPE_I32, place));
    ir_end(b);
    for (int64_t width = 1; width < s.length.most; width *= 2) {
        merge_runs(b, &r, width);
        r = (struct ranker){plain, s, r.to, r.from, r.x_start};
    }

    place = ir_loop(b, "place", count);
    expr index = ir_along(b, s.piece, ir_step(b, place, s.slab, count), s.inner);
    ir_store(b, plain->output, index, 1, ir_load_scalar(b, r.from, place));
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
