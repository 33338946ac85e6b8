/* A pool that takes one axis at a time, on whole lines of the image, so that any number of channels fills the vectors
 * and a wide window costs little more than a narrow one.
 *
 * Down the image, a band of windows shares the rows that they all cover. Across it, each round combines four results of
 * the round before, and a window is made of the few that its width has as digits in base four. */

#include "host/template/parts/operands.h"
#include "host/template/parts/spans.h"
#include "host/template/plain/plain.h"

enum {
    RADIX = 4,
    MOST_ROUNDS = 16,
    MOST_LAST_TAPS = 2 * RADIX,
    BAND_ROWS = 8,
    BAND_ELEMENTS = 65536,
    LINE_ELEMENTS = 8192,
    MOST_SCRATCH_ELEMENTS = 1 << 22,
    LEAST_REACHES = 4, /* in a strip, since its neighbour repeats one */
};

struct plan {
    int64_t rows, columns; /* outputs of an item */
    int rounds;
    bool shares_rows;
};

struct liner {
    const struct plain *plain;
    const struct conv2d *pool;
    struct plan plan;
    struct images images;
    enum op op;
    const struct array *lines; /* one for each row of the band, and then one for each round */
    int64_t pitch;

    expr image, first_row, rows, first_column, columns;
    expr span;          /* elements of a line, padding included */
    expr x_start;       /* what a line's first element would be in the image's first row */
    expr line, y_start; /* of the row in hand */
    expr row_taps, column;
};

static int64_t width_of_round(int round)
{
    return INT64_C(1) << 2 * round;
}

/* How many results of that round a window takes. */
static int64_t taps_of_round(int64_t size, int round, int rounds)
{
    int64_t whole = size / width_of_round(round);
    return round == rounds ? whole : whole % RADIX;
}

static int64_t last_taps(int64_t size, int rounds)
{
    int64_t taps = 0;
    for (int round = 0; round <= rounds; round++)
        taps += taps_of_round(size, round, rounds);
    return taps;
}

static int64_t span_of(const struct window *across, int64_t columns)
{
    return (columns - 1) * across->stride + window_reach(across);
}

static int rounds_for(const struct window *across)
{
    int rounds = 0;
    for (; rounds < MOST_ROUNDS && width_of_round(rounds + 1) <= across->size; rounds++) {
        int64_t saved = last_taps(across->size, rounds) - last_taps(across->size, rounds + 1);
        if (saved <= (RADIX + 1) * across->stride && taps_of_round(across->size, rounds, rounds) <= MOST_LAST_TAPS)
            break;
    }
    return rounds;
}

static struct plan plan_of(const struct conv2d *pool)
{
    const struct window *down = &pool->vertical, *across = &pool->horizontal;
    int64_t outputs = MAX(window_outputs(across), 1);
    int64_t widest = MAX(LINE_ELEMENTS / pool->channels, LEAST_REACHES * window_reach(across));
    int64_t strips = divide_up(outputs, divide_up(widest, across->stride));

    struct plan plan = {.columns = divide_up(outputs, strips), .rounds = rounds_for(across)};
    int64_t fitting = BAND_ELEMENTS / (span_of(across, plan.columns) * pool->channels);
    plan.rows = MAX(MIN(fitting, MAX(BAND_ROWS, down->size / 2)), 1);
    plan.shares_rows = down->stride == 1 && down->dilation == 1 && down->size > RADIX && plan.rows > 2;
    plan.rows = plan.shares_rows ? MIN(plan.rows, down->size) : plan.rows;
    return plan;
}

/* Whether vectors of y may run on from one pixel to the next. */
static bool is_flat(const struct task *task)
{
    const struct conv2d *pool = &task->pool.conv;
    bool is_dense = conv_y_pitch(pool) == pool->channels;
    return is_dense && (pool->channels == 1 || (pool->horizontal.stride == 1 && !task->pool.mean));
}

/* Both sides count the loads and stores for one pixel of y. */
bool pool_suits_lines(const struct builder *b, const struct plain *plain)
{
    const struct conv2d *pool = &plain->task->pool.conv;
    const struct window *down = &pool->vertical, *across = &pool->horizontal;
    struct plan plan = plan_of(pool);
    if (span_of(across, plan.columns) > MOST_SCRATCH_ELEMENTS / pool->channels / (plan.rounds + 1))
        return false;

    double height = (double)MIN(down->size, down->input), width = (double)MIN(across->size, across->input);
    double vectors = (double)divide_up(pool->channels, b->lanes), filled = (double)pool->channels / b->lanes;
    const double sharing = 4; /* a line is stored, loaded and stored again, and each row is loaded twice */
    double downward = plan.shares_rows ? height / (double)plan.rows + sharing : height + 1;
    double spread = (double)span_of(across, plan.columns) / (double)plan.columns;
    double last = (double)last_taps(across->size, plan.rounds) * (is_flat(plain->task) ? filled : vectors);
    return filled * spread * (downward + (RADIX + 1) * plan.rounds) + last + 1 < height * width * vectors;
}

static expr identity(struct builder *b, const struct liner *l, int lanes)
{
    enum dtype dtype = l->plain->working;
    return ir_constant(b, dtype, lanes, reduction_identity(l->op == OP_ADD ? REDUCE_SUM : REDUCE_MAX, dtype));
}

/* A long sum would drift in floats. */
static expr begin_running(struct builder *b, const struct liner *l, int lanes)
{
    bool drifts = l->op == OP_ADD && l->pool->vertical.size > LONGEST_SUM;
    return ir_variable(b, "running", ir_cast(b, drifts ? DTYPE_F64 : l->plain->working, identity(b, l, lanes)));
}

/* Several registers, unless that is much of a line. */
static int lanes_for(const struct builder *b, const struct liner *l, int64_t elements)
{
    int lanes = MIN(plain_vectors(b, l->plain, l->plain->working) * b->lanes, MAX_LANES);
    while (lanes > l->plain->target->lanes && 2 * (int64_t)lanes > elements)
        lanes /= 2;
    while (lanes > MAX(elements, 1))
        lanes /= 2;
    return lanes;
}

/* It may run on beyond the end. */
static void fill_line(struct builder *b, const struct liner *l, expr line, expr begin, expr end)
{
    expr count = ir_digit(b, ir_offset(b, ir_step(b, end, begin, -1), b->lanes - 1), b->lanes, 0);
    expr piece = ir_loop_between(b, "piece", ir_index(b, 0), count, 1);
    ir_store(b, l->lines, ir_step(b, ir_step(b, line, begin, 1), piece, b->lanes), b->lanes, identity(b, l, b->lanes));
    ir_end(b);
}

static expr loop_over_band(struct builder *b, struct liner *l)
{
    expr row = ir_loop_between(b, "row", ir_index(b, 0), l->rows, (double)l->plan.rows);
    l->line = ir_let(b, "line", ir_scale(b, row, l->pitch));
    return row;
}

static void take_row(struct builder *b, const struct liner *l, expr running, expr row, expr place)
{
    expr index = ir_along(b, ir_step(b, l->x_start, place, 1), row, l->images.row_step);
    expr x = plain_load(b, l->plain, index, running->lanes, running->lanes);
    ir_assign(b, running, ir_binary(b, l->op, running, ir_cast(b, running->dtype, x)));
}

static void take_row_if_there(struct builder *b, const struct liner *l, expr running, expr row, expr place)
{
    row = ir_let(b, "input_row", row);
    ir_if(b, ir_is_below(b, row, l->images.down.input), 1);
    take_row(b, l, running, row, place);
    ir_end(b);
}

static void combine_rows_apart(struct builder *b, void *context, expr place, int lanes)
{
    struct liner *l = context;
    expr row = ir_step(b, l->first_row, loop_over_band(b, l), 1), input_row;
    expr running = begin_running(b, l, lanes);
    loop_over_valid_taps(b, "kh", &l->images.down, row, &input_row);
    take_row(b, l, running, input_row, place);
    ir_end(b);
    ir_store(b, l->lines, ir_step(b, l->line, place, 1), lanes, ir_cast(b, l->lines->dtype, running));
    ir_end(b);
}

/* Every window of the band is cut after the first row of the last. Its parts are running results, upward and downward
 * from there. */
static void combine_shared_rows(struct builder *b, void *context, expr place, int lanes)
{
    struct liner *l = context;
    const struct slide *down = &l->images.down;
    expr top = ir_let(b, "top", slide_origin(b, down, l->first_row));
    expr running = begin_running(b, l, lanes);
    expr upward = ir_loop_between(b, "upward", ir_index(b, 0), l->rows, (double)l->plan.rows);
    expr row = ir_let(b, "row", ir_step(b, ir_offset(b, l->rows, -1), upward, -1));
    take_row_if_there(b, l, running, ir_step(b, top, row, 1), place);
    ir_store(b, l->lines, ir_step(b, place, row, l->pitch), lanes, ir_cast(b, l->lines->dtype, running));
    ir_end(b);

    running = begin_running(b, l, lanes);
    expr cut = ir_with(b, OP_MAX, ir_step(b, top, l->rows, 1), 0), bottom = ir_offset(b, top, down->window.size);
    expr end = ir_binary(b, OP_MIN, bottom, down->input.value);
    take_row(b, l, running, ir_loop_between(b, "shared", cut, end, (double)(down->window.size - l->plan.rows)), place);
    ir_end(b);

    row = loop_over_band(b, l);
    expr index = ir_let(b, "index", ir_step(b, l->line, place, 1));
    expr upper = ir_load_vector(b, l->lines, index, lanes);
    ir_store(b, l->lines, index, lanes, ir_binary(b, l->op, upper, ir_cast(b, upper->dtype, running)));
    take_row_if_there(b, l, running, ir_step(b, bottom, row, 1), place);
    ir_end(b);
}

/* The element of a line that has a column of the image, or else the line's nearer end. */
static expr place_in_line(struct builder *b, const struct liner *l, expr column, expr origin)
{
    expr place = ir_scale(b, ir_step(b, column, origin, -1), l->pool->channels);
    return ir_let(b, "place", ir_binary(b, OP_MIN, ir_with(b, OP_MAX, place, 0), l->span));
}

static void combine_down(struct builder *b, struct liner *l)
{
    const struct slide *across = &l->images.across;
    expr origin = ir_let(b, "origin", slide_origin(b, across, l->first_column));
    expr begin = place_in_line(b, l, ir_index(b, 0), origin), end = place_in_line(b, l, across->input.value, origin);
    l->x_start = ir_let(b, "x_start", pixel_start(b, &l->images, l->image, ir_index(b, 0), origin));

    loop_over_band(b, l);
    fill_line(b, l, l->line, ir_index(b, 0), begin);
    fill_line(b, l, l->line, end, l->span);
    ir_end(b);

    int64_t usual = MIN(span_of(&across->window, l->plan.columns), across->input.usual) * l->pool->channels;
    cover_with_overlap(b, begin, end, usual, lanes_for(b, l, usual),
                       l->plan.shares_rows ? combine_shared_rows : combine_rows_apart, l);
}

/* Round 0 is the line itself. */
static expr start_of_round(struct builder *b, const struct liner *l, int round)
{
    return round ? ir_index(b, (l->plan.rows + round - 1) * l->pitch) : l->line;
}

static int64_t tap_step(const struct liner *l)
{
    return l->pool->horizontal.dilation * l->pool->channels;
}

static void combine_rounds(struct builder *b, const struct liner *l)
{
    int64_t usual = span_of(&l->pool->horizontal, l->plan.columns) * l->pool->channels;
    int lanes = MAX(lanes_for(b, l, usual), l->plain->target->lanes);
    for (int round = 0; round < l->plan.rounds; round++) {
        int64_t step = width_of_round(round) * tap_step(l), lost = (width_of_round(round + 1) - 1) * tap_step(l);
        expr pieces = ir_digit(b, ir_offset(b, l->span, lanes - 1 - lost), lanes, 0);
        expr place = ir_scale(b, ir_loop_between(b, "piece", ir_index(b, 0), pieces, (double)usual / lanes), lanes);
        expr from = ir_let(b, "from", ir_step(b, start_of_round(b, l, round), place, 1));

        expr result = ir_load_vector(b, l->lines, from, lanes);
        for (int tap = 1; tap < RADIX; tap++)
            result = ir_binary(b, l->op, result, ir_load_vector(b, l->lines, ir_offset(b, from, tap * step), lanes));
        ir_store(b, l->lines, ir_step(b, start_of_round(b, l, round + 1), place, 1), lanes, result);
        ir_end(b);
    }
}

/* The windows that begin at those elements of the line. */
static expr windows_at(struct builder *b, const struct liner *l, struct access first, int lanes)
{
    expr result = NULL, place = ir_let(b, "place", first.index);
    int64_t done = 0;
    for (int round = l->plan.rounds; round >= 0; round--) {
        expr start = ir_let(b, "start", ir_step(b, start_of_round(b, l, round), place, 1));
        for (int64_t tap = 0; tap < taps_of_round(l->pool->horizontal.size, round, l->plan.rounds); tap++) {
            first.index = ir_offset(b, start, done * tap_step(l));
            expr part = load_along(b, first, lanes);
            result = result ? ir_binary(b, l->op, result, part) : part;
            done += width_of_round(round);
        }
    }
    return ir_let(b, "windows", result);
}

/* `column_taps` reads x2, if this is a mean. */
static expr finished(struct builder *b, const struct liner *l, expr windows, struct access column_taps)
{
    if (!l->row_taps)
        return windows;
    expr across = load_along(b, column_taps, windows->lanes);
    return ir_binary(b, OP_DIVIDE, windows,
                     ir_binary(b, OP_MULTIPLY, ir_spread(b, l->row_taps, across->lanes), across));
}

static void emit_flat_vector(struct builder *b, void *context, expr place, int lanes)
{
    const struct liner *l = context;
    int64_t stride = l->pool->horizontal.stride;
    expr windows = windows_at(b, l, (struct access){l->lines, ir_scale(b, place, stride), lanes, stride}, lanes);
    struct access column_taps = {l->plain->inputs[2], ir_step(b, l->first_column, place, 1), lanes, 1};
    plain_store(b, l->plain, ir_step(b, l->y_start, place, 1), lanes, finished(b, l, windows, column_taps));
}

static void emit_channels(struct builder *b, void *context, expr channel, int channels)
{
    const struct liner *l = context;
    int lanes = plain_lanes(b, l->plain, channels);
    expr place = ir_step(b, channel, l->column, l->pool->horizontal.stride * l->pool->channels);
    expr windows = windows_at(b, l, (struct access){l->lines, place, lanes, 1}, lanes);
    struct access column_taps = {l->plain->inputs[2], ir_step(b, l->first_column, l->column, 1), 1, 0};
    expr index = ir_step(b, ir_step(b, l->y_start, channel, 1), l->column, conv_y_pitch(l->pool));
    plain_store(b, l->plain, index, channels, finished(b, l, windows, column_taps));
}

static void combine_across(struct builder *b, struct liner *l)
{
    const struct images *images = &l->images;
    expr row = ir_let(b, "output_row", ir_step(b, l->first_row, loop_over_band(b, l), 1));
    expr pixel = ir_along(b, l->first_column, ir_along(b, row, l->image, images->down.outputs), images->across.outputs);
    l->y_start = ir_let(b, "y_start", ir_scale(b, pixel, conv_y_pitch(l->pool)));
    if (l->plain->task->pool.mean)
        l->row_taps = ir_let(b, "row_taps", ir_load_scalar(b, l->plain->inputs[1], row));
    combine_rounds(b, l);

    int64_t columns = MIN(l->plan.columns, images->across.outputs.usual), channels = l->pool->channels;
    if (is_flat(l->plain->task)) {
        int lanes = MIN(lanes_for(b, l, columns * channels), b->lanes);
        expr end = ir_scale(b, l->columns, channels);
        cover_with_overlap(b, ir_index(b, 0), end, columns * channels, lanes, emit_flat_vector, l);
    } else {
        l->column = ir_loop_between(b, "column", ir_index(b, 0), l->columns, (double)columns);
        ir_pieces(b, "channel", channels, b->lanes, emit_channels, l);
        ir_end(b);
    }
    ir_end(b);
}

void lower_pool_lines(struct builder *b, const struct plain *plain)
{
    const struct conv2d *pool = &plain->task->pool.conv;
    struct liner l = {.plain = plain,
                      .pool = pool,
                      .plan = plan_of(pool),
                      .images = images_of(b, &plain->geometry, pool),
                      .op = plain->task->pool.mean ? OP_ADD : OP_MAX};
    /* Vectors run on beyond a line's end. */
    l.pitch = round_up(span_of(&pool->horizontal, l.plan.columns) * pool->channels + MAX_LANES, SCRATCH_ALIGNMENT);
    l.lines = ir_array(b, STORAGE_THREAD, "lines", plain->working, (l.plan.rows + l.plan.rounds) * l.pitch);

    struct blocks bands = blocks_of_size(b, l.images.down.outputs, l.plan.rows);
    struct blocks strips = blocks_of_size(b, l.images.across.outputs, l.plan.columns);
    struct extent counts[] = {l.images.batch, bands.count, strips.count};
    struct extent items = extent_product(b, extent_product(b, counts[0], counts[1]), counts[2]);
    expr at[COUNT_OF(counts)];
    ir_unravel(b, loop_over_rows(b, plain, "pool", items, l.plan.rows * l.pitch), counts, COUNT_OF(counts), at);
    l.image = at[0];
    l.first_row = locate_block(b, at[1], &bands, &l.rows);
    l.first_column = locate_block(b, at[2], &strips, &l.columns);

    expr span = ir_offset(b, ir_scale(b, l.columns, pool->horizontal.stride), span_of(&pool->horizontal, 0));
    l.span = ir_let(b, "span", ir_with(b, OP_MAX, ir_scale(b, span, pool->channels), 0));
    ir_if(b, ir_binary(b, OP_LESS, ir_index(b, 0), l.columns), 1); /* a size that varies may be 0 */
    combine_down(b, &l);
    combine_across(b, &l);
}
