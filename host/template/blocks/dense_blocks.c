/* A dense layer whose weights are in blocks. Each piece of a row of x is rounded to 8 bits, so that its products are
 * summed by integer dots, and scaled once.
 *
 * A piece of the weights is unpacked once, and stays at hand while all rows go by. Their totals wait in scratch,
 * since they change only once for each piece. */

#include "host/template/blocks/layout.h"
#include "host/template/parts/operands.h"

enum { KNOB_ROWS, KNOB_PANELS, KNOB_ROW_BLOCK, KNOB_COLUMN_BLOCK, KNOB_PREFETCH };
enum { MOST_ROWS = 4, MOST_PANELS = 3, MOST_STEPS = LONGEST_ROUNDED_PIECE / 2 };
enum { LINE_BYTES = 64, NEON_BYTES = 16, SHORT_BITS = 16 };

struct multiplier {
    const struct problem *problem;
    const int64_t *knobs;
    struct block_layout layout;
    struct operands operands;
    struct extent rows;
    struct blocks row_blocks;
    int piece_length, steps;
    int64_t pieces;

    /* x as it is rounded: a record for each [piece][row], with its levels, its step, and what makes up for the weights'
     * offset. */
    const struct array *rounded;
    enum dtype level_type;
    int step_place, excess_place, record_bytes;
    const struct array *totals; /* [row of the block][column of the tile]; NULL if there is only one row */

    /* Where the loops are. */
    expr row_block, first_row, end_row, column, piece_start;
    int columns, panels;
    expr weights[MOST_STEPS][MOST_PANELS], scales[MOST_PANELS], zeros[MOST_PANELS];
    expr only_totals[MOST_PANELS];
};

static bool accepts(const struct task *task)
{
    return task->dense.round_x;
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct dense *dense = &problem->task->dense;
    struct block_layout layout = block_layout_of(problem);
    space_add(arena, space, "tile_rows", (const int64_t[]){1, 2, MOST_ROWS}, dense->m >= MOST_ROWS ? 3 : 1);
    space_add_range(arena, space, "tile_vectors", 1, MIN(layout.panels, MOST_PANELS));
    space_add_blocks(arena, space, "row_block", 16, dense->m);
    space_add_blocks(arena, space, "column_block", 2 * (int64_t)layout.columns, dense->n);
    space_add(arena, space, "prefetch_w", (const int64_t[]){0, 512, 1024, 2048, 4096}, 5);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    (void)problem, (void)knobs;
    return true;
}

/* Spreading x costs about as much as a dot, so panels share it, even if their unpacked weights must wait in the cache.
 */
static int usual_panels(const struct problem *problem)
{
    bool has_rows = problem->task->dense.m > 1;
    if (problem->target->arch != ARCH_AARCH64)
        return has_rows ? 2 : 1;
    bool dots_pick_x = !block_layout_of(problem).short_steps;
    return has_rows && dots_pick_x ? 2 : MOST_PANELS;
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    enum { ITEMS_FOR_A_THREAD = 4, USUAL_PREFETCH = 2048 };
    const struct dense *dense = &problem->task->dense;
    const struct target *target = problem->target;
    *config = (struct config){0};
    config_set_at_most(space, config, KNOB_ROWS, target->arch == ARCH_X86_64 ? MOST_ROWS : 2);
    config_set_at_most(space, config, KNOB_PANELS, usual_panels(problem));
    config_set_at_most(space, config, KNOB_ROW_BLOCK, target_cache(target, problem->threads) / 2 / dense->k);
    config_set_at_most(space, config, KNOB_COLUMN_BLOCK,
                       problem->threads > 1 ? dense->n / ITEMS_FOR_A_THREAD / problem->threads : dense->n);
    config_set_at_most(space, config, KNOB_PREFETCH, USUAL_PREFETCH);
}

/* x86's dots take one unsigned operand, which the weights are. */
static bool takes_weights_first(const struct dot *dot)
{
    return dot->a == DTYPE_U8;
}

static bool has_excess(const struct multiplier *m)
{
    return m->layout.offset || m->problem->task->w_zero;
}

static expr record_of(struct builder *b, const struct multiplier *m, expr piece, expr row)
{
    return ir_let(b, "record", ir_scale(b, ir_along(b, row, piece, m->rows), m->record_bytes));
}

static expr load_field(struct builder *b, const struct multiplier *m, expr record, int place, enum dtype dtype,
                       int count)
{
    expr bytes = ir_load_vector(b, m->rounded, ir_offset(b, record, place), count * dtype_size(dtype));
    return ir_convert(b, OP_REINTERPRET, dtype, bytes);
}

static void store_field(struct builder *b, const struct multiplier *m, expr record, int place, expr value)
{
    expr bytes = ir_convert(b, OP_REINTERPRET, DTYPE_U8, value);
    ir_store(b, m->rounded, ir_offset(b, record, place), bytes->lanes, bytes);
}

static expr load_piece(struct builder *b, const struct multiplier *m, expr piece, expr row)
{
    expr start = ir_step(b, ir_scale(b, row, m->problem->task->dense.k), piece, m->piece_length);
    return ir_load_vector(b, m->operands.x, start, m->piece_length);
}

/* Magnitudes order as their bits do, with NaN above all. */
static void measure_piece(struct builder *b, const struct multiplier *m, expr piece, expr row)
{
    expr bits = ir_with(b, OP_AND, ir_convert(b, OP_REINTERPRET, DTYPE_I32, load_piece(b, m, piece, row)), INT32_MAX);
    expr top = ir_convert(b, OP_REINTERPRET, DTYPE_F32, ir_fold_lanes(b, OP_MAX, ir_let(b, "bits", bits)));
    store_field(b, m, record_of(b, m, piece, row), m->step_place, ir_with(b, OP_MAX, top, LEAST_PIECE_SPAN));
}

static void round_piece(struct builder *b, const struct multiplier *m, expr piece, expr row)
{
    expr record = record_of(b, m, piece, row);
    expr top = ir_let(b, "top", load_field(b, m, record, m->step_place, DTYPE_F32, 1));
    expr inverse = ir_spread(b, ir_binary(b, OP_DIVIDE, ir_like(b, top, INT8_MAX), top), m->piece_length);
    expr scaled = ir_binary(b, OP_MULTIPLY, load_piece(b, m, piece, row), inverse);
    expr operands[] = {scaled, ir_like(b, scaled, -INT8_MAX), ir_like(b, scaled, INT8_MAX)};
    expr levels = ir_let(b, "levels", ir_apply_as(b, OP_LEVEL, DTYPE_I32, operands));
    store_field(b, m, record, 0, ir_convert(b, OP_SATURATE, m->level_type, levels));
    store_field(b, m, record, m->step_place, ir_with(b, OP_MULTIPLY, top, 1.0F / INT8_MAX));
    if (has_excess(m)) {
        int factor = m->problem->task->w_zero ? -1 : -m->layout.offset;
        store_field(b, m, record, m->excess_place, ir_with(b, OP_MULTIPLY, ir_fold_lanes(b, OP_ADD, levels), factor));
    }
}

/* In two passes over a row, since each is a long chain of steps that a core can overlap only while it is short. */
static void round_x(struct builder *b, struct multiplier *m)
{
    enum { ELEMENTS_FOR_AN_ITEM = 8192 };
    const struct dot *dot = m->layout.dot;
    m->level_type = takes_weights_first(dot) ? dot->b : dot->a;
    m->step_place = m->piece_length * dtype_size(m->level_type);
    m->excess_place = m->step_place + (int)sizeof(float);
    m->record_bytes = m->excess_place + (int)sizeof(int32_t);
    m->rounded = ir_array(b, STORAGE_SHARED, "rounded_x", DTYPE_U8, m->pieces * m->rows.most * m->record_bytes);

    struct blocks items = blocks_of_size(b, m->rows, divide_up(ELEMENTS_FOR_AN_ITEM, m->problem->task->dense.k));
    expr row = ir_loop_over_block(b, "row", ir_stage_over(b, "round", items.count), &items);
    measure_piece(b, m, ir_loop(b, "piece", m->pieces), row);
    ir_end(b);
    round_piece(b, m, ir_loop(b, "piece", m->pieces), row);
    ir_end_stage(b);
}

/* The rows that are multiplied together. */
struct row_sums {
    expr record, held_x;
    expr integers[MOST_PANELS], shorts[MOST_PANELS];
};

/* One step's elements of a row, in every column. NEON's dot picks them from a register. */
static expr spread_x(struct builder *b, const struct multiplier *m, struct row_sums *row, int step)
{
    int group_bytes = m->layout.products * dtype_size(m->level_type), picks[MAX_LANES];
    bool is_held = target_holds_x(m->problem->target) && !m->layout.short_steps;
    int held = is_held ? NEON_BYTES / group_bytes : 1;
    enum dtype group = group_bytes == sizeof(int32_t) ? DTYPE_I32 : DTYPE_I16;
    if (step % held == 0)
        row->held_x = ir_let(b, "x", load_field(b, m, row->record, step * group_bytes, group, held));
    for (int i = 0; i < b->lanes; i++)
        picks[i] = step % held;
    expr x = is_held ? ir_shuffle(b, row->held_x, row->held_x, picks, b->lanes) : ir_spread(b, row->held_x, b->lanes);
    return ir_let(b, "x", ir_convert(b, OP_REINTERPRET, m->level_type, x));
}

/* Each column has two sums of 16 bits. */
static expr add_shorts(struct builder *b, const struct dot *dot, expr shorts, expr sum)
{
    if (takes_weights_first(dot))
        return ir_dot(b, dot_named("pmaddwd"), shorts, ir_like(b, shorts, 1), sum);
    expr both = ir_convert(b, OP_REINTERPRET, DTYPE_I32, shorts);
    expr first = ir_with(b, OP_SHIFT_RIGHT, ir_with(b, OP_SHIFT_LEFT, both, SHORT_BITS), SHORT_BITS);
    return ir_binary(b, OP_ADD, ir_binary(b, OP_ADD, sum, first), ir_with(b, OP_SHIFT_RIGHT, both, SHORT_BITS));
}

static void multiply_step(struct builder *b, const struct multiplier *m, struct row_sums *row, int step, int panel,
                          expr x)
{
    const struct dot *dot = m->layout.dot;
    int short_steps = m->layout.short_steps;
    expr w = m->weights[step][panel], *integer = &row->integers[panel], *shorts = &row->shorts[panel];
    expr first = takes_weights_first(dot) ? w : x, second = takes_weights_first(dot) ? x : w;
    if (!short_steps) {
        *integer = ir_let(b, "integer", ir_dot(b, dot, first, second, *integer));
        return;
    }

    if (step % short_steps == 0)
        *shorts = ir_constant(b, DTYPE_I16, 2 * b->lanes, scalar_of(DTYPE_I16, 0));
    *shorts = ir_in_turn(b, ir_dot(b, dot, first, second, *shorts));
    if ((step + 1) % short_steps == 0 || step + 1 == m->steps)
        *integer = ir_let(b, "integer", add_shorts(b, dot, *shorts, *integer));
}

static expr place_of_total(struct builder *b, const struct multiplier *m, expr row, int panel)
{
    expr start = ir_scale(b, ir_step(b, row, m->first_row, -1), m->knobs[KNOB_PANELS] * b->lanes);
    return ir_offset(b, start, (int64_t)panel * b->lanes);
}

static expr total_of(struct builder *b, const struct multiplier *m, expr row, int panel)
{
    return m->totals ? ir_load(b, m->totals, place_of_total(b, m, row, panel), b->lanes) : m->only_totals[panel];
}

static void set_total(struct builder *b, const struct multiplier *m, expr row, int panel, expr value)
{
    if (m->totals)
        ir_store(b, m->totals, place_of_total(b, m, row, panel), b->lanes, value);
    else
        ir_assign(b, m->only_totals[panel], value);
}

static struct row_sums begin_row(struct builder *b, const struct multiplier *m, expr record)
{
    struct row_sums row = {record};
    expr excess = has_excess(m) ? load_field(b, m, record, m->excess_place, DTYPE_I32, 1)
                                : ir_constant(b, DTYPE_I32, 1, scalar_of(DTYPE_I32, 0));
    excess = ir_let(b, "excess", ir_spread(b, excess, b->lanes));
    for (int p = 0; p < m->panels; p++)
        row.integers[p] = m->zeros[p] ? ir_let(b, "excess", ir_binary(b, OP_MULTIPLY, excess, m->zeros[p])) : excess;
    return row;
}

static void multiply_rows(struct builder *b, void *context, expr first, int count)
{
    const struct multiplier *m = context;
    struct row_sums rows[MOST_ROWS];
    expr record = ir_let(b, "record", ir_step(b, m->piece_start, first, m->record_bytes));
    for (int r = 0; r < count; r++)
        rows[r] = begin_row(b, m, ir_offset(b, record, (int64_t)r * m->record_bytes));
    for (int step = 0; step < m->steps; step++) {
        for (int r = 0; r < count; r++) {
            expr x = spread_x(b, m, &rows[r], step);
            for (int p = 0; p < m->panels; p++)
                multiply_step(b, m, &rows[r], step, p, x);
        }
    }

    for (int r = 0; r < count; r++) {
        expr step =
            ir_let(b, "step", ir_spread(b, load_field(b, m, rows[r].record, m->step_place, DTYPE_F32, 1), b->lanes));
        for (int p = 0; p < m->panels; p++) {
            expr scaled = ir_binary(b, OP_MULTIPLY, ir_cast(b, DTYPE_F32, rows[r].integers[p]), m->scales[p]);
            expr row = ir_offset(b, first, r);
            set_total(b, m, row, p, ir_ternary(b, OP_MULTIPLY_ADD, scaled, step, total_of(b, m, row, p)));
        }
    }
}

/* A lone panel is one stream with those after it. */
static void prefetch_weights(struct builder *b, const struct multiplier *m, struct packed_column panel, expr piece)
{
    int64_t share = divide_up(m->layout.panel_bytes, m->pieces), distance = m->knobs[KNOB_PREFETCH];
    distance = distance && m->panels > 1 ? m->panels * m->layout.panel_bytes : distance;
    for (int64_t line = 0; distance && line < share; line += LINE_BYTES)
        ir_prefetch(b, panel.packed, ir_offset(b, ir_step(b, panel.panel_start, piece, share), distance + line));
}

static void unpack_piece(struct builder *b, struct multiplier *m, int number, struct packed_column panel, expr piece)
{
    const struct block_layout *layout = &m->layout;
    expr block = ir_digit(b, piece, layout->block / m->piece_length, 0), loaded[2];
    prefetch_weights(b, m, panel, piece);
    m->scales[number] = load_block_scales(b, layout, panel, block, b->lanes);
    if (m->problem->task->w_zero)
        m->zeros[number] = ir_with(b, OP_ADD, load_block_zeros(b, layout, panel, block, b->lanes), layout->offset);

    for (int step = 0; step < m->steps; step += steps_in_a_byte(layout)) {
        int together = steps_in_a_byte(layout);
        load_steps(b, layout, panel, ir_offset(b, ir_scale(b, piece, m->steps / together), step / together), b->lanes,
                   loaded);
        for (int i = 0; i < together; i++) {
            expr w = takes_weights_first(layout->dot)
                         ? loaded[i]
                         : ir_cast(b, layout->dot->b, ir_convert(b, OP_REINTERPRET, DTYPE_I8, loaded[i]));
            m->weights[step + i][number] = ir_let(b, "w", w);
        }
    }
}

static expr loop_over_rows(struct builder *b, const struct multiplier *m)
{
    return ir_loop_over_block(b, "row", m->row_block, &m->row_blocks);
}

static void begin_totals(struct builder *b, struct multiplier *m)
{
    for (int p = 0; p < m->panels; p++) {
        expr column = ir_offset(b, m->column, (int64_t)p * b->lanes);
        m->only_totals[p] =
            ir_variable(b, "total", initial_sum(b, &m->operands, column, lanes_used(m->columns, p, b->lanes)));
    }
    if (!m->totals)
        return;
    expr row = loop_over_rows(b, m);
    for (int p = 0; p < m->panels; p++)
        set_total(b, m, row, p, m->only_totals[p]);
    ir_end(b);
}

static void finish_rows(struct builder *b, void *context, expr first, int count)
{
    const struct multiplier *m = context;
    int64_t n = m->problem->task->dense.n;
    expr totals[MOST_ROWS][MAX_TILE_VECTORS];
    for (int r = 0; r < count; r++)
        for (int p = 0; p < m->panels; p++)
            totals[r][p] = total_of(b, m, ir_offset(b, first, r), p);
    struct run run = {.y_index = ir_let(b, "corner", ir_step(b, m->column, first, n)),
                      .row = first,
                      .column = m->column,
                      .count = m->columns,
                      .rows = count,
                      .row_step = ir_index(b, n)};
    store_finished(b, &m->operands, totals[0], &run);
}

static void over_rows(struct builder *b, struct multiplier *m, int together, piece_emitter *emit)
{
    if (m->totals)
        ir_pieces_between(b, m->first_row, m->end_row, (double)m->row_blocks.size.usual, together, emit, m);
    else
        emit(b, m, ir_index(b, 0), 1);
}

static void emit_panels(struct builder *b, void *context, expr column, int columns)
{
    struct multiplier *m = context;
    const struct array *packed = m->operands.given[OPERAND_W];
    m->column = column;
    m->columns = columns;
    m->panels = (int)divide_up(columns, b->lanes);
    expr start = locate_column(b, &m->layout, packed, column).panel_start;
    begin_totals(b, m);

    expr piece = ir_loop(b, "piece", m->pieces);
    for (int p = 0; p < m->panels; p++)
        unpack_piece(b, m, p,
                     (struct packed_column){packed, ir_offset(b, start, p * m->layout.panel_bytes), ir_index(b, 0)},
                     piece);
    m->piece_start = m->totals ? record_of(b, m, piece, ir_index(b, 0)) : ir_scale(b, piece, m->record_bytes);
    over_rows(b, m, (int)m->knobs[KNOB_ROWS], multiply_rows);
    ir_end(b);
    over_rows(b, m, 2, finish_rows);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    const struct dense *dense = &problem->task->dense;
    struct multiplier m = {problem, knobs, block_layout_of(problem), .piece_length = rounded_piece_length(dense)};
    struct panels packed = block_layout_as_panels(&m.layout);
    struct arithmetic floats = arithmetic_of(problem, USE_FASTEST);
    floats.lanes = m.layout.columns;
    declare_operands(b, problem->task, &floats, &packed, &m.operands);
    m.rows = geometry_number(b, &m.operands.geometry, DENSE_ROWS);
    m.steps = m.piece_length / m.layout.products;
    m.pieces = dense->k / m.piece_length;
    round_x(b, &m);

    int width = (int)knobs[KNOB_PANELS] * b->lanes;
    m.row_blocks = blocks_of_size(b, m.rows, knobs[KNOB_ROW_BLOCK]);
    if (m.rows.most > 1)
        m.totals = ir_array(b, STORAGE_THREAD, "totals", DTYPE_F32, m.row_blocks.size.most * width);
    struct blocks tiles =
        blocks_of_size(b, extent_fixed(b, divide_up(dense->n, width)), divide_up(knobs[KNOB_COLUMN_BLOCK], width));

    const struct extent counts[] = {m.row_blocks.count, tiles.count};
    expr at[COUNT_OF(counts)];
    ir_unravel(b, ir_stage_over(b, "multiply", extent_product(b, counts[0], counts[1])), counts, COUNT_OF(counts), at);
    m.row_block = at[0];
    m.first_row = ir_let(b, "first_row", ir_along(b, ir_index(b, 0), m.row_block, m.row_blocks.size));
    m.end_row =
        ir_let(b, "end_row", ir_binary(b, OP_MIN, ir_step(b, m.first_row, m.row_blocks.size.value, 1), m.rows.value));
    ir_piece(b, ir_loop_over_block(b, "panels", at[1], &tiles), dense->n, width, emit_panels, &m);
    ir_end_stage(b);
}

const struct template dense_blocks = {
    .name = "dense.blocks",
    .version = 1,
    .kinds = {&dense_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_block_packing,
    .lower = lower,
};
