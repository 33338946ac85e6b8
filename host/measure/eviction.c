#include "host/measure/eviction.h"

#include "host/graph/view.h"

#include <math.h>

#define LEAST_EVICTION (32 * KIB) /* less fits beside the layer in the nearest cache */

static int64_t tensor_bytes(const struct tensor *tensor)
{
    return tensor->count * dtype_size(tensor->dtype);
}

/* Activations take turns in the same memory, so only the busiest node's count. */
static int64_t bytes_touched(const struct graph *graph)
{
    int64_t constants = 0, activations = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        int64_t own = tensor_bytes(node->output);
        for (const struct view *input = node->inputs; input < node->inputs + node->input_count; input++)
            if (input->tensor)
                *(view_is_constant(input) ? &constants : &own) += tensor_bytes(input->tensor);
        activations = MAX(activations, own);
    }
    return constants + activations;
}

static int64_t bytes_of_task(const struct task *task)
{
    int64_t bytes = 0;
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++)
        bytes += task_bytes(task, operand);
    return bytes;
}

const int *plan_evictions(struct arena *arena, const model_list *models, const tunable_list *tunables)
{
    int *evictions = ARENA_ARRAY(arena, int, tunables->count);
    for (int model = 0; model < models->count; model++) {
        const struct graph *graph = models->items[model].graph;
        struct arena scratch = {0};
        tunable_list own = {0};
        int64_t total = bytes_touched(graph);
        tunables_add_graph(&scratch, &own, graph);
        if (graph->with_half_tensors)
            tunables_add_graph(&scratch, &own, graph->with_half_tensors);
        for (int i = 0; i < own.count; i++) {
            int position = tunables_find(tunables, own.items[i].name);
            int64_t rest = own.items[i].task ? MIN(total - bytes_of_task(own.items[i].task), GIB) : 0;
            if (position >= 0 && rest >= LEAST_EVICTION)
                evictions[position] = MAX(evictions[position], 1 << lround(log2((double)rest)));
        }
        arena_free(&scratch);
    }
    return evictions;
}
