#include "host/template/parts/product.h"
#include "host/task/kinds/expression.h"

#include <math.h>

#define MAX_BLOCK_BYTES (4 * MIB)
enum { USUAL_TILE_ROWS = 8 };

/* A block of weights that shares a scale counts as a tap. */
static struct product product_of_dense(const struct dense *dense)
{
    int64_t channels = dense->block ? dense->block : dense->k;
    return (struct product){.batch = dense->batch,
                            .rows = dense->m,
                            .columns = dense->n,
                            .real_channels = channels,
                            .taps = dense->k / channels,
                            .scales_by_tap = dense->block};
}

static struct product product_of_conv(const struct conv2d *conv)
{
    int64_t per_group = conv->filters / conv->groups;
    return (struct product){.batch = conv->groups,
                            .rows = conv_pixels(conv),
                            .columns = per_group,
                            .real_channels = conv->channels / conv->groups,
                            .taps = conv->vertical.size * conv->horizontal.size,
                            .bias_batch_step = per_group};
}

struct product product_of_problem(const struct problem *problem, enum dot_use use)
{
    const struct task *task = problem->task;
    struct product product = task->kind == &dense_kind ? product_of_dense(&task->dense) : product_of_conv(&task->conv);
    product.task = task;
    product.shares_packing = dense_has_classes(task);
    product.arithmetic = arithmetic_of(problem, use);
    product.channels = round_up(product.real_channels, product.arithmetic.dot->products);
    product.row_run = product.rows;
    product.produces_x = task->prologue && !expression_only_copies(task->prologue);
    product.can_pack_x = product.arithmetic.dot->a == DTYPE_F32 && !product.produces_x;
    return product;
}

static int64_t room_for(const struct product *product, enum dense_number number, int64_t usual, int64_t multiple)
{
    const struct task *task = product->task;
    bool varies = task->kind == &dense_kind && task_varies_in(task, (int)number);
    return varies ? round_up(task->box->numbers[number].most, multiple) : usual;
}

struct panels product_panels(const struct product *product, const int64_t knobs[])
{
    int64_t vectors = knobs[KNOB_TILE_VECTORS];
    int64_t batch = room_for(product, DENSE_BATCH, product->batch, 1);
    int64_t columns = room_for(product, DENSE_COLUMNS, product->columns, vectors * product->arithmetic.lanes);
    int64_t channels = room_for(product, DENSE_DEPTH, product->real_channels, 1);
    return panels_of(&product->arithmetic, batch, columns, product->taps, channels, vectors);
}

void product_declare_knobs(struct arena *arena, const struct product *product, struct space *space)
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    declare_tile_knobs(arena, arithmetic, product->row_run, product->columns, space);
    if (product->shares_packing)
        fix_tile_vectors(arena, arithmetic, product->columns, space);
    space_add_blocks(arena, space, "row_block", product->row_run < product->rows ? product->row_run : 16,
                     product->rows);
    int64_t least_vectors = arithmetic->target->large_cache ? 4 : 2; /* a board's threads may divide only the columns */
    space_add_blocks(arena, space, "column_block", least_vectors * arithmetic->lanes, product->columns);
    space_add_blocks(arena, space, "channel_block",
                     product->produces_x ? product->channels
                     : product->taps > 1 ? 16
                                         : 64,
                     product->channels);
    space_add_range(arena, space, "columns_outer", 0, 1);
    space_add_range(arena, space, "columns_inner", 0, 1);
    space_add(arena, space, "unroll", (const int64_t[]){1, 2, 4}, 3);
    space_add(arena, space, "prefetch_w", (const int64_t[]){0, 16, 64}, 3);
    space_add_range(arena, space, "prefetch_y", 0, 1);
    space_add_range(arena, space, "pack_x", 0, product->can_pack_x && product->rows > 1);
    knob_when_absent(space_add_range(arena, space, "stream_w", 0, product->columns > arithmetic->lanes), 0);
    declare_pipeline_knob(arena, arithmetic, space);
    knob_when_absent(
        space_add_range(arena, space, "prefetch_x", 0, arithmetic->target->needs_prefetch && product->rows > 1), 0);
}

static bool stages_blocks(const struct product *product)
{
    return product->produces_x ||
           (product->taps == 1 && arithmetic_stages(&product->arithmetic, product->real_channels));
}

/* Whether the scratch that a block needs, for a copy of x or for partial sums, is of a reasonable size. */
static bool scratch_fits(const struct product *product, const int64_t knobs[])
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    const struct dot *dot = arithmetic->dot;
    int64_t rows = knobs[KNOB_ROW_BLOCK],
            x_bytes = rows * knobs[KNOB_CHANNEL_BLOCK] * product->taps * dtype_size(dot->a);
    bool copies_x = knobs[KNOB_PACK_X] || stages_blocks(product);
    bool keeps_sums =
        knobs[KNOB_CHANNEL_BLOCK] < product->channels && (dot->sum != arithmetic->types->y || dot->sum == DTYPE_F16);
    return (!copies_x || x_bytes <= MAX_BLOCK_BYTES) &&
           (!keeps_sums || rows * knobs[KNOB_COLUMN_BLOCK] * dtype_size(dot->sum) <= MAX_BLOCK_BYTES);
}

static bool reads_planes(const struct task *task)
{
    if (task->prologue)
        return expression_only_copies(task->prologue) && task->prologue->strides[0][1] != 1;
    return task->kind != &dense_kind && task->conv.x_planar;
}

bool product_valid(const struct product *product, const struct problem *problem, const int64_t knobs[])
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    int64_t rows = knobs[KNOB_TILE_ROWS], vectors = knobs[KNOB_TILE_VECTORS];
    bool one_block_across = knobs[KNOB_ROW_BLOCK] >= product->rows || knobs[KNOB_COLUMN_BLOCK] >= product->columns;
    bool one_tile_across = rows >= product->rows || vectors * arithmetic->lanes >= knobs[KNOB_COLUMN_BLOCK];
    if ((knobs[KNOB_COLUMNS_OUTER] && one_block_across) || (knobs[KNOB_COLUMNS_INNER] && one_tile_across))
        return false; /* the same code as the other order */
    bool planar = reads_planes(problem->task);
    if ((knobs[KNOB_STREAM_W] && knobs[KNOB_COLUMNS_INNER]) ||
        (knobs[KNOB_SPLIT_LOADS] && (knobs[KNOB_UNROLL] > 1 || (planar && !knobs[KNOB_PACK_X]))))
        return false; /* they would have no effect */
    struct panels panels = product_panels(product, knobs);
    return tile_fits(arithmetic,
                     (struct tile_form){rows, vectors, knobs[KNOB_PACK_X], .pipelined = knobs[KNOB_SPLIT_LOADS]}) &&
           (!knobs[KNOB_PACK_X] || rows > 1) && scratch_fits(product, knobs) && panels_elements(&panels) < MAX_ELEMENTS;
}

/* Halves the larger side of the block until every thread has several. */
static void split_for_threads(const struct product *product, int threads, const struct space *space,
                              struct config *config)
{
    uint8_t *row_choice = &config->choices[KNOB_ROW_BLOCK], *column_choice = &config->choices[KNOB_COLUMN_BLOCK];
    while (threads > 1 && (*row_choice || *column_choice)) {
        int64_t rows = config_value(space, config, KNOB_ROW_BLOCK),
                columns = config_value(space, config, KNOB_COLUMN_BLOCK);
        if (product->batch * divide_up(product->rows, rows) * divide_up(product->columns, columns) >=
            4 * (int64_t)threads)
            return;
        --*(*column_choice && (columns > rows || !*row_choice) ? column_choice : row_choice);
    }
}

/* A PC streams panels from L2 at full speed. */
static void block_for_pc(const struct product *product, const struct problem *problem, const struct space *space,
                         struct config *config)
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    int64_t l2 = problem->target->l2, width = config_value(space, config, KNOB_TILE_VECTORS) * arithmetic->lanes;
    int64_t x_size = dtype_size(arithmetic->dot->a), w_size = dtype_size(arithmetic->types->w);
    config_set_at_most(space, config, KNOB_CHANNEL_BLOCK, l2 / 4 / w_size / width / product->taps);

    /* Each block of columns stages x again, so with few rows they all share one. */
    int64_t depth = config_value(space, config, KNOB_CHANNEL_BLOCK) * product->taps;
    bool stages = product->produces_x || arithmetic_stages(arithmetic, product->real_channels),
         tall = product->rows > product->columns;
    config_set_at_most(space, config, KNOB_ROW_BLOCK, stages ? MIN(l2 / 2 / x_size / depth, 256) : 256);
    config_set_at_most(space, config, KNOB_COLUMN_BLOCK, stages && !tall ? 2048 : l2 / 2 / w_size / depth);
    split_for_threads(product, problem->threads, space, config);

    int64_t row_block = config_value(space, config, KNOB_ROW_BLOCK);
    int64_t column_block = config_value(space, config, KNOB_COLUMN_BLOCK);
    config->choices[KNOB_COLUMNS_OUTER] = row_block < product->rows && column_block < product->columns;
    config->choices[KNOB_COLUMNS_INNER] = width < column_block && tall;
    /* In a network, weights come from memory. Fetching them early matters where few rows share them. */
    config->choices[KNOB_STREAM_W] =
        !config->choices[KNOB_COLUMNS_INNER] && width < product->columns && product->rows > 1 && product->rows <= 256;
}

bool product_shares_staging(const struct product *product, const int64_t knobs[])
{
    enum { MOST_COPIES = 2 };
    const struct task *task = product->task;
    const struct arithmetic *arithmetic = &product->arithmetic;
    if (task->kind != &conv2d_kind || task->prologue || task->box || !stages_blocks(product))
        return false;
    const struct conv2d *conv = &task->conv;
    int64_t bytes =
        conv->batch * conv->vertical.input * conv->horizontal.input * conv->channels * dtype_size(arithmetic->dot->a);
    bool reads_all = conv_is_pointwise(conv) && conv->vertical.stride * conv->horizontal.stride == 1;
    return reads_all && bytes <= 2 * arithmetic->target->l2 &&
           divide_up(product->columns, knobs[KNOB_COLUMN_BLOCK]) > MOST_COPIES;
}

/* From one pixel of x to the next, or to the next output's. */
static int64_t x_pitch_bytes(const struct product *product, bool by_outputs)
{
    const struct task *task = product->task;
    int64_t size = dtype_size(product->arithmetic.types->x);
    if (task->kind == &dense_kind)
        return task->dense.k * size;
    return conv_x_steps(&task->conv).pixel * (by_outputs ? task->conv.horizontal.stride : 1) * size;
}

struct blocking product_blocking(const struct product *product, const int64_t knobs[])
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    const struct task *task = product->task;
    int64_t pixels = product->rows, depth = product->taps * product->channels;
    if (task->kind != &dense_kind) /* windows overlap, or skip pixels */
        pixels *= MIN(task->conv.vertical.stride * task->conv.horizontal.stride, product->taps);

    double as_multiplied = (double)(pixels * product->channels * dtype_size(arithmetic->dot->a));
    bool copies_x = stages_blocks(product) || knobs[KNOB_PACK_X];
    return (struct blocking){.batch = product->batch,
                             .rows = product->rows,
                             .columns = product->columns,
                             .channels = product->channels,
                             .x_bytes = as_multiplied,
                             .x_size = dtype_size(arithmetic->dot->a),
                             .w_bytes = (double)(depth * product->columns * dtype_size(arithmetic->types->w)),
                             .y_bytes = (double)(product->rows * product->columns * dtype_size(arithmetic->types->y)),
                             .x_pitch = copies_x ? 0 : x_pitch_bytes(product, product->taps == 1),
                             .staged_bytes =
                                 copies_x ? (double)(product->rows * depth * dtype_size(arithmetic->dot->a)) : 0,
                             .shares_staging = product_shares_staging(product, knobs),
                             .tile_rows = product->row_run < product->rows ? product->row_run : knobs[KNOB_TILE_ROWS],
                             .tile_columns = knobs[KNOB_TILE_VECTORS] * arithmetic->lanes,
                             .row_block = knobs[KNOB_ROW_BLOCK],
                             .column_block = knobs[KNOB_COLUMN_BLOCK],
                             .channel_block = knobs[KNOB_CHANNEL_BLOCK],
                             .columns_inner = knobs[KNOB_COLUMNS_INNER]};
}

/* A panel's weights for one block of channels, and the next that are on their way, leave most of the cache to x. */
static int64_t channels_of_a_piece(const struct product *product, const struct problem *problem, int64_t width)
{
    enum { PIECES_IN_CACHE = 6 };
    int64_t channel_bytes = product->taps * width * dtype_size(product->arithmetic.types->w);
    return target_cache(problem->target, problem->threads) / PIECES_IN_CACHE / channel_bytes;
}

/* A small board's memory is slow, so one operand stays in cache while the other goes by. Both are fetched ahead, so L1
 * need hold neither. The estimate says which stays, and how threads divide them. */
static void block_for_board(const struct product *product, const struct problem *problem, double cycles_per_step,
                            const struct space *space, struct config *config)
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    int64_t width = config_value(space, config, KNOB_TILE_VECTORS) * arithmetic->lanes;
    int64_t steps = product->batch * product->taps * product->channels / arithmetic->dot->products;
    int row_choices = space->knobs[KNOB_ROW_BLOCK].count, column_choices = space->knobs[KNOB_COLUMN_BLOCK].count;
    struct config trial = *config;
    double least = INFINITY;

    for (int i = 0; i < 2 * row_choices * column_choices; i++) {
        bool columns_inner = i % 2;
        trial.choices[KNOB_COLUMNS_INNER] = columns_inner;
        trial.choices[KNOB_ROW_BLOCK] = (uint8_t)(i / 2 % row_choices);
        trial.choices[KNOB_COLUMN_BLOCK] = (uint8_t)(i / 2 / row_choices);
        config_set_at_most(space, &trial, KNOB_CHANNEL_BLOCK,
                           columns_inner ? product->channels : channels_of_a_piece(product, problem, width));
        config_set_at_most(space, &trial, KNOB_STREAM_W, !columns_inner);

        int64_t knobs[PRODUCT_KNOBS];
        for (int knob = 0; knob < PRODUCT_KNOBS; knob++)
            knobs[knob] = config_value(space, &trial, knob);
        struct blocking blocking = product_blocking(product, knobs);
        double staged_block = blocking.staged_bytes * (double)blocking.row_block / (double)blocking.rows *
                              (double)blocking.channel_block / (double)blocking.channels;
        double staging_room = (double)(columns_inner ? problem->target->l1 : problem->target->l2) / 2;
        if (trial.choices[KNOB_ROW_BLOCK] && !blocking.shares_staging && staged_block > staging_room)
            continue;
        double cycles = blocking_cycles(problem->target, problem->threads, &blocking, (double)steps * cycles_per_step);
        if (cycles < least && product_valid(product, problem, knobs)) {
            least = cycles;
            *config = trial;
        }
    }
}

/* Rows of x that are a large power of two apart meet in a few of L1's sets, and a board's L1 has few ways. */
static int64_t most_rows_in_l1(const struct product *product, const struct target *target)
{
    enum { LEAST_ROWS = 4, LINES_FOR_A_ROW = 4 }; /* its own, the next, and the weights' */
    int64_t pitch = x_pitch_bytes(product, true);
    if (target->large_cache || !target_holds_x(target) || stages_blocks(product) ||
        !dtype_is_float(product->arithmetic.dot->a))
        return MAX_TILE_ROWS;
    int64_t places = target->l1 / (pitch & -pitch);
    return places >= (int64_t)USUAL_TILE_ROWS * LINES_FOR_A_ROW ? MAX_TILE_ROWS
                                                                : MAX(places / LINES_FOR_A_ROW, LEAST_ROWS);
}

void product_choose_default(const struct product *product, const struct problem *problem, const struct space *space,
                            struct config *config)
{
    const struct arithmetic *arithmetic = &product->arithmetic;
    bool planar = reads_planes(problem->task);
    *config = (struct config){0};
    /* NEON loads x in vectors, of a row's next steps or else of packed rows. */
    config_set_at_most(space, config, KNOB_PACK_X, target_holds_x(problem->target) && planar && product->taps <= 1024);
    bool packed = config_value(space, config, KNOB_PACK_X);
    struct space narrowed = *space;
    struct knob *rows = &narrowed.knobs[KNOB_TILE_ROWS];
    if (!packed && product->taps == 1 && /* a window's edges cost a low tile as much as it gains */
        space->knobs[KNOB_TILE_VECTORS].count > 2)
        rows->count = (int)MIN(rows->count, most_rows_in_l1(product, problem->target));
    double cycles_per_step = choose_tile(arithmetic, product->row_run, product->columns, packed, &narrowed, config);
    config_set_at_most(space, config, KNOB_UNROLL, usual_unroll(arithmetic, packed));
    config->choices[KNOB_SPLIT_LOADS] = arithmetic_splits_loads(arithmetic) && (packed || !planar);
    config_set_at_most(space, config, KNOB_PREFETCH_W, usual_prefetch(arithmetic));
    config_set_at_most(space, config, KNOB_PREFETCH_X, 1);
    config_set_at_most(space, config, KNOB_PREFETCH_Y, problem->target->needs_prefetch);
    if (problem->target->large_cache)
        block_for_pc(product, problem, space, config);
    else
        block_for_board(product, problem, cycles_per_step * (double)product->rows / (double)product->row_run, space,
                        config);
}

void product_lower_packing(struct builder *b, const struct product *product, const struct task *task,
                           const int64_t knobs[])
{
    struct panels panels = product_panels(product, knobs);
    lower_panel_packing(b, task, &panels);
}

void flat_declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    struct product product = product_of_problem(problem, USE_FASTEST);
    product_declare_knobs(arena, &product, space);
}

void flat_choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    struct product product = product_of_problem(problem, USE_FASTEST);
    product_choose_default(&product, problem, space, config);
}

bool flat_valid(const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of_problem(problem, USE_FASTEST);
    return product_valid(&product, problem, knobs);
}

void flat_lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of_problem(problem, USE_FASTEST);
    product_lower_packing(b, &product, problem->task, knobs);
}
