/* A convolution and the depthwise layer or pool that follows it. For one panel of channels at a time, the first
 * layer's rows go into a ring of scratch that is just as tall as the second's window, and so stay in cache. */

#include "host/task/kinds/pair.h"
#include "host/template/parts/channelwise.h"
#include "host/template/parts/image.h"
#include "host/template/parts/rows.h"

enum {
    CHAIN_NEXT_PIXELS = KNOB_TILE_VECTORS + 1, /* the second layer's tile */
    CHAIN_ROW_BLOCK,                           /* blocks compute the rows that they share twice */
    CHAIN_PANELS_OUTER,
    CHAIN_UNROLL,
    CHAIN_SPLIT_LOADS,
    CHAIN_PREFETCH, /* of x, y and the weights */
};
enum { MAX_SPAN_VARIANTS = 7, MAX_NEXT_PIXELS = 14 };

struct chain {
    struct rows first;
    struct channelwise second;
    const int64_t *knobs;
    struct blocks row_blocks; /* of the second layer */
    expr block;
};

static struct product product_of(const struct problem *problem)
{
    return product_of_problem(problem, USE_FASTEST);
}

/* Floats are read where they lie, if the dot takes those. A pair has many short tiles, so it copies an image
 * whose edges vary. */
static bool stages_x(const struct problem *problem)
{
    const struct window *across = &problem->task->conv.horizontal;
    bool has_unknown_edges = width_varies(problem->task) && (across->pad_before || across->pad_after);
    struct arithmetic arithmetic = product_of(problem).arithmetic;
    return sums_integers(arithmetic.types) || arithmetic.dot->a != arithmetic.types->x || has_unknown_edges;
}

static bool reads_planes(const struct problem *problem)
{
    return problem->task->conv.x_planar && !stages_x(problem);
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct conv2d *head = &problem->task->conv;
    struct conv2d tail = pair_tail(problem->task).conv;
    struct arithmetic arithmetic = product_of(problem).arithmetic;
    declare_tile_knobs(arena, &arithmetic, window_outputs(&head->horizontal), head->filters, space);
    space_add_range(arena, space, "next_pixels", 1, MIN(window_outputs(&tail.horizontal), MAX_NEXT_PIXELS));
    space_add_blocks(arena, space, "row_block", 4, window_outputs(&tail.vertical));
    space_add_range(arena, space, "panels_outer", 0, 1);
    space_add(arena, space, "unroll", (const int64_t[]){1, 2, 4}, 3);
    declare_pipeline_knob(arena, &arithmetic, space);
    knob_when_absent(space_add_range(arena, space, "prefetch", 0, 1), 0);
}

static int64_t row_blocks(const struct conv2d *tail, int64_t block)
{
    return divide_up(window_outputs(&tail->vertical), block);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    const struct conv2d *head = &problem->task->conv;
    struct conv2d tail = pair_tail(problem->task).conv;
    struct tile_form form = {knobs[KNOB_TILE_ROWS], knobs[KNOB_TILE_VECTORS], .pipelined = knobs[CHAIN_SPLIT_LOADS]};
    bool one_block = tail.batch * row_blocks(&tail, knobs[CHAIN_ROW_BLOCK]) == 1;
    bool one_panel = form.vectors * product_of(problem).arithmetic.lanes >= head->filters;
    if ((knobs[CHAIN_PANELS_OUTER] && (one_block || one_panel)) ||
        (form.pipelined && (knobs[CHAIN_UNROLL] > 1 || reads_planes(problem))))
        return false; /* the same code as without */
    struct arithmetic arithmetic = product_of(problem).arithmetic;
    return tile_fits(&arithmetic, form) &&
           channelwise_fits(problem->target, &tail.horizontal, knobs[CHAIN_NEXT_PIXELS], form.vectors) &&
           span_variants(&head->horizontal, (int)form.rows) <= MAX_SPAN_VARIANTS &&
           span_variants(&tail.horizontal, (int)knobs[CHAIN_NEXT_PIXELS]) <= MAX_SPAN_VARIANTS;
}

/* Blocks compute the rows that they share twice, so they are as tall as the cache and the threads allow. Each panel
 * reads the block's part of x again. On a board, the lines of y that neighbouring panels share must stay too. */
static int64_t usual_row_block(const struct problem *problem, int64_t width)
{
    enum { LINE_BYTES = 64, LEAST_ROWS = 8, ITEMS_FOR_A_THREAD = 3 };
    const struct target *target = problem->target;
    const struct conv2d *head = &problem->task->conv;
    struct conv2d tail = pair_tail(problem->task).conv;
    int64_t height = window_outputs(&tail.vertical), room = target_cache(target, problem->threads) / 2;
    int64_t x_row = head->horizontal.input * head->channels * dtype_size(product_of(problem).arithmetic.dot->a);
    x_row *= head->vertical.stride * tail.vertical.stride;
    int64_t y_row = target->large_cache ? 0 : window_outputs(&tail.horizontal) * LINE_BYTES;
    int64_t items = head->batch * divide_up(head->filters, width);

    bool divides_evenly = items % problem->threads == 0 || items >= (int64_t)ITEMS_FOR_A_THREAD * problem->threads;
    if (!target->large_cache && divides_evenly && height * (x_row / problem->threads + y_row) <= room)
        return height; /* all threads read the one block's x */
    /* Integer layers leave the bus idle, so they would rather read rows again than compute them again. */
    bool shares_much = sums_integers(task_types_of(problem->task)) && tail.vertical.stride == 1;
    int64_t rows = MAX(room / (x_row + 2 * y_row), shares_much ? 2 * LEAST_ROWS : LEAST_ROWS);
    int64_t blocks = divide_up((int64_t)ITEMS_FOR_A_THREAD * problem->threads, items);
    return problem->threads > 1 ? MIN(rows, height / blocks) : rows;
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct target *target = problem->target;
    const struct conv2d *head = &problem->task->conv;
    struct conv2d tail = pair_tail(problem->task).conv;
    *config = (struct config){0};
    /* The panel is no wider than keeps the ring in L1, but wide enough to feed a tile. */
    bool has_short_ring = sums_integers(task_types_of(problem->task)) && target->arch != ARCH_X86_64;
    int64_t ring_floats = window_reach(&tail.vertical) * tail.horizontal.input / (has_short_ring ? 2 : 1);
    int64_t widest =
        MAX(target->l1 / 2 / (int64_t)sizeof(float) / ring_floats / target->lanes, target->lanes < 16 ? 2 : 1);
    struct space narrowed = *space;
    narrowed.knobs[KNOB_TILE_VECTORS].count = (int)MIN(widest, space->knobs[KNOB_TILE_VECTORS].count);
    struct arithmetic arithmetic = product_of(problem).arithmetic;
    choose_tile(&arithmetic, window_outputs(&head->horizontal), head->filters, false, &narrowed, config);
    int64_t vectors = config_value(space, config, KNOB_TILE_VECTORS);
    config_set_at_most(space, config, CHAIN_NEXT_PIXELS, channelwise_usual_pixels(target, &tail.horizontal, vectors));
    /* Each kind of span has its own copy of the tile's loop, and in floats the long copies crowd the instruction cache.
     */
    bool is_crowded = target->arch == ARCH_AARCH64 && dtype_is_float(arithmetic.dot->a);
    config_set_at_most(space, config, CHAIN_UNROLL, MIN(usual_unroll(&arithmetic, false), is_crowded ? 2 : 4));
    config->choices[CHAIN_SPLIT_LOADS] = arithmetic_splits_loads(&arithmetic) && !reads_planes(problem);
    config->choices[CHAIN_PREFETCH] = target->needs_prefetch;

    config_set_at_most(space, config, CHAIN_ROW_BLOCK, usual_row_block(problem, vectors * arithmetic.lanes));
}

static void emit_first_rows(struct builder *b, struct chain *chain, expr done)
{
    struct rows *first = &chain->first;
    struct nest *nest = &first->nest;
    const struct slide *slide = &chain->second.images.down;
    const struct window *down = &slide->window;
    expr origin = ir_let(b, "origin", slide_origin(b, slide, chain->second.row));
    expr end = ir_let(b, "end", ir_binary(b, OP_MIN, ir_offset(b, origin, window_reach(down)), slide->input.value));
    double shared_rows = (double)MAX(window_reach(down) - down->stride, 0);
    double blocks = (double)chain->row_blocks.count.usual;
    double trips =
        (double)MIN(down->stride, window_reach(down)) + shared_rows * (blocks - 1) / (double)window_outputs(down);

    first->row = ir_loop_between(b, "first_row", ir_let(b, "begin", ir_binary(b, OP_MAX, origin, done)), end, trips);
    nest->strip = ir_digit(b, first->row, 1, chain->second.ring_rows);
    nest->turn = first->row;
    nest->turns = chain->second.images.down.input;
    rows_emit_row(b, first);
    ir_end(b);
    ir_assign(b, done, end);
}

static void emit_panel(struct builder *b, void *context, expr column, int columns)
{
    struct chain *chain = context;
    struct channelwise *second = &chain->second;
    chain->first.nest.column = second->channel = second->w_start = column;
    chain->first.nest.columns = second->channels = columns;

    nest_begin_panel(b, &chain->first.nest);
    expr done = ir_variable(b, "done", ir_index(b, 0));
    second->row = ir_loop_over_block(b, "row", chain->block, &chain->row_blocks);
    second->strip = ir_along(b, second->row, chain->first.image, second->images.down.outputs);
    emit_first_rows(b, chain, done);
    channelwise_begin_row(b, second);
    emit_spans(b, &second->images.across, (int)chain->knobs[CHAIN_NEXT_PIXELS], channelwise_emit_tile, second);
    ir_end(b);
}

static void product_knobs(const struct problem *problem, const int64_t knobs[], int64_t out[PRODUCT_KNOBS])
{
    out[KNOB_TILE_ROWS] = knobs[KNOB_TILE_ROWS];
    out[KNOB_TILE_VECTORS] = knobs[KNOB_TILE_VECTORS];
    out[KNOB_CHANNEL_BLOCK] = product_of(problem).channels;
    out[KNOB_UNROLL] = knobs[CHAIN_UNROLL];
    out[KNOB_SPLIT_LOADS] = knobs[CHAIN_SPLIT_LOADS];
    out[KNOB_STREAM_W] = knobs[CHAIN_PREFETCH];
    out[KNOB_PREFETCH_X] = knobs[CHAIN_PREFETCH] && problem->target->needs_prefetch;
}

static struct operands second_operands(const struct problem *problem, const struct operands *first)
{
    bool real = !sums_integers(first->arithmetic.types);
    struct operands second = {.arithmetic = real ? first->arithmetic : arithmetic_of(problem, USE_LANEWISE),
                              .y = first->y};
    struct task head = pair_head(problem->task), tail = pair_tail(problem->task);
    if (problem->task->kind == &max_pool_pair_kind) {
        second.given[OPERAND_LEVELS] = first->given[OPERAND_LEVELS];
        task_epilogue_remainder(&head, &second.epilogue);
        return second;
    }
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++)
        if (pair_operand(operand) != OPERAND_COUNT)
            second.given[operand] = first->given[pair_operand(operand)];
    choose_epilogue(problem->target, &tail, AS_STORED, &second.epilogue);
    return second;
}

/* The second layer's input: a ring whose rows have room for the widest image, and whose pixels hold one panel. */
static struct images ring_images(struct builder *b, const struct nest *nest, const struct conv2d *tail)
{
    const struct geometry *geometry = &nest->operands.geometry;
    struct slide down = slide_of(b, geometry, &tail->vertical, nest->images.down.outputs, WINDOW_NUMBERS);
    struct slide across = slide_of(b, geometry, &tail->horizontal, nest->images.across.outputs, WINDOW_NUMBERS + 2);
    struct images ring = dense_images(b, nest->images.batch, &down, &across, nest->panels.width);
    ring.row_step = extent_fixed(b, ring.row_step.most);
    return ring;
}

/* Takes over the nest's y, and gives it the ring instead. That holds values as the second layer's dot takes them. */
static void join_layers(struct builder *b, struct chain *chain, const struct problem *problem)
{
    struct nest *nest = &chain->first.nest;
    struct channelwise *second = &chain->second;
    struct task head = pair_head(problem->task), tail = pair_tail(problem->task);
    *second = (struct channelwise){.images = ring_images(b, nest, &tail.conv),
                                   .y_pitch = conv_y_pitch(&tail.conv),
                                   .operands = second_operands(problem, &nest->operands),
                                   .ring_rows = window_reach(&tail.conv.vertical),
                                   .prefetches = chain->knobs[CHAIN_PREFETCH],
                                   .x_start = ir_index(b, 0),
                                   .w_tap_step = tail.conv.channels};
    if (problem->task->kind == &depthwise_pair_kind)
        second->tap_dot = channelwise_tap_dot(problem->target, &tail);
    enum epilogue_form distance = second->operands.arithmetic.dot->a == DTYPE_I16 ? AS_SHORT_DISTANCE : AS_DISTANCE;
    choose_epilogue(problem->target, &head, second->tap_dot ? AS_STORED : distance, &nest->operands.epilogue);

    nest->strip_rows = extent_fixed(b, second->images.across.input.most);
    nest->y_row_step = extent_fixed(b, nest->panels.width);
    nest->y_holds_one_panel = true;
    nest->operands.y = second->operands.x =
        ir_array(b, STORAGE_THREAD, "ring", (second->tap_dot ? second->tap_dot : second->operands.arithmetic.dot)->a,
                 second->ring_rows * nest->strip_rows.most * nest->panels.width);
    nest->batch = nest->channel_block = nest->channel = ir_index(b, 0);
    nest->channels = ir_index(b, nest->product.channels);
}

static void lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct product product = product_of(problem);
    product_lower_packing(b, &product, problem->task, knobs);
}

/* Returns the panel. */
static expr open_stage(struct builder *b, struct chain *chain, struct extent panels)
{
    const struct images *images = &chain->second.images;
    struct extent height = images->down.outputs;
    int64_t most_rows = chain->knobs[CHAIN_ROW_BLOCK];
    chain->row_blocks = blocks_by_count(b, height, extent_pieces(b, height, most_rows), most_rows);

    bool panels_outer = chain->knobs[CHAIN_PANELS_OUTER];
    struct extent none = extent_fixed(b, 1), blocks = chain->row_blocks.count;
    struct extent counts[] = {panels_outer ? panels : none, images->batch, blocks, panels_outer ? none : panels};
    struct extent items = extent_product(b, extent_product(b, images->batch, blocks), panels);
    expr at[COUNT_OF(counts)];
    ir_unravel(b, ir_stage_over(b, "chain", items), counts, COUNT_OF(counts), at);
    chain->first.image = at[1];
    chain->block = at[2];
    return at[panels_outer ? 0 : 3];
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct conv2d as_read = problem->task->conv, *head = &as_read;
    struct product product = product_of(problem);
    struct chain chain = {.knobs = knobs};
    int64_t nest_knobs[PRODUCT_KNOBS] = {0};
    product_knobs(problem, knobs, nest_knobs);
    nest_init(b, &chain.first.nest, problem, &product, nest_knobs);
    join_layers(b, &chain, problem);
    if (stages_x(problem))
        lower_image_copy(b, &chain.first.nest.operands, head, &chain.first.nest.images, IN_GROUPS);

    int width = chain.first.nest.panels.width;
    expr panel = open_stage(b, &chain, extent_fixed(b, divide_up(head->filters, width)));
    if (chain.second.tap_dot) {
        expr zero = ir_load_scalar(b, chain.first.nest.operands.given[OPERAND_LEVELS], ir_index(b, LEVEL_ZERO));
        chain.second.x_zero = ir_let(b, "ring_zero", ir_convert(b, OP_CAST, DTYPE_I8, zero));
    }
    ir_piece(b, panel, head->filters, width, emit_panel, &chain);
    ir_end(b);
}

const struct template conv2d_chained = {
    .name = "conv2d.chained",
    .version = 1,
    .kinds = {&depthwise_pair_kind, &max_pool_pair_kind},
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_packing,
    .lower = lower,
};
