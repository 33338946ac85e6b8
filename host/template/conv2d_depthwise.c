/* One filter a channel. Vectors run across channels; a tile is a few pixels of one row, which share their loads. */

#include "host/template/image.h"

enum { KNOB_TILE_PIXELS, KNOB_TILE_VECTORS, KNOB_ROW_BLOCK, KNOB_CHANNEL_BLOCK, KNOB_CHANNELS_INNER, KNOB_PAD_COPY };
/* Wider kernels keep a loop over their taps, and so need the padded copy. */
enum { MAX_UNROLLED_TAPS = 9, MAX_SPAN_VARIANTS = 4 };

struct depthwise {
    struct conv2d conv; /* as it reads `x`: without padding, if that was copied in */
    const int64_t *knobs;
    struct panels panels;
    struct operands operands;
    const struct array *x;

    /* Where the loops are. */
    expr channel_block, strip, channel;
    int channels;
    const struct span *span;
    expr sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
};

static bool accepts(const struct task *task)
{
    return task->kind == TASK_CONV2D && conv_is_depthwise(&task->conv);
}

static int64_t strips_of(const struct conv2d *conv)
{
    return conv->batch * window_outputs(&conv->vertical);
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct conv2d *conv = &problem->task->conv;
    int lanes = problem->target->lanes;
    space_add_range(arena, space, "tile_pixels", 1, MIN(window_outputs(&conv->horizontal), 14));
    space_add_range(arena, space, "tile_vectors", 1, MIN(divide_up(conv->channels, lanes), 4));
    space_add_blocks(arena, space, "row_block", 1, strips_of(conv));
    space_add_blocks(arena, space, "channel_block", MAX(lanes, 16), conv->channels);
    space_add_range(arena, space, "channels_inner", 0, 1);
    space_add_range(arena, space, "pad_copy", 0, conv_is_padded(conv));
}

static bool needs_copy(const struct conv2d *conv, int64_t pixels)
{
    const struct window *across = &conv->horizontal;
    return span_variants(across, (int)pixels) > MAX_SPAN_VARIANTS ||
           (across->size > MAX_UNROLLED_TAPS && (across->pad_before || across->pad_after));
}

static int64_t taps_in_registers(const struct conv2d *conv)
{
    return conv->horizontal.size > MAX_UNROLLED_TAPS ? 1 : conv->horizontal.size;
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    const struct conv2d *conv = &problem->task->conv;
    return knobs[KNOB_TILE_PIXELS] * knobs[KNOB_TILE_VECTORS] + taps_in_registers(conv) + 2 <=
               problem->target->registers &&
           (knobs[KNOB_PAD_COPY] || !needs_copy(conv, knobs[KNOB_TILE_PIXELS])) &&
           !(knobs[KNOB_CHANNELS_INNER] &&
             knobs[KNOB_TILE_VECTORS] * problem->target->lanes >= knobs[KNOB_CHANNEL_BLOCK]);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct conv2d *conv = &problem->task->conv;
    const struct target *target = problem->target;
    int64_t spare = target->registers - taps_in_registers(conv) - 2, width = window_outputs(&conv->horizontal);
    *config = (struct config){0};
    config_set_at_most(space, config, KNOB_TILE_VECTORS, spare >= 16 || target->arch == ARCH_X86_64 ? 2 : 1);
    int64_t vectors = config_value(space, config, KNOB_TILE_VECTORS), most = MAX(MIN(spare / vectors, 8), 1);
    config_set_at_most(space, config, KNOB_TILE_PIXELS, divide_up(width, divide_up(width, most)));
    config_set_at_most(space, config, KNOB_ROW_BLOCK, strips_of(conv) / (4 * (int64_t)problem->threads));
    config_set_at_most(space, config, KNOB_CHANNEL_BLOCK, conv->channels);
    config->choices[KNOB_CHANNELS_INNER] = vectors * target->lanes < conv->channels;
    config->choices[KNOB_PAD_COPY] = needs_copy(conv, config_value(space, config, KNOB_TILE_PIXELS));
}

static struct panels panels_of(const struct problem *problem, const int64_t knobs[])
{
    int lanes = problem->target->lanes;
    return (struct panels){1, problem->task->conv.channels, task_depth(problem->task),
                           (int)knobs[KNOB_TILE_VECTORS] * lanes, lanes};
}

static void lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct panels panels = panels_of(problem, knobs);
    lower_panel_packing(b, &panels);
}

/* One vector of channels and `taps` taps of one kernel row. Each input pixel is loaded once, for all who read it. */
static void accumulate(struct builder *b, const struct depthwise *dw, int vector, expr x_start, expr w_start,
                       int64_t taps)
{
    const struct window *across = &dw->conv.horizontal;
    int64_t lane = (int64_t)vector * b->lanes, w_step = round_up(dw->channels, b->lanes);
    expr weights[MAX_UNROLLED_TAPS];
    for (int64_t tap = 0; tap < taps; tap++)
        weights[tap] =
            ir_let(b, "weight", ir_load(b, dw->operands.w, ir_offset(b, w_start, tap * w_step + lane), b->lanes));

    bool done[MAX_TILE_ROWS * MAX_UNROLLED_TAPS] = {0};
    int64_t pairs = dw->span->count * taps;
    for (int64_t first = 0; first < pairs; first++) {
        if (done[first] || !span_reads(across, dw->span, (int)(first / taps), first % taps))
            continue;
        int64_t position = first / taps * across->stride + first % taps * across->dilation;
        expr index = ir_offset(b, x_start, position * dw->conv.channels + lane);
        expr input = ir_let(b, "input", ir_load(b, dw->x, index, lanes_used(dw->channels, vector, b->lanes)));
        for (int64_t pair = first; pair < pairs; pair++) {
            if (pair / taps * across->stride + pair % taps * across->dilation != position)
                continue;
            expr sum = dw->sums[pair / taps][vector];
            ir_assign(b, sum, ir_ternary(b, OP_MULTIPLY_ADD, input, weights[pair % taps], sum));
            done[pair] = true;
        }
    }
}

static void accumulate_window(struct builder *b, const struct depthwise *dw, int vectors)
{
    const struct conv2d *conv = &dw->conv;
    const struct window *across = &conv->horizontal;
    int64_t height = window_outputs(&conv->vertical), taps = taps_in_registers(conv);
    expr input_row;
    expr down = loop_over_valid_taps(b, "kh", &conv->vertical, ir_digit(b, dw->strip, 1, conv->batch > 1 ? height : 0),
                                     &input_row);
    expr tap = ir_loop(b, "kw", across->size / taps);
    expr pixel = ir_scale(b, ir_step(b, input_row, ir_digit(b, dw->strip, height, conv->batch), conv->vertical.input),
                          across->input);
    pixel = ir_offset(b, ir_step(b, ir_step(b, pixel, dw->span->first, across->stride), tap, across->dilation),
                      -across->pad_before);
    expr x_start = ir_let(b, "x_start", ir_step(b, dw->channel, pixel, conv->channels));
    expr panel = panel_start(b, &dw->panels, ir_index(b, 0), dw->channel);
    expr w_start =
        ir_let(b, "w_start", ir_step(b, panel, ir_step(b, tap, down, across->size), (int64_t)vectors * b->lanes));
    for (int v = 0; v < vectors; v++)
        accumulate(b, dw, v, x_start, w_start, taps);
    ir_end(b);
    ir_end(b);
}

static void emit_tile(struct builder *b, struct depthwise *dw)
{
    int vectors = (int)divide_up(dw->channels, b->lanes);
    for (int v = 0; v < vectors; v++) {
        expr initial = initial_sum(b, &dw->operands, ir_offset(b, dw->channel, (int64_t)v * b->lanes),
                                   lanes_used(dw->channels, v, b->lanes));
        for (int p = 0; p < dw->span->count; p++)
            dw->sums[p][v] = ir_variable(b, "sum", initial);
    }
    accumulate_window(b, dw, vectors);

    expr pixel = ir_step(b, dw->span->first, dw->strip, window_outputs(&dw->conv.horizontal));
    expr corner = ir_let(b, "corner", ir_step(b, dw->channel, pixel, dw->conv.channels));
    for (int p = 0; p < dw->span->count; p++) {
        for (int v = 0; v < vectors; v++) {
            expr index = ir_offset(b, corner, p * dw->conv.channels + (int64_t)v * b->lanes);
            int count = lanes_used(dw->channels, v, b->lanes);
            ir_store(b, dw->operands.y, index, count, finished_sum(b, &dw->operands, dw->sums[p][v], index, count));
        }
    }
}

static int64_t panels_per_block(const struct depthwise *dw)
{
    return divide_up(dw->knobs[KNOB_CHANNEL_BLOCK], dw->panels.width);
}

static void emit_panels(struct builder *b, struct depthwise *dw);
static void emit_row(struct builder *b, struct depthwise *dw);

static void on_panel(struct builder *b, void *context, expr channel, int channels)
{
    struct depthwise *dw = context;
    dw->channel = channel;
    dw->channels = channels;
    (dw->knobs[KNOB_CHANNELS_INNER] ? emit_tile : emit_row)(b, dw);
}

static void on_span(struct builder *b, void *context, const struct span *span)
{
    struct depthwise *dw = context;
    dw->span = span;
    (dw->knobs[KNOB_CHANNELS_INNER] ? emit_panels : emit_tile)(b, dw);
}

static void emit_panels(struct builder *b, struct depthwise *dw)
{
    expr panel = ir_loop_in_block(b, "panel", dw->channel_block, panels_per_block(dw),
                                  divide_up(dw->conv.channels, dw->panels.width));
    ir_piece(b, panel, dw->conv.channels, dw->panels.width, on_panel, dw);
    ir_end(b);
}

static void emit_row(struct builder *b, struct depthwise *dw)
{
    emit_spans(b, &dw->conv.horizontal, (int)dw->knobs[KNOB_TILE_PIXELS], on_span, dw);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct depthwise dw = {.conv = problem->task->conv, .knobs = knobs, .panels = panels_of(problem, knobs)};
    declare_operands(b, problem->task, &dw.panels, &dw.operands);
    dw.x = knobs[KNOB_PAD_COPY] ? lower_padded_copy(b, dw.operands.x, &dw.conv) : dw.operands.x;

    int64_t strips = strips_of(&dw.conv);
    int64_t channel_blocks = divide_up(dw.conv.channels, panels_per_block(&dw) * dw.panels.width);
    expr item = ir_stage(b, "filter", divide_up(strips, knobs[KNOB_ROW_BLOCK]) * channel_blocks);
    dw.channel_block = ir_let(b, "channel_block", ir_digit(b, item, 1, channel_blocks));
    dw.strip = ir_loop_in_block(b, "row", ir_digit(b, item, channel_blocks, 0), knobs[KNOB_ROW_BLOCK], strips);
    (knobs[KNOB_CHANNELS_INNER] ? emit_row : emit_panels)(b, &dw);
    ir_end(b);
    ir_end(b);
}

const struct template conv2d_depthwise = {
    .name = "conv2d.depthwise",
    .version = 1,
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_packing,
    .lower = lower,
};
