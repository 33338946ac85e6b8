#include "host/task/window.h"

int64_t window_reach(const struct window *window)
{
    return (window->size - 1) * window->dilation + 1;
}

int64_t window_outputs(const struct window *window)
{
    int64_t slack = window->input + window->pad_before + window->pad_after - window_reach(window);
    return slack < 0 ? 0 : slack / window->stride + 1;
}

void point_at_pads(struct window *vertical, struct window *horizontal, int64_t *out[4])
{
    out[0] = &vertical->pad_before;
    out[1] = &vertical->pad_after;
    out[2] = &horizontal->pad_before;
    out[3] = &horizontal->pad_after;
}

struct image_steps conv_x_steps(const struct conv2d *conv)
{
    int64_t height = conv->vertical.input, width = conv->horizontal.input, pixel = MAX(conv->x_pitch, conv->channels);
    int64_t plane = MAX(conv->x_pitch, height * width);
    if (conv->x_planar)
        return (struct image_steps){conv->channels * plane, width, 1, plane};
    return (struct image_steps){height * width * pixel, width * pixel, pixel, 1};
}

int64_t conv_y_pitch(const struct conv2d *conv)
{
    return MAX(conv->y_pitch, conv->filters);
}

int64_t conv_pixels(const struct conv2d *conv)
{
    int64_t per_image = checked_product(window_outputs(&conv->vertical), window_outputs(&conv->horizontal));
    return checked_product(conv->batch, per_image);
}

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
