/* An item is a block of picks in a block of slabs. Vectors run along what is picked or, if that is one element, across
 * the picks. */

#include "host/template/plain/plain.h"

enum { MOST_PICKS = 1024, LEAST_SLABS = 8 };

struct gatherer {
    const struct plain *plain;
    struct extent length, inner, count;
    int taps;
    struct blocks slabs;
    const struct array *indices; /* those of the item, each within the axis */
    expr slab_block, first_pick;
    expr x_starts[MAX_GATHER_TAPS], weights[MAX_GATHER_TAPS], y_start;
    expr kept_bits[MAX_GATHER_TAPS]; /* where taps may be skipped: all or none */
};

/* An index is data, so whatever it holds must not lead outside the tensor. */
static void make_indices_safe(struct builder *b, void *context, expr start, int count)
{
    const struct gatherer *g = context;
    expr index = ir_let(b, "index", ir_load_vector(b, g->plain->inputs[1], start, count));
    expr end = ir_let(b, "end", ir_spread(b, ir_cast(b, index->dtype, g->length.value), count));
    index = ir_ternary(b, OP_SELECT, ir_with(b, OP_LESS, index, 0), ir_binary(b, OP_ADD, index, end), index);
    index = ir_with(b, OP_MAX, ir_binary(b, OP_MIN, index, ir_with(b, OP_SUBTRACT, end, 1)), 0);
    ir_store(b, g->indices, ir_step(b, start, g->first_pick, -g->taps), count, ir_cast(b, DTYPE_I32, index));
}

/* `pick` counts from the item's first. */
static expr index_of(struct builder *b, const struct gatherer *g, expr pick, int tap)
{
    expr index = ir_load_scalar(b, g->indices, ir_offset(b, ir_scale(b, pick, g->taps), tap));
    return ir_let(b, "index", ir_cast(b, DTYPE_INDEX, index));
}

/* Of adjacent picks, or with a `step` of 0 of one. */
static void load_weights(struct builder *b, struct gatherer *g, expr pick, int lanes, int64_t step)
{
    expr first = ir_scale(b, ir_step(b, g->first_pick, pick, 1), g->taps);
    for (int tap = 0; tap < g->taps; tap++) {
        struct access from = {g->plain->inputs[2], ir_offset(b, first, tap), lanes, step};
        g->weights[tap] = from.array ? ir_let(b, "weight", load_along(b, from, lanes)) : NULL;
        if (!g->plain->task->gather.skips)
            continue;
        from.array = g->plain->inputs[1];
        expr index = load_along(b, from, lanes), counts = ir_binary(b, OP_LESS_EQUAL, ir_like(b, index, 0), index);
        enum dtype real = g->plain->working;
        enum dtype bits = real == DTYPE_F64 ? DTYPE_I64 : real == DTYPE_F16 ? DTYPE_I16 : DTYPE_I32;
        g->kept_bits[tap] = ir_let(b, "kept", ir_unary(b, OP_NEGATE, ir_cast(b, bits, counts)));
    }
}

static expr beside(struct builder *b, expr x, expr like)
{
    return x->lanes == like->lanes ? x : ir_spread(b, x, like->lanes);
}

/* A weight of 0 would not rid the sum of an infinity. */
static expr add_tap(struct builder *b, const struct gatherer *g, int tap, expr sum, expr value)
{
    expr kept = g->kept_bits[tap];
    if (kept) {
        expr bits = ir_binary(b, OP_AND, ir_convert(b, OP_REINTERPRET, kept->dtype, value), beside(b, kept, value));
        value = ir_convert(b, OP_REINTERPRET, value->dtype, bits);
    }
    if (!g->weights[tap])
        return value;
    expr weight = beside(b, g->weights[tap], value);
    return sum ? ir_ternary(b, OP_MULTIPLY_ADD, value, weight, sum) : ir_binary(b, OP_MULTIPLY, value, weight);
}

/* Returns where the slab begins in x, and gives the item's first pick in y. */
static expr loop_over_slabs(struct builder *b, const struct gatherer *g, expr *first_row)
{
    expr slab = ir_loop_over_block(b, "slab", g->slab_block, &g->slabs);
    *first_row = ir_let(b, "first_row", ir_along(b, g->first_pick, slab, g->count));
    return ir_let(b, "slab_start", ir_along(b, ir_index(b, 0), slab, extent_product(b, g->length, g->inner)));
}

static void emit_part_of_row(struct builder *b, void *context, expr start, int count)
{
    const struct gatherer *g = context;
    int lanes = count == 1 ? 1 : plain_lanes(b, g->plain, count);
    expr sum = NULL;
    for (int tap = 0; tap < g->taps; tap++) {
        expr value = plain_load(b, g->plain, ir_step(b, g->x_starts[tap], start, 1), count, lanes);
        sum = add_tap(b, g, tap, sum, value);
    }
    plain_store(b, g->plain, ir_step(b, g->y_start, start, 1), count, sum);
}

static void gather_rows(struct builder *b, struct gatherer *g, expr picks, int64_t usual_picks)
{
    expr first_row, slab_start = loop_over_slabs(b, g, &first_row);
    expr pick = ir_loop_between(b, "pick", ir_index(b, 0), picks, (double)usual_picks);
    g->y_start = ir_let(b, "y_start", ir_along(b, ir_index(b, 0), ir_step(b, first_row, pick, 1), g->inner));
    for (int tap = 0; tap < g->taps; tap++)
        g->x_starts[tap] = ir_let(b, "x_start", ir_along(b, slab_start, index_of(b, g, pick, tap), g->inner));
    load_weights(b, g, pick, 1, 0);
    ir_pieces_of(b, "i", g->inner, b->lanes, LAST_SPLIT, emit_part_of_row, g);
}

static expr load_lane_by_lane(struct builder *b, const struct array *x, expr start, const expr indices[], int lanes)
{
    expr vector = NULL;
    for (int lane = 0; lane < lanes; lane++) {
        expr element = ir_spread(b, ir_load_scalar(b, x, ir_step(b, start, indices[lane], 1)), lanes);
        int picks[MAX_LANES];
        for (int i = 0; i < lanes; i++)
            picks[i] = i == lane ? lanes + i : i;
        vector = vector ? ir_shuffle(b, vector, element, picks, lanes) : element;
    }
    return ir_let(b, "picked", vector);
}

/* The slabs share the indices and weights, which stay in registers. */
static void gather_elements(struct builder *b, void *context, expr pick, int lanes)
{
    struct gatherer *g = context;
    expr indices[MAX_GATHER_TAPS][MAX_LANES];
    for (int tap = 0; tap < g->taps; tap++)
        for (int lane = 0; lane < lanes; lane++)
            indices[tap][lane] = index_of(b, g, ir_offset(b, pick, lane), tap);
    load_weights(b, g, pick, lanes, g->taps);

    expr first_row, slab_start = loop_over_slabs(b, g, &first_row), sum = NULL;
    for (int tap = 0; tap < g->taps; tap++) {
        expr stored = load_lane_by_lane(b, g->plain->inputs[0], slab_start, indices[tap], lanes);
        sum = add_tap(b, g, tap, sum, plain_convert(b, g->plain, stored));
    }
    plain_store(b, g->plain, ir_step(b, first_row, pick, 1), lanes, sum);
    ir_end(b);
}

void lower_gather(struct builder *b, const struct plain *plain)
{
    struct gatherer g = {.plain = plain,
                         .length = plain_number(b, plain, GATHER_LENGTH),
                         .inner = plain_number(b, plain, GATHER_INNER),
                         .count = plain_number(b, plain, GATHER_COUNT),
                         .taps = (int)plain->task->gather.taps};
    bool picks_elements = extent_is(g.inner, 1);
    int64_t rows = divide_up(plain->grain, MAX(g.inner.usual, 1));
    struct blocks picks = blocks_of_size(b, g.count, MIN(rows, MOST_PICKS));
    int64_t usual_picks = MAX(MIN(picks.size.most, g.count.usual), 1);
    int64_t slabs = picks_elements ? LEAST_SLABS : divide_up(rows, usual_picks);
    g.slabs = blocks_of_size(b, plain_number(b, plain, GATHER_OUTER), slabs);
    g.indices = ir_array(b, STORAGE_THREAD, "indices", DTYPE_I32, picks.size.most * g.taps);

    expr at[2], item = ir_stage_over(b, "gather", extent_product(b, g.slabs.count, picks.count));
    ir_unravel(b, item, (struct extent[]){g.slabs.count, picks.count}, 2, at);
    expr count;
    g.slab_block = at[0];
    g.first_pick = locate_block(b, at[1], &picks, &count);

    int lanes = plain->target->lanes;
    expr begin = ir_scale(b, g.first_pick, g.taps), end = ir_step(b, begin, count, g.taps);
    cover_with_overlap(b, begin, end, usual_picks * g.taps, lanes, make_indices_safe, &g);
    if (picks_elements)
        cover_with_overlap(b, ir_index(b, 0), count, usual_picks, lanes, gather_elements, &g);
    else
        gather_rows(b, &g, count, usual_picks);
}
