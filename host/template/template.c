#include "host/template/template.h"

#include "host/cost/estimate.h"

extern const struct template dense_tiled, dense_blocks, embedding_blocks, dense_strassen, conv2d_pointwise,
    conv2d_depthwise, conv2d_rows, conv2d_padded, conv2d_winograd, conv2d_strassen, conv2d_chained,
    conv2d_winograd_crossed, product_crossed, product_strassen_crossed, attention_blocked, expression_loops, pool_loops,
    gather_loops, reduction_loops, running_loops, ranking_loops, scatter_loops, selection_loops, suppression_loops,
    regions_loops, fourier_loops;

const struct template *const templates[] = {
    &dense_tiled,      &dense_strassen,           &conv2d_pointwise,  &conv2d_depthwise, &conv2d_rows,
    &conv2d_padded,    &conv2d_winograd,          &conv2d_strassen,   &conv2d_chained,   &conv2d_winograd_crossed,
    &product_crossed,  &product_strassen_crossed, &attention_blocked, &expression_loops, &pool_loops,
    &gather_loops,     &reduction_loops,          &running_loops,     &ranking_loops,    &scatter_loops,
    &selection_loops,  &suppression_loops,        &regions_loops,     &fourier_loops,    &dense_blocks,
    &embedding_blocks,
};
const int template_count = COUNT_OF(templates);

bool template_accepts(const struct template *template, const struct problem *problem)
{
    const struct task *task = problem->task;
    if ((task->kind != template->kinds[0] && task->kind != template->kinds[1]) ||
        (task->prologue && !template->takes_prologue))
        return false;
    bool has_multiply_adds = problem->target->arch == ARCH_X86_64 && problem->target->lanes > 4;
    if (template->crosses_steps && (task->type != TYPE_F32 || !has_multiply_adds))
        return false;
    bool loses_bits = template->mixes_neighbours && !sums_integers(task_types_of(task));
    return !(task->accuracy == ACCURACY_EXACT && loses_bits) && (!template->accepts || template->accepts(task));
}

static bool has_threads_knob(const struct problem *problem)
{
    return problem->threads > 1 && task_elements(problem->task, OPERAND_Y) > 1;
}

void template_declare_knobs(struct arena *arena, const struct template *template, const struct problem *problem,
                            struct space *space)
{
    template->declare_knobs(arena, problem, space);
    int64_t counts[MAX_KNOB_VALUES];
    int count = 0;
    for (int threads = problem->threads; threads >= 1; threads = threads > 4 ? (threads + 1) / 2 : threads - 1)
        counts[count++] = threads;
    if (has_threads_knob(problem))
        knob_when_absent(space_add(arena, space, "threads", counts, count), problem->threads);
}

void template_choose_default(const struct template *template, const struct problem *problem, const struct space *space,
                             struct config *config)
{
    template->choose_default(problem, space, config);
    const struct task *task = problem->task;
    bool is_short = too_short_to_share(problem->target, task_flops(task) / 2, (double)task_bytes(task, OPERAND_W));
    bool is_product = task_elements(task, OPERAND_W) ||
                      task_elements(task, OPERAND_KEYS); /* the others' items are each worth a hand-off */
    if (has_threads_knob(problem) && is_product && is_short)
        config->choices[space->count - 1] = (uint8_t)(space->knobs[space->count - 1].count - 1);
}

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
    if (has_threads_knob(problem) && config->choices[space->count - 1])
        builder.kernel->most_threads = (int)config_value(space, config, space->count - 1);
    return builder.kernel;
}

const struct kernel *template_lower_untuned(struct arena *arena, const struct problem *problem,
                                            const struct kernel **packing)
{
    const struct template *const *template = templates;
    while (!template_accepts(*template, problem))
        template ++;
    struct space space = {0};
    struct config config = {0};
    template_declare_knobs(arena, *template, problem, &space);
    template_choose_default(*template, problem, &space, &config);
    if (packing)
        *packing = template_lower_packing(arena, *template, problem, &space, &config);
    return template_lower(arena, *template, problem, &space, &config);
}

const struct kernel *template_lower_packing(struct arena *arena, const struct template *template,
                                            const struct problem *problem, const struct space *space,
                                            const struct config *config)
{
    struct builder builder = ir_begin(arena, problem->target->lanes);
    if (template->lower_packing)
        template->lower_packing(&builder, problem, values_of(space, config, (int64_t[MAX_KNOBS]){0}));
    else
        ir_array(&builder, STORAGE_PARAMETER, "packed", DTYPE_F32, 0);
    return builder.kernel;
}

int64_t packed_bytes(const struct kernel *packing)
{
    const struct array *packed = packing->arrays.items[packing->parameter_count - 1];
    return packed->count * dtype_size(packed->dtype);
}
