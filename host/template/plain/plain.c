#include "host/template/plain/plain.h"

const struct kernel *plain_lower(struct arena *arena, const struct node *node, int lanes)
{
    static void (*const lowerers[])(struct builder *, const struct plain *) = {[NODE_MAP] = lower_map,
                                                                               [NODE_CONCAT] = lower_concat,
                                                                               [NODE_REDUCE] = lower_reduce,
                                                                               [NODE_GATHER] = lower_gather,
                                                                               [NODE_POOL] = lower_pool};
    struct builder b = ir_begin(arena, lanes);
    struct plain plain = {.node = node, .inputs = ARENA_ARRAY(arena, const struct array *, node->input_count)};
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

expr loop_over_rows(struct builder *b, const char *stage, int64_t count, int64_t work)
{
    int64_t block = divide_up(PLAIN_GRAIN, work);
    return ir_loop_in_block(b, "row", ir_stage(b, stage, divide_up(count, block)), block, count);
}
