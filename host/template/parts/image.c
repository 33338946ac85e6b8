#include "host/template/parts/image.h"

static struct window padded_window(struct window window, int64_t fold)
{
    int64_t size = divide_up(window.size, fold);
    int64_t input = fold > 1 ? window_outputs(&window) + size - 1 : window.input + window.pad_before + window.pad_after;
    return (struct window){input, size, window.stride / fold, window.dilation, 0, 0};
}

static struct conv2d conv_of_copy(const struct conv2d *conv, int64_t fold_down, int64_t fold_across)
{
    struct conv2d copy = *conv;
    copy.vertical = padded_window(conv->vertical, fold_down);
    copy.horizontal = padded_window(conv->horizontal, fold_across);
    copy.channels *= fold_down * fold_across;
    copy.x_planar = copy.x_pitch = 0;
    return copy;
}

struct conv2d conv_folded(const struct conv2d *conv)
{
    return conv_of_copy(conv, conv->vertical.stride, conv->horizontal.stride);
}

struct image_copy {
    const struct conv2d *conv;
    struct images source;
    const struct arithmetic *arithmetic;
    const struct array *x, *copy;
    expr zero;
    int64_t fold_across, pixel_size;
    int multiple;
    int64_t channels, groups; /* of the copy, before folding; and the runs that they are copied in */
    expr from, to;            /* where the row begins */
};

struct run_copy {
    const struct image_copy *image;
    expr from, to; /* without `from`, zeros */
};

static void copy_piece(struct builder *b, void *context, expr offset, int count)
{
    const struct run_copy *run = context;
    const struct image_copy *c = run->image;
    int64_t step = c->source.channel_step;
    expr to = ir_step(b, run->to, offset, 1);

    if (run->from) {
        struct access from = {c->x, ir_step(b, run->from, offset, step), count, step};
        stage_elements(b, c->arithmetic, from, c->zero, c->multiple, c->copy, to);
    } else {
        ir_store(b, c->copy, to, count,
                 staged_zeros(b, c->arithmetic, c->zero, arithmetic_staging_lanes(c->arithmetic)));
    }
}

/* Several pixels of a few channels, each spread to the channels of the copy. */
static void copy_pixels(struct builder *b, void *context, expr pixel, int pixels)
{
    const struct run_copy *run = context;
    const struct image_copy *c = run->image;
    int given = (int)c->conv->channels, wanted = (int)c->channels, lanes = arithmetic_x_lanes(c->arithmetic);
    struct access from = {c->x, ir_step(b, run->from, pixel, given), pixels * given, 1};
    expr elements = ir_let(b, "pixels", ir_load_strided(b, from, lanes));
    int picks[MAX_LANES];
    for (int i = 0; i < lanes; i++) /* the weights of the added channels are zeros, so any value will do */
        picks[i] = MIN(i / wanted * given + i % wanted, lanes - 1);
    expr spread = staged_x(b, c->arithmetic, ir_shuffle(b, elements, elements, picks, lanes), c->zero);
    ir_store(b, c->copy, ir_step(b, run->to, pixel, wanted), pixels * wanted, spread);
}

/* Where the copy's pixels lie as x's do, or take a few more channels. False if it must go a pixel at a time. */
static bool copy_run(struct builder *b, const struct image_copy *c, int64_t first, int64_t end, bool from_x)
{
    const struct images *source = &c->source;
    bool is_dense = source->pixel_step == c->conv->channels && source->channel_step == 1;
    int together = (int)(arithmetic_x_lanes(c->arithmetic) / c->channels);
    struct run_copy run = {.image = c, .to = ir_offset(b, c->to, first * c->channels)};
    run.from = from_x ? ir_offset(b, c->from, first * source->pixel_step) : NULL;

    if (from_x && is_dense && together > 1 && c->conv->groups == 1 && c->channels > c->conv->channels) {
        ir_pieces(b, "pixel", end - first, together, copy_pixels, &run);
        return true;
    }
    if (c->pixel_size != c->channels * c->fold_across || (from_x && !(is_dense && c->channels == c->conv->channels)))
        return false;
    ir_pieces(b, "i", (end - first) * c->channels, arithmetic_staging_lanes(c->arithmetic), copy_piece, &run);
    return true;
}

/* Fills the columns [first, end) of a padded row from x, or with zeros. */
static void copy_columns(struct builder *b, const struct image_copy *c, struct extent first, struct extent end,
                         bool from_x)
{
    bool is_fixed = !extent_varies(first) && !extent_varies(end);
    if (is_fixed && (first.most >= end.most || copy_run(b, c, first.most, end.most, from_x)))
        return;

    expr column = ir_loop_between(b, "column", first.value, end.value, (double)(end.usual - first.usual));
    expr group = ir_loop(b, "group", c->groups);
    expr pixel = ir_step(b, c->to, ir_digit(b, column, c->fold_across, 0), c->pixel_size);
    expr phase = ir_step(b, pixel, ir_digit(b, column, 1, c->fold_across), c->channels);
    struct run_copy run = {.image = c, .to = ir_step(b, phase, group, c->channels / c->groups)};
    if (from_x) {
        run.from = ir_step(b, c->from, column, c->source.pixel_step);
        run.from = ir_step(b, run.from, group, c->conv->channels / c->groups * c->source.channel_step);
    }
    int64_t channels = (from_x ? c->conv->channels : c->channels) / c->groups;
    ir_pieces(b, "i", channels, arithmetic_staging_lanes(c->arithmetic), copy_piece, &run);
    ir_end(b);
    ir_end(b);
}

static struct extent lesser(struct builder *b, struct extent x, struct extent y)
{
    return extent_of(b, "edge", ir_binary(b, OP_MIN, x.value, y.value), MIN(x.usual, y.usual), MIN(x.most, y.most));
}

/* What no output reads becomes zeros too, since Winograd's method would mix it in. */
static void copy_row(struct builder *b, struct image_copy *c, expr item, struct extent height, struct extent width)
{
    const struct slide *down = &c->source.down, *across = &c->source.across;
    struct extent none = extent_fixed(b, 0), left = lesser(b, across->pad_before, width);
    struct extent right = lesser(b, extent_sum(b, across->pad_before, slide_used_input(b, across)), width);
    expr at[2];
    ir_unravel(b, item, (struct extent[]){c->source.batch, height}, 2, at);
    expr row = ir_let(b, "row", ir_step(b, at[1], down->pad_before.value, -1));

    ir_if(b, ir_is_below(b, row, slide_used_input(b, down)), MIN((double)down->input.usual / (double)height.usual, 1));
    c->from = ir_let(b, "from", pixel_start(b, &c->source, at[0], row, ir_scale(b, across->pad_before.value, -1)));
    copy_columns(b, c, none, left, false);
    copy_columns(b, c, left, right, true);
    copy_columns(b, c, right, width, false);
    ir_else(b);
    copy_columns(b, c, none, width, false);
    ir_end(b);
}

static struct slide slide_of_copy(struct builder *b, const struct slide *slide, const struct window *window,
                                  int64_t fold)
{
    struct extent padded = extent_sum(b, extent_sum(b, slide->input, slide->pad_before), slide->pad_after);
    return slide_within(b, *window, fold > 1 ? extent_plus(b, slide->outputs, window->size - 1) : padded);
}

void lower_image_copy(struct builder *b, struct operands *operands, struct conv2d *conv, struct images *images,
                      enum image_layout layout)
{
    const struct conv2d original = *conv;
    const struct dot *dot = operands->arithmetic.dot;
    int64_t fold_down = layout == FOLDED ? conv->vertical.stride : 1;
    struct image_copy c = {.conv = &original,
                           .source = *images,
                           .arithmetic = &operands->arithmetic,
                           .x = operands->x,
                           .fold_across = layout == FOLDED ? conv->horizontal.stride : 1,
                           .multiple = layout == IN_GROUPS ? dot->products : 1};
    c.channels = conv->channels = conv->groups * round_up(conv->channels / conv->groups, c.multiple);
    c.groups = c.channels == original.channels ? 1 : conv->groups;
    *conv = conv_of_copy(conv, fold_down, c.fold_across);
    c.pixel_size = conv->channels;

    struct slide down = slide_of_copy(b, &images->down, &conv->vertical, fold_down);
    struct slide across = slide_of_copy(b, &images->across, &conv->horizontal, c.fold_across);
    *images = dense_images(b, images->batch, &down, &across, c.pixel_size);
    operands->x = c.copy = ir_array(b, STORAGE_SHARED, "padded", dot->a, images->batch.most * images->image_step.most);

    struct extent height = extent_times(b, down.input, fold_down);
    expr item = ir_stage_over(b, "pad", extent_product(b, images->batch, height));
    expr phase = ir_scale(b, ir_digit(b, item, 1, fold_down), c.fold_across * c.channels);
    c.to = ir_let(b, "to", ir_along(b, phase, ir_digit(b, item, fold_down, 0), images->row_step));
    c.zero = load_x_zero(b, operands, item);
    copy_row(b, &c, item, height, extent_times(b, across.input, c.fold_across));
    ir_end(b);
}
