#include "host/template/parts/long_sums.h"

/* Terms at random are then 0.2% off, and equal ones at most 2%. Adding to the totals costs as much as five steps. */
enum { STEPS_BETWEEN_TOTALS = 128, LONGEST_RUN = 192 };
/* Where y has 16 bits, a total of fewer terms than a run has may have them too. That adds a seventh to the error. */
enum { DEEPEST_WITH_SHORT_TOTALS = 40 * STEPS_BETWEEN_TOTALS };

const struct array *totals_for(struct builder *b, const struct arithmetic *arithmetic, int64_t depth)
{
    if (arithmetic->dot->sum != DTYPE_F16 || depth <= LONGEST_RUN)
        return NULL;
    int64_t count = (int64_t)MAX_TILE_ROWS * MAX_TILE_VECTORS * arithmetic->lanes;
    bool has_short_totals = arithmetic->types->y == DTYPE_F16 && depth <= DEEPEST_WITH_SHORT_TOTALS;
    return ir_array(b, STORAGE_THREAD, "totals", has_short_totals ? DTYPE_F16 : DTYPE_F32, count);
}

static expr place_of(struct builder *b, int row, int vector)
{
    return ir_index(b, (int64_t)(vector * MAX_TILE_ROWS + row) * b->lanes);
}

void set_total(struct builder *b, const struct array *totals, int row, int vector, expr value)
{
    if (totals)
        ir_store(b, totals, place_of(b, row, vector), b->lanes, ir_convert(b, OP_CAST, totals->dtype, value));
}

void clear_totals(struct builder *b, const struct array *totals, const struct tile *tile)
{
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            set_total(b, totals, r, v,
                      ir_constant(b, totals ? totals->dtype : DTYPE_F32, b->lanes, scalar_of(DTYPE_F32, 0)));
}

void add_to_totals(struct builder *b, const struct array *totals, const struct tile *tile)
{
    for (int r = 0; r < tile->rows; r++) {
        for (int v = 0; v < tile->vectors; v++) {
            expr sum = tile->sums[r][v], total = ir_load(b, totals, place_of(b, r, v), b->lanes);
            set_total(b, totals, r, v, ir_binary(b, OP_ADD, total, ir_convert(b, OP_CAST, totals->dtype, sum)));
            ir_assign(b, sum, ir_like(b, sum, 0));
        }
    }
}

static struct tile steps_from(struct builder *b, const struct tile *tile, expr first)
{
    struct tile run = *tile;
    run.depth = ir_with(b, OP_MIN, ir_step(b, tile->depth, first, -1), STEPS_BETWEEN_TOTALS);
    run.usual_depth = divide_up(tile->usual_depth, divide_up(tile->usual_depth, STEPS_BETWEEN_TOTALS));
    run.depth_multiple = MIN(tile->depth_multiple, STEPS_BETWEEN_TOTALS);
    run.b_start = ir_step(b, tile->b_start, first, tile->b_step);
    run.ahead = tile->ahead
                    ? ir_step(b, tile->ahead, ir_digit(b, ir_scale(b, first, tile->b_step), tile->ahead_shares, 0), 1)
                    : NULL;
    for (int r = 0; r < tile->rows; r++)
        run.a_rows[r] = ir_step(b, tile->a_rows[r], first, tile->a_step);
    return run;
}

void run_tile(struct builder *b, const struct array *totals, const struct tile *whole, const struct tile *part)
{
    if (!totals || part->usual_depth <= LONGEST_RUN) {
        ir_tile(b, part);
        if (totals)
            add_to_totals(b, totals, whole);
        return;
    }

    expr runs = ir_digit(b, ir_offset(b, part->depth, STEPS_BETWEEN_TOTALS - 1), STEPS_BETWEEN_TOTALS, 0);
    double usual_runs = (double)divide_up(part->usual_depth, STEPS_BETWEEN_TOTALS);
    expr number = ir_loop_between(b, "run", ir_index(b, 0), runs, usual_runs);
    struct tile run = steps_from(b, part, ir_let(b, "step", ir_scale(b, number, STEPS_BETWEEN_TOTALS)));
    ir_tile(b, &run);
    add_to_totals(b, totals, whole);
    ir_end(b);
}

expr finished_sum(struct builder *b, const struct array *totals, const struct tile *tile, int row, int vector)
{
    return totals ? ir_load(b, totals, place_of(b, row, vector), b->lanes) : tile->sums[row][vector];
}
