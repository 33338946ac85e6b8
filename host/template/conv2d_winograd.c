/* A convolution by Winograd's minimal filtering: a patch of outputs takes one multiplication for each point and
 * channel, in place of one for each output and tap. F(4,3) along both axes takes 36 for 144.
 * The rows of its products are the patches of all images. Under a dilation, a patch's pixels lie that far apart, and
 * as many patches interleave. */

#include "host/template/bilinear/bilinear.h"
#include "host/template/bilinear/patches.h"
#include "host/template/parts/image.h"

#include <math.h>

/* With `fold_stride`, a copy of the image has the pixels under one step of the stride as channels of one pixel.
 * That fills the vectors of a first layer, which has few channels. */
enum { KNOB_PATCH_HEIGHT = BILINEAR_KNOBS, KNOB_PATCH_WIDTH, KNOB_FOLD_STRIDE, KNOB_COUNT };
enum { MAX_TAPS = 14, MAX_TAPS_IN_IMAGES = 7, MAX_STRIDE = 2 };

struct axis {
    struct window window;
    struct filtering filtering;

    struct slide slide;
    struct extent patches;
    struct extent input; /* without what no output reads, which must not be mixed in */
};

struct patch {
    expr image, down, across;
};

struct winograd {
    const struct conv2d *original;
    struct conv2d conv; /* as it reads the operands' x */
    struct images given_images, images;
    struct axis down, across;
    struct operands operands;
    struct scales scales;
    struct packing_operands packing;
    const struct array *halfway, *halfway_out; /* a patch between its transforms along the two axes */
    const struct array *weight_tables[2];

    /* Of the patch being read. Rows outside the image are read as the nearest one, and masked to zero. */
    expr x_rows[MAX_MATRIX_SIZE], row_masks[MAX_MATRIX_SIZE], left, x_zero;
    struct patch patch; /* that is being written */
};

/* `is_signal`: the layer is of floats, and its window moves along only this axis. */
static bool suits(const struct window *window, bool is_signal)
{
    int64_t most_taps = is_signal && window->stride == 1 ? MAX_TAPS : MAX_TAPS_IN_IMAGES;
    return window->size <= most_taps && window->stride <= MIN(MAX_STRIDE, window->size);
}

static bool accepts(const struct task *task)
{
    const struct conv2d *conv = &task->conv;
    const struct types *types = task_types_of(task);
    bool fits_type = sums_integers(types) ? types->x == DTYPE_I8 : !expands_weights(types);
    bool is_signal = task->type == TYPE_F32 && conv->vertical.size == 1;
    bool is_dilated = conv->vertical.dilation > 1 || conv->horizontal.dilation > 1;
    bool is_strided = conv->vertical.stride > 1 || conv->horizontal.stride > 1;
    return fits_type && conv->groups == 1 && !(is_dilated && is_strided) && suits(&conv->vertical, false) &&
           suits(&conv->horizontal, is_signal) && (has_overlap(&conv->vertical) || has_overlap(&conv->horizontal));
}

static struct conv2d conv_of(const struct problem *problem, const int64_t knobs[])
{
    return knobs[KNOB_FOLD_STRIDE] ? conv_folded(&problem->task->conv) : problem->task->conv;
}

static int64_t points_along(const struct window *window, int64_t patch)
{
    return filtering_points(patch, window->size, window->stride);
}

/* Those that begin within the outputs. */
static int64_t count_patches(int64_t outputs, int64_t patch, int64_t dilation)
{
    return outputs / (patch * dilation) * dilation + MIN(outputs % (patch * dilation), dilation);
}

static int64_t patches_along(const struct window *window, int64_t patch)
{
    return count_patches(window_outputs(window), patch, window->dilation);
}

/* Transformed levels outgrow a byte. */
static struct arithmetic arithmetic_for(const struct problem *problem)
{
    return arithmetic_of(problem, sums_integers(task_types_of(problem->task)) ? USE_WIDE : USE_FASTEST);
}

static struct bilinear_sizes sizes_of(const struct problem *problem, const int64_t knobs[])
{
    struct conv2d conv = conv_of(problem, knobs);
    int64_t height = knobs[KNOB_PATCH_HEIGHT], width = knobs[KNOB_PATCH_WIDTH];
    return (struct bilinear_sizes){arithmetic_for(problem),
                                   points_along(&conv.vertical, height) * points_along(&conv.horizontal, width),
                                   conv.batch * patches_along(&conv.vertical, height) *
                                       patches_along(&conv.horizontal, width),
                                   conv.channels,
                                   .columns = conv.filters,
                                   .scale_count = conv.filters + conv.channels};
}

/* Folding gives zero weights to pixels outside a window, and crossed steps would let those into its rounding. */
static void declare(struct arena *arena, const struct problem *problem, bool crosses, struct space *space)
{
    const struct conv2d *conv = &problem->task->conv;
    bool strided = conv->vertical.stride > 1 || conv->horizontal.stride > 1;
    bool is_narrow = conv->channels < 2 * (int64_t)problem->target->lanes;
    struct bilinear_sizes largest = {arithmetic_for(problem), .rows = divide_up(conv_pixels(conv), 2),
                                     .columns = conv->filters};
    bilinear_declare_knobs(arena, problem, &largest, crosses, space);
    space_add_range(arena, space, "patch_height", 1, largest_patch(problem->task, &conv->vertical));
    space_add_range(arena, space, "patch_width", 1, largest_patch(problem->task, &conv->horizontal));
    space_add_range(arena, space, "fold_stride", 0, strided && is_narrow && !crosses);
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    declare(arena, problem, false, space);
}

static void declare_crossed_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    declare(arena, problem, true, space);
}

static bool own_knobs_valid(const struct problem *problem, const int64_t knobs[])
{
    struct conv2d conv = conv_of(problem, knobs);
    return patches_valid(problem->task, arithmetic_for(problem).dot->sum, &conv, knobs[KNOB_PATCH_HEIGHT],
                         knobs[KNOB_PATCH_WIDTH]);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    struct bilinear_sizes sizes = sizes_of(problem, knobs);
    return own_knobs_valid(problem, knobs) && bilinear_valid(&sizes, knobs);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct knob *own = &space->knobs[KNOB_PATCH_HEIGHT];
    double least = INFINITY;
    *config = (struct config){0};
    for (int i = 0; i < own[0].count * own[1].count * own[2].count; i++) {
        int64_t knobs[KNOB_COUNT] = {[KNOB_PATCH_HEIGHT] = 1 + i % own[0].count,
                                     1 + i / own[0].count % own[1].count,
                                     i / own[0].count / own[1].count};
        if (!own_knobs_valid(problem, knobs))
            continue;
        struct bilinear_sizes sizes = sizes_of(problem, knobs);
        struct config trial = {0};
        double cycles = bilinear_choose_default(&sizes, problem, space, &trial);
        for (int knob = KNOB_PATCH_HEIGHT; knob < KNOB_COUNT; knob++)
            config_set_at_most(space, &trial, knob, knobs[knob]);
        if (cycles < least) {
            least = cycles;
            *config = trial;
        }
    }
}

static void init_axis(struct axis *axis, const struct task *task, const struct window *window, int64_t patch)
{
    axis->window = *window;
    patch_filtering(task, window, patch, &axis->filtering);
}

static void init_axes(struct winograd *w, const struct task *task, const int64_t knobs[])
{
    init_axis(&w->down, task, &w->conv.vertical, knobs[KNOB_PATCH_HEIGHT]);
    init_axis(&w->across, task, &w->conv.horizontal, knobs[KNOB_PATCH_WIDTH]);
}

static struct extent interleaved_patches(struct builder *b, struct extent outputs, int64_t patch, int64_t dilation)
{
    int64_t usual = count_patches(outputs.usual, patch, dilation), most = count_patches(outputs.most, patch, dilation);
    if (!extent_varies(outputs))
        return extent_fixed(b, most);
    expr whole = extent_whole_pieces(b, outputs, patch * dilation).value;
    expr rest = ir_with(b, OP_MIN, ir_step(b, outputs.value, whole, -patch * dilation), (double)dilation);
    return extent_of(b, "patches", ir_step(b, rest, whole, dilation), usual, most);
}

static void place_axis(struct builder *b, struct axis *axis, const struct slide *slide)
{
    axis->slide = *slide;
    int64_t patch = axis->filtering.outputs, dilation = axis->window.dilation;
    axis->patches = dilation > 1 ? interleaved_patches(b, slide->outputs, patch, dilation)
                                 : extent_pieces(b, slide->outputs, patch);
    axis->input = slide_used_input(b, slide);
}

static const struct array *add_halfway(struct builder *b, enum dtype dtype, int64_t vectors)
{
    return ir_array(b, STORAGE_THREAD, "halfway", dtype,
                    vectors * b->lanes * (int64_t)sizeof(float) / dtype_size(dtype));
}

static enum dtype mask_type(const struct winograd *w)
{
    return dtype_size(w->operands.arithmetic.dot->a) == sizeof(int16_t) ? DTYPE_I16 : DTYPE_I32;
}

static struct patch patch_of(struct builder *b, const struct winograd *w, expr row)
{
    expr at[3];
    ir_unravel(b, row, (struct extent[]){w->images.batch, w->down.patches, w->across.patches}, 3, at);
    return (struct patch){at[0], at[1], at[2]};
}

static expr first_output(struct builder *b, const struct axis *axis, expr patch)
{
    int64_t dilation = axis->window.dilation, span = axis->filtering.outputs * dilation;
    if (dilation == 1)
        return ir_scale(b, patch, span);
    return ir_step(b, ir_digit(b, patch, 1, dilation), ir_digit(b, patch, dilation, 0), span);
}

struct pixel {
    expr image, row, column;
};

/* Of one of a patch's outputs, which may be beyond the image. */
static struct pixel pixel_of(struct builder *b, const struct winograd *w, expr row, expr output)
{
    struct patch patch = patch_of(b, w, row);
    int width = w->across.filtering.outputs;
    expr top = first_output(b, &w->down, patch.down), left = first_output(b, &w->across, patch.across);
    expr down = ir_step(b, ir_scale(b, ir_digit(b, output, width, 0), w->down.window.dilation), top, 1);
    expr across = ir_step(b, ir_scale(b, ir_digit(b, output, 1, width), w->across.window.dilation), left, 1);
    return (struct pixel){patch.image, ir_let(b, "row", down), ir_let(b, "column", across)};
}

/* Where a patch's inputs begin, which may be in the padding. */
static expr input_origin(struct builder *b, const struct axis *axis, expr patch)
{
    return ir_let(b, "origin", slide_origin(b, &axis->slide, first_output(b, axis, patch)));
}

/* Whether a patch's input number `input` is outside the image in any patch. */
static bool may_be_outside(const struct axis *axis, int input)
{
    int64_t dilation = axis->window.dilation, last_patch = axis->patches.most - 1;
    int64_t last_start = last_patch / dilation * dilation * axis->filtering.outputs + last_patch % dilation;
    int64_t first = input * dilation - axis->window.pad_before, last = first + last_start * axis->window.stride;
    return slide_varies(&axis->slide) || first < 0 || last >= axis->input.most;
}

static expr clamp_to_image(struct builder *b, const struct axis *axis, expr position)
{
    return ir_binary(b, OP_MIN, ir_with(b, OP_MAX, position, 0), ir_offset(b, axis->input.value, -1));
}

static void begin_input_row(struct builder *b, void *context, expr row)
{
    struct winograd *w = context;
    struct extent row_step = w->images.row_step;
    struct patch patch = patch_of(b, w, row);
    expr top = input_origin(b, &w->down, patch.down);
    expr image = ir_let(b, "image", ir_along(b, ir_index(b, 0), patch.image, w->images.image_step));
    expr top_start = ir_let(b, "x_row", ir_along(b, image, top, row_step));
    w->x_zero = load_x_zero(b, &w->operands, row);
    w->left = input_origin(b, &w->across, patch.across);
    for (int i = 0; i < w->down.filtering.inputs; i++) {
        w->x_rows[i] = ir_along(b, top_start, ir_index(b, i * w->down.window.dilation), row_step);
        w->row_masks[i] = NULL;
        if (!may_be_outside(&w->down, i))
            continue;
        expr wanted = ir_offset(b, top, i * w->down.window.dilation),
             nearest = ir_let(b, "nearest", clamp_to_image(b, &w->down, wanted));
        expr inside = ir_convert(b, OP_CAST, mask_type(w), ir_binary(b, OP_EQUAL, nearest, wanted));
        w->x_rows[i] = ir_let(b, "x_row", ir_along(b, image, nearest, row_step));
        w->row_masks[i] = ir_let(b, "mask", ir_spread(b, ir_unary(b, OP_NEGATE, inside), b->lanes));
    }
}

static void load_vectors(struct builder *b, const struct array *array, expr start, int64_t step, int count, expr out[])
{
    start = ir_let(b, "start", start);
    for (int i = 0; i < count; i++)
        out[i] = ir_let(b, "t", ir_load(b, array, ir_offset(b, start, i * step), b->lanes));
}

static void store_vectors(struct builder *b, const struct array *array, expr start, int64_t step, int count,
                          const expr values[])
{
    start = ir_let(b, "start", start);
    for (int i = 0; i < count; i++)
        ir_store(b, array, ir_offset(b, start, i * step), b->lanes,
                 values ? values[i] : ir_constant(b, array->dtype, b->lanes, scalar_of(array->dtype, 0)));
}

static expr load_input(struct builder *b, const struct winograd *w, int row, expr offset, const struct point_vectors *v)
{
    expr value = ir_load(b, w->operands.x, ir_step(b, w->x_rows[row], offset, 1), v->count);
    value = scaled_x(b, &w->scales, value, v->first, v->count);
    value = staged_x(b, &w->operands.arithmetic, value, w->x_zero);
    if (w->row_masks[row]) {
        expr bits = ir_binary(b, OP_AND, ir_convert(b, OP_REINTERPRET, mask_type(w), value), w->row_masks[row]);
        value = ir_convert(b, OP_REINTERPRET, value->dtype, bits);
    }
    return ir_let(b, "input", value);
}

/* Down each column into halfway[point down][column], and then along each row of that. */
static void transform_input(struct builder *b, void *context, const struct point_vectors *v)
{
    const struct winograd *w = context;
    const struct filtering *down = &w->down.filtering, *across = &w->across.filtering;
    int64_t halfway_row = (int64_t)across->inputs * b->lanes;
    bool may_leave = may_be_outside(&w->across, 0) || may_be_outside(&w->across, across->inputs - 1);
    expr in[MAX_MATRIX_SIZE], out[MAX_MATRIX_SIZE];

    expr i = ir_loop(b, "i", across->inputs),
         column = ir_let(b, "column", ir_step(b, w->left, i, w->across.window.dilation));
    if (may_leave)
        ir_if(b, ir_is_below(b, column, w->across.input), 0.9);
    expr offset = ir_let(b, "offset", ir_step(b, v->first, column, w->images.pixel_step));
    for (int row = 0; row < down->inputs; row++)
        in[row] = load_input(b, w, row, offset, v);
    emit_matrix(b, &down->in, in, out);
    store_vectors(b, w->halfway, ir_scale(b, i, b->lanes), halfway_row, down->points, out);
    if (may_leave) {
        ir_else(b);
        store_vectors(b, w->halfway, ir_scale(b, i, b->lanes), halfway_row, down->points, NULL);
        ir_end(b);
    }
    ir_end(b);

    expr point = ir_loop(b, "point", down->points);
    load_vectors(b, w->halfway, ir_scale(b, point, halfway_row), b->lanes, across->inputs, in);
    emit_matrix(b, &across->in, in, out);
    store_vectors(b, v->array, ir_step(b, v->start, point, across->points * v->step), v->step, across->points, out);
    ir_end(b);
}

/* Of an exact multiple, which may have wrapped: an odd factor goes by its inverse modulo 2^32, and the rest by a shift.
 */
static expr divide_exactly(struct builder *b, expr x, int64_t divisor)
{
    int shift = __builtin_ctzll((uint64_t)divisor);
    uint32_t odd = (uint32_t)(divisor >> shift), inverse = odd;
    while (odd * inverse != 1) /* each of Newton's steps doubles the bits that are right */
        inverse *= 2 - odd * inverse;
    x = odd > 1 ? ir_with(b, OP_MULTIPLY, x, (int32_t)inverse) : x;
    return shift ? ir_with(b, OP_SHIFT_RIGHT, x, shift) : x;
}

/* The last patch of a row may reach past the image. */
static void store_outputs(struct builder *b, const struct winograd *w, const struct point_vectors *m, expr left,
                          expr y_start, const expr sums[])
{
    struct extent width = w->across.slide.outputs;
    int outputs = w->across.filtering.outputs, open = b->open_count;
    expr bias = w->operands.epilogue.starts_from_bias ? initial_sum(b, &w->operands, m->first, m->count) : NULL;
    int64_t dilation = w->across.window.dilation, rest = width.most % (outputs * dilation);
    for (int i = 0; i < outputs; i++) {
        bool may_end_here = rest && (i == rest / dilation || i == divide_up(rest, dilation));
        if (i && (extent_varies(width) || may_end_here))
            ir_if(b, ir_binary(b, OP_LESS, ir_offset(b, left, i * dilation), width.value),
                  i == width.usual % outputs ? 1 - 1 / (double)w->across.patches.usual : 1);
        expr index = ir_offset(b, y_start, i * dilation * conv_y_pitch(&w->conv));
        expr sum = divide_exactly(b, sums[i], w->down.filtering.divisor * w->across.filtering.divisor);
        sum = ir_let(b, "sum", scaled_sums(b, &w->scales, sum, bias, m->first, m->count));
        note_output(b, m->extremes, sum);
        store_finished(b, &w->operands, &sum, &(struct run){index, NULL, m->first, m->count, .rows = 1});
        if (w->operands.y->dtype == DTYPE_F16 && w->operands.given[OPERAND_RESIDUAL]) /* adding that may overflow */
            note_if_infinite(b, m->extremes, ir_let(b, "stored", ir_load(b, w->operands.y, index, m->count)));
    }
    while (b->open_count > open)
        ir_end(b);
}

static expr output_pixel(struct builder *b, const struct winograd *w, expr image, expr row, expr column)
{
    return ir_along(b, column, ir_along(b, row, image, w->down.slide.outputs), w->across.slide.outputs);
}

static void begin_output_row(struct builder *b, void *context, expr row)
{
    struct winograd *w = context;
    w->patch = patch_of(b, w, row);
}

/* Down each column of points into halfway[output row][point across], and then along each row of that. */
static void transform_output(struct builder *b, void *context, const struct point_vectors *m)
{
    const struct winograd *w = context;
    const struct filtering *down = &w->down.filtering, *across = &w->across.filtering;
    int64_t halfway_row = (int64_t)across->points * b->lanes;
    struct extent height = w->down.slide.outputs;
    expr in[MAX_MATRIX_SIZE], out[MAX_MATRIX_SIZE];

    expr point = ir_loop(b, "point", across->points);
    load_vectors(b, m->array, ir_step(b, m->start, point, m->step), across->points * m->step, down->points, in);
    emit_matrix(b, &down->out, in, out);
    store_vectors(b, w->halfway_out, ir_scale(b, point, b->lanes), halfway_row, down->outputs, out);
    ir_end(b);

    expr top = ir_let(b, "top", first_output(b, &w->down, w->patch.down)), rows = ir_index(b, down->outputs);
    expr left = ir_let(b, "left", first_output(b, &w->across, w->patch.across));
    int64_t dilation = w->down.window.dilation;
    if (extent_varies(height) || height.most % (down->outputs * dilation)) {
        expr below = ir_offset(b, ir_step(b, height.value, top, -1), dilation - 1);
        rows = ir_binary(b, OP_MIN, rows, ir_digit(b, below, dilation, 0));
    }
    expr row = ir_loop_between(b, "row", ir_index(b, 0), rows, (double)height.usual / (double)w->down.patches.usual);
    load_vectors(b, w->halfway_out, ir_scale(b, row, halfway_row), b->lanes, across->points, in);
    emit_matrix(b, &across->out, in, out);
    expr pixel = output_pixel(b, w, w->patch.image, ir_step(b, top, row, dilation), left);
    expr y_start = ir_step(b, m->first, pixel, conv_y_pitch(&w->conv));
    store_outputs(b, w, m, left, ir_let(b, "y_start", y_start), out);
    ir_end(b);
}

/* The direct sums read x as it is given. A tap is one of the original filter, and a use is an output of the patch. */
static expr locate_run(struct builder *b, void *context, expr row, expr tap, expr use)
{
    const struct winograd *w = context;
    const struct images *images = &w->given_images;
    int64_t width = w->original->horizontal.size;
    struct pixel output = pixel_of(b, w, row, use);
    expr down = ir_step(b, slide_origin(b, &images->down, output.row), ir_digit(b, tap, width, 0),
                        w->original->vertical.dilation);
    expr across = ir_step(b, slide_origin(b, &images->across, output.column), ir_digit(b, tap, 1, width),
                          w->original->horizontal.dilation);
    down = ir_let(b, "down", down);
    across = ir_let(b, "across", across);

    expr start = pixel_start(b, images, output.image, down, across);
    expr inside =
        ir_binary(b, OP_AND, ir_is_below(b, down, images->down.input), ir_is_below(b, across, images->across.input));
    return ir_ternary(b, OP_SELECT, inside, start, ir_index(b, -1));
}

static void store_direct(struct builder *b, void *context, expr row, expr output, expr column, int count, expr sums)
{
    const struct winograd *w = context;
    struct extent height = w->down.slide.outputs, width = w->across.slide.outputs;
    struct pixel at = pixel_of(b, w, row, output);
    ir_if(b, ir_binary(b, OP_AND, ir_is_below(b, at.row, height), ir_is_below(b, at.column, width)), 1);
    expr bias = NULL, pixel = output_pixel(b, w, at.image, at.row, at.column);
    if (w->operands.epilogue.starts_from_bias)
        bias = ir_load(b, w->operands.given[OPERAND_BIAS], column, count);
    sums = ir_let(b, "sum", scaled_sums(b, &w->scales, sums, bias, column, count));
    expr index = ir_step(b, column, pixel, conv_y_pitch(&w->conv));
    store_finished(b, &w->operands, &sums, &(struct run){index, NULL, column, count, .rows = 1});
    ir_end(b);
}

static struct direct_form direct_form_of(struct arena *arena, const struct winograd *w)
{
    const struct conv2d *conv = w->original;
    int64_t phases_down = conv->vertical.stride / w->down.window.stride;
    int64_t phases_across = conv->horizontal.stride / w->across.window.stride;
    int taps = (int)(conv->vertical.size * conv->horizontal.size);
    struct direct_tap *list = ARENA_ARRAY(arena, struct direct_tap, taps);
    for (int i = 0; i < taps; i++) {
        int64_t down = i / conv->horizontal.size, across = i % conv->horizontal.size;
        int64_t phase = down % phases_down * phases_across + across % phases_across;
        list[i] = (struct direct_tap){.down = filtering_recipe(&w->down.filtering, (int)(down / phases_down)),
                                      .across = filtering_recipe(&w->across.filtering, (int)(across / phases_across)),
                                      .u_channel = phase * conv->channels};
    }
    int outputs = w->down.filtering.outputs * w->across.filtering.outputs;
    return (struct direct_form){.taps = taps,
                                .uses = outputs,
                                .outputs = outputs,
                                .channels = conv->channels,
                                .channel_step = conv_x_steps(conv).channel,
                                .x = w->operands.given[OPERAND_X],
                                .scales = w->scales,
                                .tap_list = list,
                                .across_points = w->across.filtering.points,
                                .output_step = 1,
                                .locate = locate_run,
                                .store = store_direct};
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct winograd w = {.original = &problem->task->conv, .conv = problem->task->conv};
    struct bilinear bilinear = {.sizes = sizes_of(problem, knobs),
                                .threads = problem->threads,
                                .knobs = knobs,
                                .context = &w,
                                .begin_input_row = begin_input_row,
                                .transform_input = transform_input,
                                .begin_output_row = begin_output_row,
                                .transform_output = transform_output};
    struct panels panels = bilinear_panels(&bilinear.sizes, knobs);
    declare_operands(b, problem->task, &bilinear.sizes.arithmetic, &panels, &w.operands);
    b->kernel->reports_overflow = w.operands.y->dtype == DTYPE_F16; /* any other is mended by the direct sums */
    bilinear.u = w.operands.given[OPERAND_W];
    w.scales = scales_of(&panels, bilinear.u, w.conv.filters);
    w.images = w.given_images = images_of(b, &w.operands.geometry, w.original);
    if (knobs[KNOB_FOLD_STRIDE] || w.conv.x_planar)
        lower_image_copy(b, &w.operands, &w.conv, &w.images, knobs[KNOB_FOLD_STRIDE] ? FOLDED : AS_IT_IS);
    init_axes(&w, problem->task, knobs);
    place_axis(b, &w.down, &w.images.down);
    place_axis(b, &w.across, &w.images.across);
    bilinear.rows = extent_product(b, extent_product(b, w.images.batch, w.down.patches), w.across.patches);

    const struct dot *dot = w.operands.arithmetic.dot;
    int64_t widest = MAX(w.across.filtering.inputs, w.across.filtering.points);
    w.halfway = w.halfway_out = add_halfway(b, dot->a, w.down.filtering.points * widest);
    if (dot->sum != dot->a)
        w.halfway_out = add_halfway(b, dot->sum, (int64_t)w.down.filtering.outputs * w.across.filtering.points);
    struct direct_form direct = direct_form_of(b->arena, &w);
    bilinear.direct = dtype_is_float(dot->sum) ? &direct : NULL;
    bilinear_lower(b, &bilinear);
}

/* table[phase][point][tap of the original filter]. Only a folded stride has several phases. */
static const struct array *weight_table(struct builder *b, const struct axis *axis, const struct window *original)
{
    int64_t phases = original->stride / axis->window.stride, points = axis->filtering.points;
    float table[MAX_STRIDE * MAX_MATRIX_SIZE * MAX_TAPS] = {0};
    for (int64_t point = 0; point < points; point++)
        for (int64_t tap = 0; tap < original->size; tap++)
            table[(tap % phases * points + point) * original->size + tap] =
                (float)axis->filtering.weights.at[point][tap / phases];
    return ir_table(b, "factors", DTYPE_F32, table, phases * points * original->size);
}

static expr weighted_sum(struct builder *b, const struct array *table, expr first_factor, const expr values[],
                         int64_t count)
{
    expr sum = ir_zeros(b);
    for (int i = 0; i < count; i++) {
        expr factor = ir_spread(b, ir_load_scalar(b, table, ir_offset(b, first_factor, i)), b->lanes);
        sum = ir_ternary(b, OP_MULTIPLY_ADD, values[i], factor, sum);
    }
    return sum;
}

/* Loops over tables keep this quick to compile; it runs once. */
static void transform_weights(struct builder *b, void *context, const struct point_vectors *u)
{
    const struct winograd *w = context;
    const struct conv2d *conv = w->original;
    int64_t height = conv->vertical.size, width = conv->horizontal.size, taps = height * width;
    int64_t phases_across = conv->horizontal.stride / w->across.window.stride;
    int points_down = w->down.filtering.points, points_across = w->across.filtering.points;
    expr channel = ir_digit(b, u->row, 1, conv->channels), phase = ir_digit(b, u->row, conv->channels, 0);

    expr tap = ir_loop(b, "tap", taps);
    ir_store(b, w->halfway, ir_scale(b, tap, b->lanes), b->lanes, ir_zeros(b));
    expr lane = ir_loop(b, "lane", u->count);
    expr from = ir_step(b, channel, ir_step(b, tap, ir_step(b, u->first, lane, 1), taps), conv->channels);
    expr weight = ir_convert(b, OP_CAST, DTYPE_F32, ir_load_scalar(b, w->packing.w, from));
    if (w->packing.w_zero) {
        expr zero = ir_load_scalar(b, w->packing.w_zero, ir_step(b, u->first, lane, 1));
        weight = ir_binary(b, OP_SUBTRACT, weight, ir_convert(b, OP_CAST, DTYPE_F32, zero));
    }
    weight = scaled_weights(b, &w->scales, weight, ir_step(b, u->first, lane, 1), 1, channel);
    ir_store(b, w->halfway, ir_step(b, lane, tap, b->lanes), 1, weight);
    ir_end(b);
    ir_end(b);

    expr down = ir_loop(b, "down", points_down), values[MAX_TAPS], columns[MAX_TAPS];
    expr factors = ir_scale(b, ir_step(b, down, ir_digit(b, phase, phases_across, 0), points_down), height);
    factors = ir_let(b, "factors", factors);
    for (int64_t i = 0; i < width; i++) {
        load_vectors(b, w->halfway, ir_index(b, i * b->lanes), width * b->lanes, (int)height, values);
        columns[i] = ir_let(b, "t", weighted_sum(b, w->weight_tables[0], factors, values, height));
    }
    expr across = ir_loop(b, "across", points_across);
    factors = ir_scale(b, ir_step(b, across, ir_digit(b, phase, 1, phases_across), points_across), width);
    bilinear_store_weights(b, u, ir_step(b, u->start, ir_step(b, across, down, points_across), u->step),
                           weighted_sum(b, w->weight_tables[1], ir_let(b, "factors", factors), columns, width));
    ir_end(b);
    ir_end(b);
}

static void lower_packing(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    const struct conv2d *original = &problem->task->conv;
    struct winograd w = {.original = original, .conv = conv_of(problem, knobs)};
    struct bilinear_sizes sizes = sizes_of(problem, knobs);
    struct panels panels = bilinear_panels(&sizes, knobs);
    b->lanes = panels.lanes;
    w.packing = declare_packing(b, problem->task, &panels);
    init_axes(&w, problem->task, knobs);
    w.halfway = add_halfway(b, DTYPE_F32, original->vertical.size * original->horizontal.size);
    w.weight_tables[0] = weight_table(b, &w.down, &original->vertical);
    w.weight_tables[1] = weight_table(b, &w.across, &original->horizontal);
    w.scales = scales_of(&panels, w.packing.packed, original->filters);
    lower_scales(b, &w.scales, w.packing.w, original->vertical.size * original->horizontal.size, original->channels);
    bilinear_lower_packing(b, &sizes, &panels, w.packing.packed, transform_weights, &w);
}

const struct template conv2d_winograd = {
    .name = "conv2d.winograd",
    .version = 1,
    .mixes_neighbours = true,
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_packing,
    .lower = lower,
};

const struct template conv2d_winograd_crossed = {
    .name = "conv2d.winograd_crossed",
    .version = 1,
    .mixes_neighbours = true,
    .crosses_steps = true,
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = declare_crossed_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower_packing = lower_packing,
    .lower = lower,
};
