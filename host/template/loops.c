/* The templates of the tasks that are no products. plain/ has their loops. */

#include "host/template/plain/plain.h"
#include "host/template/template.h"

enum { KNOB_VECTORS, KNOB_GRAIN, KNOB_KEEP };
#define MOST_KEPT_BYTES (256 * KIB)

static bool transposes(const struct expression *e)
{
    for (int i = 0; i < e->input_count; i++)
        if (e->strides[i][e->shape.rank - 1] > 1)
            return true;
    return false;
}

static term_set keepable(const struct problem *problem)
{
    const struct expression *e = problem->task->expression;
    int64_t width = e->shape.rank > 2 ? PLAIN_VECTORS * problem->target->lanes : 1;
    int64_t room = problem->target->large_cache ? 4 * MOST_KEPT_BYTES : MOST_KEPT_BYTES;
    bool fits = expression_reduces(e) && e->shape.sizes[REDUCED_AXIS] * width * dtype_size(DTYPE_F32) <= room;
    return fits ? rows_worth_keeping(e) : 0;
}

static void declare_loop_knobs(struct arena *arena, int widths, bool grain_matters, struct space *space)
{
    static const int64_t vectors[] = {1, 2, PLAIN_VECTORS},
                         grains[] = {PLAIN_GRAIN / 4, PLAIN_GRAIN, INT64_C(4) * PLAIN_GRAIN};
    space_add(arena, space, "vectors", vectors, widths);
    space_add(arena, space, "grain", grain_matters ? grains : &grains[1], grain_matters ? COUNT_OF(grains) : 1);
}

/* For more than two vectors at once. */
static bool lacks_registers(const struct problem *problem)
{
    const struct formula *formula = &problem->task->expression->formula;
    return formula_survey(formula).functions && !formula_is_tabled(formula) && problem->target->arch != ARCH_AARCH64;
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct expression *e = problem->task->expression;
    int widths = expression_reduces(e) ? 3 : transposes(e) ? 1 : lacks_registers(problem) ? 2 : 3;
    declare_loop_knobs(arena, widths, problem->threads > 1 || transposes(e), space);
    space_add_range(arena, space, "keep", 0, keepable(problem) != 0);
}

/* On a board, a band of a chain is shared too, or the other cores would wait for longer than a hand-off takes. */
static int64_t usual_grain(const struct problem *problem)
{
    int64_t elements = problem->task->kind->sizes(problem->task).rows * task_columns(problem->task);
    bool is_short = problem->threads > 1 && elements < (int64_t)PLAIN_GRAIN * problem->threads * 2;
    return is_short && !problem->target->large_cache ? PLAIN_GRAIN / 4 : PLAIN_GRAIN;
}

/* Whether `vectors` counts those of the task's narrowest type, rather than of floats. */
static bool counts_own_vectors(const struct task *task)
{
    if (task->kind == &expression_kind)
        return !expression_reduces(task->expression);
    return task->kind == &gather_kind && task->conversions.y != DTYPE_F32;
}

static int narrowest_size(const struct task *task)
{
    int narrowest = dtype_size(DTYPE_F32);
    for (enum operand operand = 0; operand < OPERAND_COUNT && counts_own_vectors(task); operand++) {
        enum dtype dtype = task_operand(task, operand).dtype;
        narrowest = fills_vectors(task, dtype) ? MIN(narrowest, dtype_size(dtype)) : narrowest;
    }
    return narrowest;
}

/* A math function is one long chain of steps, so several must run side by side. Other maps only spare the loop's own
 * steps, and those that change the width of their elements span several registers as it is. */
static int usual_map_vectors(const struct problem *problem)
{
    const struct formula *formula = &problem->task->expression->formula;
    struct formula_survey survey = formula_survey(formula);
    if (formula_is_tabled(formula) || survey.widest > dtype_size(DTYPE_F32) || problem->task->expression->interleaves)
        return 1;
    if (survey.functions)
        return problem->target->arch == ARCH_ARMV7 || narrowest_size(problem->task) < survey.widest ? 1 : PLAIN_VECTORS;
    bool fits = 2 * problem->target->lanes * dtype_size(DTYPE_F32) / narrowest_size(problem->task) <= MAX_LANES;
    return fits && narrowest_size(problem->task) >= survey.widest ? 2 : 1;
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct expression *e = problem->task->expression;
    int vectors = lacks_registers(problem) ? 2 : PLAIN_VECTORS;
    config_set_at_most(space, config, KNOB_VECTORS, expression_reduces(e) ? vectors : usual_map_vectors(problem));
    config_set_at_most(space, config, KNOB_GRAIN, usual_grain(problem));
    config_set_at_most(space, config, KNOB_KEEP, 1);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    int64_t bytes = knobs[KNOB_VECTORS] * problem->target->lanes * dtype_size(DTYPE_F32);
    return bytes / narrowest_size(problem->task) <= MAX_LANES;
}

/* A longer vector spans several registers. */
static void lengthen_vectors(struct builder *b, const struct plain *plain)
{
    int unit = counts_own_vectors(plain->task) ? b->lanes : plain->target->lanes;
    b->lanes = MAX(b->lanes, unit * plain->vectors);
}

static void lower_expression(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct plain plain = plain_begin(b, problem, (int)knobs[KNOB_VECTORS], knobs[KNOB_GRAIN]);
    if (expression_reduces(problem->task->expression)) {
        lower_rows(b, &plain, knobs[KNOB_KEEP] ? keepable(problem) : 0);
    } else {
        lengthen_vectors(b, &plain);
        lower_elements(b, &plain);
    }
    ir_end_stage(b);
}

const struct template expression_loops = {
    .name = "expression.loops",
    .version = 1,
    .kinds = {&expression_kind},
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower = lower_expression,
};

/* Vectors run along the last axis. */
static void declare_other_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct task *task = problem->task;
    int64_t vectors =
        task->kind == &reduction_kind ? PLAIN_VECTORS : divide_up(task_columns(task), problem->target->lanes);
    declare_loop_knobs(arena, (int)MIN(vectors, 3), problem->threads > 1, space);
}

static void choose_other_default(const struct problem *problem, const struct space *space, struct config *config)
{
    config_set_at_most(space, config, KNOB_VECTORS, counts_own_vectors(problem->task) ? 1 : PLAIN_VECTORS);
    config_set_at_most(space, config, KNOB_GRAIN, usual_grain(problem));
}

static void lower_other(struct builder *b, const struct problem *problem, const int64_t knobs[],
                        void (*lower)(struct builder *, const struct plain *))
{
    struct plain plain = plain_begin(b, problem, (int)knobs[KNOB_VECTORS], knobs[KNOB_GRAIN]);
    if (lower == lower_gather)
        lengthen_vectors(b, &plain);
    lower(b, &plain);
    ir_end_stage(b);
}

#define LOOPS(kind)                                                                                                    \
    static void lower_##kind##_task(struct builder *b, const struct problem *problem, const int64_t knobs[])           \
    {                                                                                                                  \
        lower_other(b, problem, knobs, lower_##kind);                                                                  \
    }                                                                                                                  \
    const struct template kind##_loops = {.name = #kind ".loops",                                                      \
                                          .version = 1,                                                                \
                                          .kinds = {&kind##_kind},                                                     \
                                          .declare_knobs = declare_other_knobs,                                        \
                                          .choose_default = choose_other_default,                                      \
                                          .valid = valid,                                                              \
                                          .lower = lower_##kind##_task}

LOOPS(pool);
LOOPS(gather);
LOOPS(reduction);
LOOPS(running);
LOOPS(ranking);
LOOPS(scatter);
LOOPS(selection);
LOOPS(suppression);
LOOPS(regions);
LOOPS(fourier);
