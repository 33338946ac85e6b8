/* A convolution with one filter a channel. */

#include "host/template/parts/channelwise.h"
#include "host/template/parts/image.h"

enum {
    KNOB_TILE_PIXELS,
    KNOB_TILE_VECTORS,
    KNOB_ROW_BLOCK,
    KNOB_CHANNEL_BLOCK,
    KNOB_CHANNELS_INNER,
    KNOB_PAD_COPY,
    KNOB_PREFETCH
};
enum { MAX_SPAN_VARIANTS = 4 };

struct depthwise {
    struct channelwise window; /* its images are as it reads x: without padding, if that was copied in */
    const int64_t *knobs;
    struct panels panels;

    /* Where the loops are. */
    expr channel_block, image;
    const struct span *span;
};

static bool accepts(const struct task *task)
{
    return conv_is_depthwise(&task->conv);
}

static int64_t strip_count(const struct conv2d *conv)
{
    return conv->batch * window_outputs(&conv->vertical);
}

static int lanes_of(const struct problem *problem)
{
    return arithmetic_of(problem, USE_LANEWISE).lanes;
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct conv2d *conv = &problem->task->conv;
    int lanes = lanes_of(problem);
    space_add_range(arena, space, "tile_pixels", 1, MIN(window_outputs(&conv->horizontal), 14));
    space_add_range(arena, space, "tile_vectors", 1, MIN(divide_up(conv->channels, lanes), 4));
    space_add_blocks(arena, space, "row_block", 1, strip_count(conv));
    space_add_blocks(arena, space, "channel_block", MAX(lanes, 16), conv->channels);
    space_add_range(arena, space, "channels_inner", 0, 1);
    space_add_range(arena, space, "pad_copy", 0, conv_is_padded(conv));
    knob_when_absent(space_add_range(arena, space, "prefetch", 0, 1), 0);
}

static bool needs_copy(const struct task *task, int64_t pixels)
{
    const struct window *across = &task->conv.horizontal;
    if (width_varies(task))
        return false;
    return span_variants(across, (int)pixels) > MAX_SPAN_VARIANTS ||
           (across->size > MAX_UNROLLED_TAPS && (across->pad_before || across->pad_after));
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    const struct conv2d *conv = &problem->task->conv;
    return channelwise_fits(problem->target, &conv->horizontal, knobs[KNOB_TILE_PIXELS], knobs[KNOB_TILE_VECTORS]) &&
           (knobs[KNOB_PAD_COPY] || !needs_copy(problem->task, knobs[KNOB_TILE_PIXELS])) &&
           !(knobs[KNOB_CHANNELS_INNER] && knobs[KNOB_TILE_VECTORS] * lanes_of(problem) >= knobs[KNOB_CHANNEL_BLOCK]);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct conv2d *conv = &problem->task->conv;
    const struct target *target = problem->target;
    bool roomy = channelwise_fits(target, &conv->horizontal, 8, 2);
    bool groups_taps = channelwise_tap_dot(target, problem->task); /* then a row begins with some work for each panel */
    *config = (struct config){0};
    config_set_at_most(space, config, KNOB_TILE_VECTORS, roomy || target->arch == ARCH_X86_64 ? 2 : 1);
    int64_t vectors = config_value(space, config, KNOB_TILE_VECTORS);
    config_set_at_most(space, config, KNOB_TILE_PIXELS, channelwise_usual_pixels(target, &conv->horizontal, vectors));
    config_set_at_most(space, config, KNOB_ROW_BLOCK, strip_count(conv) / (4 * (int64_t)problem->threads));
    config_set_at_most(space, config, KNOB_CHANNEL_BLOCK, conv->channels);
    config->choices[KNOB_PREFETCH] = target->needs_prefetch;
    config->choices[KNOB_CHANNELS_INNER] = vectors * lanes_of(problem) < conv->channels && !groups_taps;
    config->choices[KNOB_PAD_COPY] = needs_copy(problem->task, config_value(space, config, KNOB_TILE_PIXELS));
}

static struct panels depthwise_panels(const struct problem *problem, const int64_t knobs[])
{
    struct arithmetic arithmetic = arithmetic_of(problem, USE_LANEWISE);
    return panels_of(&arithmetic, 1, problem->task->conv.channels, 1, task_depth(problem->task),
                     knobs[KNOB_TILE_VECTORS]);
}

static void lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct panels panels = depthwise_panels(problem, knobs);
    lower_panel_packing(b, problem->task, &panels);
}

static void emit_tile(struct builder *b, struct depthwise *dw)
{
    channelwise_emit_tile(b, &dw->window, dw->span);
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
    struct channelwise *window = &dw->window;
    window->channel = channel;
    window->channels = channels;
    window->x_start = ir_along(b, channel, dw->image, window->images.image_step);
    window->w_start = panel_start(b, &dw->panels, ir_index(b, 0), channel);
    window->w_tap_step = round_up(channels, b->lanes);
    channelwise_begin_row(b, window);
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
                                  divide_up(dw->panels.columns, dw->panels.width));
    ir_piece(b, panel, dw->panels.columns, dw->panels.width, on_panel, dw);
    ir_end(b);
}

static void emit_row(struct builder *b, struct depthwise *dw)
{
    emit_spans(b, &dw->window.images.across, (int)dw->knobs[KNOB_TILE_PIXELS], on_span, dw);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct conv2d conv = problem->task->conv;
    struct depthwise dw = {.knobs = knobs, .panels = depthwise_panels(problem, knobs)};
    struct channelwise *window = &dw.window;
    *window =
        (struct channelwise){.y_pitch = conv_y_pitch(&conv), .prefetches = knobs[KNOB_PREFETCH], .padded_w = true};
    struct arithmetic arithmetic = arithmetic_of(problem, USE_LANEWISE);
    declare_operands(b, problem->task, &arithmetic, &dw.panels, &window->operands);
    window->images = images_of(b, &window->operands.geometry, &conv);
    window->tap_dot = knobs[KNOB_PAD_COPY] ? NULL : channelwise_tap_dot(problem->target, problem->task);
    if (knobs[KNOB_PAD_COPY])
        lower_image_copy(b, &window->operands, &conv, &window->images, AS_IT_IS);

    struct blocks row_blocks = blocks_of_size(b, output_rows(b, &window->images), knobs[KNOB_ROW_BLOCK]);
    int64_t channel_blocks = divide_up(conv.channels, panels_per_block(&dw) * dw.panels.width);
    expr item = ir_stage_over(b, "filter", extent_times(b, row_blocks.count, channel_blocks));
    dw.channel_block = ir_let(b, "channel_block", ir_digit(b, item, 1, channel_blocks));
    window->strip = ir_loop_over_block(b, "row", ir_digit(b, item, channel_blocks, 0), &row_blocks);

    expr at[2];
    ir_unravel(b, window->strip, (struct extent[]){window->images.batch, window->images.down.outputs}, 2, at);
    dw.image = at[0];
    window->row = at[1];
    (knobs[KNOB_CHANNELS_INNER] ? emit_row : emit_panels)(b, &dw);
    ir_end(b);
    ir_end(b);
}

const struct template conv2d_depthwise = {
    .name = "conv2d.depthwise",
    .version = 1,
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_packing,
    .lower = lower,
};
