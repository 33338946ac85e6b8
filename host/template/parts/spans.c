#include "host/template/parts/spans.h"

/* How many taps lie within `distance` of the first, when that is positive. */
static expr taps_within(struct builder *b, const struct window *window, expr distance)
{
    expr rounded_up = ir_offset(b, ir_with(b, OP_MAX, distance, 0), window->dilation - 1);
    return ir_with(b, OP_MIN, ir_digit(b, rounded_up, window->dilation, 0), (double)window->size);
}

expr loop_over_valid_taps(struct builder *b, const char *name, const struct slide *slide, expr output, expr *input)
{
    const struct window *window = &slide->window;
    int64_t outputs = window_outputs(window);
    int64_t overhang = (outputs - 1) * window->stride - window->pad_before + window_reach(window) - window->input;
    bool may_overhang = slide_varies(slide) ? slide->pad_after.most > 0 : overhang > 0;

    expr origin = ir_let(b, "origin", slide_origin(b, slide, output));
    expr begin = slide->pad_before.most ? taps_within(b, window, ir_scale(b, origin, -1)) : ir_index(b, 0);
    expr end =
        may_overhang ? taps_within(b, window, ir_step(b, slide->input.value, origin, -1)) : ir_index(b, window->size);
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

static void emit_varying_spans(struct builder *b, const struct slide *slide, int size, span_emitter *emit,
                               void *context)
{
    const struct window *window = &slide->window;
    struct extent spans = extent_pieces(b, slide->outputs, size);
    expr first = ir_let(b, "first", ir_scale(b, ir_loop_over(b, "span", spans), size));
    expr origin = ir_let(b, "origin", slide_origin(b, slide, first));
    expr last_read = ir_offset(b, origin, (size - 1) * window->stride + window_reach(window) - 1);
    expr has_begun = ir_binary(b, OP_LESS_EQUAL, ir_index(b, 0), origin);

    struct middle usual = middle_spans(window, size);
    ir_if(b, ir_binary(b, OP_AND, has_begun, ir_binary(b, OP_LESS, last_read, slide->input.value)),
          (double)(usual.end - usual.first) / (double)usual.spans);
    emit(b, context, &(struct span){.first = first, .count = size, .known_first = -1});
    ir_else(b);
    emit(b, context, &(struct span){.first = first, .count = size, .known_first = -1, .is_checked = true});
    ir_end(b);
    ir_end(b);
}

void emit_spans(struct builder *b, const struct slide *slide, int size, span_emitter *emit, void *context)
{
    const struct window *window = &slide->window;
    if (slide_varies(slide)) {
        emit_varying_spans(b, slide, size, emit, context);
        return;
    }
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
