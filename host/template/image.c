#include "host/template/image.h"

bool conv_is_padded(const struct conv2d *conv)
{
    return conv->vertical.pad_before || conv->vertical.pad_after || conv->horizontal.pad_before ||
           conv->horizontal.pad_after;
}

bool conv_is_depthwise(const struct conv2d *conv)
{
    return conv->groups > 1 && conv->groups == conv->channels && conv->groups == conv->filters;
}

bool conv_is_pointwise(const struct conv2d *conv)
{
    return conv->vertical.size == 1 && conv->horizontal.size == 1 && !conv_is_padded(conv) && !conv_is_depthwise(conv);
}

struct row_copy {
    const struct array *from, *to; /* without `from`, zeros */
    expr from_start, to_start;
};

static void copy_piece(struct builder *b, void *context, expr offset, int count)
{
    const struct row_copy *copy = context;
    expr value = copy->from ? ir_load(b, copy->from, ir_step(b, copy->from_start, offset, 1), count) : ir_zeros(b);
    ir_store(b, copy->to, ir_step(b, copy->to_start, offset, 1), count, value);
}

static void copy_run(struct builder *b, struct row_copy copy, int64_t count)
{
    ir_pieces(b, "i", count, b->lanes, copy_piece, &copy);
}

static struct window without_padding(struct window window)
{
    window.input += window.pad_before + window.pad_after;
    window.pad_before = window.pad_after = 0;
    return window;
}

const struct array *lower_padded_copy(struct builder *b, const struct array *x, struct conv2d *conv)
{
    if (!conv_is_padded(conv))
        return x;
    const struct window v = conv->vertical, h = conv->horizontal;
    conv->vertical = without_padding(v);
    conv->horizontal = without_padding(h);
    int64_t height = conv->vertical.input, row_size = conv->horizontal.input * conv->channels;
    int64_t left = h.pad_before * conv->channels, middle = h.input * conv->channels;
    const struct array *padded = ir_array(b, STORAGE_SHARED, "padded", DTYPE_F32, conv->batch * height * row_size);

    expr item = ir_stage(b, "pad", conv->batch * height);
    expr to = ir_let(b, "to", ir_scale(b, item, row_size));
    expr row = ir_let(b, "row", ir_offset(b, ir_digit(b, item, 1, height), -v.pad_before));
    expr inside = ir_binary(b, OP_AND, ir_binary(b, OP_LESS_EQUAL, ir_index(b, 0), row),
                            ir_with(b, OP_LESS, row, (double)v.input));
    ir_if(b, inside, (double)v.input / (double)height);
    expr from =
        ir_let(b, "from", ir_scale(b, ir_step(b, row, ir_digit(b, item, height, conv->batch), v.input), middle));
    copy_run(b, (struct row_copy){.to = padded, .to_start = to}, left);
    copy_run(b, (struct row_copy){x, padded, from, ir_offset(b, to, left)}, middle);
    copy_run(b, (struct row_copy){.to = padded, .to_start = ir_offset(b, to, left + middle)}, row_size - left - middle);
    ir_else(b);
    copy_run(b, (struct row_copy){.to = padded, .to_start = to}, row_size);
    ir_end(b);
    ir_end(b);
    return padded;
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
