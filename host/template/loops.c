/* Expressions, pools and gathers run on the loops of plain/, with knobs for what those otherwise take as given. */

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
    bool fits =
        expression_reduces(e) && e->shape.sizes[REDUCED_AXIS] * width * dtype_size(DTYPE_F32) <= MOST_KEPT_BYTES;
    return fits ? rows_worth_keeping(e) : 0;
}

static void declare_loop_knobs(struct arena *arena, int widths, bool grain_matters, struct space *space)
{
    static const int64_t vectors[] = {1, 2, PLAIN_VECTORS},
                         grains[] = {PLAIN_GRAIN / 4, PLAIN_GRAIN, INT64_C(4) * PLAIN_GRAIN};
    space_add(arena, space, "vectors", vectors, widths);
    space_add(arena, space, "grain", grain_matters ? grains : &grains[1], grain_matters ? COUNT_OF(grains) : 1);
}

static void declare_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    const struct expression *e = problem->task->expression;
    int widths = expression_reduces(e) ? 3 : transposes(e) ? 1 : formula_survey(&e->formula).functions ? 2 : 3;
    declare_loop_knobs(arena, widths, problem->threads > 1 || transposes(e), space);
    space_add_range(arena, space, "keep", 0, keepable(problem) != 0);
}

static void choose_default(const struct problem *problem, const struct space *space, struct config *config)
{
    const struct expression *e = problem->task->expression;
    int vectors = formula_survey(&e->formula).functions ? 2 : PLAIN_VECTORS;
    config_set_at_most(space, config, KNOB_VECTORS, expression_reduces(e) ? vectors : 1);
    config_set_at_most(space, config, KNOB_GRAIN, PLAIN_GRAIN);
    config_set_at_most(space, config, KNOB_KEEP, 1);
}

static bool valid(const struct problem *problem, const int64_t knobs[])
{
    return knobs[KNOB_VECTORS] * problem->target->lanes <= MAX_LANES;
}

/* Declares the parameters. */
static struct plain plain_of(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    struct plain plain = {.target = problem->target,
                          .inputs = ARENA_ARRAY(b->arena, const struct array *, OPERAND_COUNT),
                          .working = DTYPE_F32,
                          .grain = knobs[KNOB_GRAIN],
                          .vectors = (int)knobs[KNOB_VECTORS]};
    int count = 0;
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        int64_t elements = task_elements(problem->task, operand);
        if (elements)
            plain.inputs[count++] = ir_array(b, STORAGE_PARAMETER, operand_names[operand],
                                             task_operand(problem->task, operand).dtype, elements);
    }
    plain.output = plain.inputs[count - 1];
    return plain;
}

static void lower(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    const struct expression *e = problem->task->expression;
    struct plain plain = plain_of(b, problem, knobs);
    if (expression_reduces(e)) {
        lower_rows(b, &plain, e, (int)knobs[KNOB_VECTORS], knobs[KNOB_KEEP] ? keepable(problem) : 0);
    } else {
        b->lanes *= (int)knobs[KNOB_VECTORS];
        lower_elements(b, &plain, e);
    }
    while (b->open_count)
        ir_end(b);
}

const struct template expression_loops = {
    .name = "expression.loops",
    .version = 1,
    .kinds = {&expression_kind},
    .declare_knobs = declare_knobs,
    .choose_default = choose_default,
    .valid = valid,
    .lower = lower,
};

/* Vectors run along the last axis. */
static void declare_node_knobs(struct arena *arena, const struct problem *problem, struct space *space)
{
    int64_t vectors = divide_up(task_columns(problem->task), problem->target->lanes);
    declare_loop_knobs(arena, (int)MIN(vectors, 3), problem->threads > 1, space);
}

static void choose_node_default(const struct problem *problem, const struct space *space, struct config *config)
{
    (void)problem;
    config_set_at_most(space, config, KNOB_VECTORS, PLAIN_VECTORS);
    config_set_at_most(space, config, KNOB_GRAIN, PLAIN_GRAIN);
}

static void lower_as_node(struct builder *b, const struct problem *problem, const int64_t knobs[], struct node node,
                          void (*lower_node)(struct builder *, const struct plain *))
{
    struct plain plain = plain_of(b, problem, knobs);
    node.input_count = b->kernel->parameter_count - 1;
    node.inputs = ARENA_ARRAY(b->arena, struct view, node.input_count);
    plain.node = &node;
    lower_node(b, &plain);
    while (b->open_count)
        ir_end(b);
}

static void lower_pool_task(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    lower_as_node(b, problem, knobs, (struct node){NODE_POOL, .pool = problem->task->pool.conv}, lower_pool);
}

static void lower_gather_task(struct builder *b, const struct problem *problem, const int64_t knobs[])
{
    const struct gather *g = &problem->task->gather;
    b->lanes *= (int)knobs[KNOB_VECTORS];
    lower_as_node(b, problem, knobs,
                  (struct node){NODE_GATHER, .gather = {{g->outer, g->length, g->inner}, g->count, g->taps}},
                  lower_gather);
}

const struct template pool_loops = {
    .name = "pool.loops",
    .version = 1,
    .kinds = {&pool_kind},
    .declare_knobs = declare_node_knobs,
    .choose_default = choose_node_default,
    .valid = valid,
    .lower = lower_pool_task,
};

const struct template gather_loops = {
    .name = "gather.loops",
    .version = 1,
    .kinds = {&gather_kind},
    .declare_knobs = declare_node_knobs,
    .choose_default = choose_node_default,
    .valid = valid,
    .lower = lower_gather_task,
};
