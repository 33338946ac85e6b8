#include "host/template/template.h"

extern const struct template dense_tiled, conv2d_pointwise, conv2d_depthwise, conv2d_rows, conv2d_padded;

const struct template *const templates[] = {
    &dense_tiled, &conv2d_pointwise, &conv2d_depthwise, &conv2d_rows, &conv2d_padded,
};
const int template_count = COUNT_OF(templates);

static const int64_t *values_of(const struct space *space, const struct config *config, int64_t values[MAX_KNOBS])
{
    for (int i = 0; i < space->count; i++)
        values[i] = config_value(space, config, i);
    return values;
}

bool template_valid(const struct template *template, const struct problem *problem, const struct space *space,
                    const struct config *config)
{
    return template->valid(problem, values_of(space, config, (int64_t[MAX_KNOBS]){0}));
}

const struct kernel *template_lower(struct arena *arena, const struct template *template, const struct problem *problem,
                                    const struct space *space, const struct config *config)
{
    struct builder builder = ir_begin(arena, problem->target->lanes);
    template->lower(&builder, problem, values_of(space, config, (int64_t[MAX_KNOBS]){0}));
    return builder.kernel;
}

const struct kernel *template_lower_packing(struct arena *arena, const struct template *template,
                                            const struct problem *problem, const struct space *space,
                                            const struct config *config)
{
    struct builder builder = ir_begin(arena, problem->target->lanes);
    template->lower_packing(&builder, problem, values_of(space, config, (int64_t[MAX_KNOBS]){0}));
    return builder.kernel;
}

int64_t packed_bytes(const struct kernel *packing)
{
    return packing->arrays.items[1]->count * (int64_t)sizeof(float);
}
