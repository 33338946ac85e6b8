#include "host/template/parts/flat.h"

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    const struct dense *dense = &problem->task->dense;
    struct flat flat;
    flat_init(b, &flat, problem, knobs);
    flat.source = (struct flat_source){.x = flat.nest.operands.x,
                                       .height = 1,
                                       .width = dense->m,
                                       .taps_across = 1,
                                       .batch_step = dense->m * dense->k,
                                       .pixel_step = dense->k,
                                       .tap_down_step = dense->block,
                                       .channel_step = 1};
    flat_lower(b, &flat);
}

const struct template dense_tiled = {
    .name = "dense.tiled",
    .version = 1,
    .takes_producer = true,
    .takes_live_sizes = true,
    .kinds = {&dense_kind},
    .declare_knobs = flat_declare_knobs,
    .choose_default = flat_choose_default,
    .valid = flat_valid,
    .lower_packing = flat_lower_packing,
    .lower = lower,
};
