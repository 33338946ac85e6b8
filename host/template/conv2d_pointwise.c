/* A 1x1 convolution: channels last, it is a matrix product on the image as it lies. */

#include "host/template/parts/flat.h"
#include "host/template/parts/image.h"

static bool accepts(const struct task *task)
{
    return conv_is_pointwise(&task->conv);
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct conv2d conv = problem->task->conv;
    struct flat flat;
    flat_init(b, &flat, problem, knobs);
    if (product_shares_staging(&flat.nest.product, knobs))
        lower_image_copy(b, &flat.nest.operands, &conv, &flat.nest.images, IN_GROUPS);
    flat.source = flat_image_source(b, &conv, &flat.nest.images, flat.nest.operands.x);
    flat_lower(b, &flat);
}

const struct template conv2d_pointwise = {
    .name = "conv2d.pointwise",
    .version = 1,
    .takes_prologue = true,
    .kinds = {&conv2d_kind},
    .accepts = accepts,
    .declare_knobs = flat_declare_knobs,
    .choose_default = flat_choose_default,
    .valid = flat_valid,
    .lower_packing = flat_lower_packing,
    .lower = lower,
};
