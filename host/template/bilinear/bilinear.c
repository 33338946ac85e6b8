#include "host/template/bilinear/crossing.h"
#include "host/template/bilinear/plan.h"
#include "host/template/parts/long_sums.h"

enum { LINE_BYTES = 64, LEAST_STREAM_DISTANCE = 2048 };

struct lowering {
    const struct bilinear *bilinear;
    struct plan plan; /* for the most rows */
    struct strips strips;
    struct blocks blocks;
    const struct array *v, *m, *totals;
    const struct array *balances; /* [row][point], if steps are crossed */
    struct guard guard;
    int64_t u_steps; /* of a point */

    /* Where the loops are. */
    expr block, first_strip, v_first_row, m_first_row, row, strip, point, group_column, column;
    int columns;
};

/* A transform moves along more lines at once than a hardware prefetcher follows. The vectors of one line share the
 * work of fetching the next line of every point. */
static void prefetch_points(struct builder *b, const struct lowering *l, const struct array *array, expr start,
                            int64_t step, expr first)
{
    int64_t per_line = LINE_BYTES / dtype_size(array->dtype), turns = per_line / b->lanes;
    int64_t share = divide_up(l->bilinear->sizes.points, turns);
    expr next =
        ir_let(b, "next", ir_step(b, ir_offset(b, start, per_line), ir_digit(b, first, b->lanes, turns), share * step));
    for (int64_t point = 0; point < share; point++)
        ir_prefetch(b, array, ir_offset(b, next, point * step));
}

static void input_vector(struct builder *b, void *context, expr channel, int count)
{
    const struct lowering *l = context;
    expr start = ir_step(b, channel, ir_step(b, l->row, l->v_first_row, -1), l->plan.v_pitch);
    if (l->bilinear->knobs[BILINEAR_PREFETCH_X])
        prefetch_points(b, l, l->v, start, l->plan.v_step, channel);
    l->bilinear->transform_input(
        b, l->bilinear->context,
        &(struct point_vectors){l->v, l->row, ir_let(b, "v_start", start), l->plan.v_step, channel, count, 1});
}

static expr balance_at(struct builder *b, const struct lowering *l, expr row, expr point)
{
    expr number = ir_step(b, point, ir_step(b, row, l->v_first_row, -1), l->bilinear->sizes.points);
    return ir_let(b, "balance", ir_scale(b, number, BALANCE_FIELDS));
}

static void for_each_point(struct builder *b, const struct lowering *l,
                           void (*emit)(struct builder *, const struct unbalanced *))
{
    expr point = ir_loop(b, "point", l->bilinear->sizes.points);
    expr row_start = ir_scale(b, ir_step(b, l->row, l->v_first_row, -1), l->plan.v_pitch);
    expr start = ir_let(b, "v_start", ir_step(b, row_start, point, l->plan.v_step));
    emit(b,
         &(struct unbalanced){l->v, l->balances, start, balance_at(b, l, l->row, point), l->bilinear->sizes.channels});
    ir_end(b);
}

static void input_row(struct builder *b, struct lowering *l, expr row)
{
    const struct arithmetic *arithmetic = &l->bilinear->sizes.arithmetic;
    l->row = row;
    b->lanes = arithmetic_x_lanes(arithmetic);
    l->bilinear->begin_input_row(b, l->bilinear->context, row);
    ir_pieces(b, "channel", l->bilinear->sizes.channels, b->lanes, input_vector, l);
    b->lanes = arithmetic->lanes;
    if (l->balances) {
        for_each_point(b, l, find_row_scale);
        for_each_point(b, l, balance_row);
    }
}

static void output_vector(struct builder *b, void *context, expr column, int count)
{
    const struct lowering *l = context;
    expr start =
        ir_step(b, ir_step(b, column, l->group_column, -1), ir_step(b, l->row, l->m_first_row, -1), l->plan.m_pitch);
    if (l->bilinear->knobs[BILINEAR_PREFETCH_X])
        prefetch_points(b, l, l->m, start, l->plan.m_step, column);
    struct point_vectors m = {l->m, l->row, ir_let(b, "m_start", start), l->plan.m_step, column, count, 1};
    struct extremes extremes;
    if (l->bilinear->direct) {
        extremes = guard_begin_vector(b, &l->guard);
        m.extremes = &extremes;
    }
    l->bilinear->transform_output(b, l->bilinear->context, &m);
    if (m.extremes)
        guard_end_vector(b, &l->guard, m.extremes, ir_step(b, l->row, l->m_first_row, -1));
}

/* From a tile's weights to those that it fetches: the next panel's, or after a group's last, the next point's. */
static expr stream_distance(struct builder *b, const struct lowering *l, int64_t point_weights)
{
    const struct plan *plan = &l->plan;
    if (plan->group_panels == 1)
        return ir_index(b, round_up(LEAST_STREAM_DISTANCE, point_weights));
    int64_t depth = l->bilinear->sizes.points * l->u_steps;
    expr end = ir_with(b, OP_MIN, ir_offset(b, l->group_column, plan->m_pitch), (double)l->bilinear->sizes.columns);
    expr back = ir_offset(b, ir_scale(b, ir_step(b, l->group_column, l->column, -1), depth), l->u_steps * plan->width);
    expr has_next = ir_binary(b, OP_LESS, ir_offset(b, l->column, plan->width), end);
    return ir_let(b, "distance", ir_ternary(b, OP_SELECT, has_next, ir_index(b, plan->width * depth), back));
}

/* Of one of a tile's sums. `first` is the balance of its first row. */
static struct balanced balanced_at(struct builder *b, const struct lowering *l, const struct tile *tile, expr first,
                                   int row, int vector)
{
    int64_t column = tile->usual_depth * tile->b_step + (int64_t)vector * b->lanes;
    return (struct balanced){l->balances, tile->b,
                             ir_offset(b, first, row * l->bilinear->sizes.points * BALANCE_FIELDS),
                             ir_offset(b, tile->b_start, column), tile->b_step};
}

static void store_sums(struct builder *b, const struct lowering *l, const struct tile *tile, expr m_start, expr balance)
{
    for (int r = 0; r < tile->rows; r++) {
        for (int v = 0; v < tile->vectors; v++) {
            expr sum = ir_convert(b, OP_CAST, l->m->dtype, finished_sum(b, l->totals, tile, r, v));
            if (balance) {
                struct balanced at = balanced_at(b, l, tile, balance, r, v);
                sum = balanced_result(b, &at, sum);
            }
            ir_store(b, l->m, ir_offset(b, m_start, r * l->plan.m_pitch + (int64_t)v * b->lanes), b->lanes, sum);
        }
    }
}

static void multiply_tile(struct builder *b, void *context, expr first, int rows)
{
    const struct lowering *l = context;
    const int64_t *knobs = l->bilinear->knobs;
    const struct dot *dot = l->bilinear->sizes.arithmetic.dot;
    int64_t steps = whole_channels(&l->bilinear->sizes) / dot->products;
    int64_t depth = l->bilinear->sizes.points * l->u_steps;
    struct tile tile = {.dot = dot,
                        .rows = rows,
                        .vectors = (int)divide_up(l->columns, b->lanes),
                        .a = l->v,
                        .b = l->bilinear->u,
                        .b_bits = 8 * dtype_size(l->bilinear->u->dtype),
                        .a_step = dot->products,
                        .b_step = round_up(l->columns, b->lanes) * dot->products,
                        .depth = ir_index(b, steps),
                        .usual_depth = steps,
                        .depth_multiple = steps & -steps,
                        .unroll = (int)knobs[BILINEAR_UNROLL],
                        .prefetch = (int)knobs[BILINEAR_PREFETCH_W],
                        .pipelined = knobs[BILINEAR_SPLIT_LOADS]};
    expr m_row =
        ir_step(b, ir_step(b, l->column, l->group_column, -1), ir_step(b, first, l->m_first_row, -1), l->plan.m_pitch);
    expr m_start = ir_step(b, m_row, l->point, l->plan.m_step);
    int64_t point_weights = l->u_steps / dot->products * tile.b_step;
    tile.crossed = (int)(tile.vectors * knobs[BILINEAR_CROSSED] / knobs[KNOB_TILE_VECTORS]);
    tile.b_start = ir_step(b, ir_scale(b, l->column, depth), l->point, point_weights);
    if (knobs[BILINEAR_STREAM_W])
        tile_stream_weights(b, &tile, stream_distance(b, l, point_weights), ir_step(b, l->strip, l->first_strip, -1),
                            l->blocks.size);
    if (knobs[BILINEAR_PREFETCH_X]) {
        tile_prefetch_rows(&tile, rows * l->plan.v_pitch);
        for (int r = 0; r < rows; r++)
            ir_prefetch(b, l->m, ir_offset(b, m_start, r * l->plan.m_pitch + l->columns - 1));
    }
    expr v_row = ir_scale(b, ir_step(b, first, l->v_first_row, -1), l->plan.v_pitch);
    expr v_start = ir_let(b, "v_start", ir_step(b, v_row, l->point, l->plan.v_step));
    expr balance = l->balances ? balance_at(b, l, first, l->point) : NULL;
    for (int r = 0; r < rows; r++) {
        tile.a_rows[r] = ir_offset(b, v_start, r * l->plan.v_pitch);
        for (int v = 0; v < tile.vectors; v++) {
            expr start = ir_constant(b, dot->sum, b->lanes, scalar_of(dot->sum, 0));
            if (v >= tile.vectors - tile.crossed) {
                struct balanced at = balanced_at(b, l, &tile, balance, r, v);
                start = crossed_start(b, &at);
            }
            tile.sums[r][v] = ir_variable(b, "sum", start);
        }
    }
    clear_totals(b, l->totals, &tile);
    run_tile(b, l->totals, &tile, &tile);
    store_sums(b, l, &tile, ir_let(b, "m_start", m_start), balance);
}

static void multiply_panel(struct builder *b, void *context, expr column, int columns)
{
    struct lowering *l = context;
    l->column = column;
    l->columns = columns;

    l->strip = ir_loop_over_block(b, "strip", l->block, &l->blocks);
    ir_strip(b, &l->strips, l->strip, multiply_tile, l);
    ir_end(b);
}

static void begin_guard(struct builder *b, struct lowering *l)
{
    l->guard = guard_create(b, l->bilinear, &l->plan);
    guard_begin_row(b, &l->guard, ir_loop(b, "row", l->plan.block_rows));
    ir_end(b);
}

static void end_guard(struct builder *b, const struct lowering *l, expr part)
{
    const struct plan *plan = &l->plan;
    const struct bilinear_sizes *sizes = &l->bilinear->sizes;
    int64_t part_vectors = plan->part_groups * plan->m_pitch / b->lanes;
    expr first = ir_scale(b, part, part_vectors);
    expr end = ir_with(b, OP_MIN, ir_offset(b, first, part_vectors), (double)divide_up(sizes->columns, b->lanes));
    expr row = ir_loop_over_rows(b, &l->strips, l->block, &l->blocks);
    guard_end_row(b, &l->guard, ir_step(b, row, l->m_first_row, -1), row, first, end);
    ir_end(b);
}

/* Where the rows vary, each run evens out its blocks among the threads. */
static void plan_blocks(struct builder *b, struct lowering *l)
{
    const struct bilinear *bilinear = l->bilinear;
    struct bilinear_sizes greatest = bilinear->sizes;
    greatest.rows = bilinear->rows.most;
    l->plan = bilinear_plan(&greatest, bilinear->knobs);

    l->strips = strips_of(b, bilinear->rows, l->plan.tile_rows);
    struct extent strips = l->strips.count;
    struct extent count = l->plan.blocks > 1 ? extent_pieces(b, strips, l->plan.block_strips) : extent_fixed(b, 1);
    if (extent_varies(strips) && l->plan.parts == 1)
        count = extent_round_up(b, count, bilinear->threads);
    l->blocks = blocks_by_count(b, strips, count, l->plan.block_strips);
}

void bilinear_lower(struct builder *b, const struct bilinear *bilinear)
{
    const struct bilinear_sizes *sizes = &bilinear->sizes;
    bool shared = bilinear->knobs[BILINEAR_SHARE_X];
    struct lowering l = {bilinear, .v_first_row = ir_index(b, 0)};
    plan_blocks(b, &l);
    const struct plan *plan = &l.plan;
    l.v = ir_array(b, shared ? STORAGE_SHARED : STORAGE_THREAD, "v", sizes->arithmetic.dot->a,
                   sizes->points * plan->v_step);
    l.m = ir_array(b, STORAGE_THREAD, "m", sizes->arithmetic.dot->sum, sizes->points * plan->m_step);
    l.totals = totals_for(b, &sizes->arithmetic, sizes->channels);
    l.u_steps = bilinear_point_steps(sizes, bilinear->knobs);
    if (bilinear->knobs[BILINEAR_CROSSED])
        l.balances = ir_array(b, l.v->storage, "balances", DTYPE_F32,
                              (shared ? bilinear->rows.most : plan->block_rows) * sizes->points * BALANCE_FIELDS);

    if (shared) {
        input_row(b, &l, ir_stage_over(b, "transform", bilinear->rows));
        ir_end(b);
    }

    expr item = ir_stage_over(b, "multiply", extent_times(b, l.blocks.count, plan->parts)), at[2];
    ir_unravel(b, item, (struct extent[]){extent_fixed(b, plan->parts), l.blocks.count}, 2, at);
    ir_note_rereading(b, bilinear_reread_bytes(sizes, bilinear->threads, plan));
    expr part = at[0];
    l.block = at[1];
    l.first_strip = ir_let(b, "first_strip", ir_along(b, ir_index(b, 0), l.block, l.blocks.size));
    l.m_first_row = ir_let(b, "first_row", ir_strip_start(b, &l.strips, l.first_strip));
    if (!shared) {
        l.v_first_row = l.m_first_row;
        input_row(b, &l, ir_loop_over_rows(b, &l.strips, l.block, &l.blocks));
        ir_end(b);
    }
    if (bilinear->direct)
        begin_guard(b, &l);
    expr group = ir_loop_in_block(b, "group", part, plan->part_groups, plan->groups);
    l.group_column = ir_let(b, "column", ir_scale(b, group, plan->m_pitch));
    l.point = ir_loop(b, "point", sizes->points);
    expr panel = ir_loop_in_block(b, "panel", group, plan->group_panels, plan->panels);
    ir_piece(b, panel, sizes->columns, (int)plan->width, multiply_panel, &l);
    ir_end(b);
    ir_end(b);

    l.row = ir_loop_over_rows(b, &l.strips, l.block, &l.blocks);
    if (bilinear->begin_output_row)
        bilinear->begin_output_row(b, bilinear->context, l.row);
    expr vector = ir_loop_in_block(b, "vector", group, plan->m_pitch / b->lanes, divide_up(sizes->columns, b->lanes));
    ir_piece(b, vector, sizes->columns, b->lanes, output_vector, &l);
    while (b->open_count > 1)
        ir_end(b);
    if (bilinear->direct)
        end_guard(b, &l, part);
    ir_end(b);
}

void bilinear_store_weights(struct builder *b, const struct point_vectors *u, expr index, expr weights)
{
    ir_store_strided(b, (struct access){u->array, index, b->lanes, u->products},
                     ir_convert(b, OP_CAST, u->array->dtype, weights));
}

struct packer {
    struct point_vectors u;
    const struct bilinear_sizes *sizes;
    weight_transform *transform;
    void *context;
    expr panel_column;
    int64_t width, steps; /* of a point */
};

/* The channels that only fill up the last group. */
static void store_zero_weights(struct builder *b, void *context, const struct point_vectors *u)
{
    const struct packer *p = context;
    expr point = ir_loop(b, "point", p->sizes->points);
    bilinear_store_weights(b, u, ir_step(b, u->start, point, u->step), ir_zeros(b));
    ir_end(b);
}

static void pack_vector(struct builder *b, void *context, expr offset, int count)
{
    struct packer *p = context;
    struct point_vectors u = p->u;
    u.first = ir_step(b, p->panel_column, offset, 1);
    u.count = count;
    expr panel = ir_scale(b, p->panel_column, p->sizes->points * p->steps);
    expr group = ir_step(b, offset, ir_digit(b, u.row, u.products, 0), p->width);
    u.start =
        ir_let(b, "u_start", ir_step(b, ir_step(b, panel, group, u.products), ir_digit(b, u.row, 1, u.products), 1));

    bool has_filler = whole_channels(p->sizes) > p->sizes->channels;
    if (has_filler) {
        ir_if(b, ir_binary(b, OP_LESS_EQUAL, ir_index(b, p->sizes->channels), u.row), 0);
        store_zero_weights(b, p, &u);
        ir_else(b);
    }
    p->transform(b, p->context, &u);
    if (has_filler)
        ir_end(b);
}

static void balance_panel(struct builder *b, const struct packer *p)
{
    expr point = ir_loop(b, "point", p->sizes->points), vector = ir_loop(b, "vector", p->width / b->lanes);
    expr panel = ir_scale(b, p->panel_column, p->sizes->points * p->steps);
    expr start = ir_let(b, "u_start", ir_step(b, ir_step(b, panel, point, p->u.step), vector, b->lanes));
    balance_columns(b, p->u.array, start, p->sizes->channels, p->width);
    ir_end(b);
    ir_end(b);
}

static void pack_panel(struct builder *b, void *context, expr column, int columns)
{
    struct packer *p = context;
    p->panel_column = column;
    p->width = round_up(columns, b->lanes);
    p->u.step = p->steps * p->width;
    p->u.row = ir_loop(b, "channel", whole_channels(p->sizes));
    ir_pieces(b, "vector", columns, b->lanes, pack_vector, p);
    ir_end(b);
    if (p->steps > whole_channels(p->sizes))
        balance_panel(b, p);
}

void bilinear_lower_packing(struct builder *b, const struct bilinear_sizes *sizes, const struct panels *panels,
                            const struct array *packed, weight_transform *transform, void *context)
{
    struct packer packer = {{.array = packed, .products = panels->products},
                            sizes,
                            transform,
                            context,
                            .steps = round_up(panels->channels, panels->products)};
    expr panel = ir_stage(b, "pack", divide_up(sizes->columns, panels->width));
    ir_piece(b, panel, sizes->columns, panels->width, pack_panel, &packer);
    ir_end(b);
}
