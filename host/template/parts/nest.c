#include "host/template/parts/nest.h"

enum { LINE_BYTES = 64 };

void nest_init(struct builder *b, struct nest *nest, const struct problem *problem, const struct product *product,
               const int64_t knobs[])
{
    *nest = (struct nest){.product = *product, .knobs = knobs, .panels = product_panels(product, knobs)};
    declare_operands(b, problem->task, &product->arithmetic, &nest->panels, &nest->operands);
    b->kernel->reports_overflow = product->arithmetic.dot->sum == DTYPE_F16;
    nest->totals = totals_for(b, &product->arithmetic, product->taps * product->channels);
}

/* How many pieces go in a block of about `block` elements, evened out so that the last block is not short. */
static int64_t pieces_per_block(int64_t total, int64_t piece, int64_t block)
{
    int64_t pieces = divide_up(total, piece);
    return divide_up(pieces, MIN(pieces, divide_up(total, block)));
}

int64_t nest_strips(const struct nest *nest)
{
    return divide_up(nest->product.rows, nest->strip_rows);
}

int64_t nest_strips_per_block(const struct nest *nest)
{
    return pieces_per_block(nest->product.rows, nest->strip_rows, nest->knobs[KNOB_ROW_BLOCK]);
}

int64_t nest_channels_per_block(const struct nest *nest)
{
    int64_t channels = nest->product.channels;
    return MIN(channels, 8 * pieces_per_block(channels, 8, nest->knobs[KNOB_CHANNEL_BLOCK]));
}

static int64_t channel_blocks(const struct nest *nest)
{
    return divide_up(nest->product.channels, nest_channels_per_block(nest));
}

bool nest_has_all_channels(const struct nest *nest)
{
    return channel_blocks(nest) == 1;
}

static int64_t panels_per_block(const struct nest *nest)
{
    return pieces_per_block(nest->product.columns, nest->panels.width, nest->knobs[KNOB_COLUMN_BLOCK]);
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
    int64_t size = nest_channels_per_block(nest), total = nest->product.channels;
    nest->channel_block = ir_loop(b, "channel_block", channel_blocks(nest));
    nest->channel = ir_let(b, "channel", ir_scale(b, nest->channel_block, size));
    nest->channels = ir_index(b, size);
    if (total % size)
        nest->channels = ir_let(
            b, "channels", ir_binary(b, OP_MIN, nest->channels, ir_step(b, ir_index(b, total), nest->channel, -1)));
    if (nest->begin_block)
        nest->begin_block(b, nest);
}

void nest_loop_over_strips(struct builder *b, struct nest *nest)
{
    nest->strip =
        ir_loop_in_force(b, "strip", nest->row_block, nest_strips_per_block(nest), nest->rows, nest->strip_rows);
}

expr nest_loop_over_rows(struct builder *b, const struct nest *nest)
{
    return ir_loop_in_force(b, "row", nest->row_block, nest_strips_per_block(nest) * nest->strip_rows, nest->rows, 1);
}

void nest_lower(struct builder *b, struct nest *nest)
{
    const struct product *product = &nest->product;
    int64_t strips = nest_strips(nest), block_strips = nest_strips_per_block(nest);
    int64_t panels = divide_up(product->columns, nest->panels.width);
    int64_t block_panels = panels_per_block(nest);
    int64_t row_blocks = divide_up(strips, block_strips), column_blocks = divide_up(panels, block_panels);
    bool columns_outer = nest->knobs[KNOB_COLUMNS_OUTER], columns_inner = nest->knobs[KNOB_COLUMNS_INNER];

    enum dtype sum_type = nest->totals ? nest->totals->dtype : product->arithmetic.dot->sum;
    if (channel_blocks(nest) > 1 && nest->operands.y->dtype != sum_type)
        nest->partial_sums = ir_array(b, STORAGE_THREAD, "partial_sums", sum_type,
                                      block_strips * nest->strip_rows * block_panels * nest->panels.width);

    expr item = ir_stage(b, "multiply", product->batch * row_blocks * column_blocks);
    nest->rows =
        (struct extent_in_force){load_live_size(b, &nest->operands, OPERAND_LIVE_ROWS), product->rows, product->rows};
    nest->batch = ir_let(b, "batch", ir_digit(b, item, row_blocks * column_blocks, product->batch));
    nest->row_block = ir_let(b, "row_block", ir_digit(b, item, columns_outer ? 1 : column_blocks, row_blocks));
    nest->column_block = ir_let(b, "column_block", ir_digit(b, item, columns_outer ? row_blocks : 1, column_blocks));
    begin_channel_block(b, nest);
    if (columns_inner)
        nest_loop_over_strips(b, nest);
    expr panel = ir_loop_in_block(b, "panel", nest->column_block, block_panels, panels);
    if (!columns_inner)
        nest_loop_over_strips(b, nest);
    nest->turn = ir_step(b, nest->strip, nest->row_block, -block_strips);
    nest->turns = block_strips;
    ir_piece(b, panel, product->columns, nest->panels.width, emit_panel, nest);
    while (b->open_count)
        ir_end(b);
}

/* Where a tile's sums go. */
struct destination {
    const struct array *array;
    expr corner;
    int64_t row_step;
};

static struct destination place_in_y(struct builder *b, const struct nest *nest, expr row)
{
    const struct product *product = &nest->product;
    expr column = nest->y_holds_one_panel ? ir_index(b, 0) : nest->column;
    expr corner = ir_step(b, ir_step(b, column, nest->batch, product->y_batch_step), row, product->y_row_step);
    return (struct destination){nest->operands.y, ir_let(b, "corner", corner), product->y_row_step};
}

static struct destination place_of_partial_sums(struct builder *b, const struct nest *nest, struct destination in_y,
                                                expr row)
{
    if (!nest->partial_sums)
        return in_y;
    int64_t block_rows = nest_strips_per_block(nest) * nest->strip_rows;
    int64_t block_columns = panels_per_block(nest) * nest->panels.width;
    expr column = ir_step(b, nest->column, nest->column_block, -block_columns);
    expr corner = ir_step(b, column, ir_step(b, row, nest->row_block, -block_rows), block_columns);
    return (struct destination){nest->partial_sums, ir_let(b, "partial", corner), block_columns};
}

static expr index_in(struct builder *b, struct destination destination, int row, int vector)
{
    return ir_offset(b, destination.corner, row * destination.row_step + (int64_t)vector * b->lanes);
}

static void prefetch_outputs(struct builder *b, const struct nest *nest, struct destination in_y, int rows)
{
    const struct array *residual = nest->operands.given[OPERAND_RESIDUAL];
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < nest->columns; column += LINE_BYTES / dtype_size(in_y.array->dtype)) {
            expr index = ir_offset(b, index_in(b, in_y, row, 0), column);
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
    return ir_offset(b, ir_step(b, first, nest->batch, nest->product.rows), row);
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
    expr bias = initial_sum(b, &nest->operands, task_column(b, nest, vector), count);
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
    if (channel_blocks(nest) == 1)
        return tile;

    ir_if(b, ir_binary(b, OP_LESS, ir_index(b, 0), nest->channel_block), 1 - 1 / (double)channel_blocks(nest));
    struct destination partial = place_of_partial_sums(b, nest, in_y, row);
    for (int r = 0; r < rows; r++) {
        for (int v = 0; v < tile.vectors; v++) {
            int count = lanes_used(nest->columns, v, b->lanes);
            expr so_far = ir_load(b, partial.array, index_in(b, partial, r, v), count);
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
    int64_t steps = nest->product.channels / products, block = nest_channels_per_block(nest) / products;
    int64_t lengths = block * taps | steps % block;
    expr first_step = ir_step(b, ir_digit(b, nest->channel, products, 0), tap, steps);
    tile->b_start = ir_step(b, panel_start(b, &nest->panels, nest->batch, nest->column), first_step, tile->b_step);
    tile->depth = ir_scale(b, ir_digit(b, nest->channels, products, 0), taps);
    tile->usual_depth = taps * steps / channel_blocks(nest);
    tile->depth_multiple = lengths & -lengths;
    for (int v = 0; v < tile->vectors; v++) {
        if (nest->operands.given[OPERAND_W_ZERO])
            tile->b_zeros[v] = load_for_weights(b, nest, OPERAND_W_ZERO, tap, v);
        if (expands_weights(nest->product.arithmetic.types))
            tile->b_scales[v] = load_for_weights(b, nest, OPERAND_SCALE, tap, v);
    }

    if (nest->knobs[KNOB_STREAM_W]) {
        int64_t panel_size = panels_span(&nest->panels, panels_depth(&nest->panels) * nest->panels.width);
        tile_stream_weights(b, tile, ir_index(b, panel_size), nest->turn, nest->turns);
    }
}

static void store_partial_sums(struct builder *b, const struct nest *nest, const struct tile *tile,
                               struct destination to)
{
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            ir_store(b, to.array, index_in(b, to, r, v), lanes_used(nest->columns, v, b->lanes), tile->sums[r][v]);
}

void nest_finish_tile(struct builder *b, const struct nest *nest, const struct tile *summed, expr row)
{
    struct tile finished = *summed, *tile = &finished;
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            tile->sums[r][v] = finished_sum(b, nest->totals, summed, r, v);

    struct destination in_y = place_in_y(b, nest, row);
    int64_t blocks = channel_blocks(nest);
    bool only_the_last = blocks > 1 && has_epilogue(&nest->operands);
    if (only_the_last)
        ir_if(b, ir_with(b, OP_EQUAL, nest->channel_block, (double)blocks - 1), 1 / (double)blocks);
    struct run run = {in_y.corner,  task_row(b, nest, row, 0), task_column(b, nest, 0), nest->columns, tile->rows,
                      in_y.row_step};
    store_finished(b, &nest->operands, &tile->sums[0][0], &run);
    if (only_the_last) {
        ir_else(b);
        store_partial_sums(b, nest, tile, place_of_partial_sums(b, nest, in_y, row));
        ir_end(b);
    }
}
