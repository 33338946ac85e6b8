#include "host/template/parts/geometry.h"

struct extent geometry_number(struct builder *b, const struct geometry *geometry, int number)
{
    const struct task *task = geometry->task;
    int64_t usual = task_number(task, number);
    if (!task_varies_in(task, number))
        return extent_fixed(b, usual);

    expr given = ir_load_scalar(b, geometry->box, ir_index(b, box_place(task->box, number)));
    return extent_of(b, "given", ir_convert(b, OP_CAST, DTYPE_INDEX, given), usual, task->box->numbers[number].most);
}

static struct slide with_outputs(struct builder *b, struct slide slide)
{
    struct extent padded = extent_sum(b, extent_sum(b, slide.input, slide.pad_before), slide.pad_after);
    struct extent starts = extent_plus(b, padded, 1 - window_reach(&slide.window));
    starts = extent_of(b, "starts", ir_with(b, OP_MAX, starts.value, 0), starts.usual, starts.most);
    slide.outputs = extent_pieces(b, starts, slide.window.stride);
    return slide;
}

struct slide slide_of(struct builder *b, const struct geometry *geometry, const struct window *window,
                      struct extent input, int pads)
{
    struct slide slide = {.window = *window, .input = input};
    slide.pad_before = geometry_number(b, geometry, pads);
    slide.pad_after = geometry_number(b, geometry, pads + 1);
    return with_outputs(b, slide);
}

struct slide slide_within(struct builder *b, struct window window, struct extent input)
{
    struct extent none = extent_fixed(b, 0);
    window.input = input.usual;
    window.pad_before = window.pad_after = 0;
    return with_outputs(b, (struct slide){.window = window, .input = input, .pad_before = none, .pad_after = none});
}

expr slide_origin(struct builder *b, const struct slide *slide, expr output)
{
    return ir_step(b, ir_scale(b, output, slide->window.stride), slide->pad_before.value, -1);
}

struct extent slide_clear_outputs(struct builder *b, const struct slide *slide, struct extent *first)
{
    struct slide unended = *slide;
    unended.pad_after = extent_fixed(b, 0);
    struct extent end = with_outputs(b, unended).outputs;
    *first = extent_pieces(b, slide->pad_before, slide->window.stride);
    expr count = ir_with(b, OP_MAX, ir_step(b, end.value, first->value, -1), 0);
    return extent_of(b, "clear", count, MAX(end.usual - first->usual, 1), MAX(end.most, 1));
}

struct extent slide_used_input(struct builder *b, const struct slide *slide)
{
    const struct window *window = &slide->window;
    if (window->stride == 1)
        return slide->input;
    expr end = ir_offset(b, slide_origin(b, slide, ir_offset(b, slide->outputs.value, -1)), window_reach(window));
    expr used = ir_binary(b, OP_MIN, slide->input.value, ir_with(b, OP_MAX, end, 1));
    return extent_of(b, "used", used, slide->input.usual, slide->input.most);
}

struct images dense_images(struct builder *b, struct extent batch, const struct slide *down, const struct slide *across,
                           int64_t pixel_step)
{
    struct images images = {
        .batch = batch, .down = *down, .across = *across, .pixel_step = pixel_step, .channel_step = 1};
    images.row_step = extent_times(b, across->input, pixel_step);
    images.image_step = extent_product(b, images.row_step, down->input);
    return images;
}

struct images images_of(struct builder *b, const struct geometry *geometry, const struct conv2d *conv)
{
    struct extent batch = geometry_number(b, geometry, WINDOW_BATCH);
    struct extent height = geometry_number(b, geometry, WINDOW_HEIGHT);
    struct extent width = geometry_number(b, geometry, WINDOW_WIDTH);
    struct slide down = slide_of(b, geometry, &conv->vertical, height, WINDOW_PADS);
    struct slide across = slide_of(b, geometry, &conv->horizontal, width, WINDOW_PADS + 2);

    struct image_steps steps = conv_x_steps(conv);
    struct images images = dense_images(b, batch, &down, &across, steps.pixel);
    if (conv->x_planar) {
        images.image_step = extent_fixed(b, steps.image);
        images.channel_step = steps.channel;
    }
    return images;
}

expr pixel_start(struct builder *b, const struct images *images, expr image, expr row, expr column)
{
    expr in_image = ir_along(b, ir_scale(b, column, images->pixel_step), row, images->row_step);
    return ir_along(b, in_image, image, images->image_step);
}

struct extent output_rows(struct builder *b, const struct images *images)
{
    return extent_product(b, images->batch, images->down.outputs);
}

struct extent output_pixels(struct builder *b, const struct images *images)
{
    return extent_product(b, output_rows(b, images), images->across.outputs);
}
