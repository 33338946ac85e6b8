#include "host/template/parts/nest.h"

enum { LINE_BYTES = 64, CHANNEL_MULTIPLE = 8 };

static void take_sizes(struct builder *b, struct nest *nest, const struct task *task)
{
    const struct product *product = &nest->product;
    const struct geometry *geometry = &nest->operands.geometry;
    nest->all_channels = extent_fixed(b, product->channels);
    if (task->kind != &dense_kind) {
        nest->images = images_of(b, geometry, &task->conv);
        nest->batches = extent_fixed(b, product->batch);
        nest->rows = output_pixels(b, &nest->images);
        nest->all_columns = nest->y_batch_step = extent_fixed(b, product->columns);
        nest->y_row_step = extent_fixed(b, conv_y_pitch(&task->conv));
        return;
    }

    nest->batches = geometry_number(b, geometry, DENSE_BATCH);
    nest->rows = geometry_number(b, geometry, DENSE_ROWS);
    nest->all_columns = nest->y_row_step = geometry_number(b, geometry, DENSE_COLUMNS);
    nest->y_batch_step = extent_product(b, nest->rows, nest->all_columns);
    if (task_varies_in(task, DENSE_DEPTH))
        nest->all_channels = geometry_number(b, geometry, DENSE_DEPTH);
}

/* With no channels at all, one block still gives the sums their first values. */
static void plan_channels(struct builder *b, struct nest *nest)
{
    struct extent channels = nest->all_channels;
    int64_t count = divide_up(channels.usual, nest->knobs[KNOB_CHANNEL_BLOCK]);
    nest->block_channels = MIN(channels.most, round_up(divide_up(channels.usual, count), CHANNEL_MULTIPLE));
    channels = extent_of(b, "channels", ir_with(b, OP_MAX, channels.value, 1), channels.usual, channels.most);
    nest->channel_blocks = blocks_of_size(b, channels, nest->block_channels).count;
}

void nest_init(struct builder *b, struct nest *nest, const struct problem *problem, const struct product *product,
               const int64_t knobs[])
{
    *nest = (struct nest){
        .product = *product, .knobs = knobs, .threads = problem->threads, .panels = product_panels(product, knobs)};
    declare_operands(b, problem->task, &product->arithmetic, &nest->panels, &nest->operands);
    take_sizes(b, nest, problem->task);
    plan_channels(b, nest);
    nest->totals = totals_for(b, &product->arithmetic, product->taps * product->channels);
}

/* Blocks of about `block` elements, in whole pieces. Where the size varies, there are at least `least` if it allows. */
static struct blocks blocks_of_pieces(struct builder *b, struct extent total, struct extent pieces, int64_t block,
                                      int64_t most_pieces, int64_t least)
{
    struct extent count = extent_pieces(b, total, block);
    if (extent_varies(total))
        count = extent_round_up(b, count, least);
    return blocks_by_count(b, pieces, count, most_pieces);
}

static struct strips lines_as_strips(struct builder *b, const struct nest *nest, struct extent width)
{
    return (struct strips){nest->rows, output_rows(b, &nest->images), width.most, width.value, ir_index(b, 0)};
}

void nest_plan_blocks(struct builder *b, struct nest *nest, struct extent strip_rows)
{
    enum { ITEMS_FOR_A_THREAD = 2 };
    int64_t width = nest->panels.width, columns = nest->knobs[KNOB_COLUMN_BLOCK], rows = nest->knobs[KNOB_ROW_BLOCK];
    struct extent panels = extent_pieces(b, nest->all_columns, width);
    nest->panel_blocks = blocks_of_pieces(b, nest->all_columns, panels, columns, divide_up(columns, width), 1);

    bool by_lines = extent_varies(strip_rows);
    int64_t others = nest->batches.usual * nest->panel_blocks.count.usual;
    int64_t least = others < (int64_t)ITEMS_FOR_A_THREAD * nest->threads ? nest->threads : 1;
    nest->strip_rows = strip_rows;
    nest->strips = by_lines ? lines_as_strips(b, nest, strip_rows) : strips_of(b, nest->rows, strip_rows.most);
    nest->strip_blocks = blocks_of_pieces(b, nest->rows, nest->strips.count, rows,
                                          by_lines ? rows : divide_up(rows, strip_rows.most), least);
    nest->block_rows = by_lines ? rows + strip_rows.most : nest->strip_blocks.size.most * strip_rows.most;

    enum dtype sum_type = nest->totals ? nest->totals->dtype : nest->product.arithmetic.dot->sum;
    int64_t block_columns = nest->panel_blocks.size.most * nest->panels.width;
    if (!nest_has_all_channels(nest) && nest->operands.y->dtype != sum_type)
        nest->partial_sums = ir_array(b, STORAGE_THREAD, "partial_sums", sum_type, nest->block_rows * block_columns);
}

static void emit_panel(struct builder *b, void *context, expr column, int columns)
{
    struct nest *nest = context;
    nest->column = column;
    nest->columns = columns;
    nest->emit_strip(b, nest);
}

static void begin_channel_block(struct builder *b, struct nest *nest)
{
    struct extent total = nest->all_channels;
    nest->channel_block = ir_loop_over(b, "channel_block", nest->channel_blocks);
    nest->channel = ir_let(b, "channel", ir_scale(b, nest->channel_block, nest->block_channels));
    nest->channels = ir_index(b, nest->block_channels);
    if (extent_varies(total) || total.most % nest->block_channels) {
        expr left = ir_step(b, total.value, nest->channel, -1);
        nest->channels = ir_let(b, "channels", ir_binary(b, OP_MIN, nest->channels, left));
    }
    if (nest->begin_block)
        nest->begin_block(b, nest);
}

void nest_loop_over_strips(struct builder *b, struct nest *nest)
{
    nest->strip = ir_loop_over_block(b, "strip", nest->row_block, &nest->strip_blocks);
}

expr nest_loop_over_rows(struct builder *b, const struct nest *nest)
{
    return ir_loop_over_rows(b, &nest->strips, nest->row_block, &nest->strip_blocks);
}

static void open_stage(struct builder *b, struct nest *nest)
{
    bool columns_outer = nest->knobs[KNOB_COLUMNS_OUTER];
    struct extent counts[] = {nest->batches, nest->strip_blocks.count, nest->panel_blocks.count};
    struct extent items = extent_product(b, extent_product(b, counts[0], counts[1]), counts[2]);
    if (columns_outer) {
        counts[1] = nest->panel_blocks.count;
        counts[2] = nest->strip_blocks.count;
    }

    expr at[COUNT_OF(counts)];
    ir_unravel(b, ir_stage_over(b, "multiply", items), counts, COUNT_OF(counts), at);
    nest->batch = at[0];
    nest->row_block = at[columns_outer ? 2 : 1];
    nest->column_block = at[columns_outer ? 1 : 2];
    nest->first_strip = ir_let(b, "first_strip", ir_along(b, ir_index(b, 0), nest->row_block, nest->strip_blocks.size));
    nest->first_row = ir_strip_start(b, &nest->strips, nest->first_strip);
}

static int64_t panel_span(const struct nest *nest)
{
    return panels_span(&nest->panels, panels_depth(&nest->panels) * nest->panels.width);
}

/* After a block's last panel comes its first again, for the next channels; and after those, the next block's first. */
static expr distance_to_next_weights(struct builder *b, const struct nest *nest, expr panel)
{
    int64_t span = panel_span(nest), layer = panels_span(&nest->panels, nest->block_channels * nest->panels.width);
    expr first = ir_along(b, ir_index(b, 0), nest->column_block, nest->panel_blocks.size);
    expr end =
        ir_binary(b, OP_MIN, ir_step(b, first, nest->panel_blocks.size.value, 1), nest->panel_blocks.total.value);
    expr has_panels = ir_binary(b, OP_LESS, ir_offset(b, panel, 1), end);
    expr has_channels = ir_binary(b, OP_LESS, ir_offset(b, nest->channel_block, 1), nest->channel_blocks.value);

    expr to_next_channels = ir_step(b, ir_index(b, layer), ir_step(b, first, panel, -1), span);
    expr to_next_block = ir_step(b, ir_index(b, span), nest->channel_block, -layer);
    expr after_the_last = ir_ternary(b, OP_SELECT, has_channels, to_next_channels, to_next_block);
    return ir_let(b, "distance", ir_ternary(b, OP_SELECT, has_panels, ir_index(b, span), after_the_last));
}

void nest_lower(struct builder *b, struct nest *nest)
{
    bool columns_inner = nest->knobs[KNOB_COLUMNS_INNER];
    struct blocking blocking = product_blocking(&nest->product, nest->knobs);
    open_stage(b, nest);
    ir_note_rereading(b, blocking_reread_bytes(nest->product.arithmetic.target, nest->threads, &blocking));
    begin_channel_block(b, nest);
    if (columns_inner)
        nest_loop_over_strips(b, nest);
    expr panel = ir_loop_over_block(b, "panel", nest->column_block, &nest->panel_blocks);
    if (nest->knobs[KNOB_STREAM_W] && !nest_has_all_channels(nest))
        nest->to_next_weights = distance_to_next_weights(b, nest, panel);
    if (!columns_inner)
        nest_loop_over_strips(b, nest);

    nest->turn = ir_step(b, nest->strip, nest->first_strip, -1);
    nest->turns = nest->strip_blocks.size;
    ir_piece_of(b, panel, nest->all_columns, nest->panels.width, LAST_MASKED, emit_panel, nest);
    while (b->open_count)
        ir_end(b);
}

/* Where a tile's sums go. */
struct destination {
    const struct array *array;
    expr corner;
    expr row_step;
};

static struct destination place_in_y(struct builder *b, const struct nest *nest, expr row)
{
    expr column = nest->y_holds_one_panel ? ir_index(b, 0) : nest->column;
    expr corner = ir_along(b, ir_along(b, column, nest->batch, nest->y_batch_step), row, nest->y_row_step);
    return (struct destination){nest->operands.y, ir_let(b, "corner", corner), nest->y_row_step.value};
}

static struct destination place_of_partial_sums(struct builder *b, const struct nest *nest, struct destination in_y,
                                                expr row)
{
    if (!nest->partial_sums)
        return in_y;
    int64_t pitch = nest->panel_blocks.size.most * nest->panels.width;
    expr first_panel = ir_along(b, ir_index(b, 0), nest->column_block, nest->panel_blocks.size);
    expr column = ir_step(b, nest->column, first_panel, -nest->panels.width);
    expr corner = ir_step(b, column, ir_step(b, row, nest->first_row, -1), pitch);
    return (struct destination){nest->partial_sums, ir_let(b, "partial", corner), ir_index(b, pitch)};
}

static struct access vector_in(struct builder *b, const struct nest *nest, struct destination to, int row, int vector)
{
    int skipped = vector * b->lanes;
    expr index = ir_offset(b, ir_step(b, to.corner, to.row_step, row), skipped);
    return ir_masked(b, (struct access){to.array, index, lanes_used(nest->columns, vector, b->lanes), 1}, skipped);
}

static void prefetch_outputs(struct builder *b, const struct nest *nest, struct destination in_y, int rows)
{
    const struct array *residual = nest->operands.given[OPERAND_RESIDUAL];
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < nest->columns; column += LINE_BYTES / dtype_size(in_y.array->dtype)) {
            expr index = ir_offset(b, vector_in(b, nest, in_y, row, 0).index, column);
            ir_prefetch(b, in_y.array, index);
            if (residual)
                ir_prefetch(b, residual, index);
        }
    }
}

/* Of a vector of the current panel, among the columns of all groups. */
static expr task_column(struct builder *b, const struct nest *nest, int vector)
{
    expr first = ir_step(b, nest->column, nest->batch, nest->product.bias_batch_step);
    return ir_offset(b, first, (int64_t)vector * b->lanes);
}

/* Among the rows of all batches of a dense layer. */
static expr task_row(struct builder *b, const struct nest *nest, expr first, int row)
{
    return ir_offset(b, ir_along(b, first, nest->batch, nest->rows), row);
}

/* Takes off what the dot will add for x's zero point. */
static expr less_zero_point(struct builder *b, const struct nest *nest, expr sum, expr row, int vector)
{
    const struct operands *operands = &nest->operands;
    expr zero = load_x_zero(b, operands, row);
    zero = ir_convert(b, OP_CAST, DTYPE_I32, staged_x(b, &operands->arithmetic, zero, zero));
    expr start = panel_start(b, &nest->panels, nest->batch, nest->column);
    expr sums = load_column_sums(b, &nest->panels, operands->given[OPERAND_W], start, nest->columns, vector);
    expr excess = ir_binary(b, OP_MULTIPLY, sums, ir_spread(b, zero, b->lanes));
    return ir_let(b, "start", ir_binary(b, OP_SUBTRACT, sum, excess));
}

static expr initial_vector(struct builder *b, const struct nest *nest, expr row, int vector)
{
    int count = lanes_used(nest->columns, vector, b->lanes);
    expr live = b->live;
    b->live = live ? ir_offset(b, live, -(int64_t)vector * b->lanes) : NULL;
    expr bias = initial_sum(b, &nest->operands, task_column(b, nest, vector), count);
    b->live = live;
    return nest->panels.column_sums ? less_zero_point(b, nest, bias, row, vector) : bias;
}

void nest_begin_panel(struct builder *b, struct nest *nest)
{
    for (int v = 0; v < MAX_TILE_VECTORS; v++)
        nest->starts[v] =
            nest->panels.column_sums && v * b->lanes < nest->columns ? initial_vector(b, nest, NULL, v) : NULL;
}

static void begin_sums(struct builder *b, const struct nest *nest, struct tile *tile, expr row)
{
    bool zero_by_row = nest->panels.column_sums && nest->operands.given[OPERAND_X_ZERO]->count > 1;
    for (int v = 0; v < tile->vectors; v++) {
        expr initial = nest->starts[v];
        for (int r = 0; r < tile->rows; r++) {
            if (!initial || zero_by_row)
                initial = initial_vector(b, nest, task_row(b, nest, row, r), v);
            tile->sums[r][v] = ir_variable(b, "sum", initial);
        }
    }
}

struct tile nest_begin_tile(struct builder *b, const struct nest *nest, expr row, int rows)
{
    const struct panels *panels = &nest->panels;
    struct tile tile = {.dot = nest->product.arithmetic.dot,
                        .rows = rows,
                        .vectors = (int)divide_up(nest->columns, b->lanes),
                        .b = nest->operands.given[OPERAND_W],
                        .b_bits = panels->bits,
                        .a_step = panels->products,
                        .unroll = (int)nest->knobs[KNOB_UNROLL],
                        .prefetch = (int)nest->knobs[KNOB_PREFETCH_W],
                        .pipelined = nest->knobs[KNOB_SPLIT_LOADS]};
    tile.b_step = panels_span(panels, (int64_t)tile.vectors * b->lanes * panels->products);
    struct destination in_y = place_in_y(b, nest, row);
    if (nest->knobs[KNOB_PREFETCH_Y])
        prefetch_outputs(b, nest, in_y, rows);
    begin_sums(b, nest, &tile, row);
    clear_totals(b, nest->totals, &tile);
    if (nest_has_all_channels(nest))
        return tile;

    ir_if(b, ir_binary(b, OP_LESS, ir_index(b, 0), nest->channel_block), 1 - 1 / (double)nest->channel_blocks.usual);
    struct destination partial = place_of_partial_sums(b, nest, in_y, row);
    for (int r = 0; r < rows; r++) {
        for (int v = 0; v < tile.vectors; v++) {
            expr so_far = ir_load_strided(b, vector_in(b, nest, partial, r, v), b->lanes);
            set_total(b, nest->totals, r, v, so_far);
            ir_assign(b, tile.sums[r][v], nest->totals ? zero_sums(b, &nest->operands) : so_far);
        }
    }
    ir_end(b);
    return tile;
}

/* One value of an operand for each column of a vector, repeated for each product of its lane. */
static expr load_for_weights(struct builder *b, const struct nest *nest, enum operand operand, expr tap, int vector)
{
    const struct dot *dot = nest->product.arithmetic.dot;
    int64_t tap_step = nest->product.scales_by_tap ? nest->product.columns : 0;
    expr index = ir_step(b, task_column(b, nest, vector), tap, tap_step);
    expr values = ir_load(b, nest->operands.given[operand], index, lanes_used(nest->columns, vector, b->lanes));
    int picks[MAX_LANES];
    for (int i = 0; i < b->lanes * dot->products; i++)
        picks[i] = i / dot->products;
    values = dot->products > 1 ? ir_shuffle(b, values, values, picks, b->lanes * dot->products) : values;
    return ir_let(b, operand_names[operand], ir_convert(b, OP_CAST, dot->b, values));
}

void nest_aim_tile(struct builder *b, const struct nest *nest, struct tile *tile, expr tap, int64_t taps)
{
    int products = nest->panels.products;
    int64_t steps = nest->product.channels / products, block = nest->block_channels / products;
    int64_t lengths = extent_varies(nest->all_channels) ? 1 : block * taps | steps % block;
    expr first_step = ir_step(b, ir_digit(b, nest->channel, products, 0), tap, steps);
    tile->b_start = ir_step(b, panel_start(b, &nest->panels, nest->batch, nest->column), first_step, tile->b_step);
    tile->depth = ir_scale(b, ir_digit(b, nest->channels, products, 0), taps);
    tile->usual_depth = taps * steps / nest->channel_blocks.usual;
    tile->depth_multiple = lengths & -lengths;
    for (int v = 0; v < tile->vectors; v++) {
        if (nest->operands.given[OPERAND_W_ZERO])
            tile->b_zeros[v] = load_for_weights(b, nest, OPERAND_W_ZERO, tap, v);
        if (expands_weights(nest->product.arithmetic.types))
            tile->b_scales[v] = load_for_weights(b, nest, OPERAND_SCALE, tap, v);
    }

    if (nest->knobs[KNOB_STREAM_W]) {
        expr distance = nest->to_next_weights ? nest->to_next_weights : ir_index(b, panel_span(nest));
        tile_stream_weights(b, tile, distance, nest->turn, nest->turns);
    }
}

static void store_partial_sums(struct builder *b, const struct nest *nest, const struct tile *tile,
                               struct destination to)
{
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            ir_store_strided(b, vector_in(b, nest, to, r, v), tile->sums[r][v]);
}

void nest_finish_tile(struct builder *b, const struct nest *nest, const struct tile *summed, expr row)
{
    struct tile finished = *summed, *tile = &finished;
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            tile->sums[r][v] = finished_sum(b, nest->totals, summed, r, v);

    struct destination in_y = place_in_y(b, nest, row);
    struct extent blocks = nest->channel_blocks;
    bool only_the_last = nest->partial_sums || (!nest_has_all_channels(nest) && has_epilogue(&nest->operands));
    if (only_the_last)
        ir_if(b, ir_binary(b, OP_EQUAL, nest->channel_block, ir_offset(b, blocks.value, -1)), 1 / (double)blocks.usual);
    struct run run = {in_y.corner,  task_row(b, nest, row, 0), task_column(b, nest, 0), nest->columns, tile->rows,
                      in_y.row_step};
    store_finished(b, &nest->operands, &tile->sums[0][0], &run);
    if (only_the_last) {
        ir_else(b);
        store_partial_sums(b, nest, tile, place_of_partial_sums(b, nest, in_y, row));
        ir_end(b);
    }
}
