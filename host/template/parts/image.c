#include "host/template/parts/image.h"

expr is_below(struct builder *b, expr position, int64_t limit)
{
    return ir_binary(b, OP_AND, ir_binary(b, OP_LESS_EQUAL, ir_index(b, 0), position),
                     ir_with(b, OP_LESS, position, (double)limit));
}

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
    int64_t step = conv_x_steps(c->conv).channel;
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

/* Fills the columns [first, end) of a padded row from x, or with zeros. */
static void copy_columns(struct builder *b, const struct image_copy *c, int64_t first, int64_t end, bool from_x)
{
    if (first >= end)
        return;
    struct image_steps steps = conv_x_steps(c->conv);
    int lanes = arithmetic_staging_lanes(c->arithmetic);
    bool dense_source = steps.pixel == c->channels && steps.channel == 1 && c->channels == c->conv->channels;
    int together = (int)(arithmetic_x_lanes(c->arithmetic) / c->channels);
    if (from_x && together > 1 && c->conv->groups == 1 && c->channels > c->conv->channels &&
        steps.pixel == c->conv->channels && steps.channel == 1) {
        struct run_copy run = {c, ir_offset(b, c->from, (first - c->conv->horizontal.pad_before) * steps.pixel),
                               ir_offset(b, c->to, first * c->channels)};
        ir_pieces(b, "pixel", end - first, together, copy_pixels, &run);
        return;
    }
    bool one_run = c->pixel_size == c->channels * c->fold_across && (!from_x || dense_source);
    expr column = one_run ? ir_index(b, first)
                          : ir_loop_between(b, "column", ir_index(b, first), ir_index(b, end), (double)(end - first));
    struct run_copy run = {.image = c};
    if (from_x)
        run.from = ir_step(b, c->from, ir_offset(b, column, -c->conv->horizontal.pad_before), steps.pixel);
    if (one_run) {
        run.to = ir_step(b, c->to, column, c->channels);
        ir_pieces(b, "i", (end - first) * c->channels, lanes, copy_piece, &run);
        return;
    }

    expr group = ir_loop(b, "group", c->groups);
    expr pixel = ir_step(b, c->to, ir_digit(b, column, c->fold_across, 0), c->pixel_size);
    run.to = ir_step(b, ir_step(b, pixel, ir_digit(b, column, 1, c->fold_across), c->channels), group,
                     c->channels / c->groups);
    if (from_x)
        run.from = ir_step(b, run.from, group, c->conv->channels / c->groups * steps.channel);
    ir_pieces(b, "i", (from_x ? c->conv->channels : c->channels) / c->groups, lanes, copy_piece, &run);
    ir_end(b);
    ir_end(b);
}

static void copy_row(struct builder *b, struct image_copy *c, expr item, int64_t height, int64_t width)
{
    struct window vertical = window_trimmed(c->conv->vertical), horizontal = window_trimmed(c->conv->horizontal);
    const struct window *v = &vertical, *h = &horizontal;
    struct image_steps from = conv_x_steps(c->conv);
    expr row = ir_let(b, "row", ir_offset(b, ir_digit(b, item, 1, height), -v->pad_before));
    ir_if(b, is_below(b, row, v->input), MIN((double)v->input / (double)height, 1));
    expr image = ir_digit(b, item, height, c->conv->batch);
    c->from = ir_let(b, "from", ir_step(b, ir_scale(b, row, from.row), image, from.image));
    int64_t left = MIN(h->pad_before, width), right = MIN(h->pad_before + h->input, width);
    copy_columns(b, c, 0, left, false);
    copy_columns(b, c, left, right, true);
    copy_columns(b, c, right, width, false);
    ir_else(b);
    copy_columns(b, c, 0, width, false);
    ir_end(b);
}

void lower_image_copy(struct builder *b, struct operands *operands, struct conv2d *conv, enum image_layout layout)
{
    const struct conv2d original = *conv;
    const struct dot *dot = operands->arithmetic.dot;
    int64_t fold_down = layout == FOLDED ? conv->vertical.stride : 1;
    struct image_copy c = {.conv = &original,
                           .arithmetic = &operands->arithmetic,
                           .x = operands->x,
                           .fold_across = layout == FOLDED ? conv->horizontal.stride : 1,
                           .multiple = layout == IN_GROUPS ? dot->products : 1};
    c.channels = conv->channels = conv->groups * round_up(conv->channels / conv->groups, c.multiple);
    c.groups = c.channels == original.channels ? 1 : conv->groups;
    *conv = conv_of_copy(conv, fold_down, c.fold_across);
    struct image_steps to = conv_x_steps(conv);
    c.pixel_size = to.pixel;
    operands->x = c.copy = ir_array(b, STORAGE_SHARED, "padded", dot->a, conv->batch * to.image);

    int64_t height = conv->vertical.input * fold_down;
    expr item = ir_stage(b, "pad", conv->batch * height);
    expr row_start = ir_scale(b, ir_digit(b, item, fold_down, 0), to.row);
    c.to = ir_let(b, "to", ir_step(b, row_start, ir_digit(b, item, 1, fold_down), c.fold_across * c.channels));
    c.zero = load_x_zero(b, operands, item);
    copy_row(b, &c, item, height, conv->horizontal.input * c.fold_across);
    ir_end(b);
}

/* How many taps lie within `distance` of the first, when that is positive. */
static expr taps_within(struct builder *b, const struct window *window, expr distance)
{
    expr rounded_up = ir_offset(b, ir_with(b, OP_MAX, distance, 0), window->dilation - 1);
    return ir_with(b, OP_MIN, ir_digit(b, rounded_up, window->dilation, 0), (double)window->size);
}

expr loop_over_valid_taps(struct builder *b, const char *name, const struct window *window, expr output, expr *input)
{
    int64_t outputs = window_outputs(window);
    int64_t overhang = (outputs - 1) * window->stride - window->pad_before + window_reach(window) - window->input;
    expr origin = ir_let(b, "origin", ir_offset(b, ir_scale(b, output, window->stride), -window->pad_before));
    expr begin = window->pad_before ? taps_within(b, window, ir_scale(b, origin, -1)) : ir_index(b, 0);
    expr end = overhang > 0 ? taps_within(b, window, ir_step(b, ir_index(b, window->input), origin, -1))
                            : ir_index(b, window->size);
    double skipped = (double)(window->pad_before + MAX(overhang, 0)) / (double)(window->dilation * outputs);
    expr tap = ir_loop_between(b, name, begin, end, MAX((double)window->size - skipped, 1));
    *input = ir_step(b, origin, tap, window->dilation);
    return tap;
}

/* The spans [first, end) are whole and clear of the padding. */
struct middle {
    int64_t first, end, spans;
};

static struct middle middle_spans(const struct window *window, int size)
{
    int64_t outputs = window_outputs(window), slack = window->input + window->pad_before - window_reach(window);
    int64_t clear_from = divide_up(window->pad_before, window->stride),
            clear_to = slack < 0 ? 0 : slack / window->stride + 1;
    struct middle middle = {divide_up(clear_from, size), MIN(clear_to, outputs) / size, divide_up(outputs, size)};
    if (middle.first >= middle.end)
        middle.first = middle.end = 0;
    return middle;
}

int64_t span_variants(const struct window *window, int size)
{
    struct middle middle = middle_spans(window, size);
    return middle.spans - (middle.end - middle.first) + (middle.end > 0);
}

void emit_spans(struct builder *b, const struct window *window, int size, span_emitter *emit, void *context)
{
    struct middle middle = middle_spans(window, size);
    for (int64_t i = 0; i < middle.spans; i++) {
        if (i == middle.first && middle.end) {
            expr span = ir_loop_between(b, "span", ir_index(b, i), ir_index(b, middle.end), (double)(middle.end - i));
            emit(b, context, &(struct span){ir_scale(b, span, size), size, -1});
            ir_end(b);
            i = middle.end - 1;
        } else {
            emit(b, context,
                 &(struct span){ir_index(b, i * size), (int)MIN(size, window_outputs(window) - i * size), i * size});
        }
    }
}

bool span_reads(const struct window *window, const struct span *span, int output, int64_t tap)
{
    int64_t position = (span->known_first + output) * window->stride - window->pad_before + tap * window->dilation;
    return span->known_first < 0 || (position >= 0 && position < window->input);
}
