/* Nodes that take their elements one after another: running results, rankings and scatters. */

#include "host/graph/fold.h"
#include "host/template/plain/plain.h"

struct walker {
    const struct plain *plain;
    expr x_start, y_start;
};

static void run_down_columns(struct builder *b, void *context, expr column, int columns)
{
    const struct walker *w = context;
    const struct node *node = w->plain->node;
    enum dtype dtype = w->plain->working;
    int lanes = columns == 1 ? 1 : plain_lanes(b, w->plain, columns);
    expr result = ir_variable(b, "result", ir_constant(b, dtype, lanes, reduction_identity(node->reduce.how, dtype)));

    expr place =
        ir_let(b, "place", ir_step(b, column, ir_loop(b, "k", node->reduce.split.length), node->reduce.split.inner));
    expr value = plain_load(b, w->plain, ir_step(b, w->x_start, place, 1), columns, lanes);
    ir_assign(b, result, ir_binary(b, reduction_op(node->reduce.how), result, value));
    plain_store(b, w->plain, ir_step(b, w->y_start, place, 1), columns, result);
    ir_end(b);
}

void lower_running(struct builder *b, const struct plain *plain)
{
    const struct axis_split *split = &plain->node->reduce.split;
    int64_t pieces = divide_up(split->inner, b->lanes);
    expr row = loop_over_rows(b, plain, "running", split->outer * pieces, split->length * MIN(split->inner, b->lanes));
    struct walker w = {
        plain, .y_start = ir_let(b, "start", ir_scale(b, ir_digit(b, row, pieces, 0), split->length * split->inner))};
    w.x_start = ir_offset(b, w.y_start, plain->node->inputs[0].offset);
    ir_piece(b, ir_digit(b, row, 1, pieces), split->inner, b->lanes, run_down_columns, &w);
}

/* A merge sort of positions, which keeps only as many of each run as are wanted in the end. */
struct ranker {
    const struct plain *plain;
    const struct array *from, *to;
    expr x_start;
};

static expr position_at(struct builder *b, const struct ranker *r, expr place)
{
    return ir_let(b, "position", ir_load_scalar(b, r->from, ir_with(b, OP_MIN, place, (double)r->from->count - 1)));
}

static expr value_at(struct builder *b, const struct ranker *r, expr position)
{
    expr index =
        ir_step(b, r->x_start, ir_convert(b, OP_CAST, DTYPE_INDEX, position), r->plain->node->reduce.split.inner);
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
    const struct node *node = r->plain->node;
    int64_t length = node->reduce.split.length, kept = MIN(width, node->reduce.count),
            merged = MIN(2 * width, node->reduce.count);
    expr start = ir_let(b, "start", ir_scale(b, ir_loop(b, "run", divide_up(length, 2 * width)), 2 * width));
    expr left = ir_variable(b, "left", start), right = ir_variable(b, "right", ir_offset(b, start, width));
    expr left_end = ir_let(b, "left_end", ir_with(b, OP_MIN, ir_offset(b, start, kept), (double)length));
    expr right_end = ir_let(b, "right_end", ir_with(b, OP_MIN, ir_offset(b, start, width + kept), (double)length));

    expr place = ir_loop_between(b, "place", start, ir_with(b, OP_MIN, ir_offset(b, start, merged), (double)length),
                                 (double)merged);
    expr first = position_at(b, r, left), second = position_at(b, r, right);
    expr x = value_at(b, r, first), y = value_at(b, r, second);
    expr leads = node->reduce.how == REDUCE_MAX ? is_not_below(b, x, y) : is_not_below(b, y, x);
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
    const struct node *node = plain->node;
    const struct axis_split *split = &node->reduce.split;
    struct ranker r = {.plain = plain};
    r.from = ir_array(b, STORAGE_THREAD, "positions", DTYPE_I32, split->length);
    r.to = ir_array(b, STORAGE_THREAD, "merged", DTYPE_I32, split->length);

    expr row = loop_over_rows(b, plain, "rank", split->outer * split->inner, split->length);
    expr outer = ir_let(b, "outer", ir_digit(b, row, split->inner, 0)),
         column = ir_let(b, "column", ir_digit(b, row, 1, split->inner));
    r.x_start = ir_let(b, "x_start",
                       ir_step(b, ir_offset(b, column, node->inputs[0].offset), outer, split->length * split->inner));

    /* A merge looks one place beyond a run, so every place must hold some position. */
    expr place = ir_loop(b, "place", split->length);
    ir_store(b, r.from, place, 1, ir_convert(b, OP_CAST, DTYPE_I32, place));
    ir_store(b, r.to, place, 1, ir_convert(b, OP_CAST, DTYPE_I32, place));
    ir_end(b);
    for (int64_t width = 1; width < split->length; width *= 2) {
        merge_runs(b, &r, width);
        r = (struct ranker){plain, r.to, r.from, r.x_start};
    }

    place = ir_loop(b, "place", node->reduce.count);
    expr index = ir_step(b, column, ir_step(b, place, outer, node->reduce.count), split->inner);
    ir_store(b, plain->output, index, 1, ir_load_scalar(b, r.from, place));
}

static void update_vector(struct builder *b, void *context, expr start, int count)
{
    const struct walker *w = context;
    enum op op = w->plain->node->scatter.op;
    int lanes = count == 1 ? 1 : plain_lanes(b, w->plain, count);
    struct access from = {w->plain->inputs[1], ir_step(b, w->x_start, start, 1), count, 1};
    struct access to = {w->plain->output, ir_step(b, w->y_start, start, 1), count, 1};
    expr value = ir_load_strided(b, from, lanes);
    ir_store_strided(b, to, op == OP_SELECT ? value : ir_binary(b, op, ir_load_strided(b, to, lanes), value));
}

/* On one thread, since indices may repeat. */
void lower_scatter(struct builder *b, const struct plain *plain)
{
    const struct node *node = plain->node;
    int64_t inner = node->scatter.inner, rows = node->output->count / inner;
    ir_stage(b, "scatter", 1);
    expr number = ir_loop(b, "update", node->scatter.count);
    expr row = ir_let(b, "row", ir_load_scalar(b, plain->inputs[0], ir_offset(b, number, node->inputs[0].offset)));

    ir_if(b,
          ir_binary(b, OP_AND, ir_binary(b, OP_LESS_EQUAL, ir_like(b, row, 0), row),
                    ir_with(b, OP_LESS, row, (double)rows)),
          1);
    struct walker w = {plain, ir_let(b, "x_start", ir_step(b, ir_index(b, node->inputs[1].offset), number, inner)),
                       ir_let(b, "y_start", ir_scale(b, ir_convert(b, OP_CAST, DTYPE_INDEX, row), inner))};
    ir_pieces(b, "i", inner, b->lanes, update_vector, &w);
}
