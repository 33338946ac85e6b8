#include "host/template/parts/flat.h"

static bool accepts(const struct task *task)
{
    return !task->dense.round_x;
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    const struct dense *dense = &problem->task->dense;
    struct flat flat;
    flat_init(b, &flat, problem, knobs);
    const struct operands *operands = &flat.nest.operands;
    flat.source =
        flat_matrix_source(b, operands->x, flat.nest.rows, geometry_number(b, &operands->geometry, DENSE_DEPTH));
    flat.source.tap_down_step = extent_fixed(b, dense->block);
    flat_lower(b, &flat);
}

const struct template dense_tiled = {
    .name = "dense.tiled",
    .version = 1,
    .takes_prologue = true,
    .kinds = {&dense_kind},
    .accepts = accepts,
    .declare_knobs = flat_declare_knobs,
    .choose_default = flat_choose_default,
    .valid = flat_valid,
    .lower_packing = flat_lower_packing,
    .lower = lower,
};
