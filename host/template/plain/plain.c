#include "host/template/plain/plain.h"

#include "host/graph/view.h"
#include "host/loop/math.h"

/* A math function needs all the registers for one vector, and so do many 64-bit values. */
static bool spans_registers_well(const struct formula *formula)
{
    if (!formula || formula_is_tabled(formula))
        return true;
    struct formula_survey survey = formula_survey(formula);
    return !survey.functions && survey.widest <= dtype_size(DTYPE_F32);
}

/* Enough for the narrowest tensor to fill its vectors. Wider values then take several registers. */
static int lanes_of_node(const struct node *node, int float_lanes)
{
    const struct formula *formula = node->kind == NODE_MAP ? node->map.formula : node->prologue;
    if (!spans_registers_well(formula) || !spans_registers_well(node->epilogue))
        return float_lanes;
    int size = dtype_size(DTYPE_F32);
    for (int i = 0; i <= node->input_count; i++) {
        enum dtype dtype = i < node->input_count ? view_dtype(&node->inputs[i]) : node->output->dtype;
        size = dtype_is_narrow(dtype) ? MIN(size, dtype_size(dtype)) : size;
    }
    return float_lanes * dtype_size(DTYPE_F32) / size;
}

const struct kernel *plain_lower(struct arena *arena, const struct node *node, const struct target *target)
{
    static void (*const lowerers[])(struct builder *, const struct plain *) = {
        [NODE_MAP] = lower_map,         [NODE_CONCAT] = lower_concat, [NODE_REDUCE] = lower_reduce,
        [NODE_GATHER] = lower_gather,   [NODE_POOL] = lower_pool,     [NODE_RUNNING] = lower_running,
        [NODE_RANKING] = lower_ranking, [NODE_STORE] = lower_store,   [NODE_SCATTER] = lower_scatter};
    struct builder b = ir_begin(arena, lanes_of_node(node, target->lanes));
    struct plain plain = {
        .node = node,
        .inputs = ARENA_ARRAY(arena, const struct array *, node->input_count),
        .target = target,
        .working = node->prologue ? formula_dtype(node->prologue) : view_dtype(&node->inputs[0]),
        .grain = PLAIN_GRAIN,
        .vectors = PLAIN_VECTORS,
    };
    for (int i = 0; i < node->input_count; i++) {
        const struct tensor *tensor = node->inputs[i].tensor;
        plain.inputs[i] = ir_array(&b, STORAGE_PARAMETER, arena_printf(arena, "x%d", i), tensor->dtype, tensor->count);
    }
    const struct tensor *y = node->output;
    plain.output =
        ir_array(&b, STORAGE_PARAMETER, "y", y->dtype, y->whole ? y->whole->count - y->offset_in_whole : y->count);
    lowerers[node->kind](&b, &plain);
    while (b.open_count)
        ir_end(&b);
    return b.kernel;
}

expr loop_over_rows(struct builder *b, const struct plain *plain, const char *stage, int64_t count, int64_t work)
{
    int64_t block = divide_up(plain->grain, work);
    return ir_loop_in_block(b, "row", ir_stage(b, stage, divide_up(count, block)), block, count);
}

int plain_lanes(const struct builder *b, const struct plain *plain, int64_t count)
{
    int lanes = b->lanes;
    while (lanes / 2 >= MAX(count, plain->target->lanes))
        lanes /= 2;
    return lanes;
}

int plain_vectors(const struct builder *b, const struct plain *plain, enum dtype dtype)
{
    int float_size = dtype_size(DTYPE_F32);
    int registers = b->lanes * MIN(dtype_size(dtype), float_size) / (plain->target->lanes * float_size);
    return plain->vectors / MAX(registers, 1);
}

expr plain_load(struct builder *b, const struct plain *plain, expr index, int count, int lanes)
{
    const struct formula *prologue = plain->node->prologue;
    expr value = ir_load_strided(b, (struct access){plain->inputs[0], index, count, 1}, lanes);
    return prologue ? ir_formula(b, prologue, &value, lanes) : value;
}

void plain_store(struct builder *b, const struct plain *plain, expr index, int count, expr value)
{
    const struct formula *epilogue = plain->node->epilogue;
    ir_store(b, plain->output, index, count, epilogue ? ir_formula(b, epilogue, &value, value->lanes) : value);
}

expr load_along(struct builder *b, struct access access, int lanes)
{
    return access.stride ? ir_load_strided(b, access, lanes)
                         : ir_spread(b, ir_load_scalar(b, access.array, access.index), lanes);
}

expr first_lanes_or(struct builder *b, expr vector, int count, expr others)
{
    int picks[MAX_LANES];
    for (int i = 0; i < vector->lanes; i++)
        picks[i] = i < count ? i : vector->lanes;
    return ir_shuffle(b, vector, others, picks, vector->lanes);
}
