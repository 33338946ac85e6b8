#include "host/graph/holes.h"

dependence_list graph_trace_constants(struct arena *arena, const struct graph *graph, const char *readers[])
{
    dependence_list found = {0};
    for (int i = graph->constants.count - 1; i >= 0; i--) {
        const struct tensor *constant = graph->constants.items[i];
        const char *reader = readers[constant->id];
        if (!reader)
            continue;

        for (int j = 0; j < constant->folded_count; j++)
            readers[constant->folded_from[j].tensor->id] = reader;
        struct bytes bytes = {constant->data, (size_t)(constant->count * dtype_size(constant->dtype))};
        if (!constant->folded_count)
            LIST_PUSH(arena, found, (struct dependence){bytes, reader});
    }
    return found;
}

dependence_list graph_dependences(struct arena *arena, const struct graph *graph)
{
    const char **readers = ARENA_ARRAY(arena, const char *, graph->tensor_count);
    for (int i = 0; i < graph->constants.count; i++)
        if (graph->constants.items[i]->was_inspected)
            readers[graph->constants.items[i]->id] = "";
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        for (int j = 0; j < node->input_count; j++)
            if (node->inputs[j].tensor)
                readers[node->inputs[j].tensor->id] = node->name;
    }
    return graph_trace_constants(arena, graph, readers);
}

bool ranges_overlap(struct bytes a, struct bytes b)
{
    uintptr_t first = (uintptr_t)a.data, second = (uintptr_t)b.data;
    return MAX(first, second) < MIN(first + a.size, second + b.size);
}

void graph_check_holes(struct graph *graph)
{
    if (!graph->holes.count)
        return;
    dependence_list needed = graph_dependences(graph->arena, graph);
    for (int i = 0; i < needed.count; i++) {
        const char *node = needed.items[i].node;
        for (int j = 0; j < graph->holes.count; j++)
            GRAPH_REQUIRE(graph, !ranges_overlap(needed.items[i].bytes, graph->holes.items[j]),
                          "with these flags, %s needs float weights, of which the file has only integers\n"
                          "quantize the float model with the same flags",
                          *node ? arena_printf(graph->arena, "the node '%.100s'", node) : "the model");
    }
}
