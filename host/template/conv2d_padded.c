/* Any convolution, on a padded copy of the image. Tiles run on from one image row into the next,
 * so any tile suits any width; the price is the copy, and multiplying its zeros. */

#include "host/template/parts/flat.h"
#include "host/template/parts/image.h"

static bool accepts(const struct task *task)
{
    return !conv_is_pointwise(&task->conv) && !conv_is_depthwise(&task->conv);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct conv2d conv = problem->task->conv;
    struct flat flat;
    flat_init(b, &flat, problem, knobs);
    struct operands *operands = &flat.nest.operands;
    bool scattered = conv.x_planar && operands->arithmetic.dot->products > 1;
    if (conv_is_padded(&conv) || scattered || arithmetic_stages(&operands->arithmetic, flat.nest.product.real_channels))
        lower_image_copy(b, operands, &conv, &flat.nest.images, IN_GROUPS);
    flat.source = flat_image_source(b, &conv, &flat.nest.images, operands->x);
    flat_lower(b, &flat);
}

const struct template conv2d_padded = {
    .name = "conv2d.padded",
    .version = 1,
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = flat_declare_knobs,
    .choose_default = flat_choose_default,
    .valid = flat_valid,
    .lower_packing = flat_lower_packing,
    .lower = lower,
};
